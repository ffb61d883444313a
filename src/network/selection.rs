//! Which gradient is meant: of which outputs, by which parameters.

use super::Network;
use crate::error::{Result, ensure};

/// The outputs whose gradients are taken, always before a final softmax.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Outputs {
    /// All of them: the kernel is the sum of the outputs' own kernels.
    #[default]
    All,
    /// This one, counted from 0.
    One(usize),
    /// Each point's largest, such as a Q-network's greedy action.
    Largest,
    /// One for each point. With two sets of points, the first set's come first.
    PerPoint(Vec<usize>),
}

/// Which gradient is meant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Of which outputs.
    pub outputs: Outputs,
    /// By the tensors whose names start with one of these. If there are none, by all.
    pub only: Vec<String>,
}

impl Selection {
    /// Whether each of the network's tensors counts.
    pub(crate) fn tensors(&self, network: &Network) -> Result<Vec<bool>> {
        let names = || network.tensors().iter().map(|tensor| tensor.name.as_str());
        for prefix in &self.only {
            ensure!(
                names().any(|name| name.starts_with(prefix)),
                "no tensor's name starts with '{prefix}'; the names are {}",
                names().collect::<Vec<_>>().join(", ")
            );
        }
        Ok(names()
            .map(|name| self.only.is_empty() || self.only.iter().any(|prefix| name.starts_with(prefix)))
            .collect())
    }

    /// The same choice for these of the points, in this order.
    pub fn at(&self, points: &[usize]) -> Self {
        let outputs = match &self.outputs {
            Outputs::PerPoint(picks) => {
                Outputs::PerPoint(points.iter().filter_map(|&point| picks.get(point).copied()).collect())
            }
            other => other.clone(),
        };
        Self { outputs, only: self.only.clone() }
    }

    /// The number of parameters that count.
    pub fn parameter_count(&self, network: &Network) -> Result<usize> {
        let counted = self.tensors(network)?.into_iter().zip(network.tensors());
        Ok(counted.filter(|(counts, _)| *counts).map(|(_, tensor)| tensor.range.len()).sum())
    }
}
