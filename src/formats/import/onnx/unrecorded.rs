//! What an ONNX file with no record of its parameters still shows of how it was exported.

use std::collections::{HashMap, HashSet};

use super::{Loss, older};
use crate::operators::is_layers_own;
use crate::operators::{Array, Node, OperatorGraph};

/// `is_torch` says that the file is from PyTorch's older exporter.
pub(super) fn restore(graph: &mut OperatorGraph, is_torch: bool) -> Vec<Loss> {
    // That exporter marks the vectors that it has merged, with `Identity`.
    if !is_torch {
        part_equal_vectors(graph);
    }
    let in_doubt = tie_transposes(graph);
    let phases = phases(graph);
    let mut losses = if is_torch { older::doubts(graph) } else { Vec::new() };
    for node in &graph.nodes {
        let is_product = matches!(&*node.operator, "MatMul" | "Gemm") && node.inputs.len() == 2;
        let is_phase = node.outputs.iter().any(|result| phases.contains(result));
        for name in node.inputs.iter().filter(|name| graph.constants.contains_key(*name)) {
            let reason = match &*node.operator {
                _ if in_doubt.contains(name) => {
                    format!("the file does not say whether {name} is tied to the matrix of which it is the transpose")
                }
                _ if is_product && is_phase && !is_layers_own(name) => {
                    format!("the file does not say whether the frequencies {name} are fixed or trained")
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
