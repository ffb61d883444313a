//! The memory in which a program runs: lines of sixteen points, which several steps or threads may hold at once.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::device::cpu::batch::LANES;
use crate::device::streaming::Stream;

/// The points in a line, which fills one line of the cache.
pub(crate) const LINE: usize = 16;

/// The lines in a row of a panel.
pub(crate) const PITCH: usize = LANES / LINE;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f32; LINE]);

/// Lines that can be written through a shared reference, as a step does that works in place.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a>(&'a [Cell<Line>]);

// SAFETY: threads share lines only while they work on one step, or on one panel's different points. A step's plan
// gives each result to one thread, and none reads what another writes.
unsafe impl Send for Lines<'_> {}
unsafe impl Sync for Lines<'_> {}

impl<'a> Lines<'a> {
    pub fn new(lines: &'a mut [Line]) -> Self {
        Self(Cell::from_mut(lines).as_slice_of_cells())
    }

    #[inline(always)]
    pub fn from(self, first: usize) -> Self {
        Self(&self.0[first..])
    }

    #[inline(always)]
    pub fn cells(self, range: Range<usize>) -> &'a [Cell<Line>] {
        &self.0[range]
    }

    #[inline(always)]
    pub fn cell(self, index: usize) -> &'a Cell<Line> {
        &self.0[index]
    }

    #[inline(always)]
    pub fn get<S: Simd>(self, simd: S, index: usize) -> f32x16<S> {
        load(simd, &self.0[index])
    }

    #[inline(always)]
    pub fn set<S: Simd>(self, index: usize, values: f32x16<S>) {
        store(values, &self.0[index]);
    }

    /// Writes a line that will not be read for a long time.
    #[inline(always)]
    pub fn stream(self, stream: &mut Stream<'a>, index: usize, line: Line) {
        // SAFETY: nothing else reads or writes this cell until the stream has been dropped.
        let out = unsafe { &mut *self.0[index].as_ptr().cast::<[MaybeUninit<f32>; LINE]>() };
        stream.write(out, &line.0, &line.0, |value, _| value);
    }

    /// One of a line's vectors.
    #[inline(always)]
    pub fn vector<S: Simd>(self, simd: S, [index, vector]: [usize; 2]) -> S::f32s {
        // SAFETY: nothing writes to the cell while this reference exists.
        S::f32s::from_slice(simd, &unsafe { &*self.0[index].as_ptr() }.0[vector * S::f32s::LEN..][..S::f32s::LEN])
    }

    /// Writes one of a line's vectors, to which what it holds is added if it `resumes`.
    #[inline(always)]
    pub fn add_vector<S: Simd>(self, simd: S, [index, vector]: [usize; 2], values: S::f32s, resumes: bool) {
        // SAFETY: no other reference to the cell's contents exists while this one does.
        let numbers = &mut unsafe { &mut *self.0[index].as_ptr() }.0[vector * S::f32s::LEN..][..S::f32s::LEN];
        (if resumes { values + S::f32s::from_slice(simd, numbers) } else { values }).store_slice(numbers);
    }

    /// One line's numbers.
    #[inline(always)]
    pub fn numbers(self, index: usize) -> &'a [Cell<f32>] {
        let line = std::ptr::from_ref(&self.0[index]).cast::<Cell<f32>>();
        // SAFETY: a line is so many f32, and a cell has the layout of what it holds.
        unsafe { std::slice::from_raw_parts(line, LINE) }
    }

    /// Lends a function the numbers of `count` of these lines to read, and of as many of `out` to write. They must not overlap.
    #[inline(always)]
    pub fn lend(self, out: Self, count: usize, function: impl FnOnce(&[f32], &mut [f32])) {
        let [input, out] = [self.0[..count].as_ptr_range(), out.0[..count].as_ptr_range()];
        assert!(input.end <= out.start || out.end <= input.start);
        // SAFETY: the two do not overlap, and the function is given no other way to them.
        let (input, out) = unsafe {
            let out = std::slice::from_raw_parts_mut(out.start.cast_mut().cast(), count * LINE);
            (std::slice::from_raw_parts(input.start.cast(), count * LINE), out)
        };
        function(input, out);
    }
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, line: &Cell<Line>) -> f32x16<S> {
    f32x16::from_slice(simd, &line.get().0)
}

#[inline(always)]
pub(super) fn store<S: Simd>(values: f32x16<S>, line: &Cell<Line>) {
    line.set(Line(values.to_array()));
}
