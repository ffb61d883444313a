//! A network from weights alone, where their shapes make one chain of dense layers.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2};

use super::safetensors::Tensors;
use crate::error::{Result, ensure, invalid};
use crate::network::{Builder, Function, Network};

/// The most partial orders that are tried before the layers' order is called ambiguous.
const SEARCH_LIMIT: usize = 10_000;

struct Dense {
    /// As `[outputs, inputs]`.
    weight: (String, Array2<f64>),
    bias: Option<(String, Array1<f64>)>,
    /// The layer's name without its numbers. Layers of one family come in the order of those.
    family: String,
}

/// The network, and what was assumed.
pub(super) fn build(tensors: Tensors, activation: Option<Function>) -> Result<(Network, String)> {
    let layers = layers(tensors)?;
    let order = order(&layers)?;
    ensure!(
        activation.is_some() || layers.len() == 1,
        "this file holds weights but not the activation; pass --activation ({})",
        Function::choices()
    );
    let (mut builder, mut value) = Builder::new(order[0].weight.1.ncols())?;
    for (index, Dense { weight, bias, .. }) in order.iter().enumerate() {
        if let Some(activation) = activation.filter(|_| index > 0) {
            value = builder.apply(activation, value)?;
        }
        let weight = builder.tensor(&weight.0, weight.1.view())?;
        let bias = bias.as_ref().map(|(name, bias)| builder.tensor(name, bias.view())).transpose()?;
        value = builder.linear(value, weight, bias)?;
    }
    let names: Vec<_> = order.iter().map(|layer| layer.weight.0.as_str()).collect();
    let between =
        activation.filter(|_| names.len() > 1).map(|activation| format!("{activation} between the layers and "));
    let assumed =
        format!("taken as the chain {}, with {}a linear output", names.join(" → "), between.unwrap_or_default());
    Ok((builder.finish(value)?, assumed))
}

/// Pairs each matrix with its bias, in the natural order of their names: 2 comes before 10.
fn layers(mut tensors: Tensors) -> Result<Vec<Dense>> {
    let mut layers = BTreeMap::new();
    for name in tensors.keys().cloned().collect::<Vec<_>>() {
        // Flax and Keras call the matrix `kernel`, and store it as [inputs, outputs].
        let Some(prefix) = name.strip_suffix("weight").or(name.strip_suffix("kernel")) else { continue };
        let Some(weight) = tensors.remove(&name) else { continue };
        let shape = weight.shape().to_vec();
        let mut weight: Array2<f64> = weight
            .into_dimensionality()
            .map_err(|_| invalid!("tensor {name} has shape {shape:?}, so it is not a dense layer's matrix"))?;
        if name.ends_with("kernel") {
            weight = weight.reversed_axes();
        }
        let bias =
            tensors.remove_entry(&format!("{prefix}bias")).map(|(name, bias)| (name, bias.into_iter().collect()));
        let family = prefix.chars().filter(|c| c.is_alphabetic()).collect();
        layers.insert((natural(prefix), name.clone()), Dense { weight: (name, weight), bias, family });
    }
    let strays: Vec<_> = tensors.keys().map(String::as_str).collect();
    ensure!(strays.is_empty(), "these tensors are not a dense layer's weight or bias: {}", strays.join(", "));
    ensure!(!layers.is_empty(), "there are no weights");
    Ok(layers.into_values().collect())
}

/// A key that sorts runs of digits by their value.
fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}

/// The one order in which each layer takes what the one before gives.
fn order(layers: &[Dense]) -> Result<Vec<&Dense>> {
    let mut families = BTreeMap::<&str, Vec<&Dense>>::new();
    layers.iter().for_each(|layer| families.entry(&layer.family).or_default().push(layer));
    let families: Vec<_> = families.into_values().collect();

    let (mut open, mut found) = (vec![(Vec::<&Dense>::new(), vec![0; families.len()])], Vec::new());
    for _ in 0..SEARCH_LIMIT {
        let Some((chain, taken)) = open.pop() else { break };
        for (family, members) in families.iter().enumerate() {
            let fits = |next: &&&Dense| chain.last().is_none_or(|last| last.weight.1.nrows() == next.weight.1.ncols());
            if let Some(&next) = members.get(taken[family]).filter(fits) {
                let mut taken = taken.clone();
                taken[family] += 1;
                open.push(([&chain[..], &[next]].concat(), taken));
            }
        }
        found.extend((chain.len() == layers.len()).then_some(chain));
    }
    if found.len() == 1 && open.is_empty() {
        return Ok(found.remove(0));
    }
    let shape =
        |Dense { weight: (name, weight), .. }: &Dense| format!("{name} ({} → {})", weight.ncols(), weight.nrows());
    Err(invalid!(
        "the layers {} {}; if the file holds several networks, choose one with --part PREFIX, and otherwise save it from an nn.Sequential",
        layers.iter().map(shape).collect::<Vec<_>>().join(", "),
        if found.is_empty() { "do not make one chain" } else { "can be chained in more than one order" },
    ))
}
