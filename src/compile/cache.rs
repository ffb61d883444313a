//! The last few compiled programs. A training loop maps one architecture again and again, and for a
//! small job compiling takes as long as the arithmetic.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::lock::lock;
use crate::network::graph::Graph;

const KEPT: usize = 4;

/// Things that were compiled from a graph, as some options say. The latest is last.
pub(crate) struct Recent<O, T>(Mutex<Vec<(Graph, O, Arc<T>)>>);

impl<O: PartialEq, T> Recent<O, T> {
    pub fn get(&self, graph: &Graph, options: O, compile: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some((.., found)) = lock(&self.0).iter().rev().find(|(own, given, _)| *given == options && own == graph)
        {
            return Ok(found.clone());
        }
        let (compiled, mut kept) = (Arc::new(compile()?), lock(&self.0));
        if kept.len() == KEPT {
            kept.remove(0);
        }
        kept.push((graph.clone(), options, compiled.clone()));
        Ok(compiled)
    }
}

impl<O, T> Default for Recent<O, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<O, T> fmt::Debug for Recent<O, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recent")
    }
}
