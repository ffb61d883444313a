//! What each online learner knows at the end of a stream that dwells: its mean absolute error over
//! the whole domain.
//!
//! The rivals, an extended Kalman filter and Adam with a replay of every sample, are given inputs
//! within ±1 and the best of several settings for each kind of stream. gradgram's learner gets its
//! defaults, and is told nothing.

use std::f64::consts::TAU;

use clap::Parser;
use gradgram::ndarray::{Array1, Array2, aview_mut1, aview1};
use gradgram::{Function, Init, LearnOptions, Learner, Method, Network, Pointwise};
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

#[derive(Parser)]
struct Arguments {
    /// The first seed. The learner's constants were chosen on seeds from 1000 up
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// The functions, streams and starting weights that the median is taken over
    #[arg(long, default_value_t = 11)]
    seeds: u64,
    /// Leave out the rivals
    #[arg(long)]
    alone: bool,
    /// Given by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// One pass over a line, with no noise.
    SlowPass,
    /// An orbit in the plane whose radius drifts, with noise of 0.05.
    NoisyOrbit,
    /// The whole square, and then one corner for four times as long, with noise of 0.05.
    Collapse,
}

struct Stream {
    samples: Vec<(Vec<f64>, f64)>,
    /// Points over the domain, with the function's true values.
    tests: Vec<(Vec<f64>, f64)>,
    network: Network,
}

impl Stream {
    /// The function is a sum of three random plane waves.
    fn new(kind: Kind, seed: u64) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let (inputs, length, noise, frequency) = match kind {
            Kind::SlowPass => (1, 4000, 0.0, 7.0),
            Kind::NoisyOrbit => (2, 6000, 0.05, 3.0),
            Kind::Collapse => (2, 10_000, 0.05, 3.0),
        };
        let waves = [(); 3].map(|()| {
            (
                Array1::from_shape_simple_fn(inputs, || rng.random_range(-frequency..frequency)),
                rng.random_range(0.0..TAU),
            )
        });
        let function =
            |x: &[f64]| waves.iter().map(|(wave, phase)| 0.5 * (wave.dot(&aview1(x)) + phase).sin()).sum::<f64>();
        let place = |rng: &mut Rng, time: f64| match kind {
            Kind::SlowPass => vec![2.0 * time - 1.0],
            Kind::NoisyOrbit => {
                let (radius, angle) = (0.65 + 0.35 * (1.5 * TAU * time).cos(), 20.0 * TAU * time);
                vec![radius * angle.cos(), radius * angle.sin()]
            }
            Kind::Collapse => (0..2).map(|_| rng.random_range(if time < 0.2 { -1.0..1.0 } else { 0.8..1.0 })).collect(),
        };
        let mut samples = Vec::new();
        for step in 0..length {
            let x = place(&mut rng, f64::from(step) / f64::from(length));
            let normal = (-2.0 * rng.random_range(f64::EPSILON..1.0).ln()).sqrt() * rng.random_range(0.0..TAU).cos();
            samples.push((x.clone(), function(&x) + noise * normal));
        }
        let covered = if matches!(kind, Kind::Collapse) { 0.2 } else { 1.0 };
        let tests = (0..1000)
            .map(|index| place(&mut rng, covered * (f64::from(index) + 0.37) / 1000.0))
            .map(|x| (x.clone(), function(&x)))
            .collect();
        Self { samples, tests, network: Network::mlp(&[inputs, 16, 16, 1], Function::Tanh, Init::FanIn, seed).unwrap() }
    }

    fn error(&self, network: &Network) -> f64 {
        let mut pointwise = Pointwise::new(network);
        self.tests.iter().map(|(x, y)| (pointwise.forward(network, x)[0] - y).abs()).sum::<f64>()
            / self.tests.len() as f64
    }

    fn ours(&self, method: Method) -> Network {
        let mut learner =
            Learner::new(self.network.clone(), &LearnOptions { method, ..LearnOptions::default() }).unwrap();
        self.samples.iter().for_each(|(x, y)| _ = learner.update(x, &[*y]).unwrap());
        learner.network().unwrap()
    }

    /// The weights' covariance starts as the identity.
    fn kalman(&self, measurement_noise: f64, process_noise: f64) -> Network {
        let (mut network, count) = (self.network.clone(), self.network.parameters().len());
        let (mut pointwise, mut covariance, mut gradient) =
            (Pointwise::new(&network), Array2::<f64>::eye(count), vec![0.0; count]);
        for (x, y) in &self.samples {
            let error = pointwise.forward(&network, x)[0] - y;
            pointwise.backward(&network, &[1.0], &mut gradient);
            let gain = covariance.dot(&aview1(&gradient));
            let variance = measurement_noise + gain.dot(&aview1(&gradient));
            aview_mut1(network.parameters_mut()).scaled_add(-error / variance, &gain);
            covariance
                .rows_mut()
                .into_iter()
                .zip(&gain)
                .for_each(|(mut row, own)| row.scaled_add(-own / variance, &gain));
            covariance.diag_mut().map_inplace(|own| *own += process_noise);
        }
        network
    }

    /// Each step is on the new sample and 31 drawn from all so far.
    fn adam(&self, rate: f64) -> Network {
        let (mut network, count, mut rng) =
            (self.network.clone(), self.network.parameters().len(), Rng::seed_from_u64(0));
        let (mut pointwise, mut gradient) = (Pointwise::new(&network), vec![0.0; count]);
        let (mut mean, mut square) = (Array1::<f64>::zeros(count), Array1::<f64>::zeros(count));
        for step in 0..self.samples.len() {
            let mut batch = Array1::<f64>::zeros(count);
            for draw in 0..32 {
                let (x, y) = &self.samples[if draw == 0 { step } else { rng.random_range(0..=step) }];
                let error = pointwise.forward(&network, x)[0] - y;
                pointwise.backward(&network, &[error / 32.0], &mut gradient);
                batch += &aview1(&gradient);
            }
            (mean, square) = (0.9 * mean + 0.1 * &batch, 0.999 * square + 0.001 * batch.pow2());
            let [first, second] = [0.9_f64, 0.999].map(|decay| 1.0 - decay.powi(step as i32 + 1));
            aview_mut1(network.parameters_mut())
                .scaled_add(-rate / first, &(&mean / ((&square / second).sqrt() + 1e-8)));
        }
        network
    }
}

