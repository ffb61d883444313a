//! NumPy's .npy format.

use std::io::{Read, Write};

use npyz::{AutoSerialize, DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::element::{Element, Kind, Layout};
use crate::engine::Matrix;
use crate::error::{Result, ensure, invalid};

/// NumPy refuses longer headers too.
const LONGEST_HEADER: usize = 10_000;

pub(super) fn recognizes(start: &[u8]) -> bool {
    start.starts_with(b"\x93NUMPY")
}

pub(super) fn read_header(reader: &mut impl Read) -> Result<Layout> {
    let damaged = |cause: std::io::Error| invalid!("the .npy header is damaged or cut short ({})", cause.kind());
    let mut start = [0; 12];
    reader.read_exact(&mut start).map_err(damaged)?;
    let length = start[8..if start[6] == 1 { 10 } else { 12 }].iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
    ensure!(length <= LONGEST_HEADER, "the .npy header claims to be {length} bytes long, so the file is damaged");
    let header = NpyHeader::from_reader(start.chain(reader)).map_err(damaged)?;

    let unusable = || invalid!("the array's type is {}; save real numbers or integers", header.dtype().descr());
    let DType::Plain(plain) = header.dtype() else { return Err(unusable()) };
    let kind = match plain.type_char() {
        TypeChar::Bool | TypeChar::Uint => Kind::Unsigned,
        TypeChar::Int => Kind::Signed,
        TypeChar::Float => Kind::Float,
        _ => return Err(unusable()),
    };
    let element = Element { kind, size: plain.size_field() as usize, big_endian: plain.endianness() == Endianness::Big };
    if !element.decode(&[], &mut Vec::new()) {
        return Err(unusable());
    }
    let shape = header.shape().iter().map(|&length| length as usize).collect();
    Ok(Layout { element, shape, column_major: header.order() == Order::Fortran })
}

/// Writes a matrix as a .npy file of float32 or float64.
pub fn write_npy(out: &mut dyn Write, matrix: &Matrix) -> Result<()> {
    match matrix {
        Matrix::F32(values) => write(out, values),
        Matrix::F64(values) => write(out, values),
    }
}

fn write<T: AutoSerialize + bytemuck::Pod>(out: &mut dyn Write, values: &ndarray::Array2<T>) -> Result<()> {
    let shape = [values.nrows() as u64, values.ncols() as u64];
    WriteOptions::new_header_only().dtype(T::default_dtype()).shape(&shape).writer(&mut *out).write_header_only()?;
    let values = values.as_standard_layout();
    Ok(out.write_all(bytemuck::cast_slice(values.as_slice().expect("the standard layout is contiguous")))?)
}
