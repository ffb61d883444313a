//! The state of an optimizer, as a checkpoint holds it.

use crate::formats::model::moments::Moments;

#[derive(Debug, Default)]
pub(super) struct Optimizer {
    /// Its place in the file.
    pub name: String,
    /// One for each tensor that it was given, in that order.
    pub slots: Vec<Slot>,
    pub steps: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Slot {
    /// Which of the optimizer's groups it is in.
    pub group: usize,
    pub name: Option<String>,
    /// The tensor's, if its state shows that.
    pub shape: Option<Vec<usize>>,
    /// Whether it has any state. A tensor that never had a gradient has none.
    pub has_stepped: bool,
    /// `None` also under an optimizer of another kind.
    pub moments: Option<Moments>,
}

impl Optimizer {
    pub fn is_adaptive(&self) -> bool {
        self.slots.iter().any(|slot| slot.moments.is_some())
    }
}
