//! Step sizes that a user gives, as a safetensors file named like the model's tensors.

use std::path::Path;

use crate::error::{Error, Result, ensure, invalid};
use crate::formats::arrays::safetensors;
use crate::network::{Network, Tensor};

impl StepSizes {
    /// Reads an array for each of the network's tensors: of its shape, or one number for all of it.
    /// The matrices may instead all be `[inputs, outputs]`.
    pub fn load(path: impl AsRef<Path>, network: &Network) -> Result<Self> {
        let read = || Self::decode(&std::fs::read(&path)?, network);
        read().map_err(|error: Error| error.in_file(&path))
    }

    fn decode(bytes: &[u8], network: &Network) -> Result<Self> {
        let mut given = safetensors::read(bytes)?.0;
        let is_flipped = |Tensor { name, shape, .. }: &Tensor| {
            let flipped = given.get(name).is_some_and(|array| array.ndim() == 2 && array.t().shape() == shape);
            flipped && (shape[0] != shape[1] || name.ends_with("kernel"))
        };
        let (flipped, mut values) = (network.tensors().iter().any(is_flipped), Vec::new());
        for Tensor { name, shape, range } in network.tensors() {
            let array =
                given.remove(name).ok_or_else(|| invalid!("there are no step sizes for {name}; 0 freezes a tensor"))?;
            let array = if flipped && array.ndim() == 2 { array.reversed_axes() } else { array };
            let fits = array.len() == range.len() && (shape.len() == 1 || array.shape()[0] == shape[0]);
            ensure!(array.len() == 1 || fits, "{name} has shape {:?}, but the model's has {shape:?}", array.shape());
            values.extend(array.iter().cycle().take(range.len()));
        }
        let mut note =
            format!("matrices are read as {}", if flipped { "[inputs, outputs]" } else { "[outputs, inputs]" });
        if !given.is_empty() {
            note += &format!("; the model has no use for {}", Vec::from_iter(given.into_keys()).join(", "));
        }
        Ok(Self { frozen: values.iter().filter(|&&size| size == 0.0).count(), values, note })
    }
}

/// How far a saved optimizer moves each parameter for a unit of its gradient.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepSizes {
    /// rate / (√v + ε), in the order of [`Network::parameters`]. v is the gradient's mean square,
    /// with Adam's correction for its start at 0.
    pub values: Vec<f64>,
    /// The parameters that never had a gradient, or are in no optimizer. Their step size is 0.
    pub frozen: usize,
    /// Where they came from and what was assumed, for the user to check.
    pub note: String,
}

pub(crate) const NO_OPTIMIZER: &str = "the file holds no optimizer's state";
