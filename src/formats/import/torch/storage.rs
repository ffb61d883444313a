//! PyTorch's tensors: strided views of storages, which lie outside the pickle.

use std::collections::HashMap;

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};

use super::item::Item;
use crate::error::{Result, ensure, invalid};
use crate::formats::arrays::element::{Element, Kind};

/// The values that tensors may hold for each byte of storage, which several of them can share.
const VALUES_PER_BYTE: usize = 2;
const MAX_RANK: usize = 16;

/// Where a tensor's numbers are. Two names for one tensor have equal views.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct View<'a> {
    class: &'a str,
    key: &'a str,
    offset: usize,
    pub shape: Vec<usize>,
    strides: Vec<usize>,
}

impl<'a> View<'a> {
    /// `None` if the item is not a tensor.
    pub fn of(item: Item<'a>) -> Option<Result<Self>> {
        let (mut maker, mut arguments) = item.call().filter(|(maker, _)| maker.starts_with("_rebuild_"))?;
        if maker.starts_with("_rebuild_parameter") {
            (maker, arguments) = arguments.at(0)?.call()?;
        }
        if maker.starts_with("_rebuild_from_type") {
            (maker, arguments) = (arguments.at(0)?.text()?, arguments.at(2)?);
        }
        Some(match maker {
            "_rebuild_tensor" | "_rebuild_tensor_v2" => Self::parse(arguments).ok_or_else(|| invalid!("it is damaged")),
            _ => Err(invalid!("it is made by {maker}; only dense tensors of ordinary types can be read")),
        })
    }

    fn parse(arguments: Item<'a>) -> Option<Self> {
        let counts =
            |index| arguments.at(index)?.elements().take(MAX_RANK + 1).map(Item::count).collect::<Option<Vec<_>>>();
        let (shape, strides) = (counts(2)?, counts(3)?);
        let (class, key) = storage(arguments.at(0)?)?;
        // The oldest files have storages that are themselves views.
        let start = arguments.at(0)?.persistent()?.at(5).and_then(|view| view.at(1)?.count()).unwrap_or(0);
        let offset = arguments.at(1)?.count()?.checked_add(start)?;
        (shape.len() == strides.len() && shape.len() <= MAX_RANK).then_some(Self { class, key, offset, shape, strides })
    }
}

/// Whether a tensor asks for a gradient. A parameter says so itself, not through its data.
pub(super) fn requires_grad(tensor: Item) -> bool {
    let flag = |(maker, arguments): (&str, Item)| {
        arguments.at(if maker.starts_with("_rebuild_parameter") { 1 } else { 4 })?.number()
    };
    tensor.call().and_then(flag) != Some(0.0)
}

/// The class and the key of the storage that an item refers to.
pub(super) fn storage(item: Item<'_>) -> Option<(&str, &str)> {
    let id = item.persistent().filter(|id| id.at(0).and_then(Item::text) == Some("storage"))?;
    Some((id.at(1)?.text()?, id.at(2)?.text()?))
}

pub(super) fn element(class: &str) -> Result<Element> {
    let (kind, size) = match class.trim_end_matches("Storage") {
        "Double" => (Kind::Float, 8),
        "Float" => (Kind::Float, 4),
        "Half" => (Kind::Float, 2),
        "BFloat16" => (Kind::Bfloat, 2),
        "Long" => (Kind::Signed, 8),
        "Int" => (Kind::Signed, 4),
        "Short" => (Kind::Signed, 2),
        "Char" => (Kind::Signed, 1),
        "Byte" | "Bool" => (Kind::Unsigned, 1),
        _ => return Err(invalid!("its numbers are in a {class}; save real numbers or integers")),
    };
    Ok(Element { kind, size, big_endian: false })
}

pub(super) struct Storages<'a> {
    bytes: HashMap<&'a str, &'a [u8]>,
    big_endian: bool,
    /// The values that tensors may still read.
    budget: usize,
}

impl<'a> Storages<'a> {
    pub fn new(bytes: HashMap<&'a str, &'a [u8]>, big_endian: bool) -> Self {
        Self { budget: VALUES_PER_BYTE * bytes.values().map(|bytes| bytes.len()).sum::<usize>(), bytes, big_endian }
    }

    pub fn read(&mut self, View { class, key, offset, shape, strides }: &View) -> Result<ArrayD<f64>> {
        let element = Element { big_endian: self.big_endian, ..element(class)? };
        let bytes = self.bytes.get(key).ok_or_else(|| invalid!("its storage '{key}' is missing"))?;
        let overruns =
            || invalid!("its shape is {shape:?}, but its storage holds {} values", bytes.len() / element.size);
        let count = shape.iter().copied().fold(1, usize::saturating_mul);
        let reach = shape.iter().zip(strides).map(|(length, stride)| length.saturating_sub(1).saturating_mul(*stride));
        let span = if count == 0 { 0 } else { reach.fold(1, usize::saturating_add) };
        let own = bytes
            .get(offset.saturating_mul(element.size)..)
            .and_then(|rest| rest.get(..span.checked_mul(element.size)?));
        let own = own.ok_or_else(overruns)?;
        let cost = count.max(span);
        ensure!(cost <= self.budget, "with its shape {shape:?}, the tensors claim far more values than the file holds");
        self.budget -= cost;

        let mut values = Vec::new();
        element.decode(own, &mut values);
        if count == 0 {
            return ArrayD::from_shape_vec(IxDyn(shape), values).map_err(|_| overruns());
        }
        // An axis of length 1 may have any stride.
        let strides: Vec<_> = strides.iter().map(|&stride| stride.min(span)).collect();
        let view = ArrayViewD::from_shape(IxDyn(shape).strides(IxDyn(&strides)), &values).map_err(|_| overruns())?;
        Ok(view.as_standard_layout().into_owned())
    }
}
