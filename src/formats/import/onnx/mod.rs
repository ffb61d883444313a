//! ONNX files, as graphs of operators.

mod older;
pub mod own;
pub mod proto;
mod record;
mod restore;
mod tensor;
mod unrecorded;

use std::path::Path;

use prost::Message;

use self::own::OwnRecord;
use self::record::Record;
use self::tensor::Tensors;
use crate::error::{Error, Result, invalid};
use crate::formats::{LoadOptions, Model};
use crate::operators::{Attribute, Input, Lowered, Node, OperatorGraph};
use crate::setting::Setting::AsExported;

const DEFAULT_DOMAINS: [&str; 2] = ["", "ai.onnx"];

/// Something that the exporter did to the parameters, and that cannot be undone.
struct Loss {
    /// The result from which gradients are no longer the trained network's.
    result: String,
    reason: String,
    /// A constant that makes it no loss, if that turns out to be a parameter.
    unless_trained: Option<String>,
}

impl Loss {
    fn new(result: &str, reason: &str) -> Self {
        Self { result: result.into(), reason: reason.into(), unless_trained: None }
    }
}

pub(super) fn read(bytes: &[u8], path: &Path, options: &LoadOptions) -> Result<Model> {
    let mut file = proto::Model::decode(bytes).map_err(damaged)?;
    let metadata = std::mem::take(&mut file.metadata_props);
    let own = OwnRecord::of(&metadata)?;
    let (mut graph, mut losses, way_out) = trained_graph(file, own.as_ref(), path)?;
    let part = options.part.as_deref();
    let output = graph.choose_output(part)?;
    let needed = graph.ancestors(&output).1;
    losses.retain(|loss| needed.contains(&*loss.result));
    let Lowered { mut network, mut notes, parts, input_shapes } = match graph.lower(part) {
        // Every recorded parameter may have been folded away. What stands in their place still predicts.
        Err(_) if !losses.is_empty() && graph.trainable.take().is_some() => graph.lower(part),
        lowered => lowered,
    }?;
    let is_trained = |name: &String| network.tensors().iter().any(|tensor| tensor.name == *name);
    match losses.iter().find(|loss| !loss.unless_trained.as_ref().is_some_and(is_trained)) {
        Some(Loss { reason, .. }) if options.as_exported => notes.push(format!("taken as exported, though {reason}")),
        Some(Loss { reason, .. }) => {
            let name = path.display();
            network.altered = Some(format!("{name}: {reason}; {way_out}, or take it as it stands with {AsExported}"));
        }
        None => {}
    }
    notes.extend(options.unused_activations());
    let mut model = Model { notes, parts, input_shapes, ..network.into() };
    if let Some(own) = own {
        own.name(&mut model, &metadata, graph.outputs.contains(&output))?;
    }
    Ok(model)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid!("this ONNX file is cut short or damaged ({cause})")
}

/// The graph as it was trained, what of it could not be recovered, and how to export it better.
fn trained_graph(
    model: proto::Model,
    own: Option<&OwnRecord>,
    path: &Path,
) -> Result<(OperatorGraph, Vec<Loss>, &'static str)> {
    let source = model.graph.ok_or_else(|| damaged("it has no graph"))?;
    if model.opset_import.is_empty() {
        return Err(damaged("it names no operator set"));
    }
    let own_set = model.opset_import.iter().find(|set| DEFAULT_DOMAINS.contains(&&*set.domain));
    let mut graph = OperatorGraph { opset: own_set.map(|set| set.version), ..OperatorGraph::default() };
    let (mut tensors, record) = (Tensors::beside(path), Record::of(&source));
    for tensor in source.initializer {
        graph.constants.extend(tensors.read(&tensor)?.map(|array| (tensor.name, array)));
    }
    // Old exporters list the weights among the inputs too.
    let inputs = source.input.into_iter().filter(|input| !graph.constants.contains_key(&input.name));
    graph.inputs = inputs.map(input).collect::<Result<_>>()?;
    graph.nodes = source.node.into_iter().map(|each| node(each, &mut tensors)).collect::<Result<_>>()?;
    graph.outputs = source.output.into_iter().map(|output| output.name).collect();

    if let Some(own) = own {
        let reason = own.restore(&mut graph);
        let results = graph.nodes.iter().flat_map(|node| &node.outputs);
        let losses = results.filter_map(|result| Some(Loss::new(result, reason.as_ref()?))).collect();
        return Ok((graph, losses, "use the model as it was trained"));
    }
    let is_torch = model.producer_name == "pytorch";
    let (losses, way_out) = match record {
        Some(record) => (restore::restore(&mut graph, &record), "export it with optimize=False"),
        None if is_torch => (unrecorded::restore(&mut graph, true), "export it with dynamo=True and optimize=False"),
        None => (unrecorded::restore(&mut graph, false), "export it without folding constants"),
    };
    Ok((graph, losses, way_out))
}

fn input(proto::ValueInfo { name, r#type, .. }: proto::ValueInfo) -> Result<Input> {
    let shape = r#type.and_then(|r#type| r#type.tensor_type?.shape);
    let shape = shape.ok_or_else(|| invalid!("the input '{name}' is not a tensor of stated shape"))?;
    let length = |axis: &proto::Dimension| axis.dim_value.try_into().ok().filter(|&length| length > 0);
    Ok(Input { name, shape: shape.dim.iter().map(length).collect() })
}

fn node(source: proto::Node, tensors: &mut Tensors) -> Result<Node> {
    // Another domain's operator may share a standard one's name, and not its meaning.
    let is_standard = DEFAULT_DOMAINS.contains(&&*source.domain) || source.domain == "ai.onnx.ml";
    let operator = if is_standard { source.op_type } else { format!("{}.{}", source.domain, source.op_type) };
    let mut node =
        Node { name: source.name, operator, inputs: source.input, outputs: source.output, ..Node::default() };
    for each in source.attribute {
        node.attributes.extend(attribute(&each, tensors)?.map(|value| (each.name, value)));
    }
    Ok(node)
}

fn attribute(source: &proto::Attribute, tensors: &mut Tensors) -> Result<Option<Attribute>> {
    if let Some(tensor) = &source.t {
        return Ok(tensors.read(tensor)?.map(Attribute::Array));
    }
    let list = source.floats.iter().map(|&x| f64::from(x)).chain(source.ints.iter().map(|&x| x as f64));
    let list: Vec<_> = list.collect();
    // Some writers leave a zero out, and the oldest leave the type out.
    Ok(match (source.r#type, source.f, source.i, &source.s) {
        (1, number, ..) | (0, number @ Some(_), ..) => Some(Attribute::Number(number.unwrap_or_default().into())),
        (2, _, number, _) | (0, _, number @ Some(_), _) => Some(Attribute::Number(number.unwrap_or_default() as f64)),
        (0 | 3, .., Some(text)) => Some(Attribute::Text(String::from_utf8_lossy(text).into())),
        (0 | 6 | 7, ..) => Some(Attribute::Numbers(list)),
        _ => None,
    })
}
