//! What an ONNX file with no record of its parameters still shows of how it was exported.

use std::collections::{HashMap, HashSet};

use super::Loss;
use crate::operators::{Array, Node, OperatorGraph, is_layers_own};

/// `is_torch` says that the file is from PyTorch's older exporter.
pub(super) fn restore(graph: &mut OperatorGraph, is_torch: bool) -> Vec<Loss> {
    // That exporter marks the vectors that it has merged, with `Identity`.
    if !is_torch {
        part_equal_vectors(graph);
    }
    let in_doubt = tie_transposes(graph);
    let phases = phases(graph);
    let mut losses = if is_torch { inner_tensors(graph) } else { Vec::new() };
    for node in &graph.nodes {
        let is_product = matches!(&*node.operator, "MatMul" | "Gemm") && node.inputs.len() == 2;
        let is_phase = node.outputs.iter().any(|result| phases.contains(result));
        for (place, name) in node.inputs.iter().enumerate().filter(|(_, name)| graph.constants.contains_key(*name)) {
            let reason = match &*node.operator {
                _ if in_doubt.contains(name) => {
                    format!("the file does not say whether {name} is tied to the matrix of which it is the transpose")
                }
                _ if is_product && is_phase && !is_layers_own(name) => {
                    format!("the file does not say whether the frequencies {name} are fixed or trained")
                }
                "Gemm" | "Conv" if is_torch && place == 1 && name.starts_with("onnx::") => {
                    format!("the exporter worked the weights {name} out from other parameters")
                }
                // As TensorFlow names the gain and the variance in one, and the step that applies it.
                "Mul" if name.ends_with("/batchnorm/mul:0") || node.name.ends_with("/batchnorm/mul_1") => {
                    format!("the exporter folded a batch normalization into {name}")
                }
                _ => continue,
            };
            losses.extend(node.outputs.first().map(|result| Loss::new(result, &reason)));
        }
    }
    losses
}

/// PyTorch's older exporter writes a module's own parameters just as it does its buffers. Before the
/// first layer and after the last, such a tensor is taken for the data's units. Between them it could be either.
fn inner_tensors(graph: &OperatorGraph) -> Vec<Loss> {
    let is_layer = |node: &Node| matches!(&*node.operator, "MatMul" | "Gemm" | "Conv");
    let mut before_a_layer = HashSet::new();
    for node in graph.nodes.iter().rev() {
        if is_layer(node) || node.outputs.iter().any(|result| before_a_layer.contains(result)) {
            before_a_layer.extend(&node.inputs);
        }
    }
    let is_modules_own = |name: &str| {
        let is_numbered = name.starts_with("onnx::") || name.starts_with('/') || name.parse::<u64>().is_ok();
        !is_numbered && !is_layers_own(name) && !name.contains("running_")
    };
    // The module's own tensors, and what is worked out from them alone.
    let own = graph.constants.iter().filter(|(name, array)| !array.integer && is_modules_own(name));
    let mut sources: HashMap<_, _> = own.map(|(name, _)| (name, name)).collect();
    let mut varying: HashSet<_> = graph.inputs.iter().map(|input| &input.name).collect();
    let (mut after_a_layer, mut losses) = (HashSet::new(), Vec::new());
    for node in &graph.nodes {
        let source = node.inputs.iter().find_map(|name| sources.get(name).copied());
        if !node.inputs.iter().any(|name| varying.contains(name)) {
            // `Identity` gives a merged tensor its own name back.
            let is_renamed = |result: &str| node.operator == "Identity" && !result.starts_with('/');
            for result in &node.outputs {
                let own = if is_renamed(result) { is_modules_own(result).then_some(result) } else { source };
                sources.extend(own.map(|own| (result, own)));
            }
            continue;
        }
        varying.extend(&node.outputs);
        let is_after = node.inputs.iter().any(|name| after_a_layer.contains(name));
        if let Some((name, result)) =
            source.zip(node.outputs.first()).filter(|own| is_after && before_a_layer.contains(own.1))
        {
            let reason = format!("the file does not say whether {name} is a parameter or a buffer");
            losses.push(Loss { unless_trained: Some(name.clone()), ..Loss::new(result, &reason) });
        }
        if is_after || is_layer(node) {
            after_a_layer.extend(&node.outputs);
        }
    }
    losses
}

