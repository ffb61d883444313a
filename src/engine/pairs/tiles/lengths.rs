//! What is learned of a run of points' gradients when their factors are first made.

#[derive(Clone, Default)]
pub(super) struct Lengths {
    /// For cotangents of length 1. A loss's own cotangents can lie far outside f32.
    pub unit: Vec<f64>,
    /// The true ones.
    pub whole: Vec<f64>,
    /// The points whose factors the host made, in rising order.
    pub redone: Vec<usize>,
}

impl Lengths {
    /// Adds those of the next run.
    pub fn append(&mut self, next: Self) {
        self.unit.extend(next.unit);
        self.whole.extend(next.whole);
        self.redone.extend(next.redone);
    }
}
