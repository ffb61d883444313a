//! The state dicts of PyTorch's optimizers. Adam's, AdamW's and RMSprop's give step sizes.

use std::collections::HashMap;

use ndarray::ArrayD;

use super::item::Item;
use super::storage::{Storages, View};
use crate::error::{Result, ensure};
use crate::formats::step_sizes::{Moments, Optimizer, Slot};

const MAX_SLOTS: usize = 1 << 14;

pub(super) fn read(item: Item, name: &str, storages: &mut Storages) -> Result<Optimizer> {
    let states = item.get("state").into_iter().flat_map(Item::entries);
    let states: HashMap<_, _> = states.filter_map(|(key, state)| Some((key.count()?, state))).collect();
    let mut optimizer = Optimizer { name: name.into(), ..Optimizer::default() };
    for (group, settings) in item.get("param_groups").into_iter().flat_map(Item::elements).enumerate() {
        let mut names = settings.get("param_names").into_iter().flat_map(Item::elements);
        for key in settings.get("params").into_iter().flat_map(Item::elements) {
            ensure!(optimizer.slots.len() < MAX_SLOTS, "it has over {MAX_SLOTS} tensors");
            let mut slot = Slot { group, name: names.next().and_then(Item::text).map(String::from), ..Slot::default() };
            if let Some(&state) = key.count().and_then(|key| states.get(&key)) {
                let steps = number(state.get("step"), storages)?;
                optimizer.steps = optimizer.steps.max(steps.map(|steps| steps as u64));
                slot.moments = read_moments(settings, state, steps, storages)?;
                slot.shape = shape(state);
                slot.has_stepped = state.entries().next().is_some();
            }
            optimizer.slots.push(slot);
        }
    }
    Ok(optimizer)
}

/// That of the tensor that a state belongs to, if the state shows it.
fn shape(state: Item) -> Option<Vec<usize>> {
    let whole = ["exp_avg_sq", "square_avg", "exp_avg", "momentum_buffer", "sum"];
    whole.into_iter().find_map(|key| Some(View::of(state.get(key)?)?.ok()?.shape))
}

/// `None` for another optimizer's state.
fn read_moments(group: Item, state: Item, steps: Option<f64>, storages: &mut Storages) -> Result<Option<Moments>> {
    let setting = |name, storages: &mut Storages| number(group.get(name), storages);
    let (Some(rate), Some(epsilon)) = (setting("lr", storages)?, setting("eps", storages)?) else { return Ok(None) };
    let decay = number(group.get("betas").and_then(|betas| betas.at(1)), storages)?;
    let squares = if let Some((decay, steps)) = decay.zip(steps) {
        // AMSGrad divides by the greatest mean square so far.
        let squares = tensor(state.get("max_exp_avg_sq").or(state.get("exp_avg_sq")), storages)?;
        squares.map(|squares| squares / (1.0 - decay.powf(steps.max(1.0))))
    } else if group.get("alpha").is_some() {
        match (tensor(state.get("square_avg"), storages)?, tensor(state.get("grad_avg"), storages)?) {
            (Some(squares), Some(means)) if squares.shape() == means.shape() => Some(squares - means.pow2()),
            (squares, _) => squares,
        }
    } else {
        None
    };
    Ok(squares.map(|squares| Moments { squares, rate, epsilon }))
}

fn tensor(item: Option<Item>, storages: &mut Storages) -> Result<Option<ArrayD<f64>>> {
    item.and_then(View::of).map(|view| storages.read(&view?)).transpose()
}

/// A number, which newer versions keep in a tensor.
fn number(item: Option<Item>, storages: &mut Storages) -> Result<Option<f64>> {
    Ok(tensor(item, storages)?.map_or(item.and_then(Item::number), |tensor| tensor.first().copied()))
}
