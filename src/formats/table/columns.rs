//! Naming and choosing a table's columns.

use super::options::Column;
use super::text::not_decoded;
use super::{Source, Table};
use crate::error::{Result, ensure, invalid};
use crate::setting::Setting::HeaderRow;

/// The columns of this name or, if there are none, of this name in any letter case.
fn named(names: &[String], wanted: &str) -> Vec<usize> {
    let those = |is_same: &dyn Fn(&str) -> bool| Vec::from_iter((0..names.len()).filter(|&at| is_same(&names[at])));
    let exact = those(&|name| name == wanted);
    if exact.is_empty() { those(&|name| name.to_lowercase() == wanted.to_lowercase()) } else { exact }
}

/// Where a model's `inputs` are among a table's column `names`. `None` if the table has none of them,
/// and so is taken by position.
pub fn find_inputs(names: &[String], inputs: &[String]) -> Result<Option<Vec<usize>>> {
    let matches: Vec<_> = inputs.iter().map(|input| named(names, input)).collect();
    if matches.iter().all(Vec::is_empty) {
        return Ok(None);
    }
    let only = |(input, matches): (&String, Vec<usize>)| match matches[..] {
        [column] => Ok(column),
        [] if names.iter().chain([input]).any(|name| name.contains('\u{fffd}')) => {
            Err(invalid!("there is no column '{input}'. A name was read {}", not_decoded()))
        }
        [] => Err(invalid!("there is no column '{input}', which the model takes; the columns are {}", listed(names))),
        _ => Err(invalid!("columns {matches:?} are all named '{input}', which the model takes")),
    };
    inputs.iter().zip(matches).map(only).collect::<Result<_>>().map(Some)
}

/// Some names, shortened if they are many.
fn listed(names: &[String]) -> String {
    match names.len() {
        ..=24 => names.join(", "),
        count => format!("{}, … {} ({count} in all)", names[..8].join(", "), names[count - 2..].join(", ")),
    }
}

impl Table {
    /// Where the columns of these names are. `None` if it has none of them.
    pub fn find_inputs(&self, inputs: &[String]) -> Result<Option<Vec<usize>>> {
        find_inputs(self.names().unwrap_or_default(), inputs).map_err(|error| error.in_file(&self.path))
    }

    /// A column's header, or else its number.
    pub fn name(&self, column: usize) -> String {
        let name = self.names().and_then(|names| names.get(column)).filter(|name| !name.is_empty());
        name.cloned().unwrap_or_else(|| column.to_string())
    }

    /// These columns' headers, if each has its own. A number does not count, since in another table
    /// it would be taken for a position.
    pub fn headers(&self, columns: &[usize]) -> Option<Vec<String>> {
        let own = |&column: &usize| {
            let name = self.names()?.get(column).filter(|name| name.parse::<f64>().is_err() && *name != "last")?;
            self.find(&Column(name.clone())).is_ok_and(|found| found == column).then(|| name.clone())
        };
        columns.iter().map(own).collect()
    }

    /// Some columns' names, shortened if they are many.
    pub fn describe(&self, columns: &[usize]) -> String {
        listed(&Vec::from_iter(columns.iter().map(|&column| self.name(column))))
    }

    /// The column's position. A header matches in any letter case, and goes before a number.
    pub fn find(&self, Column(wanted): &Column) -> Result<usize> {
        let matches = named(self.names().unwrap_or_default(), wanted);
        let numbered = if wanted == "last" {
            Some(self.width() - 1)
        } else {
            wanted.parse().ok().filter(|&column| column < self.width())
        };
        let found = match matches[..] {
            [column] => Ok(column),
            [] => numbered.ok_or_else(|| {
                let is_bare = self.names().is_none() && matches!(self.source, Source::Text(_));
                let is_garbled =
                    self.names().into_iter().flatten().chain([wanted]).any(|name| name.contains('\u{fffd}'));
                let hint = match (is_bare, is_garbled) {
                    (true, _) => format!(". If the first row holds names, pass {HeaderRow} yes"),
                    (_, true) => format!(". A name was read {}", not_decoded()),
                    _ => String::new(),
                };
                invalid!(
                    "there is no column '{wanted}'; the columns are {}{hint}",
                    self.describe(&Vec::from_iter(0..self.width()))
                )
            }),
            _ => Err(invalid!("columns {matches:?} are all named '{wanted}'; give a number instead")),
        };
        found.map_err(|error| error.in_file(&self.path))
    }

    /// The columns `inputs`, or if there are none, all but a pandas index and blank ones. Those in `ignore` are left out.
    pub fn choose(&self, inputs: &[Column], ignore: &[Column]) -> Result<Vec<usize>> {
        let find = |columns: &[Column]| columns.iter().map(|column| self.find(column)).collect::<Result<Vec<_>>>();
        let is_index =
            self.names().is_some_and(|names| names.len() > 1 && ["", "Unnamed: 0"].contains(&names[0].as_str()));
        let is_used =
            |column: &usize| !matches!(&self.source, Source::Text(text) if text.dialect.blank.contains(column));
        let mut chosen = if inputs.is_empty() {
            (usize::from(is_index)..self.width()).filter(is_used).collect()
        } else {
            find(inputs)?
        };
        let ignored = find(ignore)?;
        chosen.retain(|column| !ignored.contains(column));
        ensure!(!chosen.is_empty(), "no column of {} is left to use", self.path.display());
        Ok(chosen)
    }
}
