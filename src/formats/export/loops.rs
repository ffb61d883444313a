//! A nest as plain loops, each of which can become one axis of an ONNX array.
//!
//! An even axis of a nest is one such loop. A listed axis is two: one over the results that it reaches, and one over
//! the terms of each result. For a convolution those are the windows and their taps.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use crate::error::{Result, ensure};
use crate::network::nest::{Axis, LEFT, Nest, RESULT, RIGHT};

/// The most indices in one table, which then takes 16 MB of the file.
const LARGEST_TABLE: usize = 1 << 22;

/// A loop's place in [`Loops::lengths`].
pub(super) type Loop = usize;

/// How one axis of a nest moves through one of its arrays.
pub(super) struct Walk {
    pub loops: Vec<Loop>,
    /// The offset at each turn of those loops. `None` is a term that does not exist, as beyond an image's edge.
    pub offsets: Vec<Option<usize>>,
}

impl Walk {
    /// Its greatest offset.
    pub fn extent(&self) -> usize {
        self.offsets.iter().flatten().copied().max().unwrap_or(0)
    }

    /// The length of the rows into which the array can be cut so that each offset starts one, if they can hold `reach` values.
    pub fn row_length(&self, reach: usize) -> Option<usize> {
        match self.offsets.iter().flatten().copied().fold(0, greatest_common_divisor) {
            0 => Some(reach),
            length => (length >= reach).then_some(length),
        }
    }
}

/// What stands for a term that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filler {
    /// It leaves a sum as it is.
    Zero,
    /// The last term again, which leaves a maximum as it is. The nest's left array plays no part.
    Repeat,
}

pub(super) struct Loops {
    pub lengths: Vec<usize>,
    /// For each of the nest's arrays, the walks through it, the longest first.
    pub walks: [Vec<Walk>; 3],
    /// Where they begin in each array.
    pub start: [usize; 3],
    /// The length of the result.
    pub results: usize,
}

impl Loops {
    pub fn of(nest: &Nest, filler: Filler) -> Result<Self> {
        ensure!(nest.is_unambiguous(RESULT), "a layer's loops overlap in its result; save the model as .safetensors");
        let (start, results) = (nest.start(), nest.sizes()[RESULT]);
        let mut loops = Self { lengths: Vec::new(), walks: Default::default(), start, results };
        for axis in nest.axes() {
            match *axis {
                Axis::Even { length, strides } => loops.add_even(length, strides),
                Axis::Listed(_) => loops.add_listed(axis, filler)?,
            }
        }
        loops.walks.iter_mut().for_each(|walks| walks.sort_by_cached_key(|walk| Reverse(walk.extent())));
        Ok(loops)
    }

    /// The loops that move through an array, the outermost first.
    pub fn through(&self, array: usize) -> Vec<Loop> {
        self.walks[array].iter().flat_map(|walk| walk.loops.iter().copied()).collect()
    }

    /// The loops whose turns all go to one result, in the order in which this array has them.
    pub fn summed(&self, array: usize) -> Vec<Loop> {
        let (kept, own) = (self.through(RESULT), self.through(array));
        let others = (0..self.lengths.len()).filter(|each| !own.contains(each));
        own.iter().copied().chain(others).filter(|each| !kept.contains(each)).collect()
    }

    pub fn shape(&self, loops: &[Loop]) -> Vec<usize> {
        loops.iter().map(|&each| self.lengths[each]).collect()
    }

    /// The turns of these loops together.
    pub fn turns(&self, loops: &[Loop]) -> usize {
        self.shape(loops).iter().product()
    }

    fn add_even(&mut self, length: usize, strides: [usize; 3]) {
        let own = self.new_loop(length);
        for array in [LEFT, RIGHT, RESULT] {
            self.add_walk(array, own.as_slice(), (0..length).map(|turn| Some(turn * strides[array])).collect());
        }
    }

    fn add_listed(&mut self, axis: &Axis, filler: Filler) -> Result<()> {
        // A term's slot is its left offset, and the number of its result's earlier terms that have the same.
        let mut turns = Vec::from_iter(axis.turns());
        turns.sort_by_key(|turn| turn[RIGHT]);
        let (mut counts, mut terms) = (HashMap::<_, usize>::new(), HashMap::new());
        for [left, right, result] in turns {
            let left = if filler == Filler::Repeat { 0 } else { left };
            let earlier = counts.entry((result, left)).or_default();
            terms.insert((result, (left, *earlier)), right);
            *earlier += 1;
        }
        let (results, slots) = (axis.places(RESULT), BTreeSet::from_iter(terms.keys().map(|&(_, slot)| slot)));
        check_table(results.len().saturating_mul(slots.len()))?;
        let mut table = Vec::new();
        for &result in &results {
            for &slot in &slots {
                let last = table.last().copied().flatten().filter(|_| filler == Filler::Repeat);
                table.push(terms.get(&(result, slot)).copied().or(last));
            }
        }

        let (outer, inner) = (self.new_loop(results.len()), self.new_loop(slots.len()));
        self.add_walk(LEFT, inner.as_slice(), slots.iter().map(|&(left, _)| Some(left)).collect());
        self.add_walk(RIGHT, &[outer.as_slice(), inner.as_slice()].concat(), table);
        self.add_walk(RESULT, outer.as_slice(), results.into_iter().map(Some).collect());
        Ok(())
    }

    /// A single turn needs no loop.
    fn new_loop(&mut self, length: usize) -> Option<Loop> {
        (length > 1).then(|| {
            self.lengths.push(length);
            self.lengths.len() - 1
        })
    }

    /// A walk that stays where it is needs no record.
    fn add_walk(&mut self, array: usize, loops: &[Loop], offsets: Vec<Option<usize>>) {
        if offsets.iter().any(|&offset| offset != Some(0)) {
            self.walks[array].push(Walk { loops: loops.into(), offsets });
        }
    }
}

/// Refuses a table of indices that would be out of proportion to a model.
pub(super) fn check_table(indices: usize) -> Result<()> {
    ensure!(
        indices <= LARGEST_TABLE,
        "a layer moves its values so irregularly that it needs a table of {indices} indices, and the limit is \
         {LARGEST_TABLE}; export the network from the library that built it, or save it as .safetensors"
    );
    Ok(())
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
