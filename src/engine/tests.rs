//! What the public interface cannot reach: vector widths that this machine does not prefer, and a GPU that is
//! lost or faulty.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{Array2, ArrayView2};

use super::pairs::Pairs;
use super::pairs::tiles::{Loaded, Tiles};
use super::pairs::view::View;
use crate::compile::outer_products::OuterProduct;
use crate::compile::program::Program;
use crate::device::cpu::Cpu;
use crate::device::keep::Gather;
use crate::device::pair::{Blank, Pair, Pass, Scale, Side};
use crate::device::pending::Pending;
use crate::device::reduction::{Reduced, Reduction};
use crate::device::{Device, Inputs};
use crate::{Backend, Engine, Error, Function, Init, Limits, MapOptions, Measure, Network, Result, Selection};

/// Numbers from every CPU kernel.
fn everything(engine: &Engine, network: &Network) -> [Vec<f64>; 5] {
    let points =
        Array2::from_shape_fn((110, network.inputs()), |(row, column)| ((row * 37 + column * 11) as f64).sin());
    let map = engine.map(network, &points, &MapOptions::default()).unwrap();
    let survey = map.survey_with_picture(Measure::Interference, 9).unwrap();
    let [mut interference, mut error] = [(); 2].map(|()| network.parameters().to_vec());
    engine
        .mean_squared_interference(network, &points)
        .unwrap()
        .evaluate(network.parameters(), &mut interference)
        .unwrap();
    engine
        .batch_error(network, &points, &Array2::ones((110, 3)))
        .unwrap()
        .evaluate(network.parameters(), &mut error)
        .unwrap();
    [
        map.matrix(Measure::Kernel).unwrap().into_f64().into_iter().collect(),
        survey.points.iter().flat_map(|point| [point.caused, point.received]).collect(),
        survey.picture.unwrap().into_iter().collect(),
        interference,
        error,
    ]
}

#[test]
fn every_vector_width_matches_the_reference() {
    for activation in [Function::Tanh, Function::Gelu, Function::Sin, Function::Softplus] {
        let network = Network::mlp(&[50, 135, 13, 3], activation, Init::FanIn, 0).unwrap();
        let expected = everything(&Engine::new(Backend::Reference).unwrap(), &network);
        for cpu in Cpu::every_level() {
            let mut engine = Engine::new(Backend::Cpu).unwrap();
            engine.cpu = cpu;
            for (found, expected) in everything(&engine, &network).iter().zip(&expected) {
                let size = expected.iter().fold(0.0, |size: f64, x| size.max(x.abs()));
                assert!(
                    found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5 * size),
                    "{activation} on {cpu:?}"
                );
            }
        }
    }
}

#[test]
fn every_vector_width_solves_the_small_systems() {
    let network = Network::mlp(&[3, 9, 7, 2], Function::Tanh, Init::Uniform(1.0), 0).unwrap();
    let reference = Engine::new(Backend::Reference).unwrap();
    for (cpu, count) in Cpu::every_level().into_iter().flat_map(|cpu| [1, 4, 13, 30].map(|count| (cpu, count))) {
        let points = Array2::from_shape_fn((count, 3), |(row, column)| ((row * 37 + column * 11) as f64).sin());
        let mut linear = super::Linearization::on(cpu, &network, 60).unwrap();
        (0..2 * count).for_each(|row| linear.set_row(row, points.row(row / 2).into_iter().copied(), row % 2));
        linear.differentiate(network.parameters(), &mut vec![0.0; 2 * count]);
        let [residuals, ridge] =
            [0.0, 1.5].map(|shift| (0..2 * count).map(|row| shift + (row as f64).cos()).collect::<Vec<_>>());
        let (mut solution, mut step) = (residuals.clone(), network.parameters().to_vec());
        assert!(linear.solve(&ridge, &mut solution, &mut step));

        // J Jᵀ c + ridge ∘ c must give the residuals back.
        let changes = [0, 1].map(|output| {
            reference.gradients(&network, &points, output).unwrap().into_f64().dot(&ndarray::aview1(&step))
        });
        assert!(
            (0..2 * count)
                .all(|row| (changes[row % 2][row / 2] + ridge[row] * solution[row] - residuals[row]).abs() < 1e-4),
            "{cpu:?}"
        );
    }
}

