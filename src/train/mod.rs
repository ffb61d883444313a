//! Changing a network's weights: from a stream, or by conjugate gradients on a batch.

mod localize;
mod online;
mod scg;
mod vector;

pub use self::localize::{LocalizeOptions, Localized, Preserve};
#[cfg(feature = "formats")]
pub(crate) use self::online::State;
pub use self::online::{LearnOptions, Learner, Method};
pub use self::scg::{Damping, Progress, Scg, Stop};
