//! Changing a network's weights: from a stream, or by conjugate gradients on a batch.

mod localize;
mod online;
mod scg;
mod vector;

pub use self::localize::{LocalizeOptions, Localized, Preserve};
pub use self::online::{LearnOptions, Learner, Method};
#[cfg(feature = "formats")]
pub(crate) use self::online::{SavedState, State};
pub use self::scg::{Damping, Progress, Scg, Stop};
