//! Which gradient is meant: of which outputs or loss, by which parameters, at what step sizes.

use std::iter::zip;
use std::sync::Arc;

use ndarray::{Array2, Axis};

use super::Network;
use crate::error::{Result, ensure, invalid};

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
    /// Each apart. With O outputs, a map's row `i O + a` is that of output a at point i, and so are its columns.
    Pairs,
    /// One choice for the points trained at, and another for those felt at. [`sides`](Self::sides) makes it.
    Sides(Box<[Self; 2]>),
}

impl Outputs {
    /// Each side's own choice, as in a Q-network's action taken at s against its greedy action at s′.
    /// Unless they are the same, each must come to one output for each of its side's points.
    pub fn sides(trained_at: Self, felt_at: Self) -> Self {
        let is_shared = trained_at == felt_at && !matches!(felt_at, Self::PerPoint(_));
        if is_shared { trained_at } else { Self::Sides(Box::new([trained_at, felt_at])) }
    }
}

/// What each point should give. With two sets of points, the first set's come first.
#[derive(Clone, Debug, PartialEq)]
pub enum Goals {
    /// The loss is ½ squared error: of all outputs, or of the one that is selected, if there is one column.
    Values(Array2<f64>),
    /// The loss is the cross-entropy of the outputs' softmax.
    Classes(Vec<usize>),
}

impl Goals {
    /// These points' goals, and then those of the points felt at.
    pub fn followed_by(self, others: Self) -> Result<Self> {
        match (self, others) {
            (Self::Classes(own), Self::Classes(others)) => Ok(Self::Classes([own, others].concat())),
            (Self::Values(mut own), Self::Values(others)) if own.ncols() == others.ncols() => {
                own.append(Axis(0), others.view()).expect("the rows are alike");
                Ok(Self::Values(own))
            }
            _ => Err(invalid!("the two sets' targets have different numbers of columns")),
        }
    }
}

/// Which gradient is meant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Of which outputs.
    pub outputs: Outputs,
    /// If these are given, of each point's loss instead.
    pub targets: Option<Goals>,
    /// By the tensors whose names start with one of these. If there are none, by all.
    pub only: Vec<String>,
    /// A step size s for each parameter, which makes the kernel Σ s g′ g″. 0 freezes it.
    pub step_sizes: Option<Arc<[f64]>>,
}

/// What a tensor's gradient is multiplied by: the roots of its step sizes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rate {
    Uniform(f64),
    /// The tensor's step sizes are those from `start` on.
    Each {
        sizes: Arc<[f64]>,
        start: usize,
    },
}

impl Rate {
    /// Every tensor of the network at a step size of 1.
    pub fn all(network: &Network) -> Vec<Self> {
        vec![Self::Uniform(1.0); network.tensors().len()]
    }

    /// The step size of one of the tensor's elements.
    pub fn size(&self, index: usize) -> f64 {
        match self {
            Self::Uniform(root) => root * root,
            Self::Each { sizes, start } => sizes[start + index],
        }
    }

    /// Its root.
    pub fn at(&self, index: usize) -> f64 {
        match self {
            Self::Uniform(root) => *root,
            Self::Each { sizes, start } => sizes[start + index].sqrt(),
        }
    }
}

impl Selection {
    /// One for each of the network's tensors.
    pub(crate) fn rates(&self, network: &Network) -> Result<Vec<Rate>> {
        let names = || network.tensors().iter().map(|tensor| tensor.name.as_str());
        for prefix in &self.only {
            ensure!(
                names().any(|name| name.starts_with(prefix)),
                "no tensor's name starts with '{prefix}'; the names are {}",
                names().collect::<Vec<_>>().join(", ")
            );
        }
        if let Some(sizes) = &self.step_sizes {
            let count = network.parameters().len();
            ensure!(sizes.len() == count, "there are {} step sizes for {count} parameters", sizes.len());
        }
        let rate = |tensor: &super::Tensor| {
            if !(self.only.is_empty() || self.only.iter().any(|prefix| tensor.name.starts_with(prefix))) {
                return Ok(Rate::Uniform(0.0));
            }
            let sizes = self.step_sizes.as_ref().map_or(&[1.0][..], |sizes| &sizes[tensor.range.clone()]);
            let sound = sizes.iter().all(|size| size.is_finite() && *size >= 0.0);
            ensure!(sound, "a step size of {} is negative or not finite", tensor.name);
            Ok(match self.step_sizes.clone().filter(|_| sizes.iter().any(|&size| size != sizes[0])) {
                Some(sizes) => Rate::Each { sizes, start: tensor.range.start },
                None => Rate::Uniform(sizes[0].sqrt()),
            })
        };
        network.tensors().iter().map(rate).collect()
    }

    /// How many of a map's rows each point has.
    pub fn rows_per_point(&self, network: &Network) -> usize {
        if self.outputs == Outputs::Pairs { network.outputs() } else { 1 }
    }

    /// Whether it says something of each point, and so belongs to particular points.
    pub fn is_per_point(&self) -> bool {
        matches!(self.outputs, Outputs::PerPoint(_) | Outputs::Sides(_)) || self.targets.is_some()
    }

    /// The same choice for each layer alone, by name, if any of it counts. Their kernels add up to the whole.
    pub fn by_layer(&self, network: &Network) -> Result<Vec<(String, Self)>> {
        let (rates, owners) = (self.rates(network)?, network.layer_names());
        let mut layers = Vec::<(String, Self)>::new();
        let counted =
            || zip(network.tensors(), zip(&owners, &rates)).filter(|(_, (_, rate))| **rate != Rate::Uniform(0.0));
        for (_, (name, _)) in counted() {
            if layers.iter().any(|(known, _)| known == name) {
                continue;
            }
            let own = counted().filter(|(_, (owner, _))| *owner == name).map(|(tensor, _)| tensor.name.clone());
            let mut layer = Self { only: own.collect(), ..self.clone() };
            // Another tensor's name may start with one of these. It is then frozen.
            let is_let_in =
                |other: &String| !layer.only.contains(other) && layer.only.iter().any(|own| other.starts_with(own));
            let others = Vec::from_iter(network.tensors().iter().filter(|tensor| is_let_in(&tensor.name)));
            for tensor in others {
                let sizes = layer.step_sizes.get_or_insert_with(|| vec![1.0; network.parameters().len()].into());
                Arc::make_mut(sizes)[tensor.range.clone()].fill(0.0);
            }
            layers.push((name.to_string(), layer));
        }
        Ok(layers)
    }

    /// The number of parameters that count and are not frozen.
    pub fn parameter_count(&self, network: &Network) -> Result<usize> {
        let free = |(rate, tensor): (Rate, &super::Tensor)| match rate {
            Rate::Uniform(root) => usize::from(root > 0.0) * tensor.range.len(),
            Rate::Each { sizes, .. } => sizes[tensor.range.clone()].iter().filter(|&&size| size > 0.0).count(),
        };
        Ok(zip(self.rates(network)?, network.tensors()).map(free).sum())
    }
}
