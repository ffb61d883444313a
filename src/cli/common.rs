//! What the options that every command takes come to.

use super::output::inputs::Inputs;
use crate::Engine;

pub(super) struct Common {
    pub engine: Engine,
    pub seed: Option<u64>,
    pub inputs: Inputs,
}
