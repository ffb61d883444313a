//! Times each variant on a job like a user's, and checks it against the CPU.

use std::iter::zip;
use std::sync::Arc;
use std::time::Instant;

use ndarray::{Array2, s};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::compile::block::Block;
use crate::device::gpu::Gpu;
use crate::device::gpu::variants::{Kernel, Variant};
use crate::engine::backend::{Backend, Limits};
use crate::engine::engine::Engine;
use crate::engine::gpu::slot::{GpuSlot, Open};
use crate::engine::gpu::tuning::{Speeds, Trial, Tuning, ranked};
use crate::engine::pairs::Pairs;
use crate::engine::pairs::measure::Measure;
use crate::engine::pairs::view::View;
use crate::error::Result;
use crate::network::{Function, Init, Network, Selection};
use crate::watch::Watch;

/// Sigmoid units make all-positive factors, on which errors that lean one way add up.
const SIZES: [usize; 4] = [8, 600, 250, 1];

/// The points that are compared with the CPU. They fill more than one tile of every variant.
const CHECKED: usize = 200;

/// A job's points are doubled, up to the most, until it takes this long.
const LONG_ENOUGH: f64 = 0.01;
const MOST_POINTS: usize = 16_384;

/// A network and its points, and the CPU to compare with.
struct Bench {
    network: Arc<Network>,
    points: Array2<f64>,
    cpu: Engine,
}

