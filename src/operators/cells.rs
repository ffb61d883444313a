//! Arrays whose elements say where their numbers are to be found.
//!
//! Reshaping, slicing and the like only move such cells, whether they stand for constants, weights
//! or one point's values. The network gains nodes when arithmetic needs cells as a vector.

use std::borrow::Cow;
use std::rc::Rc;

use crate::error::{Result, ensure};
use crate::network::{VAST, Value};

/// A value below this stands for −∞. The least finite float, which masks also use, is held above it.
pub(super) const MASKED: f64 = -0.75 * VAST;

/// The most axes of an array.
pub(super) const MAX_RANK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Home {
    /// One of the lowering's stored arrays.
    Stored(u32),
    /// One of the network's nodes.
    Node(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cell {
    pub source: Home,
    pub index: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Cells {
    pub shape: Vec<usize>,
    /// Row by row.
    pub cells: Rc<[Cell]>,
}

impl Cells {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// The distance between neighbours along an axis.
    pub fn stride(&self, axis: usize) -> usize {
        self.shape[axis + 1..].iter().product()
    }

    pub fn reshaped(&self, shape: Vec<usize>) -> Result<Self> {
        ensure!(size(&shape)? == self.len(), "an array of shape {:?} cannot take the shape {shape:?}", self.shape);
        Ok(Self { shape, cells: self.cells.clone() })
    }
}

/// The number of cells. No product of some of the lengths overflows, even if another is 0.
pub(super) fn size(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "an array has {} axes; the limit is {MAX_RANK}", shape.len());
    let bound = shape.iter().try_fold(1_u32, |size, &length| size.checked_mul(length.max(1).try_into().ok()?));
    ensure!(bound.is_some(), "an array of shape {shape:?} is too large");
    Ok(shape.iter().product())
}

/// The same number, unless it is infinite or is a float's largest, which masks use for ∞. Two of those add up to ∞.
pub(super) fn finite(number: f64) -> f64 {
    match number.abs() {
        f64::INFINITY => VAST.copysign(number),
        size if size == f64::MAX || size == f64::from(f32::MAX) => (VAST / 2.0).copysign(number),
        _ => number,
    }
}

/// The shape that NumPy's rules stretch all of these to.
pub(super) fn common_shape<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Vec<usize>> {
    shapes.into_iter().try_fold(Vec::new(), |common, shape| {
        let (long, short) = if common.len() > shape.len() { (&common[..], shape) } else { (shape, &common[..]) };
        let mut merged = long.to_vec();
        for (length, &other) in merged.iter_mut().rev().zip(short.iter().rev()) {
            ensure!(*length == other || *length == 1 || other == 1, "the shapes {common:?} and {shape:?} do not fit");
            *length = if other == 1 { *length } else { other };
        }
        Ok(merged)
    })
}

/// An array of numbers: a constant of the graph, or one that was worked out from such.
pub(super) struct Stored<'a> {
    pub name: String,
    /// Whether the graph stores it under a name of its own.
    pub named: bool,
    pub shape: Vec<usize>,
    pub values: Cow<'a, [f64]>,
    pub integer: bool,
    pub trainable: bool,
    pub placed: Option<Placed>,
}

/// A stored array that has become one of the network's tensors.
pub(super) struct Placed {
    /// The tensor as a vector.
    pub node: Value,
    /// Where each of the array's values lies in the tensor.
    pub places: Vec<u32>,
}

impl<'a> Stored<'a> {
    pub fn new(name: &str, shape: Vec<usize>, values: Cow<'a, [f64]>, integer: bool) -> Self {
        Self { name: name.into(), named: false, shape, values, integer, trainable: false, placed: None }
    }
}

/// Whether the name is one that PyTorch gives to a layer's parameter, whatever the layer does with it.
pub(crate) fn is_layers_own(name: &str) -> bool {
    // Weight normalization, pruning and other parametrizations rename it.
    let endings = [".weight", ".bias", ".weight_g", ".weight_v", ".weight_orig", ".bias_orig"];
    endings.iter().any(|ending| name.ends_with(ending)) || name.contains("parametrizations.weight.original")
}
