//! A network from weights alone, where their shapes make one chain of dense layers.

use std::collections::BTreeMap;

use ndarray::ArrayView2;

use super::layers::{Argument, Layer, Layers};
use super::weight::Weight;
use crate::error::{Result, ensure, invalid};
use crate::network::Function;
use crate::setting::Setting::HiddenActivation;

/// The most partial orders that are tried before the layers' order is called ambiguous.
const SEARCH_LIMIT: usize = 10_000;

pub(super) const WAY_OUT: &str = "export the network to ONNX, as with torch.onnx.export, and pass that file";

#[derive(Clone)]
pub(super) struct Dense<'a> {
    pub weight: &'a Weight,
    /// As `[outputs, inputs]`.
    matrix: ArrayView2<'a, f64>,
    /// Whether it is stored the other way round.
    transposed: bool,
    bias: Option<&'a Weight>,
    /// The layer's name without its numbers. Layers of one family come in the order of those.
    family: String,
}

impl<'a> Dense<'a> {
    fn new(weight: &'a Weight, transposed: bool, bias: Option<&'a Weight>, family: String) -> Result<Self> {
        let matrix = weight.matrix()?;
        Ok(Self { weight, matrix: if transposed { matrix.reversed_axes() } else { matrix }, transposed, bias, family })
    }

    fn feeds(&self, next: &Dense) -> bool {
        self.matrix.nrows() == next.matrix.ncols()
    }
}

/// Appends the dense layers with an activation between them, and returns the start of a note that says so.
pub(super) fn connect<'a>(layers: &mut Layers<'a>, chain: &[Dense<'a>], between: Option<Layer<'a>>) -> Result<String> {
    let between = between.filter(|_| chain.len() > 1);
    ensure!(
        between.is_some() || chain.len() == 1,
        "this file holds weights but not the activation; pass {HiddenActivation} ({})",
        Function::choices()
    );
    for (index, &Dense { weight, transposed, bias, .. }) in chain.iter().enumerate() {
        if let Some(between) = between.as_ref().filter(|_| index > 0) {
            layers.push(between.clone());
        }
        let matrix = if transposed { Argument::Transposed(weight) } else { Argument::Weight(weight) };
        layers.push(Layer::torch("linear", [matrix, bias.map_or(Argument::Nothing, Argument::Weight)]));
    }
    let names: Vec<_> = chain.iter().map(|layer| layer.weight.name.as_str()).collect();
    let between = between.map(|between| format!("{} between the layers and ", between.name()));
    Ok(format!("taken as the chain {}, with {}", names.join(" → "), between.unwrap_or_default()))
}

/// The layer's name, and the tensor's own. TensorFlow ends its names in `:0`.
fn split(name: &str) -> Option<(&str, &str)> {
    let name = name.trim_end_matches(":0");
    ["weight", "kernel", "bias"].into_iter().find_map(|own| Some((name.strip_suffix(own)?, own)))
}

/// Whether the name says that it is a layer's matrix.
pub(super) fn is_named(weight: &Weight) -> bool {
    split(&weight.name).is_some_and(|(_, own)| own != "bias")
}

/// Pairs each matrix with its bias, in the natural order of their names: 2 comes before 10.
pub(super) fn layers<'a>(weights: &[&'a Weight]) -> Result<Vec<Dense<'a>>> {
    let mut weights = weights.to_vec();
    weights.sort_by_cached_key(|weight| natural(&weight.name));
    let (matrices, others): (Vec<_>, Vec<_>) = weights.iter().partition(|weight| is_named(weight));
    if matrices.is_empty() {
        return unnamed_layers(&weights);
    }
    let mut others: BTreeMap<_, &Weight> =
        others.into_iter().map(|other: &Weight| (other.name.as_str(), other)).collect();
    let layers = matrices.into_iter().filter_map(|weight: &Weight| {
        let (layer, own) = split(&weight.name)?;
        let bias = others.remove(&*format!("{layer}bias{}", &weight.name[layer.len() + own.len()..]));
        // Flax and Keras call the matrix `kernel`, and store it as [inputs, outputs].
        Some(Dense::new(weight, own == "kernel", bias, layer.chars().filter(|c| c.is_alphabetic()).collect()))
    });
    let layers = layers.collect::<Result<_>>()?;
    let strays: Vec<_> = others.into_keys().collect();
    ensure!(strays.is_empty(), "these tensors are not a dense layer's weight or bias: {}", strays.join(", "));
    Ok(layers)
}

