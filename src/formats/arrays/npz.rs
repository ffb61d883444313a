//! NumPy's .npz format: an archive of .npy files.

use ndarray::{ArrayD, IxDyn, ShapeBuilder};

use super::archive::Archive;
use super::element::Layout;
use super::npy;
use super::safetensors::Tensors;
use crate::error::{Error, Result, invalid};

pub(crate) fn recognizes(archive: &Archive) -> bool {
    archive.keys().all(|name| name.ends_with(".npy"))
}

pub(crate) fn read(archive: &Archive) -> Result<Tensors> {
    let named = archive.iter().map(|(name, bytes)| {
        let array = array(bytes).map_err(|error: Error| error.in_file(name))?;
        Ok((name.trim_end_matches(".npy").to_owned(), array))
    });
    named.collect()
}

fn array(mut bytes: &[u8]) -> Result<ArrayD<f64>> {
    let Layout { element, shape, column_major } = npy::read_header(&mut bytes)?;
    let mut values = Vec::new();
    element.decode(bytes, &mut values);
    let count = values.len();
    let array = ArrayD::from_shape_vec(IxDyn(&shape).set_f(column_major), values);
    array.map_err(|_| invalid!("its shape is {shape:?}, but it holds {count} values"))
}
