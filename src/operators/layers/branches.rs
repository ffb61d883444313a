//! `Where`, whose untaken branch may be undefined, as in `Where(x > 0, Log(x), x)`.
//!
//! A network chooses by multiplying each branch by 1 or 0, and 0 × NaN is NaN. So wherever a branch
//! is not taken, the functions in it that can overflow or fail are fed a 1.

use std::collections::{BTreeSet, HashMap};

use crate::error::Result;
use crate::network::graph::Op;
use crate::network::{Function, Value};
use crate::operators::lowering::Lowering;

impl Lowering<'_> {
    pub fn branch(&mut self, condition: Value, yes: Value, no: Value) -> Result<Value> {
        let otherwise = self.builder.graph.complement(condition)?;
        let (yes, no) = (self.guarded(yes, condition)?, self.guarded(no, otherwise)?);
        let chosen = self.builder.graph.select(condition, yes, no)?;
        self.branched.insert(chosen);
        Ok(chosen)
    }

    /// The same value where `taken` is 1, and a finite one where it is 0.
    fn guarded(&mut self, branch: Value, taken: Value) -> Result<Value> {
        let mut copies = HashMap::new();
        for value in self.elementwise_ancestors(branch) {
            self.afford(&[1])?;
            let graph = &mut self.builder.graph;
            let original = graph.node(value).op.clone();
            let mut op = original.with_operands(|operand| copies.get(&operand).copied().unwrap_or(operand));
            if let Op::Apply { function: Function::Log | Function::Sqrt | Function::Exp, input, .. } = &mut op {
                let one = graph.constant(vec![1.0])?;
                *input = graph.select(taken, *input, one)?;
            }
            if op != original {
                copies.insert(value, graph.push(op)?);
            }
        }
        Ok(copies.get(&branch).copied().unwrap_or(branch))
    }

    /// The elementwise steps that lead to a branch, in order, back to any earlier `Where`.
    fn elementwise_ancestors(&self, branch: Value) -> BTreeSet<Value> {
        let (graph, mut found, mut open) = (&self.builder.graph, BTreeSet::new(), vec![branch]);
        while let Some(value) = open.pop() {
            let node = graph.node(value);
            if node.op.is_elementwise() && node.varies && !self.branched.contains(&value) && found.insert(value) {
                open.extend(node.op.operands());
            }
        }
        found
    }
}
