//! The safetensors format: named arrays, and text metadata.

use std::collections::{BTreeMap, HashMap};

use ndarray::{ArrayD, ArrayViewD};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::element::{Element, Kind};
use crate::error::{Result, invalid};

/// Arrays by name.
pub(crate) type Tensors = BTreeMap<String, ArrayD<f64>>;

/// The header's length, which is far below 2³², and then its opening brace.
pub(crate) fn recognizes(bytes: &[u8]) -> bool {
    bytes.get(4..9) == Some(b"\0\0\0\0{")
}

pub(crate) fn read(bytes: &[u8]) -> Result<(Tensors, HashMap<String, String>)> {
    let damaged =
        |cause| invalid!("this is not a whole safetensors file: it is of another kind, cut short or damaged ({cause})");
    let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
    let mut tensors = Tensors::new();
    for (name, view) in SafeTensors::deserialize(bytes).map_err(damaged)?.iter() {
        let kind = match view.dtype() {
            Dtype::F16 | Dtype::F32 | Dtype::F64 => Kind::Float,
            Dtype::BF16 => Kind::Bfloat,
            // Counters and masks may lie beside the weights.
            Dtype::I8 | Dtype::I16 | Dtype::I32 | Dtype::I64 => Kind::Signed,
            Dtype::BOOL | Dtype::U8 => Kind::Unsigned,
            other => return Err(invalid!("tensor {name} holds {other}; weights must be F16, BF16, F32 or F64")),
        };
        let mut values = Vec::new();
        Element { kind, size: view.dtype().bitsize() / 8, big_endian: false }.decode(view.data(), &mut values);
        let array = ArrayD::from_shape_vec(view.shape(), values).map_err(|error| invalid!("tensor {name}: {error}"))?;
        tensors.insert(name.to_owned(), array);
    }
    Ok((tensors, header.metadata().clone().unwrap_or_default()))
}

/// The arrays in f64, with one entry of metadata.
pub(crate) fn write(arrays: Vec<(&str, ArrayViewD<f64>)>, key: &str, text: String) -> Result<Vec<u8>> {
    let failed = |cause| invalid!("the model could not be encoded: {cause}");
    let bytes: Vec<Vec<u8>> =
        arrays.iter().map(|(_, array)| array.iter().flat_map(|value| value.to_le_bytes()).collect()).collect();
    let mut views = Vec::new();
    for ((name, array), bytes) in arrays.iter().zip(&bytes) {
        views.push((name, TensorView::new(Dtype::F64, array.shape().to_vec(), bytes).map_err(failed)?));
    }
    safetensors::serialize(views, Some([(key.to_owned(), text)].into())).map_err(failed)
}
