//! Undoes what PyTorch's exporter did to a module's parameters, by the exporter's own record.
//!
//! | the optimizer | here |
//! |---|---|
//! | deletes a bias of zeros | it is put back |
//! | stores equal tensors once | each gets its own name again |
//! | stores a transposed or reshaped parameter as a new constant | that becomes a view of the parameter |
//! | does arithmetic on parameters, or drops it | the values are gone, which is a [`Loss`] |

use std::collections::{HashMap, HashSet};
use std::iter::zip;
use std::ops::Range;

use super::Loss;
use super::record::{Call, Record, stem};
use super::unrecorded::{is_transpose, is_uniform};
use crate::operators::{Array, Attribute, FIRST, Node, OperatorGraph, PADDING, TIE};

/// The operators that leave a tensor's values as they are, in a new shape at most.
const VIEWS: [&str; 12] = [
    "view",
    "_unsafe_view",
    "reshape",
    "flatten",
    "squeeze",
    "unsqueeze",
    "clone",
    "alias",
    "dropout",
    "to",
    "_to_copy",
    "type_as",
];
const TRANSPOSITIONS: [&str; 4] = ["t", "transpose", "permute", "numpy_t"];

/// The layers that transpose or reshape their own parameters.
const RESHAPERS: [&str; 3] = ["linear", "prelu", "group_norm"];

/// The operators that the optimizer merges into one `Clip`.
const BOUNDS: [&str; 8] = ["relu", "relu6", "hardtanh", "clamp", "clamp_min", "clamp_max", "maximum", "minimum"];

/// Copies may hold this many values, and twice as many as the file does.
const FREE_VALUES: usize = 1 << 20;

/// An operand that is one of the module's tensors, or was worked out from one.
struct Operand<'a> {
    node: usize,
    place: usize,
    tensor: &'a str,
}

struct Restoration<'a> {
    graph: &'a mut OperatorGraph,
    record: &'a Record,
    tensors: HashSet<&'a str>,
    parameters: HashSet<&'a str>,
    /// The nodes that give views of parameters. They go before all others.
    views: Vec<Node>,
    /// For a parameter that the file has only in another shape, the constant that stands for it.
    stand_ins: HashMap<&'a str, String>,
    /// The values that copies may still hold.
    budget: usize,
}

pub(super) fn restore(graph: &mut OperatorGraph, record: &Record) -> Vec<Loss> {
    let mut losses = vanished_parameters(graph, record);
    let mut restoration = Restoration {
        record,
        tensors: record.tensors.values().map(String::as_str).collect(),
        parameters: record.parameters.iter().map(String::as_str).collect(),
        views: Vec::new(),
        stand_ins: HashMap::new(),
        budget: FREE_VALUES + 2 * graph.constants.values().map(|array| array.values.len()).sum::<usize>(),
        graph,
    };
    for (call, nodes) in calls(record) {
        restoration.graph.nodes[nodes.clone()].iter_mut().for_each(|node| settle_slopes(node, call));
        if let Err(reason) = restoration.restore_call(call, nodes.clone()) {
            losses.extend(losses_at(&restoration.graph.nodes[nodes], &reason));
        }
    }
    let views = restoration.views;
    graph.nodes.splice(0..0, views);
    graph.trainable = Some(record.parameters.iter().cloned().collect());
    losses
}

/// Each call, and the nodes that it became.
fn calls(record: &Record) -> impl Iterator<Item = (&Call, Range<usize>)> {
    let mut end = 0;
    record.calls.chunk_by(|a, b| a == b).filter_map(move |run| {
        end += run.len();
        Some((run[0].as_ref()?, end - run.len()..end))
    })
}

fn losses_at(nodes: &[Node], reason: &str) -> Vec<Loss> {
    let results = nodes.iter().flat_map(|node| &node.outputs);
    results.map(|result| Loss::new(result, reason)).collect()
}

/// Several of PyTorch's operators become the same one of ONNX's, though their slopes differ: in a tie, or at an
/// embedding's row for padding.
fn settle_slopes(node: &mut Node, call: &Call) {
    let has_fixed_bound =
        call.arguments[1.min(call.arguments.len())..].iter().all(|name| stem(name) == "scalar_tensor");
    let (attribute, value) = match (&*node.operator, &*call.operator) {
        ("Min" | "Max" | "Clip", "clamp" | "clamp_min" | "clamp_max") => (TIE, if has_fixed_bound { 0.0 } else { 0.5 }),
        ("Clip", "maximum" | "minimum") => (TIE, 0.5),
        ("ReduceMin" | "ReduceMax", _) if call.overload == "dim" => (FIRST, 1.0),
        ("Gather", "embedding") if call.number >= Some(0) => (PADDING, call.number.unwrap_or(0) as f64),
        _ => return,
    };
    node.attributes.insert(attribute.into(), Attribute::Number(value));
}