/// It cannot be listed as ignored only where there is no adapter, as those in tests/devices are.
#[test]
#[cfg(feature = "gpu")]
#[ignore = "needs a GPU adapter; run it with --include-ignored"]
fn a_lost_gpu_is_an_error_unless_auto_can_turn_to_the_cpu() {
    // With one thread, these jobs are large enough for a GPU that is already open.
    let run = |backend: Backend| {
        let mut engine = Engine::new(Backend::Gpu).unwrap();
        engine.backend = backend;
        let network = Network::mlp(&[100, 300, 1], Function::Tanh, Init::FanIn, 0).unwrap();
        let points = Array2::from_shape_fn((1000, 100), |(row, column)| ((row * 37 + column * 11) as f64).sin());
        let (cpu, targets) = (Engine::new(Backend::Cpu).unwrap(), Array2::ones((1000, 1)));
        let map = engine.map(&network, &points, &MapOptions::default()).unwrap();
        let mut errors = [&engine, &cpu].map(|engine| engine.batch_error(&network, &points, &targets).unwrap());
        assert_eq!(map.ran().backend, Backend::Gpu);

        engine.gpu.lose();
        let [error, expected] =
            errors.each_mut().map(|error| error.evaluate(network.parameters(), &mut network.parameters().to_vec()));
        let (matrix, outputs) = (map.matrix(Measure::Interference), engine.predict(&network, &points));
        if backend == Backend::Auto {
            assert_eq!(
                (error.unwrap(), matrix.unwrap().into_f32()),
                (expected.unwrap(), cpu.interference(&network, &points).unwrap())
            );
            assert_eq!([map.ran().backend, outputs.unwrap().1.backend], [Backend::Cpu; 2]);
            assert!(map.ran().adapter.contains("because the GPU failed"));
            assert!(engine.gpu_failure().unwrap().contains("the GPU failed"));
        } else {
            assert!(
                [error.err(), matrix.err(), outputs.err()]
                    .iter()
                    .all(|error| matches!(error, Some(crate::Error::Gpu(_))))
            );
        }
    };
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| [Backend::Auto, Backend::Gpu].map(run));
}

/// The CPU, but for any fault in its Gram kernel. It counts the batches that it makes.
#[derive(Clone)]
struct Faulty(Cpu, Fault, Arc<AtomicUsize>);

#[derive(Clone, Copy)]
enum Fault {
    None,
    /// As from a driver that cuts loops short.
    DropsATerm,
    SkipsATile,
}

impl Device for Faulty {
    type Batch = <Cpu as Device>::Batch;
    type Prepared = <Cpu as Device>::Prepared;

    fn matrix(&self, pass: Pass<Self::Batch>, scales: [&[Scale]; 2], out: Blank) -> Result<usize> {
        match self.1 {
            Fault::None => self.0.matrix(pass, scales, out),
            Fault::DropsATerm => self.0.matrix(
                &mut pass.map(|pair| pair.map(|pair| Pair { blocks: &pair.blocks[1..], ..pair })),
                scales,
                out,
            ),
            Fault::SkipsATile => self.0.matrix(&mut pass.skip(1), scales, out),
        }
    }

    fn pick(&self, batches: &[Side<Self::Batch>], rows: usize, points: &[usize]) -> Result<Self::Batch> {
        self.0.pick(batches, rows, points)
    }

    fn batch_limit(&self, program: &Program, bytes: usize) -> Result<usize> {
        self.0.batch_limit(program, bytes)
    }

    fn tile_limit(&self, depth: usize) -> usize {
        self.0.tile_limit(depth)
    }

    fn zeros(&self, points: usize, rows: usize) -> Result<Self::Batch> {
        self.0.zeros(points, rows)
    }

    fn load(&self, points: ArrayView2<f32>) -> Result<Self::Batch> {
        self.0.load(points)
    }

