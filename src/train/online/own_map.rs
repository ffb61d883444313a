//! Definition 1 for a learner's own rule: where its next step would be felt.

use std::iter::zip;

use ndarray::{Array2, Axis};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use super::descent::{Domain, Localizing};
use super::least::Work;
use super::{Learner, Rule, State};
use crate::engine::Engine;
use crate::error::{Result, ensure};
use crate::points::Points;
use crate::pointwise::{Tape, pick};

/// The most numbers in all the points' gradients.
const MAX_GRADIENTS: usize = 1 << 27;

/// The points over which the localizing term's expected value is taken.
const DOMAIN_SAMPLE: usize = 4096;

impl Learner {
    /// Interference under this learner's own rule, as it now stands (Eq. 3): g(x″)·H(x′) / g(x′)·H(x′),
    /// where H is the direction of its step for an error of 1. Row = x′. With several outputs, both
    /// products are summed over them. The localizing rule's H is its expected value, and least
    /// interference's is that of its next batch of anchors.
    pub fn interference<'p>(&self, engine: &Engine, points: impl Into<Points<'p>>) -> Result<Array2<f64>> {
        let (points, network) = (points.into(), &self.network);
        points.check(network.inputs())?;
        let (count, outputs) = (network.parameters().len(), network.outputs());
        ensure!(
            points.len() * count * outputs <= MAX_GRADIENTS,
            "a learner's own map is limited to {} points of this network",
            MAX_GRADIENTS / (count * outputs)
        );

        let (graph, mut tape) = (&network.graph, Tape::new(&network.graph));
        let mut gradients_of = |value| {
            let mut gradients = vec![0.0; points.len() * outputs * count];
            for (row, gradient) in gradients.chunks_mut(count).enumerate() {
                let x: Vec<_> = self.state.units.point(&points.point(row / outputs)).collect();
                tape.forward(graph, network.parameters(), &[&x]);
                tape.backward(graph, network.parameters(), value, pick(row % outputs), gradient);
            }
            gradients
        };
        // Backprop's directions, which the other rules change.
        let (gradients, mut directions) = (gradients_of(network.output), gradients_of(network.logits));
        match &self.state.rule {
            Rule::Descent(descent) => {
                let (nu, pull) = descent
                    .localizing
                    .as_ref()
                    .map_or(Ok((1.0, vec![0.0; count])), |rule| self.expected_pull(engine, rule))?;
                zip(&mut directions, pull.iter().cycle())
                    .for_each(|(entry, pull)| *entry = nu * *entry + (1.0 - nu) * pull);
            }
            Rule::LeastInterference(least) => {
                let (State { units, steps, .. }, mut work) = (&self.state, Work::new(network, &least.anchors)?);
                for (row, direction) in directions.chunks_mut(count).enumerate() {
                    let sample = (&points.point(row / outputs)[..], row % outputs, 0.0);
                    least.load(units, &mut work, least.anchors.len(), sample, *steps);
                    let typical = work.solver.linearize(network.parameters());
                    work.solver.aim_at_unit_error();
                    let solved = work.solver.solve(least.damping(*steps) * typical);
                    zip(direction, &work.solver.step)
                        .for_each(|(entry, &step)| *entry = if solved { step } else { 0.0 });
                }
            }
        }

        let by_point = |values| {
            Array2::from_shape_vec((points.len(), outputs * count), values).expect("there is a row for each point")
        };
        let changes = by_point(directions).dot(&by_point(gradients).t());
        let inverse = changes.diag().mapv(|own| if own == 0.0 { 0.0 } else { own.recip() });
        Ok(changes * inverse.insert_axis(Axis(1)))
    }

    /// ν, and the expected value of I ∇I, which is half the gradient of Ī.
    fn expected_pull(
        &self,
        engine: &Engine,
        Localizing { nu, domain, seed, .. }: &Localizing,
    ) -> Result<(f64, Vec<f64>)> {
        let (network, mut rng) = (&self.network, Xoshiro256PlusPlus::seed_from_u64(*seed));
        let mut sample = vec![0.0; DOMAIN_SAMPLE * network.inputs()];
        match domain {
            Domain::Points(points) if points.len() <= DOMAIN_SAMPLE => sample = points.concat(),
            _ => sample.chunks_mut(network.inputs()).for_each(|point| domain.draw(&mut rng, point)),
        }
        let sample = Array2::from_shape_vec((sample.len() / network.inputs(), network.inputs()), sample)
            .expect("the points are whole");
        let mut gradient = vec![0.0; network.parameters().len()];
        let value =
            engine.mean_squared_interference(network, &sample)?.evaluate(network.parameters(), &mut gradient)?;
        ensure!(value.is_finite(), "the interference over the localizing rule's domain overflows");
        Ok((*nu, gradient.iter().map(|slope| 0.5 * slope).collect()))
    }
}