impl<'a> Restoration<'a> {
    /// Makes the nodes use the tensors that the call did. The error says why they cannot.
    fn restore_call(&mut self, call: &'a Call, nodes: Range<usize>) -> Result<(), String> {
        let mut named: Vec<&str> =
            call.arguments.iter().filter_map(|name| self.record.tensors.get(name)).map(String::as_str).collect();
        let is_product = |node: &Node| matches!(&*node.operator, "Gemm" | "Conv" | "ConvTranspose");
        let product = nodes.clone().find(|&node| is_product(&self.graph.nodes[node]));
        if product.is_some() && call.operator.contains("batch_norm") {
            return Err("the exporter folded a batch normalization into the layer before it".into());
        }
        // Of `addmm`'s arguments the bias comes first, and of `Gemm`'s last.
        let bias = call.arguments.get(if call.operator == "addmm" { 0 } else { 2 });
        let bias = bias.and_then(|name| self.record.tensors.get(name)).filter(|_| product.is_some());
        if let Some((bias, product)) = bias.zip(product) {
            named.sort_by_key(|&name| name == bias);
            self.put_back_bias(product, bias)?;
        }

        // What is left after the operands that the call names stands for the rest of those, in order.
        let (mut operands, mut unmatched) = (Vec::new(), Vec::new());
        let mut rest = named.clone();
        for operand in self.operands(nodes.clone()) {
            match rest.iter().position(|&name| name == operand.tensor) {
                Some(place) => operands.push((Some(rest.remove(place)), operand)),
                None => unmatched.push(operand),
            }
        }
        let takes_a_view = self.takes_a_view(call, nodes.clone());
        let is_cut = call.operator == "detach" || call.arguments.iter().any(|name| stem(name) == "detach");
        if is_cut && self.may_cut_a_gradient(nodes, takes_a_view) {
            return Err("the module detaches a value, which ONNX has no way to say".into());
        }
        if rest.len() == unmatched.len() {
            operands.extend(zip(rest.into_iter().map(Some), unmatched));
        } else {
            let is_gone = |name: &str| !unmatched.is_empty() || !self.graph.constants.contains_key(name);
            if let Some(name) = rest.into_iter().find(|&name| self.parameters.contains(name) && is_gone(name)) {
                return Err(folded_away(name));
            }
            for operand in unmatched {
                // Otherwise it is a number in the module's code that happens to equal the tensor.
                let is_meant = named.contains(&operand.tensor) || takes_a_view;
                if is_meant && self.is_in_doubt(call, &operand, &named) {
                    return Err(format!("the exporter merged {} with a constant of the same values", operand.tensor));
                }
                operands.push((is_meant.then_some(operand.tensor), operand));
            }
        }
        operands.into_iter().try_for_each(|(meant, operand)| self.rebind(call, &operand, meant))
    }

    fn put_back_bias(&mut self, product: usize, bias: &str) -> Result<(), String> {
        let node = &self.graph.nodes[product];
        if node.inputs.get(2).is_some_and(|name| !name.is_empty()) {
            return Ok(());
        }
        let is_transposed = node.attributes.get("transB") == Some(&Attribute::Number(1.0));
        let (axis, groups) = match (&*node.operator, node.attributes.get("group")) {
            ("ConvTranspose", Some(&Attribute::Number(groups))) => (1, groups as usize),
            ("ConvTranspose", _) => (1, 1),
            (operator, _) => (usize::from(operator == "Gemm" && !is_transposed), 1),
        };
        let weight = node.inputs.get(1).and_then(|name| self.graph.constants.get(name));
        let length = weight.and_then(|weight| {
            weight.shape.get(axis)?.checked_mul(groups).filter(|length| (1..=weight.values.len()).contains(length))
        });
        let length = length.ok_or_else(|| folded_away(bias))?;
        self.add_constant(bias, Array { shape: vec![length], values: vec![0.0; length], integer: false })?;
        self.graph.nodes[product].inputs.resize(3, String::new());
        self.graph.nodes[product].inputs[2] = bias.into();
        Ok(())
    }

