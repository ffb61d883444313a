//! What the commands print and write, and where they may.

pub mod clock;
pub mod folder;
pub mod histogram;
pub mod inputs;
pub mod map_report;
pub mod pictures;
pub mod report;