pub(super) fn is_uniform(values: &[f64]) -> bool {
    values.iter().all(|&value| value == values[0])
}

pub(super) fn is_transpose(a: &Array, b: &Array) -> bool {
    let (&[rows, columns], &[b_rows, b_columns]) = (&a.shape[..], &b.shape[..]) else { return false };
    let is_mirrored = |(at, value): (usize, &f64)| b.values[at % columns * rows + at / columns] == *value;
    (rows, columns) == (b_columns, b_rows) && a.values.iter().enumerate().all(is_mirrored)
}

/// Exporters store equal vectors once. Untrained gains and biases are the ones that are equal, so each
/// use of a uniform vector after the first gets a copy of its own, as `NAME#2` and so on.
fn part_equal_vectors(graph: &mut OperatorGraph) {
    let is_merged = |array: &Array| !array.integer && array.shape.len() == 1 && array.values.len() > 1;
    let merged = graph.constants.iter().filter(|(_, array)| is_merged(array) && is_uniform(&array.values));
    let mut uses: HashMap<_, _> = merged.map(|(name, _)| (name.clone(), 0)).collect();
    let mut copies = Vec::new();
    for name in graph.nodes.iter_mut().filter(|node| node.operator != "Identity").flat_map(|node| &mut node.inputs) {
        let Some(count) = uses.get_mut(name) else { continue };
        *count += 1;
        if *count > 1 {
            let copy = format!("{name}#{count}");
            copies.push(node("Identity", &std::mem::replace(name, copy.clone()), &copy));
        }
    }
    graph.nodes.splice(0..0, copies);
}

/// Exporters fold a matrix's transpose into a new, numbered constant, which is made a view again.
/// Returns the transposes whose names leave that in doubt.
fn tie_transposes(graph: &mut OperatorGraph) -> HashSet<String> {
    let is_folded = |name: &str| ["onnx::", "const_fold", "val_"].iter().any(|start| name.starts_with(start));
    let is_matrix = |array: &Array| matches!(array.shape[..], [(2..), (2..)]) && !array.integer;
    let mut matrices: Vec<_> = graph.constants.iter().filter(|(_, array)| is_matrix(array)).collect();
    matrices.sort_by_key(|(name, _)| is_folded(name));

    // A matrix and its transpose have the same corners.
    let mut by_corners = HashMap::new();
    let (mut tied, mut in_doubt) = (Vec::new(), HashSet::new());
    for (name, array) in matrices.into_iter().filter(|(_, array)| !is_transpose(array, array)) {
        let corners = [array.values[0].to_bits(), array.values[array.values.len() - 1].to_bits()];
        let &mut (first_name, first) = by_corners.entry((array.values.len(), corners)).or_insert((name, array));
        if is_uniform(&array.values) || !is_transpose(first, array) {
            continue;
        }
        if is_folded(name) {
            tied.push(node("Transpose", first_name, name));
        } else if !(is_layers_own(name) && is_layers_own(first_name)) {
            in_doubt.insert(name.clone());
        }
    }
    tied.iter().for_each(|view| drop(graph.constants.remove(&view.outputs[0])));
    graph.nodes.splice(0..0, tied);
    in_doubt
}

/// The results of which a sine or a cosine is taken, perhaps after scaling.
fn phases(graph: &OperatorGraph) -> HashSet<&String> {
    let mut phases = HashSet::new();
    for node in graph.nodes.iter().rev() {
        let passes_on = matches!(&*node.operator, "Mul" | "Div" | "Identity" | "Cast" | "Reshape" | "Flatten");
        if matches!(&*node.operator, "Sin" | "Cos")
            || (passes_on && node.outputs.iter().any(|own| phases.contains(own)))
        {
            phases.extend(&node.inputs);
        }
    }
    phases
}

fn node(operator: &str, input: &str, output: &str) -> Node {
    Node { operator: operator.into(), inputs: vec![input.into()], outputs: vec![output.into()], ..Node::default() }
}
