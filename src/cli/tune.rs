//! `gradgram tune`.

use super::common::Common;
use super::output::report::{note, write_json};
use crate::Result;

pub fn run(common: Common) -> Result<()> {
    let (engine, watching) = common.watched_engine()?;
    let tuning = engine.tune()?;
    drop(watching);
    if let Err(error) = tuning.keep() {
        note(format_args!("the winners could not be kept for later runs: {error}"));
    }
    write_json(&mut std::io::stdout(), &tuning)
}