    fn operands(&self, nodes: Range<usize>) -> Vec<Operand<'a>> {
        let mut operands = Vec::new();
        for node in nodes {
            let inputs = self.graph.nodes[node].inputs.iter().enumerate();
            for (place, name) in inputs.filter(|(_, name)| self.graph.constants.contains_key(*name)) {
                let sources = || [name].into_iter().chain(self.record.folds.get(name).into_iter().flatten());
                let among = |known: &HashSet<&'a str>| sources().find_map(|source| known.get(&**source).copied());
                let tensor = among(&self.parameters).or_else(|| among(&self.tensors));
                operands.extend(tensor.map(|tensor| Operand { node, place, tensor }));
            }
        }
        operands
    }

    /// The nodes' operands that other nodes or the caller give.
    fn varying(&self, nodes: Range<usize>) -> HashSet<&String> {
        let nodes = &self.graph.nodes[nodes];
        let own: HashSet<_> = nodes.iter().flat_map(|node| &node.outputs).collect();
        let is_given =
            |name: &&String| !name.is_empty() && !own.contains(name) && !self.graph.constants.contains_key(*name);
        nodes.iter().flat_map(|node| &node.inputs).filter(is_given).collect()
    }

    /// Whether some result that the call takes, such as `weight.t()`, has become a constant.
    fn takes_a_view(&self, call: &Call, nodes: Range<usize>) -> bool {
        let is_result = |name: &&String| !self.record.tensors.contains_key(*name) && stem(name) != "scalar_tensor";
        let mut operands = self.graph.nodes[nodes.clone()].iter().flat_map(|node| &node.inputs);
        operands.any(|name| self.graph.constants.contains_key(name))
            && call.arguments.iter().filter(is_result).collect::<HashSet<_>>().len() > self.varying(nodes).len()
    }

    /// Whether what a call detaches may depend on a parameter.
    fn may_cut_a_gradient(&self, nodes: Range<usize>, takes_a_view: bool) -> bool {
        let is_input = |name: &String| self.graph.inputs.iter().any(|input| input.name == *name);
        let is_detach = self.record.calls[nodes.start].as_ref().is_some_and(|call| call.operator == "detach");
        let has_parameter = self.operands(nodes.clone()).iter().any(|operand| self.parameters.contains(operand.tensor));
        ((takes_a_view || is_detach) && has_parameter)
            || (!takes_a_view && !self.varying(nodes).into_iter().all(is_input))
    }

    /// Whether an operand could as well be some other result of equal values, such as `torch.ones(n)`.
    fn is_in_doubt(&self, call: &Call, operand: &Operand, named: &[&str]) -> bool {
        let name = &self.graph.nodes[operand.node].inputs[operand.place];
        let sources = || [name].into_iter().chain(self.record.folds.get(name).into_iter().flatten());
        self.parameters.contains(operand.tensor)
            && !named.contains(&operand.tensor)
            && !sources().any(|source| call.arguments.contains(source))
            && is_uniform(&self.graph.constants[name].values)
    }

    /// Makes the operand the tensor that was meant, or else a fixed constant.
    fn rebind(&mut self, call: &Call, operand: &Operand, meant: Option<&'a str>) -> Result<(), String> {
        let stored = self.graph.nodes[operand.node].inputs[operand.place].clone();
        let name = match meant.filter(|name| self.parameters.contains(name)) {
            Some(parameter) if stored == operand.tensor => self.copy(&stored, parameter)?,
            Some(parameter) if self.is_view(call, &stored, operand.tensor) => self.view(&stored, parameter)?,
            Some(parameter) => return Err(folded_away(parameter)),
            None if self.parameters.contains(&*stored) => {
                self.copy(&stored, meant.unwrap_or(&format!("a constant equal to {stored}")))?
            }
            None => stored,
        };
        self.graph.nodes[operand.node].inputs[operand.place] = name;
        Ok(())
    }

    /// Whether a folded constant only has the tensor's values in another order or shape.
    fn is_view(&self, call: &Call, folded: &str, tensor: &str) -> bool {
        let is_moved = |name: &str| VIEWS.contains(&stem(name)) || TRANSPOSITIONS.contains(&stem(name));
        // The exporter calls the steps within one call `val_1`, `val_2` and so on.
        let steps = self.record.folds.get(folded).into_iter().flatten();
        steps.filter(|&step| step != tensor).all(|step| is_moved(step) || stem(step) == "val")
            && (is_moved(folded) || (stem(folded) == "val" && RESHAPERS.contains(&&*call.operator)))
    }

    /// The name of a view of the parameter that has the folded constant's shape and values.
    fn view(&mut self, folded: &str, parameter: &'a str) -> Result<String, String> {
        if !self.graph.constants.contains_key(parameter) {
            self.stand_ins.insert(parameter, folded.into());
        }
        if self.stand_ins.get(parameter).is_some_and(|stand_in| stand_in == folded) {
            return self.copy(folded, parameter);
        }
        let (own, wanted) = (&self.graph.constants[parameter], &self.graph.constants[folded]);
        let is_line = wanted.shape.contains(&wanted.values.len());
        let (operator, attributes) = match (own.values == wanted.values, !is_line && is_transpose(own, wanted)) {
            (true, false) => {
                let shape = wanted.shape.iter().map(|&length| length as f64).collect();
                ("Reshape", [("shape".into(), Attribute::Numbers(shape))].into())
            }
            (false, true) => ("Transpose", [].into()),
            _ => return Err(folded_away(parameter)),
        };
        let name = format!("{parameter} as {folded}");
        let (inputs, outputs) = (vec![parameter.into()], vec![name.clone()]);
        self.views.push(Node { operator: operator.into(), inputs, outputs, attributes, ..Node::default() });
        Ok(name)
    }

    fn copy(&mut self, stored: &str, name: &str) -> Result<String, String> {
        if !self.graph.constants.contains_key(name) {
            self.add_constant(name, self.graph.constants[stored].clone())?;
        }
        Ok(name.into())
    }

    fn add_constant(&mut self, name: &str, array: Array) -> Result<(), String> {
        self.budget = self.budget.checked_sub(array.values.len()).ok_or_else(|| folded_away(name))?;
        self.graph.constants.entry(name.into()).or_insert(array);
        Ok(())
    }
}

