//! Large arrays, at the speed of the memory rather than of the page faults.

use std::iter::zip;
use std::mem::MaybeUninit;

use bytemuck::Pod;
use ndarray::{Array1, Array2, ArrayViewMut2, s};
use rayon::prelude::*;

use crate::error::{Error, Result, invalid};

const HUGE_PAGE: usize = 2 << 20;

/// The fewest values that take longer to convert or copy than to hand to another thread.
pub(crate) const WORTH_SHARING: usize = 1 << 16;

/// The values in a cache line.
const LINE: usize = 16;

pub(crate) fn zeros<T: Pod + Send + Sync>(length: usize) -> Result<Vec<T>> {
    let mut values = bytemuck::allocation::try_zeroed_vec::<T>(length).map_err(|()| refusal::<T>(length))?;
    fault_in(&mut values, T::zeroed());
    Ok(values)
}

/// Zeros whose pages the system finds only when they are first used.
pub(crate) fn untouched(length: usize) -> Result<Vec<f32>> {
    let mut values = bytemuck::allocation::try_zeroed_vec(length).map_err(|()| refusal::<f32>(length))?;
    ask_for_huge_pages(&mut values);
    Ok(values)
}

/// An empty vector with room for so many values.
pub(crate) fn room<T>(length: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(length).map_err(|_| refusal::<T>(length))?;
    if length * size_of::<T>() >= 3 * HUGE_PAGE {
        ask_for_huge_pages(values.spare_capacity_mut());
    }
    Ok(values)
}

/// A matrix that is about to be written whole, so it is not cleared. It starts on a cache line.
/// Its writer should [`touch`] it first.
pub(crate) fn blank(rows: usize, columns: usize) -> Result<Array2<MaybeUninit<f32>>> {
    let length = rows.saturating_mul(columns);
    let mut values = room(length.saturating_add(LINE))?;
    values.resize_with(length + LINE, MaybeUninit::<f32>::uninit);
    let start = values.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE);
    let line = Array1::from(values).slice_move(s![start..start + length]);
    Ok(line.into_shape_with_order((rows, columns)).expect("the length is the shape's"))
}

/// Has the system find the pages of a blank matrix, if that is all in one piece.
pub(crate) fn touch(matrix: &mut ArrayViewMut2<MaybeUninit<f32>>) {
    fault_in(matrix.as_slice_mut().unwrap_or_default(), MaybeUninit::new(0.0));
}

fn refusal<T>(length: usize) -> Error {
    invalid!(
        "{:.1} GB of memory are needed, and cannot be had; use fewer points",
        length as f64 * size_of::<T>() as f64 / 1e9
    )
}

/// Tiles touch pages from all sides at once. Here each is faulted in by one thread.
fn fault_in<T: Copy + Send + Sync>(values: &mut [T], zero: T) {
    if size_of_val(values) >= 3 * HUGE_PAGE {
        ask_for_huge_pages(values);
        values.par_chunks_mut(HUGE_PAGE / size_of::<T>()).for_each(|page| page[0] = std::hint::black_box(zero));
    }
}

pub(crate) fn matrix<T: Pod + Send + Sync>(rows: usize, columns: usize) -> Result<Array2<T>> {
    let values = zeros(rows.saturating_mul(columns))?;
    Array2::from_shape_vec((rows, columns), values).map_err(|error| invalid!("{rows} × {columns} values: {error}"))
}

/// A matrix that is written once, on all cores if it is large. `row` gives each row's values.
pub(crate) fn from_rows<T: Send, R: Iterator<Item = T>>(
    rows: usize,
    columns: usize,
    row: impl Fn(usize) -> R + Sync,
) -> Result<Array2<T>> {
    let length = rows.saturating_mul(columns);
    let mut values = room(length)?;
    let blank = values.spare_capacity_mut()[..length].par_chunks_mut(columns).enumerate();
    let write = |(index, out): (usize, &mut [MaybeUninit<T>])| {
        zip(out, row(index)).map(|(out, value)| _ = out.write(value)).count()
    };
    let written: usize = blank.with_min_len(WORTH_SHARING.div_ceil(columns)).map(write).sum();
    assert_eq!(written, length, "a row was too short");
    // SAFETY: that many values have just been written.
    unsafe { values.set_len(length) };
    Ok(Array2::from_shape_vec((rows, columns), values).expect("the length is the shape's"))
}

#[cfg(target_os = "linux")]
fn ask_for_huge_pages<T>(values: &mut [T]) {
    let start = values.as_ptr().align_offset(HUGE_PAGE).min(values.len());
    let pages = &mut values[start..];
    // SAFETY: the range is borrowed exclusively, and this advice changes none of its contents. A
    // refusal costs only speed.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages<T>(_: &mut [T]) {}

/// The values of an array that this crate made, row after row.
pub(crate) fn values<T>(matrix: &Array2<T>) -> &[T] {
    matrix.as_slice().expect("the array was made in the standard layout")
}

pub(crate) fn values_mut<T>(matrix: &mut Array2<T>) -> &mut [T] {
    matrix.as_slice_mut().expect("the array was made in the standard layout")
}

/// Asks for the cache line at the start of `item`, without waiting for it.
#[inline(always)]
pub(crate) fn prefetch<T>(item: &T) {
    // SAFETY: this reads nothing, and every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(std::ptr::from_ref(item).cast());
    }
    _ = item;
}
