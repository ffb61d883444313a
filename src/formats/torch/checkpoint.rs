//! Finds the weights, the optimizers and the step count in whatever object was saved.

use std::collections::{HashMap, HashSet};

use super::item::Item;
use super::optimizer;
use super::storage::{Storages, View};
use crate::error::{Result, ensure, invalid};
use crate::formats::weights::{Weight, Weights, joined};

/// What checkpoints call the number of steps taken. The first that is present counts.
const STEP_NAMES: [&str; 9] =
    ["global_step", "step", "steps", "total_steps", "num_timesteps", "timestep", "iteration", "iter", "iter_num"];

/// The attributes that a module keeps its tensors and children in. A state dict's names skip them.
const MODULE_TABLES: [&str; 3] = ["_parameters", "_buffers", "_modules"];

const MAX_DEPTH: usize = 64;
const MAX_NAME: usize = 1000;
const MAX_TENSORS: usize = 1 << 14;

struct Search<'a> {
    storages: Storages<'a>,
    found: Weights,
    visited: HashSet<usize>,
    /// The first name of each tensor in each state dict.
    names: HashMap<(String, View<'a>), String>,
}

pub(super) fn read<'a>(root: Item<'a>, storages: Storages<'a>) -> Result<Weights> {
    let mut search = Search { storages, found: Weights::default(), visited: HashSet::new(), names: HashMap::new() };
    search.visit(root, "", "", false, 0)?;
    let mut found = search.found;
    let recorded = |name| root.get(name)?.count().map(|count| count as u64);
    let optimized = || found.optimizers.iter().filter_map(|optimizer| optimizer.steps).max();
    found.training_step = STEP_NAMES.into_iter().find_map(recorded).or_else(optimized).or_else(|| recorded("epoch"));
    Ok(found)
}

impl<'a> Search<'a> {
    /// The item is called `name` in the dictionary or module at `path`.
    fn visit(&mut self, item: Item<'a>, path: &str, name: &str, in_module: bool, depth: usize) -> Result<()> {
        if let Some(view) = View::of(item) {
            let added = view.and_then(|view| self.add(view, path, name));
            return added.map_err(|error| invalid!("tensor {}: {error}", joined(path, name)));
        }
        let (attributes, full) = (item.attributes(), joined(path, name));
        let item = attributes.unwrap_or(item);
        if !self.visited.insert(item.id) {
            return Ok(());
        }
        ensure!(depth <= MAX_DEPTH && full.len() <= MAX_NAME, "the checkpoint is nested too deeply");
        if item.get("param_groups").is_some() && item.get("state").is_some() {
            let optimizer = optimizer::read(item, &full, &mut self.storages);
            self.found.optimizers.push(optimizer.map_err(|error| invalid!("the optimizer's state {full}: {error}"))?);
            return Ok(());
        }
        let (path, name) = if in_module { (path, name) } else { (&*full, "") };
        let in_module = in_module || (attributes.is_some() && item.get("training").is_some());
        let label = |key: Item| key.text().map(String::from).or_else(|| key.number().map(|number| number.to_string()));
        let entries = item.entries().filter(|(_, child)| child.holds_others()).map(|(key, child)| (label(key), child));
        let elements = item.elements().enumerate().filter(|(_, child)| child.holds_others());
        for (key, child) in entries.chain(elements.map(|(index, child)| (Some(index.to_string()), child))) {
            let key = key.filter(|key| !(in_module && MODULE_TABLES.contains(&&**key))).unwrap_or_default();
            self.visit(child, path, &joined(name, &key), in_module, depth + 1)?;
        }
        Ok(())
    }

    fn add(&mut self, view: View<'a>, path: &str, name: &str) -> Result<()> {
        ensure!(
            self.found.all.len() < MAX_TENSORS,
            "there are over {MAX_TENSORS} tensors; save the state dict by itself"
        );
        ensure!(name.len() <= MAX_NAME, "its name is too long");
        let values = self.storages.read(&view)?;
        let first = self.names.entry((path.into(), view)).or_insert_with(|| name.into());
        let tied_to = (first != name).then(|| first.clone());
        self.found.all.push(Weight { path: path.into(), name: name.into(), values, tied_to });
        Ok(())
    }
}
