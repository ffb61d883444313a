//! Loop nests: the one way in which the graph says which elements of its values meet.
//!
//! A nest runs over three flat arrays at once. Each of its axes is a loop that moves along some of them, and each
//! turn of all the loops together adds `left[i] × right[j]` to `result[k]`. A dense layer, a convolution,
//! attention and a transposition differ only in their nests. The sum is symmetric in the three arrays, so
//! its derivative by either operand is the same nest with two arrays exchanged.

use std::iter::zip;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

use crate::error::{Result, ensure};

pub(crate) const LEFT: usize = 0;
pub(crate) const RIGHT: usize = 1;
pub(crate) const RESULT: usize = 2;

/// A place in each of the three arrays.
pub(crate) type Offsets = [usize; 3];

/// One loop.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Axis {
    /// Each turn moves on by the same strides.
    Even { length: usize, strides: Offsets },
    /// Each turn has offsets of its own, as where a window slides over an edge.
    Listed(Arc<[[u32; 3]]>),
}

impl Axis {
    pub fn even(length: usize, strides: Offsets) -> Self {
        Self::Even { length, strides }
    }

    pub fn listed(turns: impl IntoIterator<Item = Offsets>) -> Self {
        Self::Listed(turns.into_iter().map(|turn| turn.map(|offset| offset as u32)).collect())
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Even { length, .. } => *length,
            Self::Listed(turns) => turns.len(),
        }
    }

    pub fn turns(&self) -> impl Iterator<Item = Offsets> + Clone {
        (0..self.len()).map(move |turn| match self {
            Self::Even { strides, .. } => strides.map(|stride| turn * stride),
            Self::Listed(turns) => turns[turn].map(|offset| offset as usize),
        })
    }

    /// Its least and its greatest offset in one array.
    pub fn bounds(&self, array: usize) -> [usize; 2] {
        match self {
            Self::Even { length, strides } => [0, length.saturating_sub(1).saturating_mul(strides[array])],
            Self::Listed(turns) => {
                let offsets = || turns.iter().map(|turn| turn[array] as usize);
                [offsets().min().unwrap_or(0), offsets().max().unwrap_or(0)]
            }
        }
    }

    pub fn moves(&self, array: usize) -> bool {
        self.bounds(array)[1] > 0
    }

    /// The offsets that it reaches in one array, each once and in rising order.
    pub fn places(&self, array: usize) -> Vec<usize> {
        let mut places = Vec::from_iter(self.turns().map(|turn| turn[array]));
        places.sort_unstable();
        places.dedup();
        places
    }

    /// The same loop with each turn's offsets changed. `change` must be linear if the axis is even.
    fn mapped(&self, change: impl Fn(Offsets) -> Offsets) -> Self {
        match self {
            Self::Even { length, strides } => Self::even(*length, change(*strides)),
            Self::Listed(_) => Self::listed(self.turns().map(change)),
        }
    }
}

/// Loops over three arrays. In an array that is written, no two axes may overlap: see [`Nest::is_unambiguous`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nest {
    /// The arrays' lengths.
    sizes: Offsets,
    start: Offsets,
    /// The outermost first. Each has a turn at offset 0 of each array.
    axes: Arc<[Axis]>,
    /// The same loops, in the order that suits the cache when they are run for one point.
    walk: Arc<[Axis]>,
    is_matrix: bool,
}

