//! NumPy's .npy format: a magic string, a version, and a Python dictionary that describes the array.

use std::io::{Read, Write};

use ndarray::Array2;
use py_literal::Value;

use super::element::{Element, Kind, Layout};
use crate::error::{Result, ensure, invalid};
use crate::matrix::Matrix;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy refuses longer headers too.
const LONGEST_HEADER: u32 = 10_000;

pub(crate) fn recognizes(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

pub(crate) fn read_header(reader: &mut impl Read) -> Result<Layout> {
    let damaged = || invalid!("the .npy header is damaged");
    let (mut start, mut length) = ([0; 8], [0; 4]);
    reader.read_exact(&mut start)?;
    reader.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }])?;
    let mut text = vec![
        0;
        Some(u32::from_le_bytes(length)).filter(|&length| length <= LONGEST_HEADER).ok_or_else(damaged)?
            as usize
    ];
    reader.read_exact(&mut text)?;
    // This also keeps deep nesting, which takes the parser exponential time, away from it.
    let nested = text.iter().filter(|byte| b"([{".contains(byte)).count() > 2;
    ensure!(!nested, "the array holds records; save real numbers or integers");

    // Python 2 wrote lengths as in (3L, 4L).
    let header: Value =
        String::from_utf8_lossy(&text).replace("L,", ",").replace("L)", ")").trim().parse().map_err(|_| damaged())?;
    let field = |name: &str| {
        header.as_dict()?.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name)).map(|(_, value)| value)
    };
    let description = field("descr").and_then(Value::as_string).ok_or_else(damaged)?;
    let shape = field("shape")
        .and_then(Value::as_tuple)
        .and_then(|shape| shape.iter().map(|length| length.as_integer()?.try_into().ok()).collect());
    Ok(Layout {
        element: element(description)
            .ok_or_else(|| invalid!("the array's type is '{description}'; save real numbers or integers"))?,
        shape: shape.ok_or_else(damaged)?,
        column_major: field("fortran_order").and_then(Value::as_boolean).ok_or_else(damaged)?,
    })
}

/// Reads a type such as `<f4`.
fn element(description: &str) -> Option<Element> {
    let (order, kind, size) = (description.get(..1)?, description.get(1..2)?, description.get(2..)?);
    let kind = match kind {
        "b" | "u" => Kind::Unsigned,
        "i" => Kind::Signed,
        "f" => Kind::Float,
        _ => return None,
    };
    let element = Element { kind, size: size.parse().ok()?, big_endian: order == ">" };
    (["<", ">", "|"].contains(&order) && element.decode(&[], &mut Vec::new())).then_some(element)
}

/// Writes a matrix as a .npy file of float32 or float64.
pub fn write_npy(out: &mut dyn Write, matrix: &Matrix) -> Result<()> {
    write_npy_strip(out, matrix, Some(matrix.dim().0))
}

/// Writes some rows of such a file. The first are given the number of `rows` in all.
pub fn write_npy_strip(out: &mut dyn Write, strip: &Matrix, rows: Option<usize>) -> Result<()> {
    match strip {
        Matrix::F32(values) => write(out, values, rows),
        Matrix::F64(values) => write(out, values, rows),
    }
}

fn write<T: bytemuck::Pod>(out: &mut dyn Write, values: &Array2<T>, rows: Option<usize>) -> Result<()> {
    if let Some(shape) = rows.map(|rows| (rows, values.ncols())) {
        let order = if cfg!(target_endian = "big") { '>' } else { '<' };
        let header = format!("{{'descr': '{order}f{}', 'fortran_order': False, 'shape': {shape:?}, }}", size_of::<T>());
        // The data start at byte 128.
        out.write_all(&[MAGIC, &[1, 0, 118, 0], format!("{header:<117}\n").as_bytes()].concat())?;
    }
    let values = values.as_standard_layout();
    Ok(out.write_all(bytemuck::cast_slice(values.as_slice().expect("the standard layout is contiguous")))?)
}
