//! `gradgram classifier`.

mod data;
mod evaluate;
pub mod pictures;
mod predict;
mod report;
mod settings;
mod train;

pub use self::report::percent;
use super::common::Common;
use crate::Result;

/// Trains and uses classifiers that can say "unsure"
#[derive(clap::Subcommand)]
pub enum Classifier {
    Train(Box<train::Train>),
    Predict(predict::Predict),
    Evaluate(evaluate::Evaluate),
}

impl Classifier {
    pub fn run(self, common: Common) -> Result<()> {
        match self {
            Self::Train(train) => train.run(common),
            Self::Predict(predict) => predict.run(common),
            Self::Evaluate(evaluate) => evaluate.run(common),
        }
    }
}
