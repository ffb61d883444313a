//! One named tensor of another program's file.

use ndarray::{ArrayD, ArrayView2};

use crate::error::{Result, invalid};

pub(super) const SEPARATORS: [char; 2] = ['.', '/'];

#[derive(Debug)]
pub(super) struct Weight {
    /// The keys that lead to its state dict in a checkpoint.
    pub path: String,
    /// Its name in that state dict.
    pub name: String,
    pub values: ArrayD<f64>,
    /// An earlier name of the very same tensor.
    pub tied_to: Option<String>,
    /// Whether the file says that it is not trained. Only a whole module does.
    pub frozen: bool,
}

impl Weight {
    pub fn full_name(&self) -> String {
        joined(&self.path, &self.name)
    }

    pub fn matrix(&self) -> Result<ArrayView2<'_, f64>> {
        self.values.view().into_dimensionality().map_err(|_| {
            invalid!("tensor {} has shape {:?}, so it is not a dense layer's matrix", self.name, self.values.shape())
        })
    }
}

pub(super) fn is_under(name: &str, part: &str) -> bool {
    name.strip_prefix(part.trim_end_matches(SEPARATORS)).is_some_and(|rest| rest.starts_with(SEPARATORS))
}

pub(super) fn joined(outer: &str, inner: &str) -> String {
    if outer.is_empty() || inner.is_empty() { [outer, inner].concat() } else { format!("{outer}.{inner}") }
}