/// Tries these variants, of which each kernel needs one in f32 that passes.
pub(super) fn tune(engine: &Engine, open: &Open, variants: &[&'static Variant]) -> Result<Tuning> {
    let bench = Bench::new(engine)?;
    let on = |gpu: &Gpu| {
        let slot = GpuSlot::holding(Open { gpu: gpu.clone(), ..open.clone() });
        Engine { backend: Backend::Gpu, gpu: slot.into(), ..bench.cpu.clone() }
    };
    let mut gpu = open.gpu.clone();
    (gpu.choice, gpu.rate) = (gpu.adapter.untuned_choice(), gpu.adapter.least_rate());
    let small_job = || bench.pairs(&on(&gpu), 2)?.reduce(&[&View::Sums(Measure::Interference)]);
    let (first_job, round_trips_seconds) = (seconds(small_job)?, least_seconds(small_job)?);

    engine.watch().begin("tuning", variants.len());
    let (mut trials, mut points) = (Vec::new(), 0);
    // The Gram kernel comes second, so that its factors are made by a dense kernel that has passed.
    for kernel in [Kernel::Dense, Kernel::Gram] {
        points = bench.enough_points(kernel, &on(&gpu))?;
        let (expected, first) = (bench.answer(kernel, &bench.cpu)?, trials.len());
        for &variant in variants.iter().filter(|variant| variant.kernel == kernel) {
            let (name, matrix_units) = (variant.name.into(), variant.has_matrix_units());
            let mut trial = Trial { kernel, name, matrix_units, seconds: None, error: None, chosen: false };
            if let Ok(own) = gpu.with_variant(variant).map(|gpu| on(&gpu)) {
                trial.error = difference(&bench.answer(kernel, &own)?, &expected);
                trial.seconds = Some(bench.time(kernel, &own, points)?);
            }
            trials.push(trial);
            engine.watch().advance(1)?;
        }
        let passed = ranked(&trials[first..]);
        if passed.iter().all(|variant| variant.has_matrix_units()) {
            let fault = format!("no variant of its {kernel:?} kernel in f32 gives right results");
            return Err(gpu.fail(fault));
        }
        trials[first..].iter_mut().for_each(|trial| trial.chosen = trial.name == passed[0].name);
        gpu.choice = passed.iter().rev().fold(gpu.choice, |choice, variant| choice.with(variant));
    }

    let rate_of = |variant: &Variant| {
        let trial = trials.iter().find(|trial| trial.name == variant.name);
        bench.rate(points, trial.and_then(|trial| trial.seconds).expect("the winners were timed"))
    };
    let cpu_points = bench.enough_points(Kernel::Gram, &bench.cpu)?;
    let cpu_rate = bench.rate(cpu_points, bench.time(Kernel::Gram, &bench.cpu, cpu_points)?)?;
    let speeds = Speeds {
        start_up_seconds: open.opening.as_secs_f64() + first_job,
        round_trips_seconds,
        gpu_rate: rate_of(gpu.choice.gram)?,
        gpu_f32_rate: rate_of(gpu.choice.gram_in_f32)?,
        thread_rate: cpu_rate / rayon::current_num_threads() as f64,
    };
    Ok(Tuning { adapter: gpu.adapter.identity(), hardware: gpu.adapter.is_hardware(), variants: trials, speeds })
}

impl Bench {
    fn new(engine: &Engine) -> Result<Self> {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let (backend, limits, watch) = (Backend::Cpu, Limits::default(), Watch::default());
        Ok(Self {
            network: Network::mlp(&SIZES, Function::Sigmoid, Init::FanIn, 0)?.into(),
            points: Array2::from_shape_simple_fn((MOST_POINTS, SIZES[0]), || random.random_range(-2.0..2.0)),
            cpu: Engine { backend, limits, watch, gpu: Arc::default(), always_checks: false, ..engine.clone() },
        })
    }

    fn pairs(&self, engine: &Engine, points: usize) -> Result<Box<dyn Pairs>> {
        let inputs = (self.network.clone(), Arc::new(self.points.slice(s![..points, ..]).to_owned()));
        Ok(engine.measure(Arc::new(inputs), &Selection::default(), None)?.pairs)
    }

    /// Gives the gradient of the network's error, which takes the dense kernel in all three of its uses.
    fn gradient(&self, engine: &Engine, points: usize) -> Result<impl FnMut() -> Result<Vec<f64>>> {
        let mut error =
            engine.batch_error(&self.network, self.points.slice(s![..points, ..]), &Array2::ones((points, 1)))?;
        Ok(move || {
            let mut gradient = self.network.parameters().to_vec();
            error.evaluate(self.network.parameters(), &mut gradient).map(|_| gradient)
        })
    }

    /// Numbers that depend on the kernel's being right.
    fn answer(&self, kernel: Kernel, engine: &Engine) -> Result<Vec<f64>> {
        match kernel {
            Kernel::Dense => self.gradient(engine, CHECKED)?(),
            Kernel::Gram => {
                Ok(self.pairs(engine, CHECKED)?.rows(Measure::Cosine, 0..CHECKED)?.into_f64().into_iter().collect())
            }
        }
    }

    fn time(&self, kernel: Kernel, engine: &Engine, points: usize) -> Result<f64> {
        match kernel {
            Kernel::Dense => least_seconds(self.gradient(engine, points)?),
            Kernel::Gram => {
                let pairs = self.pairs(engine, points)?;
                least_seconds(|| pairs.reduce(&[&View::Sums(Measure::Interference)]))
            }
        }
    }

    fn enough_points(&self, kernel: Kernel, engine: &Engine) -> Result<usize> {
        let mut points = 256;
        while points < MOST_POINTS && self.time(kernel, engine, points)? < LONG_ENOUGH {
            points *= 2;
        }
        Ok(points)
    }

    /// The multiply-adds in a second, if the pairs of so many points took so long.
    fn rate(&self, points: usize, seconds: f64) -> Result<f64> {
        let depth: usize = self.pairs(&self.cpu, 1)?.blocks().iter().flatten().map(Block::depth).sum();
        Ok((points * points / 2) as f64 * depth as f64 / seconds)
    }
}

fn seconds<T>(job: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    job().map(|_| start.elapsed().as_secs_f64())
}

/// The first run may have to make its buffers, and to wake the GPU.
fn least_seconds<T>(mut job: impl FnMut() -> Result<T>) -> Result<f64> {
    (0..4).try_fold(f64::INFINITY, |least, _| Ok(least.min(seconds(&mut job)?)))
}

/// The greatest, as a share of the largest expected value. `None` if some number is missing.
fn difference(found: &[f64], expected: &[f64]) -> Option<f64> {
    let largest = expected.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    let errors = zip(found, expected).map(|(found, expected)| (found - expected).abs() / largest);
    errors.max_by(f64::total_cmp).filter(|error| error.is_finite())
}
