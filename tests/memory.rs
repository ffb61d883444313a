//! Peak memory. It is counted for the whole process, so this file has one test.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use common::Random;
use gradgram::{Backend, Engine, Function, Init, Network};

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
    PEAK.store(HELD.load(Relaxed), Relaxed);
    job();
    PEAK.load(Relaxed) >> 20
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
}
