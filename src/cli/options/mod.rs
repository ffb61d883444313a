//! The groups of options that several commands share.

pub mod arguments;
pub mod checkpoints;
mod choices;
pub mod points;
pub mod question;
pub mod sets;
