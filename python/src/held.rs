//! A network and NumPy's arrays of points, held for a map that outlives the call that made it.

use bytemuck::Pod;
use gradgram::ndarray::{ArrayView2, Ix2, RawArrayView};
use gradgram::{MapInputs, Points};
use pyo3::prelude::*;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::convert::Rows;
use crate::network::Network;

/// The points are read where they lie. Their owner may change them between two views, so a map is
/// used again only if a new [`Held`] equals the one that it was made with.
pub struct Held {
    network: Py<Network>,
    points: Lent,
    against: Option<Lent>,
}

/// Where an array's values lie, and a hash of them.
struct Lent {
    view: RawRows,
    hash: u64,
}

enum RawRows {
    F32(RawArrayView<f32, Ix2>),
    F64(RawArrayView<f64, Ix2>),
}

// SAFETY: the views are only read, as a shared slice would be.
unsafe impl Send for RawRows {}
// SAFETY: the same.
unsafe impl Sync for RawRows {}

impl Held {
    /// # Safety
    ///
    /// Its points may be read only while these rows are borrowed, or rows that give an equal `Held`.
    pub unsafe fn new(network: Py<Network>, points: &Rows, against: Option<&Rows>) -> Self {
        Self { network, points: Lent::of(points), against: against.map(Lent::of) }
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        self.points == other.points && self.against == other.against
    }
}

impl MapInputs for Held {
    fn network(&self) -> &gradgram::Network {
        &self.network.get().0.network
    }

    fn points(&self) -> Points<'_> {
        self.points.points()
    }

    fn against(&self) -> Option<Points<'_>> {
        self.against.as_ref().map(Lent::points)
    }
}

impl Lent {
    fn of(rows: &Rows) -> Self {
        match rows.points() {
            Points::F32(view) => Self { view: RawRows::F32(view.raw_view()), hash: hash(view) },
            Points::F64(view) => Self { view: RawRows::F64(view.raw_view()), hash: hash(view) },
        }
    }

    fn points(&self) -> Points<'_> {
        // SAFETY: by the condition of `Held::new`, an array that lies here is borrowed.
        match self.view {
            RawRows::F32(view) => Points::F32(unsafe { view.deref_into_view() }),
            RawRows::F64(view) => Points::F64(unsafe { view.deref_into_view() }),
        }
    }
}

impl PartialEq for Lent {
    fn eq(&self, other: &Self) -> bool {
        fn lie_alike<T>(a: &RawArrayView<T, Ix2>, b: &RawArrayView<T, Ix2>) -> bool {
            (a.as_ptr(), a.dim(), a.strides()) == (b.as_ptr(), b.dim(), b.strides())
        }
        self.hash == other.hash
            && match (&self.view, &other.view) {
                (RawRows::F32(a), RawRows::F32(b)) => lie_alike(a, b),
                (RawRows::F64(a), RawRows::F64(b)) => lie_alike(a, b),
                _ => false,
            }
    }
}

fn hash<T: Pod>(view: ArrayView2<T>) -> u64 {
    if let Some(values) = view.as_slice_memory_order() {
        return xxh3_64(bytemuck::cast_slice(values));
    }
    let (mut hasher, mut values) = (Xxh3::new(), Vec::new());
    for row in view.rows() {
        values.clear();
        values.extend(row);
        hasher.update(bytemuck::cast_slice::<T, u8>(&values));
    }
    hasher.digest()
}
