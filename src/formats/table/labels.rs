//! Files of class labels.

use std::collections::HashMap;
use std::path::Path;

use super::{Header, Table};
use crate::error::{Result, ensure, invalid};
use crate::labels::Labels;

impl Labels {
    /// Reads a file with one label for each of `count` points. The count settles whether a word at
    /// the top is a header.
    pub fn read(path: &Path, count: usize) -> Result<Self> {
        let mut table =
            Table::open_with(path, None, false).or_else(|_| Table::open_with(path, Some(Header::No), false))?;
        let columns = table.choose(&[], &[])?;
        let mut labels = Vec::new();
        while let Some(row) = table.next_row()? {
            labels.push(row.label(columns[columns.len() - 1])?);
        }
        let check = |labels: &mut Vec<String>| {
            ensure!(columns.len() == 1, "there are {} columns, and labels need one", columns.len());
            if labels.len() == count + 1 && labels[0].parse::<f64>().is_err() && !labels[1..].contains(&labels[0]) {
                labels.remove(0);
            }
            (labels.len() == count)
                .then_some(())
                .ok_or_else(|| invalid!("there are {} labels for {count} points", labels.len()))
        };
        check(&mut labels).map_err(|error: crate::Error| error.in_file(path))?;
        Ok(Self::typed(&labels))
    }

    /// From labels as people type them: `Cat` and `cat` are one class, under the commoner spelling.
    pub fn typed(labels: &[String]) -> Self {
        let exact = Self::new(labels);
        let mut spellings: Vec<_> = exact.classes.iter().zip(exact.counts()).collect();
        spellings.sort_by_key(|&(_, count)| count);
        let commonest: HashMap<_, _> = spellings.into_iter().map(|(class, _)| (fold_case(class), class)).collect();
        let merged: Vec<_> = exact.classes.iter().map(|class| commonest[&fold_case(class)]).collect();
        Self::new(&Vec::from_iter(exact.of_points.iter().map(|&class| merged[class])))
    }
}

/// In one or two letters, as in `a` and `A` or `Aa` and `AA`, the case is the meaning.
pub(super) fn fold_case(word: &str) -> String {
    if word.chars().count() > 2 { word.to_lowercase() } else { word.to_owned() }
}
