//! ONNX's tensors, whose numbers lie in typed fields, in raw bytes, or in a file beside the model.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::proto;
use crate::error::{Result, ensure, invalid};
use crate::formats::arrays::element::{Element, Kind};
use crate::operators::Array;

/// How many times over tensors may read a file, since several can share one stretch of it.
const REREADS: u64 = 4;

pub(super) struct Tensors<'a> {
    folder: &'a Path,
    /// The bytes read so far from each external file.
    taken: HashMap<PathBuf, u64>,
}

impl<'a> Tensors<'a> {
    pub fn beside(model: &'a Path) -> Self {
        let folder = model.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        Self { folder, taken: HashMap::new() }
    }

    /// `None` for strings, complex numbers and the like, which matter only if they are used.
    pub fn read(&mut self, tensor: &proto::Tensor) -> Result<Option<Array>> {
        let array = element(tensor.data_type).map(|element| self.array(tensor, element));
        array.transpose().map_err(|error| invalid!("tensor {}: {error}", tensor.name))
    }

    fn array(&mut self, tensor: &proto::Tensor, element: Element) -> Result<Array> {
        let shape: Vec<_> = tensor.dims.iter().map(|&length| length.try_into().unwrap_or(usize::MAX)).collect();
        let count = shape.iter().copied().fold(1, usize::saturating_mul);
        let integer = matches!(element.kind, Kind::Signed | Kind::Unsigned);
        let mut values = Vec::new();
        if tensor.data_location == 1 {
            element.decode(&self.external(tensor, count.saturating_mul(element.size))?, &mut values);
        } else {
            element.decode(&tensor.raw_data, &mut values);
        }
        values.extend(tensor.float_data.iter().copied().map(f64::from).chain(tensor.double_data.iter().copied()));
        values.extend(tensor.int64_data.iter().map(|&x| x as f64).chain(tensor.uint64_data.iter().map(|&x| x as f64)));
        if integer {
            values.extend(tensor.int32_data.iter().copied().map(f64::from));
        } else {
            // Sixteen-bit floats are stored as their bits.
            let bits: Vec<_> = tensor.int32_data.iter().flat_map(|&bits| (bits as u16).to_le_bytes()).collect();
            element.decode(&bits, &mut values);
        }
        ensure!(values.len() == count, "its shape is {:?}, but it holds {} values", tensor.dims, values.len());
        Ok(Array { shape, values, integer })
    }

    fn external(&mut self, tensor: &proto::Tensor, length: usize) -> Result<Vec<u8>> {
        let entry = |key| proto::lookup(&tensor.external_data, key);
        let location = entry("location").unwrap_or_default();
        let path = self.folder.join(location).canonicalize().map_err(|cause| {
            invalid!("its data are in '{location}', which must lie beside the model and cannot be opened: {cause}")
        })?;
        ensure!(
            path.starts_with(self.folder.canonicalize()?) && path.is_file(),
            "its data are in '{location}', which is not a file in the model's folder; copy it there"
        );
        let offset: u64 = entry("offset").map_or(Ok(0), str::parse).map_err(|_| invalid!("its offset is damaged"))?;
        let mut file = File::open(&path)?;
        let (size, end) = (file.metadata()?.len(), offset.saturating_add(length as u64));
        ensure!(end <= size, "its data end at byte {end} of '{location}', which has only {size}");
        let taken = self.taken.entry(path).or_default();
        *taken += length as u64;
        ensure!(*taken <= REREADS * size, "the tensors claim far more data than '{location}' holds");
        let mut bytes = vec![0; length];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn element(data_type: i32) -> Option<Element> {
    let (kind, size) = match data_type {
        1 => (Kind::Float, 4),
        2 | 9 => (Kind::Unsigned, 1),
        3 => (Kind::Signed, 1),
        4 => (Kind::Unsigned, 2),
        5 => (Kind::Signed, 2),
        6 => (Kind::Signed, 4),
        7 => (Kind::Signed, 8),
        10 => (Kind::Float, 2),
        11 => (Kind::Float, 8),
        12 => (Kind::Unsigned, 4),
        13 => (Kind::Unsigned, 8),
        16 => (Kind::Bfloat, 2),
        _ => return None,
    };
    Some(Element { kind, size, big_endian: false })
}
