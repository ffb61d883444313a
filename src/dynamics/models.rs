//! The paper's two recurrent networks.

use ndarray::{Array1, Array2, ArrayView1, Axis};

use super::Flow;
use crate::error::{Result, ensure};

/// Eq. 5: dU/dt = (diag(U) F + G) U.
#[derive(Clone, Debug, PartialEq)]
pub struct Quadratic {
    f: Array2<f64>,
    g: Array2<f64>,
}

impl Quadratic {
    /// From the couplings of second order, F, and those of first order, G.
    pub fn new(f: Array2<f64>, g: Array2<f64>) -> Result<Self> {
        let square = f.is_square() && !f.is_empty() && f.dim() == g.dim();
        ensure!(square, "F is {:?} and G is {:?}; they must be square and of one size", f.dim(), g.dim());
        ensure!(f.iter().chain(&g).all(|x| x.is_finite()), "every coupling must be finite");
        Ok(Self { f, g })
    }
}

impl Flow for Quadratic {
    fn size(&self) -> usize {
        self.f.nrows()
    }

    fn velocity(&self, state: ArrayView1<f64>) -> Array1<f64> {
        self.f.dot(&state) * state + self.g.dot(&state)
    }

    fn jacobian(&self, state: ArrayView1<f64>) -> Array2<f64> {
        &self.f * &state.insert_axis(Axis(1)) + Array2::from_diag(&self.f.dot(&state)) + &self.g
    }
}

/// Eqs. 17 and 18: du/dt = −u / τ + ½(1 + sin(W u)) + I.
#[derive(Clone, Debug, PartialEq)]
pub struct SineUnits {
    weights: Array2<f64>,
    time_constants: Array1<f64>,
    inputs: Array1<f64>,
}

impl SineUnits {
    /// From W, each unit's τ, and each unit's I.
    pub fn new(weights: Array2<f64>, time_constants: Array1<f64>, inputs: Array1<f64>) -> Result<Self> {
        let (units, shape) = (time_constants.len(), weights.dim());
        let fit = units > 0 && shape == (units, units) && inputs.len() == units;
        ensure!(fit, "{units} time constants, {} inputs and weights of shape {shape:?} do not fit", inputs.len());
        ensure!(weights.iter().chain(&inputs).all(|x| x.is_finite()), "every weight and input must be finite");
        ensure!(time_constants.iter().all(|&time| time > 0.0), "every time constant must be above 0");
        Ok(Self { weights, time_constants, inputs })
    }
}

impl Flow for SineUnits {
    fn size(&self) -> usize {
        self.inputs.len()
    }

    fn velocity(&self, state: ArrayView1<f64>) -> Array1<f64> {
        0.5 * (1.0 + self.weights.dot(&state).sin()) - &state / &self.time_constants + &self.inputs
    }

    fn jacobian(&self, state: ArrayView1<f64>) -> Array2<f64> {
        let slopes = 0.5 * self.weights.dot(&state).cos();
        &self.weights * &slopes.insert_axis(Axis(1)) - Array2::from_diag(&self.time_constants.recip())
    }
}

impl Quadratic {
    /// Four competing species in chaos, with the coefficients of Vano and others (2006), and a state near their attractor.
    pub fn competing_species() -> Result<(Self, Array1<f64>)> {
        let rates = Array2::from_diag(&ndarray::array![1.0, 0.72, 1.53, 1.27]);
        let competition = ndarray::array![
            [1.0, 1.09, 1.52, 0.0],
            [0.0, 1.0, 0.44, 1.36],
            [2.33, 0.0, 1.0, 0.47],
            [1.21, 0.51, 0.35, 1.0]
        ];
        Ok((Self::new(-rates.dot(&competition), rates)?, ndarray::array![0.3, 0.45, 0.15, 0.35]))
    }
}
