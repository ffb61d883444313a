//! What PyTorch's exporter writes into an ONNX file's metadata about the module that it came from.
//!
//! The exporter's optimizer deletes, merges and folds tensors, but leaves this record as it was.

use std::collections::{HashMap, HashSet};

use super::proto;
use super::proto::lookup;

const SIGNATURE: &str = "pkg.torch.export.ExportedProgram.graph_signature";
const CALL: &str = "pkg.torch.onnx.fx_node";
const FOLDED_FROM: &str = "pkg.onnxscript.optimizer.folded_from";

#[derive(Default)]
pub(super) struct Record {
    /// The module's tensors: from the name that calls use, to that in the state dict.
    pub tensors: HashMap<String, String>,
    /// The state dict's names of those that are parameters, in its order.
    pub parameters: Vec<String>,
    /// The names that calls use for the caller's inputs.
    pub inputs: HashSet<String>,
    /// The call that gives each of the graph's outputs.
    pub outputs: Vec<String>,
    /// For each node, the call that it is part of.
    pub calls: Vec<Option<Call>>,
    /// For each constant that the optimizer worked out, the tensors and results that went into it.
    pub folds: HashMap<String, Vec<String>>,
}

/// One call of an ATen operator, which may have become several nodes.
#[derive(PartialEq)]
pub(super) struct Call {
    /// Of its result, such as `linear_2`.
    pub name: String,
    /// Such as `max`.
    pub operator: String,
    /// Such as `dim`.
    pub overload: String,
    /// The names of the tensors and results among its arguments.
    pub arguments: Vec<String>,
    /// The first of its arguments that is a whole number.
    pub number: Option<i64>,
}

impl Record {
    /// `None` for a file from another exporter, or one that was stripped of the record.
    pub fn of(graph: &proto::Graph) -> Option<Self> {
        let mut record = Self::default();
        // A line is such as `p_fc_bias: PARAMETER target='fc.bias'`, or `x: USER_INPUT`.
        for (name, rest) in lookup(&graph.metadata_props, SIGNATURE)?.lines().filter_map(|line| line.split_once(": ")) {
            match (rest.split(' ').next(), quoted(rest).next()) {
                (Some("USER_INPUT"), _) => drop(record.inputs.insert(name.into())),
                (Some("USER_OUTPUT"), _) => record.outputs.push(name.into()),
                (Some(kind @ ("PARAMETER" | "BUFFER" | "CONSTANT_TENSOR")), Some(target)) => {
                    record.parameters.extend((kind == "PARAMETER").then(|| target.clone()));
                    record.tensors.insert(name.into(), target);
                }
                _ => {}
            }
        }
        for value in &graph.value_info {
            if let Some(list) = lookup(&value.metadata_props, FOLDED_FROM) {
                record.folds.insert(value.name.clone(), quoted(list).collect());
            }
        }
        record.calls = graph.node.iter().map(|node| lookup(&node.metadata_props, CALL).and_then(Call::parse)).collect();
        record.calls.iter().any(Option::is_some).then_some(record)
    }
}

impl Call {
    /// From `%y : […] = call_function[target=torch.ops.aten.add.Tensor](args = (%x, %p_bias), kwargs = {})`.
    fn parse(text: &str) -> Option<Self> {
        let (target, arguments) = text.split_once("target=")?.1.split_once(']')?;
        let mut target = target.rsplit('.');
        let (overload, operator) = (target.next()?.into(), target.next()?.into());
        let number = arguments.split([',', ')']).find_map(|argument| argument.trim().parse().ok());
        Some(Self { name: marked(text).next()?, operator, overload, arguments: marked(arguments).collect(), number })
    }
}

/// The names that follow a `%`.
fn marked(text: &str) -> impl Iterator<Item = String> {
    let name = |rest: &str| rest.chars().take_while(|&letter| letter.is_alphanumeric() || letter == '_').collect();
    text.split('%').skip(1).map(name)
}

fn quoted(text: &str) -> impl Iterator<Item = String> {
    text.split('\'').skip(1).step_by(2).map(String::from)
}

/// A result's name without its number, which leaves the operator that made it.
pub(super) fn stem(name: &str) -> &str {
    name.trim_end_matches(|letter: char| letter.is_ascii_digit()).trim_end_matches('_').trim_end_matches("_default")
}
