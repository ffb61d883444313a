//! Measures a GPU, and decides by that.
//!
//! `trials` times and checks the kernels' variants. `choice` says when that is done, and which jobs go to the GPU.

mod choice;
#[cfg(test)]
mod tests;
mod trials;
