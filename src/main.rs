//! The `gradgram` command. All of it is in the library's `cli` module, which the Python package calls too.

fn main() -> std::process::ExitCode {
    // Mesa's device-selection layer asks the display server which GPU it uses, and complains on
    // standard error where there is none.
    // SAFETY: no other thread has been started.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    gradgram::cli::execute(std::env::args_os()).into()
}
