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

#![warn(missing_docs)]

pub mod classify;
pub mod dynamics;
mod engine;
mod error;
pub mod experiments;
pub mod formats;
mod interference;
mod labels;
mod network;
pub mod operators;
pub mod plot;
mod points;
mod pointwise;
mod train;

pub use ndarray;

pub use self::engine::{Adapter, Backend, Engine, Limits, Loss, Matrix, Measure, Objective, Ran, Targets, Task, Watch};
pub use self::error::{Error, Result};
pub use self::interference::{Affected, Averages, Grid, Map, MapOptions, PointSummary, Spread, Summary, Survey};
pub use self::labels::Labels;
pub use self::network::{
    Activation, Builder, Function, Goals, Init, Layer, Network, Outputs, Selection, Tensor, TensorId, Value,
};
pub use self::points::Points;
pub use self::pointwise::Pointwise;
pub use self::train::{
    Damping, LearnOptions, Learner, LocalizeOptions, Localized, Method, Preserve, Progress, Scg, Stop,
};

/// The manual's examples, run as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