impl Nest {
    pub fn new(sizes: Offsets, mut start: Offsets, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut axes = Vec::from_iter(axes.into_iter().map(|axis| {
            let least = [LEFT, RIGHT, RESULT].map(|array| axis.bounds(array)[0]);
            start = add(start, least);
            simplified(if least == [0; 3] { axis } else { axis.mapped(|turn| [0, 1, 2].map(|i| turn[i] - least[i])) })
        }));
        axes.retain(|axis| axis.len() != 1);
        axes.sort_by_cached_key(|axis| std::cmp::Reverse([RESULT, RIGHT, LEFT].map(|array| axis.bounds(array)[1])));
        axes.dedup_by(|inner, outer| match (&*outer, &*inner) {
            (&Axis::Even { length: times, strides: far }, &Axis::Even { length, strides })
                if far == strides.map(|stride| stride.saturating_mul(length)) =>
            {
                *outer = Axis::even(times.saturating_mul(length), strides);
                true
            }
            _ => false,
        });
        let [all, columns, rows] = sizes;
        let of_matrix = [Axis::even(rows, [columns, 0, 1]), Axis::even(columns, [1, 1, 0])];
        let is_matrix =
            rows.saturating_mul(columns) == all && axes.iter().eq(of_matrix.iter().filter(|axis| axis.len() > 1));
        Self { sizes, start, walk: walk(sizes, axes.clone()).into(), axes: axes.into(), is_matrix }
    }

    /// A matrix, row by row, times each of `count` vectors.
    pub fn matrix(rows: usize, columns: usize, count: usize) -> Self {
        let axes =
            [Axis::even(count, [0, columns, rows]), Axis::even(rows, [columns, 0, 1]), Axis::even(columns, [1, 1, 0])];
        Self::new([rows * columns, count * columns, count * rows], [0; 3], axes)
    }

    /// From an array of shape `[outer, middle, inner]` to one of `[middle]`. It has no left array.
    pub fn onto_middle(outer: usize, middle: usize, inner: usize) -> Self {
        let axes = [
            Axis::even(outer, [0, middle * inner, 0]),
            Axis::even(middle, [0, inner, 1]),
            Axis::even(inner, [0, 1, 0]),
        ];
        Self::new([1, outer * middle * inner, middle], [0; 3], axes)
    }

    /// From an array of shape `[outer, rows, columns, inner]` to one of `[outer, columns, rows, inner]`.
    pub fn transposition([outer, rows, columns, inner]: [usize; 4]) -> Self {
        let block = rows * columns * inner;
        let axes = [
            Axis::even(outer, [0, block, block]),
            Axis::even(rows, [0, columns * inner, inner]),
            Axis::even(columns, [0, inner, rows * inner]),
            Axis::even(inner, [0, 1, 1]),
        ];
        Self::new([1, outer * block, outer * block], [0; 3], axes)
    }

    /// Element i of the result is element `places[i]` of the right array, which has `size` of them. The loops
    /// that lie behind the list are found again, so that an array's transposition takes no table.
    pub fn gathering(size: usize, places: &[usize]) -> Self {
        let (sizes, mut axes, mut block) = ([1, size, places.len()], Vec::new(), 1);
        while block < places.len() {
            let heads = || places.iter().step_by(block);
            let Some(stride) = places[block].checked_sub(places[0]) else { break };
            let run = heads().enumerate().take_while(|&(turn, &place)| place == places[0] + turn * stride).count();
            let repeats = |length: &usize| {
                let is_even = |run: &[usize]| (1..*length).all(|turn| run[turn * block] == run[0] + turn * stride);
                places.len().is_multiple_of(length * block) && places.chunks(length * block).all(is_even)
            };
            let Some(length) = (2..=run).rev().find(repeats) else { break };
            axes.push(Axis::even(length, [0, stride, block]));
            block *= length;
        }
        let listed = |block| Axis::listed(places.iter().enumerate().step_by(block).map(|(at, &place)| [0, place, at]));
        let nest = Self::new(sizes, [0; 3], axes.into_iter().chain([listed(block)]));
        if nest.is_unambiguous(RIGHT) { nest } else { Self::new(sizes, [0; 3], [listed(1)]) }
    }

    pub fn sizes(&self) -> Offsets {
        self.sizes
    }

    pub fn start(&self) -> Offsets {
        self.start
    }

    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The turns of all its loops together.
    pub fn turns(&self) -> usize {
        self.axes.iter().map(Axis::len).fold(1, usize::saturating_mul)
    }

    /// Whether the left array is a matrix, row by row, that multiplies the right as one vector.
    pub fn is_matrix(&self) -> bool {
        self.is_matrix
    }

