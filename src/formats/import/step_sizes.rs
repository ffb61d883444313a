//! Each parameter's step size, from the state of an adaptive optimizer.

use std::collections::BTreeMap;

use super::optimizer::{Optimizer, Slot};
use super::ownership::{Claim, Tensors};
use super::weights::Weights;
use crate::formats::model::moments::Moments;
use crate::formats::model::step_sizes::{NO_OPTIMIZER, StepSizes};
use crate::network::Network;
use crate::setting::Setting::{GivenStepSizes, SavedOptimizer};

const OTHER_KIND: &str = "is not Adam, AdamW or RMSprop, or has not taken a step";

/// Step sizes, or why there are none.
pub(super) type Found = Result<StepSizes, String>;

/// The slot of an optimizer that trains one of a network's tensors.
type Owner<'a> = (&'a Optimizer, &'a Slot);

impl Weights {
    /// The step sizes of the network that was made of the weights at `path`: by the optimizers that the
    /// file shows to be its own, and by each optimizer if the user says that it is.
    pub fn step_sizes(&self, path: &str, network: &Network) -> (Found, BTreeMap<String, Found>) {
        let tensors = Tensors::new(&self.all);
        let own: Vec<_> = network.tensors().iter().map(|tensor| tensors.find(path, &tensor.name)).collect();
        let chosen = self.optimizers.iter().take(MAX_CHOICES).map(|optimizer| {
            let claim = tensors.claim_for(optimizer, path, &own);
            (optimizer.name.clone(), self.by_claims(network, &own, &[(optimizer, claim)], false))
        });
        let claims: Vec<_> = self.optimizers.iter().zip(tensors.claims(&self.optimizers)).collect();
        (self.by_claims(network, &own, &claims, true), chosen.collect())
    }

    /// `own` has the place of each of the network's tensors among the file's.
    fn by_claims(
        &self,
        network: &Network,
        own: &[Option<usize>],
        claims: &[(&Optimizer, Claim)],
        choose: bool,
    ) -> Found {
        if !claims.iter().any(|(optimizer, _)| optimizer.is_adaptive()) {
            return Err(if claims.is_empty() {
                NO_OPTIMIZER.into()
            } else {
                format!("the saved optimizer {OTHER_KIND}")
            });
        }
        let names = || Vec::from_iter(claims.iter().map(|claim| &*claim.0.name)).join(", ");
        let way_out = || match choose && (claims.len() > 1 || self.has_several_networks()) {
            true => format!("name the optimizer with {SavedOptimizer} ({}), or give {GivenStepSizes}", names()),
            false => format!("give {GivenStepSizes}, or build the optimizer from named_parameters()"),
        };
        let mut owners = Vec::new();
        for (tensor, place) in network.tensors().iter().zip(own) {
            let mut found =
                claims.iter().filter_map(|(optimizer, claim)| Some((*optimizer, claim.slot_of((*place)?)?)));
            let owner = found.next().map(|(optimizer, slot)| (optimizer, &optimizer.slots[slot]));
            // An optimizer that has no state, such as plain SGD, can only be told by what others leave.
            let may_own = |(optimizer, claim): &&(&Optimizer, Claim)| {
                place.is_some_and(|place| claim.may_own(place)) && (owner.is_none() || optimizer.is_adaptive())
            };
            let rival =
                found.map(|(optimizer, _)| optimizer).next().or(claims.iter().find(may_own).map(|claim| claim.0));
            let other_kind = |name| Err(format!("{} may be trained by '{name}', which {OTHER_KIND}", tensor.name));
            match (owner, rival) {
                (_, Some(rival)) if !rival.is_adaptive() => return other_kind(&rival.name),
                (_, Some(rival)) => {
                    let (rival, tensor) = (&rival.name, &tensor.name);
                    return Err(format!(
                        "it is ambiguous which state of '{rival}', if any, is that of {tensor}; {}",
                        way_out()
                    ));
                }
                (Some((optimizer, slot)), _)
                    if slot.moments.is_none() && (slot.has_stepped || !optimizer.is_adaptive()) =>
                {
                    return other_kind(&optimizer.name);
                }
                _ => owners.push(owner.filter(|(_, slot)| slot.moments.is_some())),
            }
        }
        if owners.iter().all(Option::is_none) {
            return Err(format!(
                "the state of {} fits none of this network's tensors, or belongs to another network",
                names()
            ));
        }
        for ((tensor, place), _) in network.tensors().iter().zip(own).zip(&owners).filter(|(_, owner)| owner.is_some())
        {
            if !place.is_some_and(|place| self.all[place].values.iter().eq(&network.parameters()[tensor.range.clone()]))
            {
                return Err(format!(
                    "{} is not laid out as in PyTorch, so its optimizer's state does not fit",
                    tensor.name
                ));
            }
        }
        sizes(network, &owners)
    }

    fn has_several_networks(&self) -> bool {
        self.all.iter().any(|weight| weight.values.ndim() > 1 && weight.path != self.all[0].path)
    }
}

/// The most optimizers that can be chosen by name.
const MAX_CHOICES: usize = 16;

/// There is an owner, or none, for each of the network's tensors.
fn sizes(network: &Network, owners: &[Option<Owner>]) -> Found {
    let has_run_out = Moments::have_run_out(owners.iter().flatten().filter_map(|(_, slot)| slot.moments.as_ref()));
    let (mut values, mut sources) = (vec![0.0; network.parameters().len()], Vec::new());
    for (tensor, owner) in network.tensors().iter().zip(owners) {
        let Some((optimizer, Slot { moments: Some(moments), .. })) = owner else { continue };
        if !sources.contains(&&*optimizer.name) {
            sources.push(&optimizer.name);
        }
        for (value, size) in values[tensor.range.clone()].iter_mut().zip(moments.step_sizes(has_run_out)) {
            if !(0.0..f64::INFINITY).contains(&size) {
                return Err(format!("the optimizer's state gives {} a step size of {size}", tensor.name));
            }
            *value = size;
        }
    }
    let frozen = values.iter().filter(|&&value| value == 0.0).count();
    let rate = if has_run_out { "; its learning rate had run down to 0, so 1 is used" } else { "" };
    Ok(StepSizes { values, frozen, note: format!("step sizes from the optimizer '{}'{rate}", sources.join("' and '")) })
}
