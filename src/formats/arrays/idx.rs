//! The IDX format of MNIST: two zero bytes, the type, the number of axes, and their lengths.

use std::io::Read;

use super::element::{Element, Kind, Layout};
use crate::error::{Result, invalid};

fn element(start: &[u8]) -> Option<Element> {
    let (kind, size) = match start {
        [0, 0, 0x08, 1..=255, ..] => (Kind::Unsigned, 1),
        [0, 0, 0x09, 1..=255, ..] => (Kind::Signed, 1),
        [0, 0, 0x0B, 1..=255, ..] => (Kind::Signed, 2),
        [0, 0, 0x0C, 1..=255, ..] => (Kind::Signed, 4),
        [0, 0, 0x0D, 1..=255, ..] => (Kind::Float, 4),
        [0, 0, 0x0E, 1..=255, ..] => (Kind::Float, 8),
        _ => return None,
    };
    Some(Element { kind, size, big_endian: true })
}

pub(crate) fn recognizes(start: &[u8]) -> bool {
    element(start).is_some()
}

pub(crate) fn read_header(reader: &mut impl Read) -> Result<Layout> {
    let mut word = || {
        let mut word = [0; 4];
        reader.read_exact(&mut word).map(|()| word).map_err(|_| invalid!("the IDX header is cut short"))
    };
    let magic = word()?;
    let element = element(&magic).ok_or_else(|| invalid!("this is not an IDX file"))?;
    let shape = (0..magic[3]).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<Result<_>>()?;
    Ok(Layout { element, shape, column_major: false })
}
