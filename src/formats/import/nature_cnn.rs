//! The features extractor of Stable-Baselines3's `CnnPolicy`: three convolutions and a dense layer, each with a ReLU.

use super::layers::{Argument, Layer, Layers};
use super::weight::{Weight, is_under};
use crate::error::{Result, ensure, invalid};

/// Each convolution's place in its `Sequential`, and its stride.
const CONVOLUTIONS: [(usize, usize); 3] = [(0, 4), (2, 2), (4, 1)];

/// Appends the extractor whose weights lie under `module`, and returns those. Its input is the last result: an image of
/// this shape, with its channels first.
pub(super) fn append<'a>(
    layers: &mut Layers<'a>,
    all: &'a [Weight],
    module: &str,
    shape: &[usize],
) -> Result<Vec<&'a Weight>> {
    let own = Vec::from_iter(all.iter().filter(|weight| is_under(&weight.name, module)));
    ensure!(own.len() == 2 * (CONVOLUTIONS.len() + 1), "{module} is not a NatureCNN");
    let find = |layer: &str, kind: &str| {
        let name = format!("{module}.{layer}.{kind}");
        own.iter()
            .find(|weight| weight.name == name)
            .map(|&weight| Argument::Weight(weight))
            .ok_or_else(|| invalid!("{name} is missing"))
    };
    layers.push(Layer::torch("reshape", [Argument::Axes(shape.to_vec())]));
    layers.push(Layer::torch("permute", [Argument::Axes(vec![1, 2, 0])]));
    for (place, stride) in CONVOLUTIONS {
        let layer = format!("cnn.{place}");
        layers.push(Layer::torch(
            "conv2d",
            [find(&layer, "weight")?, find(&layer, "bias")?, Argument::Axes(vec![stride])],
        ));
        layers.push(Layer::torch("relu", []));
    }
    layers.push(Layer::torch("permute", [Argument::Axes(vec![2, 0, 1])]));
    layers.push(Layer::torch("reshape", [Argument::Axes(Vec::new())]));
    layers.push(Layer::torch("linear", [find("linear.0", "weight")?, find("linear.0", "bias")?]));
    layers.push(Layer::torch("relu", []));
    Ok(own)
}