fn main() {
    let arguments = Arguments::parse();
    println!("stream       backprop    Kalman  Adam with replay  least interference (worst seed)");
    for kind in [Kind::SlowPass, Kind::NoisyOrbit, Kind::Collapse] {
        let streams: Vec<_> = (0..arguments.seeds).map(|seed| Stream::new(kind, arguments.first + seed)).collect();
        let errors = |learn: &(dyn Fn(&Stream) -> Network + Sync)| {
            let mut errors: Vec<_> = streams.par_iter().map(|stream| stream.error(&learn(stream))).collect();
            errors.sort_by(f64::total_cmp);
            (errors[errors.len() / 2], errors[errors.len() - 1])
        };
        let (mut kalman, mut adam) = (f64::NAN, f64::NAN);
        if !arguments.alone {
            let settings = [0.01, 0.1, 1.0]
                .into_iter()
                .flat_map(|measurement| [0.0, 1e-6, 1e-4].map(|process| (measurement, process)));
            kalman = settings
                .map(|(measurement, process)| errors(&|stream| stream.kalman(measurement, process)).0)
                .fold(kalman, f64::min);
            adam =
                [1e-3, 3e-3, 1e-2].into_iter().map(|rate| errors(&|stream| stream.adam(rate)).0).fold(adam, f64::min);
        }
        let (backprop, (ours, worst)) =
            (errors(&|stream| stream.ours(Method::Backprop)).0, errors(&|stream| stream.ours(Method::default())));
        println!("{:<11} {backprop:>9.4} {kalman:>9.4} {adam:>17.4} {ours:>19.4} ({worst:.4})", format!("{kind:?}"));
    }
}
