//! The state dicts of PyTorch's optimizers. Adam's, AdamW's and RMSprop's give step sizes.

use std::collections::HashMap;

use ndarray::ArrayD;

use super::item::Item;
use super::storage::{Storages, View};
use crate::error::{Result, ensure};
use crate::formats::import::optimizer::{Optimizer, Slot};
use crate::formats::model::moments::Moments;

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
                slot.moments = Moments::from_torch(|key| numbers(state.get(key).or(settings.get(key)), storages))?;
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

/// A tensor, a number, or a short list of numbers such as Adam's betas.
fn numbers(item: Option<Item>, storages: &mut Storages) -> Result<Option<ArrayD<f64>>> {
    if let Some(tensor) = tensor(item, storages)? {
        return Ok(Some(tensor));
    }
    let mut list = Vec::from_iter(item.and_then(Item::number));
    for element in item.into_iter().flat_map(Item::elements).take(2) {
        list.extend(number(Some(element), storages)?);
    }
    Ok((!list.is_empty()).then(|| ndarray::Array1::from(list).into_dyn()))
}

fn tensor(item: Option<Item>, storages: &mut Storages) -> Result<Option<ArrayD<f64>>> {
    item.and_then(View::of).map(|view| storages.read(&view?)).transpose()
}

/// A number, which newer versions keep in a tensor.
fn number(item: Option<Item>, storages: &mut Storages) -> Result<Option<f64>> {
    Ok(tensor(item, storages)?.map_or(item.and_then(Item::number), |tensor| tensor.first().copied()))
}
