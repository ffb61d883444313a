//! What the tuner has measured on one adapter.

use serde::{Deserialize, Serialize};

use crate::device::gpu::Gpu;
use crate::device::gpu::variants::{Choice, Kernel, Variant};

/// The greatest error that a variant may have.
const TOLERANCE: f64 = 1e-5;

/// How each variant of the kernels did on a GPU, and what that GPU costs beside the CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tuning {
    /// The adapter, and its driver's version.
    pub adapter: String,
    /// False for a software adapter, whose times say nothing about a GPU's.
    pub hardware: bool,
    /// Each variant that was tried.
    pub variants: Vec<Trial>,
    /// What [`Backend::Auto`](crate::Backend::Auto) chooses by.
    #[serde(flatten)]
    pub speeds: Speeds,
}

/// One variant's time and error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The kernel that it is a variant of.
    pub kernel: Kernel,
    /// The variant's name.
    pub name: String,
    /// Whether it runs on matrix units.
    pub matrix_units: bool,
    /// For a job that is the same for all of the kernel's variants. `None` if the driver could not compile it.
    pub seconds: Option<f64>,
    /// Its greatest difference from the CPU: in a cosine, or in a gradient as a share of that one's largest
    /// element. `None` if it gave no numbers.
    pub error: Option<f64>,
    /// Whether it is the fastest of its kernel whose error is within 10⁻⁵.
    pub chosen: bool,
}

/// The costs of a GPU and of the CPU. A rate counts the multiply-adds of a map's pairs in a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Speeds {
    /// For finding and opening the GPU, and compiling one job's shaders.
    pub start_up_seconds: f64,
    /// For a map of two points, which is all waiting.
    pub round_trips_seconds: f64,
    /// Of the chosen variant.
    pub gpu_rate: f64,
    /// Of the fastest variant in f32.
    pub gpu_f32_rate: f64,
    /// Of one of the CPU's threads.
    pub thread_rate: f64,
}

impl Speeds {
    /// For an untuned GPU. Its rate is left out of the choice.
    pub(crate) const GUESS: Self = Self {
        start_up_seconds: 1.0,
        round_trips_seconds: 1e-3,
        gpu_rate: f64::INFINITY,
        gpu_f32_rate: f64::INFINITY,
        thread_rate: 4e10,
    };

    pub(crate) fn cpu_rate(&self) -> f64 {
        self.thread_rate * rayon::current_num_threads() as f64
    }

    /// A damaged cache may hold anything.
    pub(crate) fn are_possible(&self) -> bool {
        let (times, rates) =
            ([self.start_up_seconds, self.round_trips_seconds], [self.gpu_rate, self.gpu_f32_rate, self.thread_rate]);
        times.iter().all(|time| (0.0..1e3).contains(time)) && rates.iter().all(|rate| (1e5..1e17).contains(rate))
    }
}

impl Trial {
    pub(crate) fn has_passed(&self) -> bool {
        self.seconds.is_some() && self.error.is_some_and(|error| error <= TOLERANCE)
    }
}

/// The variants that passed, the fastest first.
pub(crate) fn ranked(trials: &[Trial]) -> Vec<&'static Variant> {
    let mut passed: Vec<_> = trials.iter().filter(|trial| trial.has_passed()).collect();
    passed.sort_by(|a, b| a.seconds.unwrap_or_default().total_cmp(&b.seconds.unwrap_or_default()));
    passed.into_iter().filter_map(|trial| Variant::named(&trial.name).ok()).collect()
}

impl Tuning {
    /// The GPU with the winners and the rates, unless some kernel has no winner that it can run.
    pub(crate) fn applied_to(&self, gpu: &Gpu) -> Option<Gpu> {
        let (mut gpu, mut winners) = (gpu.clone(), ranked(&self.variants));
        let possible = gpu.adapter.variants();
        winners.retain(|winner| possible.contains(winner));
        (gpu.choice, gpu.rate) = (Choice::first_of(&winners)?, self.speeds.gpu_f32_rate);
        if self.hardware {
            gpu.speed = self.speeds.gpu_rate / self.speeds.cpu_rate();
        }
        Some(gpu)
    }

    pub(crate) fn has_failed(&self, variant: &Variant) -> bool {
        self.variants.iter().any(|trial| trial.name == variant.name && !trial.has_passed())
    }
}
