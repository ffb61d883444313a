//! Questions that are answered directly, and not by a picture of all pairs.

pub mod forecast;
pub mod paired;
pub mod suspects;
mod work;

pub use self::work::Work;
