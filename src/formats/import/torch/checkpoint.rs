//! Finds the weights, the modules, the optimizers and the step count in whatever object was saved.

use std::collections::{HashMap, HashSet};

use super::item::Item;
use super::optimizer;
use super::storage::{Storages, View, requires_grad};
use crate::error::{Result, ensure, invalid};
use crate::formats::import::module::{Module, Setting};
use crate::formats::import::weight::{Weight, joined};
use crate::formats::import::weights::Weights;

/// What checkpoints call the number of steps taken. The first that is present counts.
const STEP_NAMES: [&str; 9] =
    ["global_step", "step", "steps", "total_steps", "num_timesteps", "timestep", "iteration", "iter", "iter_num"];

/// The attributes that a module keeps its tensors and children in. A state dict's names skip them.
const MODULE_TABLES: [&str; 3] = ["_parameters", "_buffers", "_modules"];

/// The attributes by which a module may compute something else than its class does.
const ALTERATIONS: [&str; 3] = ["_forward_hooks", "_forward_pre_hooks", "forward"];

const MAX_DEPTH: usize = 64;
const MAX_NAME: usize = 1000;
const MAX_TENSORS: usize = 1 << 14;
const MAX_MEMBERS: usize = 1 << 18;

struct Search<'a> {
    storages: Storages<'a>,
    found: Weights,
    visited: HashSet<usize>,
    /// The first name of each tensor in each state dict.
    names: HashMap<(String, View<'a>), String>,
    /// The members of modules so far. A module may hold another many times over.
    members: usize,
}

pub(super) fn read<'a>(root: Item<'a>, storages: Storages<'a>) -> Result<Weights> {
    let (found, visited, names) = Default::default();
    let mut search = Search { storages, found, visited, names, members: 0 };
    search.visit(root, "", "", 0)?;
    let mut found = search.found;
    let recorded = |name| root.get(name)?.count().map(|count| count as u64);
    let optimized = || found.optimizers.iter().filter_map(|optimizer| optimizer.steps).max();
    found.training_step = STEP_NAMES.into_iter().find_map(recorded).or_else(optimized).or_else(|| recorded("epoch"));
    Ok(found)
}

impl<'a> Search<'a> {
    /// The item is called `name` in the dictionary at `path`.
    fn visit(&mut self, item: Item<'a>, path: &str, name: &str, depth: usize) -> Result<()> {
        if let Some(view) = View::of(item) {
            return self.add(view, path, name, false);
        }
        let (contents, full) = (item.attributes().unwrap_or(item), joined(path, name));
        if !self.visited.insert(contents.id) {
            return Ok(());
        }
        ensure!(depth <= MAX_DEPTH && full.len() <= MAX_NAME, "the checkpoint is nested too deeply");
        if is_module(item) {
            let module = self.module(item, &full, "", depth)?;
            self.found.modules.push((full, module));
        } else if contents.get("param_groups").is_some() && contents.get("state").is_some() {
            let optimizer = optimizer::read(contents, &full, &mut self.storages);
            self.found.optimizers.push(optimizer.map_err(|error| invalid!("the optimizer's state {full}: {error}"))?);
        } else {
            let label = |key: Item| key.text().map(String::from).or_else(|| key.number().map(|key| key.to_string()));
            let entries = contents.entries().map(|(key, child)| (label(key).unwrap_or_default(), child));
            let elements = contents.elements().enumerate().map(|(index, child)| (index.to_string(), child));
            for (key, child) in entries.chain(elements).filter(|(_, child)| child.holds_others()) {
                self.visit(child, &full, &key, depth + 1)?;
            }
        }
        Ok(())
    }

    /// The module that is called `name` in the outermost one, at `path`.
    fn module(&mut self, item: Item<'a>, path: &str, name: &str, depth: usize) -> Result<Module> {
        ensure!(depth <= MAX_DEPTH && name.len() <= MAX_NAME, "the checkpoint is nested too deeply");
        let (attributes, (home, class)) = (item.attributes().unwrap_or(item), item.class().unwrap_or_default());
        let is_set =
            |own: Item| own.entries().next().is_some() || own.call().is_some_and(|call| call.0 != "OrderedDict");
        let mut module = Module {
            name: name.into(),
            class: format!("{home}.{class}"),
            is_altered: ALTERATIONS.iter().any(|key| attributes.get(key).is_some_and(is_set)),
            ..Module::default()
        };
        // TorchScript has no tables: a module's tensors and children are attributes like any other.
        let tables = MODULE_TABLES.iter().filter_map(|table| attributes.get(table));
        for (key, member) in tables.flat_map(Item::entries).chain(attributes.entries()) {
            self.members += 1;
            ensure!(self.members <= MAX_MEMBERS, "the module is too large; save its state dict by itself");
            let Some(key) = key.text().filter(|key| key.len() <= MAX_NAME) else { continue };
            if let Some(view) = View::of(member) {
                self.add(view, path, &joined(name, key), !requires_grad(member))?;
            } else if is_module(member) {
                module.children.push(self.module(member, path, &joined(name, key), depth + 1)?);
            } else if let Some(setting) = Setting::of(member) {
                module.settings.insert(key.into(), setting);
            } else if member.attributes().is_some() {
                self.visit(member, path, &joined(name, key), depth + 1)?;
            }
        }
        Ok(module)
    }

    fn add(&mut self, view: Result<View<'a>>, path: &str, name: &str, frozen: bool) -> Result<()> {
        let added = view.and_then(|view| self.add_view(view, path, name, frozen));
        added.map_err(|error| invalid!("tensor {}: {error}", joined(path, name)))
    }

    fn add_view(&mut self, view: View<'a>, path: &str, name: &str, frozen: bool) -> Result<()> {
        ensure!(
            self.found.all.len() < MAX_TENSORS,
            "there are over {MAX_TENSORS} tensors; save the state dict by itself"
        );
        ensure!(name.len() <= MAX_NAME, "its name is too long");
        let values = self.storages.read(&view)?;
        let first = self.names.entry((path.into(), view)).or_insert_with(|| name.into());
        let tied_to = (first != name).then(|| first.clone());
        self.found.all.push(Weight { path: path.into(), name: name.into(), values, tied_to, frozen });
        Ok(())
    }
}

fn is_module(item: Item) -> bool {
    item.attributes().is_some_and(|attributes| attributes.get("training").is_some())
}

/// The longest text or list that counts as a setting.
const MAX_SETTING: usize = 64;

impl Setting {
    fn of(item: Item) -> Option<Self> {
        let text = || item.text().filter(|text| text.len() <= MAX_SETTING).map(|text| Self::Text(text.into()));
        let numbers = || item.elements().take(MAX_SETTING).map(Item::number).collect::<Option<Vec<_>>>();
        let list = || numbers().filter(|numbers| !numbers.is_empty()).map(Self::Numbers);
        item.number().map(Self::Number).or_else(text).or_else(list)
    }
}