/// Arrays such as `W1` and `b1`, or `arr_0` and `arr_1`, whose shapes must settle their layout.
fn unnamed_layers<'a>(weights: &[&'a Weight]) -> Result<Vec<Dense<'a>>> {
    let is_bias = |weight: &&Weight| {
        let is_line = weight.values.shape().contains(&weight.values.len());
        weight.values.ndim() < 2
            || (is_line && weight.name.rsplit(['.', '/']).next().is_some_and(|own| own.starts_with('b')))
    };
    let (biases, matrices): (Vec<_>, Vec<_>) = weights.iter().copied().partition(is_bias);
    let mut fitting = Vec::new();
    for transposed in [false, true] {
        let layer =
            |(index, &weight)| Dense::new(weight, transposed, biases.get::<usize>(index).copied(), String::new());
        let layers = matrices.iter().enumerate().map(layer).collect::<Result<Vec<_>>>()?;
        let bias_fits = |layer: &Dense| layer.bias.is_none_or(|bias| bias.values.len() == layer.matrix.nrows());
        let chains = layers.windows(2).all(|pair| pair[0].feeds(&pair[1])) && layers.iter().all(bias_fits);
        fitting.extend((chains && !layers.is_empty() && [0, layers.len()].contains(&biases.len())).then_some(layers));
    }
    let shapes: Vec<_> = weights.iter().map(|weight| format!("{} {:?}", weight.name, weight.values.shape())).collect();
    ensure!(!fitting.is_empty(), "the arrays {} do not make one chain", shapes.join(", "));
    ensure!(
        fitting.len() == 1,
        "the arrays {} fit both as [outputs, inputs], to be named …weight, and as [inputs, outputs], to be named …kernel",
        shapes.join(", ")
    );
    Ok(fitting.remove(0))
}

/// A key that sorts runs of digits by their value.
fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}

/// The one order in which each layer takes what the one before gives.
pub(super) fn order(layers: Vec<Dense>) -> Result<Vec<Dense>> {
    let mut families = BTreeMap::<&str, Vec<&Dense>>::new();
    layers.iter().for_each(|layer| families.entry(&layer.family).or_default().push(layer));
    let families: Vec<_> = families.into_values().collect();

    let (mut open, mut found) = (vec![(Vec::<&Dense>::new(), vec![0; families.len()])], Vec::new());
    for _ in 0..SEARCH_LIMIT {
        let Some((chain, taken)) = open.pop() else { break };
        for (family, members) in families.iter().enumerate() {
            let fits = |next: &&&Dense| chain.last().is_none_or(|last| last.feeds(next));
            if let Some(&next) = members.get(taken[family]).filter(fits) {
                let mut taken = taken.clone();
                taken[family] += 1;
                open.push(([&chain[..], &[next]].concat(), taken));
            }
        }
        found.extend((chain.len() == layers.len()).then_some(chain));
    }
    if found.len() == 1 && open.is_empty() {
        return Ok(found.remove(0).into_iter().cloned().collect());
    }
    let shape =
        |Dense { weight, matrix, .. }: &Dense| format!("{} ({} → {})", weight.name, matrix.ncols(), matrix.nrows());
    Err(invalid!(
        "the layers {} {}",
        layers.iter().map(shape).collect::<Vec<_>>().join(", "),
        if found.is_empty() { "do not make one chain" } else { "can be chained in more than one order" },
    ))
}
