//! Interference maps and what is read from them.

mod answers;
mod averages;
mod classes;
mod footprint;
mod grid;
mod kept;
mod map;
mod moments;
mod order;
mod picture;
mod report;
mod sketch;
mod spectrum;
mod summary;
mod views;

pub use self::answers::Work;
pub use self::answers::forecast::{Forecast, ForecastReport};
pub use self::answers::paired::{Paired, PairedReport};
pub use self::answers::suspects::Suspect;
pub use self::averages::Averages;
pub use self::grid::Grid;
pub use self::map::{Map, MapOptions};
pub use self::picture::{Order, Picture};
pub use self::report::Report;
pub use self::spectrum::Eigenvectors;
pub use self::summary::{PointSummary, Spread, Summary, Survey};
pub use self::views::{Affected, Request, Views};
