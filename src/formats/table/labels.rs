//! Files of class labels.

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
        Ok(Self::new(&labels))
    }
}
