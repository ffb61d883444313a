//! Makes a network more local: paper 1's cost over a whole set of points, by paper 2's optimizer.

use std::ops::ControlFlow;

use ndarray::{Array2, Axis};

use super::scg::{Progress, Scg, Stop};
use super::vector::{add_scaled, dot};
use crate::engine::{Engine, Objective};
use crate::error::{Error, Result, ensure};
use crate::network::Network;
use crate::points::Points;

/// What is kept while a network is made more local.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preserve {
    /// Its outputs at the points. The cost is Eq. 10's, ν ½ mean ε² + (1 − ν) ½ Ī, where ε is an
    /// output's change as a share of the outputs' standard deviation.
    Outputs {
        /// ν, above 0 and below 1.
        nu: f64,
    },
    /// Nothing, because it has yet to be trained. Its weights and outputs are kept small instead:
    /// otherwise its units grow so steep that backprop overshoots.
    Nothing,
}

/// How a network is made more local.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LocalizeOptions {
    /// What is kept.
    pub preserve: Preserve,
    /// The most iterations of scaled conjugate gradient.
    pub iterations: usize,
}

impl Preserve {
    /// ν, unless another is given.
    pub const NU: f64 = 0.99;
}

impl Default for LocalizeOptions {
    fn default() -> Self {
        Self { preserve: Preserve::Outputs { nu: Preserve::NU }, iterations: 500 }
    }
}

/// A network made more local, and what that did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Localized {
    /// The network with its new weights.
    pub network: Network,
    /// Its localization over the points before.
    pub before: f64,
    /// The same after.
    pub after: f64,
    /// The root mean square of its outputs' change there, as a share of their standard deviation.
    pub output_change: f64,
    /// The iterations that were done.
    pub iterations: usize,
    /// Why there were no more.
    pub stop: Stop,
}

/// The weights, beside Ī, of an untrained network's mean θ² and of its mean f². They were chosen on
/// Example 2, with seeds from 1000 up.
const SMALL_WEIGHTS: f64 = 0.001;
const SMALL_OUTPUTS: f64 = 0.1;

impl Engine {
    /// Lowers the network's interference over the points. `report` hears of each iteration, and may cancel.
    pub fn localize<'p>(
        &self,
        network: &Network,
        points: impl Into<Points<'p>>,
        options: LocalizeOptions,
        report: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Localized> {
        let points = points.into();
        let outputs = |network: &Network| self.predict(network, points).map(|(outputs, _)| outputs.into_f64());
        let (before, original) = (self.localization(network, points)?, outputs(network)?);
        let spreads = [original.var_axis(Axis(0), 0.0).sum(), original.pow2().sum() / points.len() as f64];
        let variance = spreads.into_iter().find(|spread| *spread > 1e-10 * spreads[1]).unwrap_or(1.0);

        // The weights, beside Ī, of the mean of ½ |f − targets|² and of |θ|².
        let (targets, holding, decay) = match options.preserve {
            Preserve::Outputs { nu } => {
                ensure!(nu > 0.0 && nu < 1.0, "ν is {nu}, and must be above 0 and below 1");
                (original.clone(), 2.0 * nu / (1.0 - nu) / variance, 0.0)
            }
            Preserve::Nothing => {
                let zeros = Array2::zeros(original.dim());
                (
                    zeros,
                    2.0 * SMALL_OUTPUTS / network.outputs() as f64,
                    SMALL_WEIGHTS / network.parameters().len() as f64,
                )
            }
        };
        let mut interference = self.mean_squared_interference(network, points)?;
        let mut error = self.batch_error(network, points, &targets)?;
        let mut part = vec![0.0; network.parameters().len()];
        let mut cost = |weights: &[f64], gradient: &mut [f64]| {
            self.watch().check()?;
            let value = interference.evaluate(weights, gradient)? + holding * error.evaluate(weights, &mut part)?;
            add_scaled(gradient, holding, &part);
            add_scaled(gradient, 2.0 * decay, weights);
            Ok(value + decay * dot(weights, weights))
        };

        let mut scg = Scg::new(&mut cost as &mut dyn Objective, network.parameters().to_vec())?;
        let stop = scg.run(&mut cost, options.iterations, report)?;
        if stop == Stop::NotFinite {
            return Err(Error::Range(
                "some gradients are so small that the gradient of the interference overflows".into(),
            ));
        }
        let mut network = network.clone();
        network.parameters_mut().copy_from_slice(scg.weights());
        let output_change = ((outputs(&network)? - original).pow2().sum() / points.len() as f64 / variance).sqrt();
        Ok(Localized {
            after: self.localization(&network, points)?,
            network,
            before,
            output_change,
            iterations: scg.progress().iterations,
            stop,
        })
    }
}
