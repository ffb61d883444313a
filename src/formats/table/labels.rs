//! Class labels, which may be words or numbers and always stay text.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::Path;

use super::{Header, Table};
use crate::error::{Result, ensure, invalid};

/// A class for each point.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    /// The classes' names: numbers first, by value, and then words.
    pub classes: Vec<String>,
    /// Each point's place among them.
    pub of_points: Vec<usize>,
}

impl Labels {
    /// From each point's label.
    pub fn new(labels: &[String]) -> Self {
        let mut classes = labels.to_vec();
        classes.sort_by(|a, b| match (a.parse::<f64>(), b.parse::<f64>()) {
            (Ok(x), Ok(y)) => x.total_cmp(&y).then_with(|| a.cmp(b)),
            (Ok(_), Err(_)) => Ordering::Less,
            (Err(_), Ok(_)) => Ordering::Greater,
            (Err(_), Err(_)) => a.cmp(b),
        });
        classes.dedup();
        let places: HashMap<_, _> = classes.iter().zip(0..).collect();
        Self { of_points: labels.iter().map(|label| places[label]).collect(), classes }
    }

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
        Ok(Self::new(&labels))
    }
}
