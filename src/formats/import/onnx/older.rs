//! What a file from PyTorch's older exporter leaves in doubt.
//!
//! That exporter writes a module's parameters just as it does its buffers, and stores what it works
//! out from either under a number. So a tensor's role is known only if its name and its use agree.

use std::collections::{HashMap, HashSet};

use super::Loss;
use crate::operators::is_layers_own;
use crate::operators::{Node, OperatorGraph};

/// The words that name a tensor for the data's statistics or units.
const UNIT_WORDS: [&str; 20] = [
    "action",
    "avg",
    "bound",
    "high",
    "limit",
    "low",
    "max",
    "mean",
    "means",
    "min",
    "normalizer",
    "obs",
    "observation",
    "range",
    "running",
    "std",
    "stddev",
    "stds",
    "var",
    "variance",
];

/// The words that name a trained matrix.
const WEIGHT_WORDS: [&str; 4] = ["kernel", "w", "weight", "weights"];

/// Where a constant operand comes from.
#[derive(Clone, Copy)]
enum Origin<'a> {
    /// One of the module's tensors, which has its name in the state dict.
    Named(&'a String),
    /// What the exporter worked out from the module's tensors.
    Folded(&'a String),
    /// A folded tensor that was stored once with another of equal values.
    Merged(&'a String),
    /// A tensor that the module neither trains nor saves.
    Literal(&'a String),
}

pub(super) fn doubts(graph: &OperatorGraph) -> Vec<Loss> {
    let (before_a_layer, linear_products) = (before_a_layer(graph), linear_products(graph));
    let stored = graph.constants.iter().filter(|(_, array)| !array.integer);
    let mut sources: HashMap<_, _> = stored.map(|(name, _)| (name, Vec::from_iter(source(name)))).collect();
    let mut varying: HashSet<_> = graph.inputs.iter().map(|input| &input.name).collect();
    let (mut after_a_layer, mut losses) = (HashSet::new(), Vec::new());
    for node in &graph.nodes {
        let Some(result) = node.outputs.first() else { continue };
        let operands: Vec<_> = node.inputs.iter().filter_map(|name| sources.get(name)).flatten().copied().collect();
        if !node.inputs.iter().any(|name| varying.contains(name)) {
            let own = constant_sources(node, result, operands);
            sources.extend(node.outputs.iter().map(|result| (result, own.clone())));
            continue;
        }
        varying.extend(&node.outputs);
        let is_after = node.inputs.iter().any(|name| after_a_layer.contains(name));
        if is_after || is_layer(node) {
            after_a_layer.extend(&node.outputs);
        }
        let is_at_an_end = !(is_layer(node) || (is_after && before_a_layer.contains(result)));
        let is_linear = node.operator == "MatMul" && linear_products.contains(result);
        let matrices = node.inputs.iter().take(if is_layer(node) { 2 } else { 0 });
        for &matrix in matrices.filter_map(|name| sources.get(name)).flatten() {
            losses.extend(doubt_about_a_matrix(matrix, is_linear).map(|reason| Loss::new(result, &reason)));
        }
        for name in operands.into_iter().filter_map(|operand| unless_a_unit(operand, is_at_an_end)) {
            // A gain or a bias is known by its use, which lowering finds.
            losses.push(Loss { unless_trained: Some(name.clone()), ..Loss::new(result, &either(name)) });
        }
    }
    losses
}

/// `None` for a tensor whose role is plain, and for the bare numbers of the oldest versions.
fn source(name: &String) -> Option<Origin<'_>> {
    match name {
        _ if name.starts_with("onnx::") => Some(Origin::Folded(name)),
        _ if is_layers_own(name) || name.contains("running_") || name.starts_with('/') => None,
        _ => name.parse::<u64>().is_err().then_some(Origin::Named(name)),
    }
}

/// The sources of the result of a node whose operands are all constant.
fn constant_sources<'a>(node: &Node, result: &'a String, operands: Vec<Origin<'a>>) -> Vec<Origin<'a>> {
    match (&*node.operator, &operands[..]) {
        ("Constant", _) => vec![Origin::Literal(result)],
        ("Identity", [Origin::Folded(_)]) if result.starts_with("onnx::MatMul") => vec![Origin::Merged(result)],
        // This gives a merged tensor its own name back.
        ("Identity", _) if !result.starts_with('/') => Vec::from_iter(source(result)),
        _ => {
            // A literal beside other operands is a shape or a factor. Two sources stand for any number.
            let counts = |operand: &Origin| node.inputs.len() == 1 || !matches!(operand, Origin::Literal(_));
            operands.into_iter().filter(counts).take(2).collect()
        }
    }
}

/// The exporter folds `nn.Linear`'s transposition, which loses nothing. `is_linear` says that it is such a layer's.
fn doubt_about_a_matrix(matrix: Origin, is_linear: bool) -> Option<String> {
    match matrix {
        Origin::Named(name) => (!has_a_word_of(name, &WEIGHT_WORDS)).then(|| either(name)),
        Origin::Folded(_) if is_linear => None,
        Origin::Folded(name) => Some(format!("the exporter worked the weights {name} out from other tensors")),
        Origin::Merged(name) => Some(format!("the file does not say whether {name} is tied to its equal")),
        Origin::Literal(name) => Some(format!("the matrix {name} is none of the module's parameters")),
    }
}

/// The operand's name, unless it is known to be fixed. Before the first layer and after the last,
/// that goes for what is named for the data's units, and for what was worked out from such.
fn unless_a_unit(operand: Origin<'_>, is_at_an_end: bool) -> Option<&String> {
    match operand {
        Origin::Named(name) => (!(is_at_an_end && has_a_word_of(name, &UNIT_WORDS))).then_some(name),
        Origin::Folded(name) => (!is_at_an_end).then_some(name),
        Origin::Merged(_) | Origin::Literal(_) => None,
    }
}

/// The results of the products that are `nn.Linear`'s: a bias is added to them, or their module does nothing else.
fn linear_products(graph: &OperatorGraph) -> HashSet<&String> {
    let (mut by_module, mut results) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    for node in &graph.nodes {
        let is_bias = |name: &String| name.contains("bias") || name.starts_with("onnx::Add");
        if node.operator == "Add" && node.inputs.iter().any(is_bias) {
            results.extend(&node.inputs);
        }
        // A node's name is such as `/encoder/0/MatMul`. The oldest versions do not name the module.
        match node.name.rsplit_once('/') {
            Some((module, _)) => by_module.entry(module).or_default().push(node),
            None => results.extend(&node.outputs),
        }
    }
    results.extend(by_module.into_values().filter(|nodes| nodes.len() == 1).flat_map(|nodes| &nodes[0].outputs));
    results
}

fn is_layer(node: &Node) -> bool {
    matches!(&*node.operator, "MatMul" | "Gemm" | "Einsum" | "Conv" | "ConvTranspose")
}

/// The results that go into some layer.
fn before_a_layer(graph: &OperatorGraph) -> HashSet<&String> {
    let mut results = HashSet::new();
    for node in graph.nodes.iter().rev() {
        if is_layer(node) || node.outputs.iter().any(|result| results.contains(result)) {
            results.extend(&node.inputs);
        }
    }
    results
}

fn has_a_word_of(name: &str, words: &[&str]) -> bool {
    name.to_lowercase().split(|letter: char| !letter.is_alphabetic()).any(|word| words.contains(&word))
}

fn either(name: &str) -> String {
    format!("the file does not say whether {name} is a parameter or a buffer")
}