fn folded_away(parameter: &str) -> String {
    format!("the exporter folded the parameter {parameter} away")
}

/// A parameter that no call names is unused, or else its call is gone too: the optimizer drops a gain of
/// 1 and an offset of 0, and merges equal branches. A later call then takes a result that no node gives.
fn vanished_parameters(graph: &OperatorGraph, record: &Record) -> Vec<Loss> {
    let arguments = || record.calls.iter().flatten().flat_map(|call| &call.arguments);
    let folded = || record.folds.iter().flat_map(|(name, sources)| sources.iter().chain([name]));
    let named = arguments().filter_map(|name| record.tensors.get(name));
    let used: HashSet<_> = named.chain(folded()).chain(graph.constants.keys()).collect();
    let missing: Vec<_> = record.parameters.iter().filter(|name| !used.contains(name)).map(String::as_str).collect();
    let Some(first) = missing.first() else { return Vec::new() };
    let reason = format!("the exporter may have folded the parameter {first} away");

    let given = record.calls.iter().flatten().map(|call| &call.name).chain(record.tensors.keys()).chain(&record.inputs);
    let given: HashSet<_> = given.chain(folded()).chain(graph.constants.keys()).collect();
    // A view that does nothing is dropped too. It can hide a single number, but not a whole layer.
    let only_layers = missing.iter().all(|name| name.ends_with("weight") || name.ends_with("bias"));
    let is_explained = |name: &String, nodes: &[Node]| {
        let takes_one_twice = |node: &Node| node.inputs.windows(2).any(|pair| pair[0] == pair[1]);
        let is_merged = BOUNDS.contains(&stem(name)) && nodes.iter().any(|node| node.operator == "Clip");
        let is_dropped =
            only_layers && (VIEWS.contains(&stem(name)) || is_merged) && !nodes.iter().any(takes_one_twice);
        given.contains(name) || ["getitem", "scalar_tensor", "sym_size_int"].contains(&stem(name)) || is_dropped
    };
    let mut losses = Vec::new();
    for (call, nodes) in calls(record) {
        if !call.arguments.iter().all(|name| is_explained(name, &graph.nodes[nodes.clone()])) {
            losses.extend(losses_at(&graph.nodes[nodes], &reason));
        }
    }
    let outputs = zip(&graph.outputs, &record.outputs).filter(|(_, call)| !is_explained(call, &[]));
    losses.extend(outputs.map(|(result, _)| Loss::new(result, &reason)));
    losses
}
