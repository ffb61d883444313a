//! Naming and choosing a table's columns.

use std::convert::Infallible;
use std::str::FromStr;

use super::{Source, Table};
use crate::error::{Result, ensure, invalid};

/// A column as a user names it: by its header, by its number counted from 0, or as `last`.
#[derive(Clone, Debug, PartialEq)]
pub struct Column(pub String);

impl FromStr for Column {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.trim().to_owned()))
    }
}

impl Table {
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
        let names = |columns: &[usize]| columns.iter().map(|&column| self.name(column)).collect::<Vec<_>>().join(", ");
        match columns.len() {
            ..=24 => names(columns),
            count => format!("{}, … {} ({count} in all)", names(&columns[..8]), names(&columns[count - 2..])),
        }
    }

    /// The column's position. A header matches in any letter case, and goes before a number.
    pub fn find(&self, Column(wanted): &Column) -> Result<usize> {
        let named = |same: &dyn Fn(&str) -> bool| -> Vec<usize> {
            self.names()
                .into_iter()
                .flatten()
                .enumerate()
                .filter(|(_, name)| same(name))
                .map(|(column, _)| column)
                .collect()
        };
        let exact = named(&|name| name == wanted);
        let matches =
            if exact.is_empty() { named(&|name| name.to_lowercase() == wanted.to_lowercase()) } else { exact };
        let numbered = if wanted == "last" {
            Some(self.width() - 1)
        } else {
            wanted.parse().ok().filter(|&column| column < self.width())
        };
        let found = match matches[..] {
            [column] => Ok(column),
            [] => numbered.ok_or_else(|| {
                let is_bare = self.names().is_none() && matches!(self.source, Source::Text(_));
                let hint = if is_bare { ". If the first row holds names, pass --header yes" } else { "" };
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
