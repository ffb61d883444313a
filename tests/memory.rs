//! Peak memory. It is counted for the whole process, so this file has one test.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use common::Random;
use gradgram::ndarray::{Array2, Array4};
use gradgram::{
    Backend, Builder, Convolution, Engine, Function, Init, Limits, MapOptions, Network, Outputs, Pool, Selection,
};

struct Counting;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it hands every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn peak_megabytes(job: impl FnOnce()) -> usize {
    let before = HELD.load(Relaxed);
    PEAK.store(before, Relaxed);
    job();
    (PEAK.load(Relaxed) - before) >> 20
}

#[test]
fn neither_the_gradients_nor_an_unwanted_matrix_are_built() {
    // Each thread has scratch space of its own.
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let (engine, mut random) = (Engine::new(Backend::Cpu).unwrap(), Random::new(0));
    let mlp = |sizes: &[usize]| Network::mlp(sizes, Function::Relu, Init::FanIn, 0).unwrap();

    // One output's gradients would take 3 GB.
    let (wide, points) = (mlp(&[784, 1024, 10]), random.matrix(1000, 784, 1.0));
    assert!((4..100).contains(&peak_megabytes(|| drop(engine.interference(&wide, &points).unwrap()))));

    // The matrix would take 3.6 GB.
    let (small, points) = (mlp(&[1, 10, 10, 1]), random.matrix(30_000, 1, 1.0));
    assert!((4..200).contains(&peak_megabytes(|| assert!(engine.localization(&small, &points).unwrap() > 0.0))));

    let limited = Engine::with_limits(Backend::Cpu, Limits { memory: 128 << 20, ..Limits::default() }).unwrap();
    let survey = |network: &Network, points: &Array2<f64>, selection| {
        let options = MapOptions { against: None, selection };
        peak_megabytes(|| drop(limited.map(network, points, &options).unwrap().survey().unwrap()))
    };

    // With a step size for each weight, gradients have no factors. They would take 1.2 GB.
    let (deep, points) = (mlp(&[500, 1000, 1000, 1]), random.matrix(200, 500, 1.0));
    let step_sizes = Some(deep.parameters().iter().map(|_| random.number(1.0).abs()).collect());
    let peak = survey(&deep, &points, Selection { step_sizes, ..Selection::default() });
    assert!((4..128).contains(&peak), "{peak} MB");

    // Two points take a whole batch, whose written gradients would take 220 MB.
    let (mut builder, pixels) = Builder::new(8 * 8 * 360).unwrap();
    let filters = Array4::from_shape_simple_fn((360, 360, 3, 3), || random.number(0.02));
    let image = builder.reshape(pixels, &[8, 8, 360]).unwrap();
    let image = builder.convolution("0", image, filters.view(), None, Convolution::default()).unwrap();
    let strongest = builder.adaptive_pool(image, Pool::Max, &[1, 1]).unwrap();
    let (convolutional, points) = (builder.finish(strongest).unwrap(), random.matrix(2, 8 * 8 * 360, 1.0));
    let peak = survey(&convolutional, &points, Selection { outputs: Outputs::Largest, ..Selection::default() });
    assert!((4..128).contains(&peak), "{peak} MB");

    // The inputs are factors too, and would take 320 MB.
    let (broad, points) = (mlp(&[40_000, 4, 1]), random.matrix(2000, 40_000, 1.0));
    let peak = survey(&broad, &points, Selection::default());
    assert!((4..141).contains(&peak), "{peak} MB");
}
