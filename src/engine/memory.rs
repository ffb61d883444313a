//! Large arrays of zeros, at the speed of the memory rather than of the page faults.

use bytemuck::Pod;
use ndarray::Array2;
use rayon::prelude::*;

use crate::error::{Result, invalid};

const HUGE_PAGE: usize = 2 << 20;

pub(super) fn zeros<T: Pod + Send>(length: usize) -> Result<Vec<T>> {
    let gigabytes = length as f64 * size_of::<T>() as f64 / 1e9;
    let mut values = bytemuck::allocation::try_zeroed_vec::<T>(length)
        .map_err(|()| invalid!("{gigabytes:.1} GB of memory are needed, and cannot be had; use fewer points"))?;
    if size_of_val(values.as_slice()) >= 4 * HUGE_PAGE {
        ask_for_huge_pages(bytemuck::cast_slice_mut(&mut values));
        // Tiles touch pages from all sides at once. Here each is faulted in by one thread.
        values.par_chunks_mut(HUGE_PAGE / size_of::<T>()).for_each(|page| page[0] = std::hint::black_box(T::zeroed()));
    }
    Ok(values)
}

pub(super) fn matrix<T: Pod + Send>(rows: usize, columns: usize) -> Result<Array2<T>> {
    let values = zeros(rows.saturating_mul(columns))?;
    Array2::from_shape_vec((rows, columns), values).map_err(|error| invalid!("{rows} × {columns} values: {error}"))
}

#[cfg(target_os = "linux")]
fn ask_for_huge_pages(bytes: &mut [u8]) {
    let start = bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len());
    let pages = &mut bytes[start..];
    // SAFETY: the range is borrowed exclusively, and this advice changes none of its contents. A
    // refusal costs only speed.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: &mut [u8]) {}

/// The values of an array that this crate made, row after row.
pub(super) fn values<T>(matrix: &Array2<T>) -> &[T] {
    matrix.as_slice().expect("the array was made in the standard layout")
}

pub(super) fn values_mut<T>(matrix: &mut Array2<T>) -> &mut [T] {
    matrix.as_slice_mut().expect("the array was made in the standard layout")
}
