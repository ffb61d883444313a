//! Two claims of Wilson, Blue and Omidvar: that Eq. 5 can be sensitive to its initial conditions
//! (§2), and that sine units leave a network's Jacobian fewer singular values near 0 (§3.2).

use std::ops::ControlFlow;

use nalgebra::DMatrix;
use ndarray::{Array2, Axis};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Engine, Function, Init, Network, Result, Scg};

/// The paper holds that 12 bits are significant, so a singular value below this share of the largest counts as 0.
pub const NEAR_ZERO: f64 = 1.0 / 4096.0;

/// The layers of the networks whose Jacobians are taken.
pub const SIZES: [usize; 3] = [4, 20, 1];

/// The points that they are taken over.
pub const POINTS: usize = 600;

/// Which weights a Jacobian is taken at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// Drawn evenly from ± this.
    Drawn(f64),
    /// Drawn from ±0.5, and then trained to tell the inside of a sphere from its outside.
    Trained,
}

/// The singular values of ∂outputs/∂weights over random points, as shares of the largest, in falling order.
pub fn singular_values(engine: &Engine, unit: Function, weights: Start, seed: u64) -> Result<Vec<f64>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(!seed);
    let points = Array2::from_shape_simple_fn((POINTS, SIZES[0]), || rng.random_range(-1.0..1.0));
    let bound = if let Start::Drawn(bound) = weights { bound } else { 0.5 };
    let mut network = Network::mlp(&SIZES, unit, Init::Uniform(bound), seed)?;
    if weights == Start::Trained {
        let inside = points.pow2().sum_axis(Axis(1)).mapv(|square| f64::from(square < 1.3)).insert_axis(Axis(1));
        let mut error = engine.batch_error(&network, &points, &inside)?;
        let mut scg = Scg::new(&mut *error, network.parameters().to_vec())?;
        scg.run(&mut *error, 1000, |_| ControlFlow::Continue(()))?;
        network.parameters_mut().copy_from_slice(scg.weights());
    }
    let jacobian = engine.gradients(&network, &points, 0)?.into_f64();
    let values = DMatrix::from_row_iterator(POINTS, jacobian.ncols(), jacobian.iter().copied()).singular_values();
    Ok(values.iter().map(|value| value / values[0]).collect())
}