    /// Whether the result is the right array as it is.
    pub fn is_identity(&self) -> bool {
        self.sizes[RIGHT] == self.sizes[RESULT] && self.as_spread() == Some([1, self.sizes[RIGHT]])
    }

    /// `[stretch, period]`, if element i of the result is element `i / stretch % period` of the right array's span.
    pub fn as_spread(&self) -> Option<[usize; 2]> {
        let (mut block, mut found) = (1, None);
        for axis in self.axes.iter().rev() {
            match *axis {
                Axis::Even { strides: [_, 0, stride], .. } if stride == block => {}
                Axis::Even { length, strides: [_, 1, stride] } if stride == block && found.is_none() => {
                    found = Some([block, length]);
                }
                _ => return None,
            }
            block *= axis.len();
        }
        (block == self.sizes[RESULT]).then_some(found.unwrap_or([1, 1]))
    }

    /// The part of an array that it reaches.
    pub fn span(&self, array: usize) -> Range<usize> {
        let extents = self.axes.iter().map(|axis| axis.bounds(array)[1]);
        self.start[array]..extents.fold(self.start[array].saturating_add(1), usize::saturating_add)
    }

    /// Whether each place in an array is reached by only one choice of an offset from each axis. It is so
    /// where each axis steps over all that the finer ones reach together, like the digits of a number.
    pub fn is_unambiguous(&self, array: usize) -> bool {
        let least_step = |axis: &Axis| match axis {
            Axis::Even { strides, .. } => strides[array],
            Axis::Listed(_) => axis.places(array).windows(2).map(|pair| pair[1] - pair[0]).min().unwrap_or(0),
        };
        let moving = self.axes.iter().filter(|axis| axis.moves(array));
        let mut steps = Vec::from_iter(moving.map(|axis| (least_step(axis), axis.bounds(array)[1])));
        steps.sort_unstable();
        steps.into_iter().try_fold(0, |reach, (step, extent)| (step > reach).then_some(reach + extent)).is_some()
    }

    /// Checks that it stays within arrays of its sizes.
    pub fn check(&self) -> Result<()> {
        let fits = |array| self.span(array).end <= self.sizes[array] && self.sizes[array] <= u32::MAX as usize;
        ensure!(self.turns() > 0, "a layer has no terms to add");
        ensure!([LEFT, RIGHT, RESULT].into_iter().all(fits), "a layer reaches beyond its arrays");
        Ok(())
    }

    /// The same loops, with the parts of two arrays exchanged.
    pub fn exchanged(&self, a: usize, b: usize) -> Self {
        let exchange = |mut offsets: Offsets| {
            offsets.swap(a, b);
            offsets
        };
        Self::new(exchange(self.sizes), exchange(self.start), self.axes.iter().map(|axis| axis.mapped(exchange)))
    }

    /// The same loops, for when only this part of an array is given. The part must hold the array's [`span`](Self::span).
    pub fn within(&self, array: usize, part: &Range<usize>) -> Self {
        let (mut sizes, mut start) = (self.sizes, self.start);
        (sizes[array], start[array]) = (part.len(), start[array] - part.start);
        Self::new(sizes, start, self.axes.iter().cloned())
    }

    /// Without the turns that cannot reach this part of the result, along the axes that `may_shorten`.
    /// `None` if no turn reaches it.
    pub fn reaching(&self, part: &Range<usize>, may_shorten: impl Fn(&Axis) -> bool) -> Option<Self> {
        let mut nest = self.clone();
        // Shortening one axis may let the next be shortened too.
        while let Some((index, wanted)) = nest.axes.iter().enumerate().find_map(|(index, axis)| {
            let (span, extent) = (nest.span(RESULT), axis.bounds(RESULT)[1]);
            let wanted = (part.start + 1 + extent).saturating_sub(span.end)..part.end.saturating_sub(span.start);
            (may_shorten(axis) && (wanted.start > 0 || wanted.end <= extent)).then_some((index, wanted))
        }) {
            let mut axes = nest.axes.to_vec();
            axes[index] = Axis::listed(axes[index].turns().filter(|turn| wanted.contains(&turn[RESULT])));
            if axes[index].len() == 0 {
                return None;
            }
            nest = Self::new(nest.sizes, nest.start, axes);
        }
        let span = nest.span(RESULT);
        (span.start < part.end && part.start < span.end).then_some(nest)
    }

