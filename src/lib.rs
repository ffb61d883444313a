//! gradgram shows where training a small neural network at one input changes it elsewhere.
//!
//! ```
//! use gradgram::ndarray::array;
//! use gradgram::{Backend, Engine, Function, Init, Network};
//!
//! let network = Network::mlp(&[1, 10, 10, 1], Function::Sigmoid, Init::Uniform(2.0), 0)?;
//! let points = array![[0.0], [0.5], [1.0]];
//! let engine = Engine::new(Backend::Auto)?;
//! let interference = engine.interference(&network, &points)?;
//! println!("training at 0 moves the output at 1 by {:.2} times as much", interference[[0, 2]]);
//! println!("localization {:.2}", engine.localization(&network, &points)?);
//! # Ok::<(), gradgram::Error>(())
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `gpu` | the GPU backend, through wgpu |
//! | `formats` | reading and writing models and tables |
//! | `plot` | pictures, and the page for exploring a map |
//! | `cli` | the command, and the three above |
//!
//! All are on by default. The maps on the CPU, the learners and the classifiers need none.

#![warn(missing_docs)]
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the core has helpers that only the features call"))]

pub mod classify;
#[cfg(feature = "cli")]
pub mod cli;
mod compile;
mod device;
pub mod dynamics;
mod eigen;
mod engine;
mod error;
#[cfg(feature = "formats")]
pub mod formats;
mod interference;
mod labels;
mod lock;
mod matrix;
mod memory;
mod network;
#[cfg(feature = "formats")]
pub mod operators;
#[cfg(feature = "plot")]
pub mod page;
#[cfg(feature = "plot")]
pub mod plot;
mod points;
mod pointwise;
mod probabilities;
mod ranges;
mod setting;
mod train;
mod watch;

pub use ndarray;

#[cfg(feature = "gpu")]
pub use self::device::gpu::adapter::Adapter;
#[cfg(feature = "gpu")]
pub use self::device::gpu::variants::{Kernel, Variant};
pub use self::device::work::GpuWork;
pub use self::engine::{Backend, Engine, Limits, Loss, MapInputs, Measure, Objective, Ran, Targets};
#[cfg(feature = "gpu")]
pub use self::engine::{Speeds, Trial, Tuning};
pub use self::error::{Error, Result};
pub use self::interference::{
    Affected, Averages, Eigenvectors, Forecast, ForecastReport, Grid, Map, MapOptions, Order, Paired, PairedReport,
    Picture, PointSummary, Report, Request, Spread, Summary, Survey, Suspect, Views, Work,
};
pub use self::labels::Labels;
pub use self::matrix::Matrix;
pub use self::network::{
    Activation, Attention, Builder, Convolution, Function, Goals, Init, Layer, Network, Outputs, Pool, Selection,
    Tensor, TensorId, Value, Window,
};
pub use self::points::Points;
pub use self::pointwise::Pointwise;
pub use self::setting::Setting;
pub use self::train::{
    Damping, LearnOptions, Learner, LocalizeOptions, Localized, Method, Preserve, Progress, Scg, Stop,
};
pub use self::watch::{Task, Watch};

/// The manual's examples, run as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
