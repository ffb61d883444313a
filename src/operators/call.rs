//! A node with its operands at hand.

use super::cells::Cells;
use super::graph::{Attribute, Node};
use crate::error::{Result, ensure, invalid};

pub(super) struct Call<'a> {
    pub node: &'a Node,
    /// `None` for one that is left out.
    pub operands: Vec<Option<Cells>>,
}

impl<'a> Call<'a> {
    pub fn operator(&self) -> &'a str {
        &self.node.operator
    }

    pub fn optional(&self, index: usize) -> Option<&Cells> {
        self.operands.get(index)?.as_ref()
    }

    pub fn operand(&self, index: usize) -> Result<&Cells> {
        self.optional(index).ok_or_else(|| invalid!("operand {index} is missing"))
    }

    /// Every operand. There is at least one.
    pub fn all(&self) -> Result<Vec<Cells>> {
        (0..self.operands.len().max(1)).map(|index| self.operand(index).cloned()).collect()
    }

    pub fn numbers(&self, name: &str) -> Option<&'a [f64]> {
        match self.node.attributes.get(name)? {
            Attribute::Number(number) => Some(std::slice::from_ref(number)),
            Attribute::Numbers(numbers) => Some(numbers),
            Attribute::Text(_) | Attribute::Array(_) => None,
        }
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        self.numbers(name)?.first().copied()
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.number(name).map(|number| number as i64)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.number(name).is_some_and(|number| number != 0.0)
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        match self.node.attributes.get(name)? {
            Attribute::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The first operand's axis that the `axis` attribute names.
    pub fn axis(&self, default: i64) -> Result<usize> {
        position(self.integer("axis").unwrap_or(default), self.operand(0)?.shape.len())
    }
}

/// An index among `count`. A negative one counts from the end.
pub(super) fn position(index: i64, count: usize) -> Result<usize> {
    let forward = if index < 0 { index + count as i64 } else { index };
    ensure!((0..count as i64).contains(&forward), "there is no axis or index {index} among {count}");
    Ok(forward as usize)
}

/// Several such indices, no two the same.
pub(super) fn positions(indices: &[i64], count: usize) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &index in indices {
        let next = position(index, count)?;
        ensure!(!found.contains(&next), "axis {index} is named twice");
        found.push(next);
    }
    Ok(found)
}