    /// For each result, the last of these items that is taken there. There is one for each element of the right array.
    pub fn moved<T: Copy>(&self, items: &[T]) -> Vec<Option<T>> {
        let mut moved = vec![None; self.sizes[RESULT]];
        self.visit(|at| moved[at[RESULT]] = Some(items[at[RIGHT]]));
        moved
    }

    /// Calls `run` with the first offsets of each run of the innermost loop, that loop's length, and its strides.
    #[inline(always)]
    fn runs(&self, mut run: impl FnMut(Offsets, usize, Offsets)) {
        match self.walk.split_last() {
            Some((&Axis::Even { length, strides }, outer)) => {
                visit_each(outer, self.start, &mut |at| run(at, length, strides))
            }
            _ => visit_each(&self.walk, self.start, &mut |at| run(at, 1, [0; 3])),
        }
    }

    /// Calls `turn` at each turn of the loops.
    #[inline(always)]
    pub fn visit(&self, mut turn: impl FnMut(Offsets)) {
        self.runs(|at, length, strides| {
            (0..length).for_each(|index| turn(add(at, strides.map(|stride| index * stride))))
        });
    }

    /// At each turn of the loops, adds a term to that turn's place in `sums`, which is one of the three arrays.
    #[inline(always)]
    pub fn accumulate<const ARRAY: usize, T: Copy + AddAssign + From<f64>>(
        &self,
        sums: &mut [T],
        term: impl Fn(Offsets) -> T,
    ) {
        self.runs(|at, length, strides| {
            let turns = (0..length).map(|index| add(at, strides.map(|stride| index * stride)));
            if strides[ARRAY] > 0 {
                return turns.for_each(|at| sums[at[ARRAY]] += term(at));
            }
            // Two sums take turns, so that neither waits for itself.
            let (mut own, other) = turns.fold((T::from(0.0), T::from(0.0)), |(mut own, other), at| {
                own += term(at);
                (other, own)
            });
            own += other;
            sums[at[ARRAY]] += own;
        });
    }
}

/// The outer loops go through the largest array once. The innermost is a long one with short strides.
fn walk(sizes: Offsets, mut axes: Vec<Axis>) -> Vec<Axis> {
    let largest = [LEFT, RIGHT, RESULT].into_iter().max_by_key(|&array| sizes[array]).unwrap_or(RESULT);
    axes.sort_by_cached_key(|axis| std::cmp::Reverse(axis.bounds(largest)[1]));
    let cost = |(index, axis): (usize, &Axis)| match *axis {
        Axis::Even { length, strides } => Some((length < 8, strides.into_iter().fold(0, usize::saturating_add), index)),
        Axis::Listed(_) => None,
    };
    if let Some((_, _, inner)) = axes.iter().enumerate().filter_map(cost).min() {
        axes[inner..].rotate_left(1);
    }
    axes
}

fn visit_each(axes: &[Axis], at: Offsets, visit: &mut impl FnMut(Offsets)) {
    match axes.split_first() {
        Some((axis, inner)) => axis.turns().for_each(|turn| visit_each(inner, add(at, turn), visit)),
        None => visit(at),
    }
}

#[inline(always)]
pub(crate) fn add(a: Offsets, b: Offsets) -> Offsets {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

/// An even axis in place of a list that is one.
fn simplified(axis: Axis) -> Axis {
    let Axis::Listed(_) = axis else { return axis };
    let even = Axis::even(axis.len(), axis.turns().nth(1).unwrap_or_default());
    if zip(axis.turns(), even.turns()).all(|(a, b)| a == b) { even } else { axis }
}
