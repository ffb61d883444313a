//! Files of class labels.

use std::collections::HashMap;
use std::path::Path;

use super::Table;
use super::options::{Encoding, Header, TableOptions};
use crate::error::{Result, ensure, invalid};
use crate::labels::{Labels, fold_case};

impl Labels {
    /// Reads a file with one label for each of `count` points. The count settles whether a word at
    /// the top is a header, and whether lines that start with `# ` are comments.
    pub fn read(path: &Path, count: usize, encoding: Option<Encoding>) -> Result<Self> {
        let open =
            |header| Table::open_with(path, &TableOptions { header, encoding, ..TableOptions::default() }, false);
        let mut table = open(None).or_else(|_| open(Some(Header::No)))?;
        let columns = table.choose(&[], &[])?;
        let mut lines = Vec::new();
        while let Some(row) = table.next_row(&[])? {
            lines.push(row.label(columns[columns.len() - 1])?);
        }
        let choose = || {
            ensure!(columns.len() == 1, "there are {} columns, and labels need one", columns.len());
            let unmarked: Vec<_> =
                lines.iter().filter(|line| *line != "#" && !line.starts_with("# ")).cloned().collect();
            match [without_header(&lines, count), without_header(&unmarked, count)] {
                [Some(all), Some(plain)] if all != plain => Err(invalid!(
                    "either the first line is a header, or one that starts with '# ' is a comment; delete it"
                )),
                [Some(labels), _] | [_, Some(labels)] => Ok(Self::typed(labels)),
                [None, None] => Err(invalid!("there are {} labels for {count} points", lines.len())),
            }
        };
        choose().map_err(|error| error.in_file(path))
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

/// The labels, if there are `count` of them below any header.
fn without_header(lines: &[String], count: usize) -> Option<&[String]> {
    match lines {
        _ if lines.len() == count => Some(lines),
        [first, rest @ ..] if rest.len() == count && first.parse::<f64>().is_err() && !rest.contains(first) => {
            Some(rest)
        }
        _ => None,
    }
}
