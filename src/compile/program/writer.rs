//! From a node to the steps that compute it.

use std::collections::HashMap;
use std::sync::Arc;

use super::placement::Placement;
use crate::compile::backward::spans;
use crate::compile::constants::{Constants, Source};
use crate::compile::plan::{Left, Plan};
use crate::compile::step::{Combine, Indexed, Operand, Step, Work};
use crate::network::Value;
use crate::network::graph::{Graph, Op};
use crate::network::nest::{LEFT, Nest, RIGHT};

/// Writes the steps of nodes whose rows are known.
pub(super) struct Writer<'a> {
    pub graph: &'a Graph,
    pub placed: Placement,
    pub is_spread: Vec<bool>,
    pub is_fleeting: Vec<bool>,
    pub constants: Constants,
    pub plans: HashMap<(Nest, Left), Arc<Plan>>,
}

impl Writer<'_> {
    pub fn write(&mut self, node: Value, follows: bool, steps: &mut Vec<Step>) {
        if self.is_spread[node.0] {
            return;
        }
        let (graph, out) = (self.graph, self.placed[&node].clone());
        let step = |work, follows| Step { out: out.clone(), work, follows, is_fleeting: false };
        let work = match graph.node(node).op {
            Op::Linear { input, weight, bias, ref nest } => {
                steps.push(step(self.product(Source::Tensor(weight), input, nest), follows));
                let biases =
                    bias.map(|bias| Operand::constants(&self.constants.place(graph, Source::Tensor(bias), None)));
                return steps.extend(biases.map(|biases| step(Work::Add([Operand::rows(&out), biases]), true)));
            }
            Op::Contract { operands: [left, right], ref nest } => match [left, right].map(|own| graph.node(own).varies)
            {
                [false, _] => self.product(Source::Node(left), right, nest),
                [_, false] => self.product(Source::Node(right), left, &nest.exchanged(LEFT, RIGHT)),
                _ => {
                    let (input, combine) = (self.placed[&right].start, Combine::Values(self.placed[&left].start));
                    Work::Nest { input, plan: self.plan(nest, Left::Values), combine }
                }
            },
            Op::Reduce { input, reduction, ref nest } => {
                let (input, combine) = (self.placed[&input].start, Combine::Reduce(reduction));
                Work::Nest { input, plan: self.plan(nest, Left::Nothing), combine }
            }
            Op::Apply { input, function, order } => Work::Apply { input: self.whole(input), function, order },
            Op::Add(pair) => Work::Add(pair.map(|operand| self.operand(operand))),
            Op::Multiply(pair) => Work::Multiply(pair.map(|operand| self.operand(operand))),
            Op::Lookup { operands, columns, .. } => Work::Lookup(self.indexed(operands, columns)),
            Op::Scatter { operands, columns, .. } => {
                let zero = Operand::constants(&self.constants.place(graph, Source::Zero, None));
                return steps.extend([
                    step(Work::Copy(zero), follows),
                    step(Work::Scatter(self.indexed(operands, columns)), true),
                ]);
            }
            Op::Concat(ref parts) => {
                for (&part, rows) in parts.iter().zip(spans(graph, parts)) {
                    let out = out.start + rows.start..out.start + rows.end;
                    if self.placed.get(&part) != Some(&out) {
                        steps.push(Step { out, ..step(Work::Copy(self.operand(part)), false) });
                    }
                }
                return;
            }
            Op::Input { .. } | Op::Constant(_) | Op::Parameter(_) | Op::Slice { .. } => return,
        };
        steps.push(Step { is_fleeting: self.is_fleeting[node.0], ..step(work, follows) });
    }

    fn product(&mut self, weights: Source, input: Value, nest: &Nest) -> Work {
        let plan = self.plan(nest, Left::Weights);
        let combine = Combine::Weights(self.constants.place(self.graph, weights, Some(&plan)).start);
        Work::Nest { input: self.placed[&input].start, plan, combine }
    }

    fn plan(&mut self, nest: &Nest, left: Left) -> Arc<Plan> {
        self.plans.entry((nest.clone(), left)).or_insert_with(|| Plan::new(nest, left).into()).clone()
    }

    fn indexed(&mut self, [values, numbers]: [Value; 2], columns: usize) -> Indexed {
        Indexed { values: self.whole(values), numbers: self.whole(numbers), columns }
    }

    /// Where an elementwise step finds a value.
    fn operand(&mut self, value: Value) -> Operand {
        match &self.graph.node(value).op {
            Op::Reduce { input, nest, .. } if self.is_spread[value.0] => {
                let (source, [stretch, period]) = (self.whole(*input), nest.as_spread().expect("it is a spread"));
                Operand { start: source.start + nest.start()[RIGHT], stretch, period, ..source }
            }
            _ => self.whole(value),
        }
    }

    /// Where a value lies, element by element.
    fn whole(&mut self, value: Value) -> Operand {
        match (self.placed.get(&value), &self.graph.node(value).op) {
            (Some(rows), _) => Operand { is_fleeting: self.is_fleeting[value.0], ..Operand::rows(rows) },
            (None, Op::Slice { input, range }) => {
                let start = self.whole(*input).start;
                Operand::constants(&(start + range.start..start + range.end))
            }
            (None, _) => Operand::constants(&self.constants.place(self.graph, Source::Node(value), None)),
        }
    }
}
