//! Each parameter's step size, from the state of an adaptive optimizer.

use std::collections::HashMap;

use ndarray::ArrayD;

use super::weights::{Weight, Weights};
use crate::network::Network;

/// How far a saved optimizer moves each parameter for a unit of its gradient.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepSizes {
    /// rate / (√v + ε), in the order of [`Network::parameters`]. v is the gradient's mean square,
    /// with Adam's correction for its start at 0.
    pub values: Vec<f64>,
    /// The parameters that never had a gradient, or are in no optimizer. Their step size is 0.
    pub frozen: usize,
    /// Where they came from and what was assumed, for the user to check.
    pub note: String,
}

#[derive(Debug, Default)]
pub(super) struct Optimizer {
    /// Its place in the file.
    pub name: String,
    /// One for each tensor that it was given, in that order.
    pub slots: Vec<Slot>,
    pub steps: Option<u64>,
    /// Whether ε is added before the root is taken, as in TensorFlow's RMSprop.
    pub epsilon_inside: bool,
}

#[derive(Debug)]
pub(super) struct Slot {
    pub name: Option<String>,
    /// `None` if the tensor never had a gradient.
    pub moments: Option<Moments>,
}

#[derive(Debug)]
pub(super) struct Moments {
    pub squares: ArrayD<f64>,
    pub rate: f64,
    pub epsilon: f64,
}

pub(super) const NO_OPTIMIZER: &str = "the file holds no optimizer's state";

impl Weights {
    /// The step sizes of the network that was made of the weights at `path`, or why there are none.
    pub fn step_sizes(&self, path: &str, network: &Network) -> Result<StepSizes, String> {
        let owners = self.owners(path)?;
        let owned: Vec<_> = network.tensors().iter().map(|tensor| owners.get(&*tensor.name)).collect();
        let Some((first, ..)) = owned.iter().flatten().next() else {
            return Err(
                "the saved optimizers' state fits none of this network's tensors, by name or by order and shape".into(),
            );
        };
        // A schedule that has run out leaves a rate of 0, or just below. The ratios still hold.
        let has_run_out = owned.iter().flatten().all(|(_, _, moments)| moments.rate <= 0.0);
        let mut values = vec![0.0; network.parameters().len()];
        for (tensor, owner) in network.tensors().iter().zip(&owned) {
            let Some((optimizer, weight, Moments { squares, rate, epsilon })) = owner else { continue };
            if !weight.values.iter().eq(&network.parameters()[tensor.range.clone()]) {
                return Err(format!(
                    "{} is not laid out as in PyTorch, so its optimizer's state does not fit",
                    tensor.name
                ));
            }
            let rate = if has_run_out { 1.0 } else { rate.max(0.0) };
            for (value, &square) in values[tensor.range.clone()].iter_mut().zip(squares) {
                let size = if optimizer.epsilon_inside { (square + epsilon).sqrt() } else { square.sqrt() + epsilon };
                *value = if square <= 0.0 { 0.0 } else { rate / size };
                if !(0.0..f64::INFINITY).contains(value) {
                    return Err(format!("the optimizer's state gives {} a step size of {value}", tensor.name));
                }
            }
        }
        let frozen = values.iter().filter(|&&value| value == 0.0).count();
        let rate = if has_run_out { "; its learning rate had run down to 0, so 1 is used" } else { "" };
        Ok(StepSizes { values, frozen, note: format!("step sizes from the optimizer '{}'{rate}", first.name) })
    }

    /// The state of each tensor at `path` that has one.
    ///
    /// An optimizer seldom records names. It has its tensors in the order of their state dict, so
    /// it takes the first run of them that has its shapes and that no earlier optimizer took.
    fn owners(&self, path: &str) -> Result<HashMap<&str, (&Optimizer, &Weight, &Moments)>, String> {
        let adaptive = |optimizer: &&Optimizer| optimizer.slots.iter().any(|slot| slot.moments.is_some());
        if !self.optimizers.iter().any(|optimizer| adaptive(&optimizer)) {
            let other = "the saved optimizer is not Adam, AdamW or RMSprop, or has not taken a step";
            return Err(if self.optimizers.is_empty() { NO_OPTIMIZER } else { other }.into());
        }
        let is_statistic =
            |name: &str| ["running_mean", "running_var", "num_batches_tracked"].iter().any(|end| name.ends_with(end));
        let mut free: Vec<_> =
            self.all.iter().filter(|each| each.tied_to.is_none() && !is_statistic(&each.name)).collect();
        // A target network has the shapes of the one that is trained.
        free.sort_by_key(|weight| weight.full_name().contains("target"));

        let mut owners = HashMap::new();
        for optimizer in self.optimizers.iter().filter(adaptive) {
            let fits = |slot: &Slot, weight: &Weight| {
                slot.moments.as_ref().is_none_or(|moments| moments.squares.shape() == weight.values.shape())
            };
            let named = optimizer.slots.iter().map(|slot| {
                free.iter().copied().find(|weight| slot.name.as_ref() == Some(&weight.name) && fits(slot, weight))
            });
            let in_order = |run: &&[&Weight]| optimizer.slots.iter().zip(*run).all(|(slot, weight)| fits(slot, weight));
            let own: Option<Vec<_>> = named.collect();
            let own = own
                .or_else(|| free.windows(optimizer.slots.len()).find(in_order).map(<[_]>::to_vec))
                .unwrap_or_default();
            free.retain(|&weight| !own.iter().any(|&taken| std::ptr::eq(taken, weight)));
            for (slot, weight) in optimizer.slots.iter().zip(own).filter(|(_, weight)| weight.path == path) {
                owners.extend(slot.moments.as_ref().map(|moments| (&*weight.name, (optimizer, weight, moments))));
            }
        }
        Ok(owners)
    }
}