    fn read(&self, batch: &Self::Batch, rows: Range<usize>) -> Pending<Array2<f32>> {
        self.0.read(batch, rows)
    }

    fn prepare(&self, program: &Arc<Program>, outers: &[OuterProduct], constants: Vec<f32>) -> Self::Prepared {
        self.0.prepare(program, outers, constants)
    }

    fn set_constants(&self, prepared: &mut Self::Prepared, constants: Vec<f32>) {
        self.0.set_constants(prepared, constants);
    }

    fn run(&self, prepared: &Self::Prepared, inputs: &[&Self::Batch]) -> Result<Self::Batch> {
        self.2.fetch_add(1, Relaxed);
        self.0.run(prepared, inputs)
    }

    fn accumulate(&self, prepared: &Self::Prepared, batches: Inputs<Self::Batch>, sums: &mut [f64]) -> Result<()> {
        self.0.accumulate(prepared, batches, sums)
    }

    fn reduce(&self, pass: Pass<Self::Batch>, reductions: &[Reduction]) -> Result<Vec<Reduced>> {
        self.0.reduce(pass, reductions)
    }

    fn cosines(&self, pair: &mut Pair<Self::Batch>) -> Result<Self::Batch> {
        self.0.cosines(pair)
    }

    fn gram_backward(&self, pair: &Pair<Self::Batch>, gradients: &mut Self::Batch) -> Result<()> {
        self.0.gram_backward(pair, gradients)
    }

    fn gather(&self, pair: &Pair<Self::Batch>, gather: Gather, kept: &mut Self::Batch) -> Result<()> {
        self.0.gather(pair, gather, kept)
    }
}

fn faulty_tiles(fault: Fault) -> Tiles<'static, Faulty> {
    tiles_on(Faulty(Cpu::new(), fault, Arc::default()), 50, Limits::default())
}

fn tiles_on(device: Faulty, count: usize, limits: Limits) -> Tiles<'static, Faulty> {
    let network = Network::mlp(&[3, 8, 8, 1], Function::Tanh, Init::FanIn, 0).unwrap();
    let points = Array2::from_shape_fn((count, 3), |(row, column)| ((row * 37 + column * 11) as f64).sin());
    let inputs = Arc::new((Arc::new(network), Arc::new(points)));
    let engine = Engine::new(Backend::Cpu).unwrap();
    let job = engine.job(inputs, &Selection::default(), None).unwrap().0;
    let factors = engine.factors(&job).unwrap();
    let loaded = Loaded::new(&device, &factors, factors.program.constants(job.network().parameters()));
    let mut tiles = Tiles::new(&device, job.into(), factors, loaded, limits).unwrap();
    tiles.measure_all().map(|()| tiles).unwrap()
}

/// [`Error::Gpu`] is what makes `auto` turn to the CPU.
#[test]
fn a_device_with_wrong_products_fails_its_check() {
    assert!(matches!(faulty_tiles(Fault::DropsATerm).check(8), Err(Error::Gpu(_))));
}

#[test]
#[should_panic(expected = "left some of the matrix unwritten")]
fn memory_that_a_device_did_not_write_is_never_handed_over() {
    _ = faulty_tiles(Fault::SkipsATile).rows(Measure::Cosine, 0..50);
}

/// Of 40 batches, about 20 are kept and 10 make a band. Taken row by row, the others would be made 600 times.
#[test]
fn a_pass_makes_factors_again_once_for_each_band() {
    let (made, limits) = (Arc::<AtomicUsize>::default(), Limits { tile: 50, memory: 300_000, ..Limits::default() });
    let tiles = tiles_on(Faulty(Cpu::new(), Fault::None, made.clone()), 2000, limits);
    assert_eq!(made.swap(0, Relaxed), 40);
    tiles.reduce(&[&View::Sums(Measure::Interference)]).unwrap();
    assert!((15..60).contains(&made.load(Relaxed)), "{made:?}");

    // Points that are kept are only copied.
    made.store(0, Relaxed);
    tiles.cosines([0, 0], &[3, 1], &[2, 70, 1999]).unwrap();
    assert_eq!(made.load(Relaxed), 1);
}
