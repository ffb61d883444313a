//! From a flat value to an array whose axes are a nest's loops, and back.
//!
//! Each walk is taken on its own, by cutting the value into rows and picking among those. So a table of indices is as
//! long as one side of an image, not as the whole image, and rows that are already in order need no table.

use std::iter::zip;

use super::loops::{Loop, Loops, Walk, check_table};
use super::writer::{Array, Attribute, Element, Writer};
use crate::error::Result;
use crate::network::nest::RESULT;

impl Writer {
    /// What the loops meet in `vector`, which is this array of their nest. It has an axis for each group of loops.
    pub fn unfold(&mut self, vector: &Array, loops: &Loops, array: usize, groups: &[&[Loop]]) -> Result<Array> {
        let walks = &loops.walks[array];
        let mut reach = 1 + walks.iter().map(Walk::extent).sum::<usize>();
        let rest = self.slice(vector, 0, loops.start[array], vector.len());
        // A row for each turn of the walks so far, which holds all that the later ones reach from there.
        let mut x = rest.reshaped([1, rest.len()]);
        for walk in walks {
            reach -= walk.extent();
            x = self.follow(&x, walk, reach)?;
        }
        x = self.resize(&x, 1);

        // The array is repeated along the loops that do not move through it.
        let (own, wanted) = (loops.through(array), groups.concat());
        x = self.reorder(&x, loops, &own, &Vec::from_iter(wanted.iter().copied().filter(|each| own.contains(each))));
        if own.len() < wanted.len() {
            let length = |each: &Loop| if own.contains(each) { loops.lengths[*each] } else { 1 };
            let (thin, shape) = (x.reshaped(Vec::from_iter(wanted.iter().map(length))), loops.shape(&wanted));
            x = self.node("Expand", &[&thin, &Array::integers(shape.clone())], &[], shape);
        }
        Ok(x.reshaped(Vec::from_iter(groups.iter().map(|group| loops.turns(group)))))
    }

    /// The nest's result, from an array that has a value for each turn of the loops in `order`. The rest of it is 0.
    pub fn fold(&mut self, values: &Array, loops: &Loops, order: &[Loop]) -> Result<Array> {
        // A row for each turn of the walks that are left, which holds what the shorter ones have placed there.
        let mut x = self.reorder(values, loops, order, &loops.through(RESULT)).reshaped([values.len(), 1]);
        let mut reach = 1;
        for walk in loops.walks[RESULT].iter().rev() {
            x = self.place(&x, walk, reach)?;
            reach += walk.extent();
        }
        let start = loops.start[RESULT];
        x = self.resize(&x, loops.results - start);
        Ok(self.pad(&x, 1, start, 0).flat())
    }

    /// The elements from `start` to `end` along an axis.
    pub fn slice(&mut self, x: &Array, axis: usize, start: usize, end: usize) -> Array {
        if (start, end) == (0, x.shape[axis]) {
            return x.clone();
        }
        let [starts, ends, axes] = [start, end, x.axis(axis)].map(|number| Array::integers([number]));
        self.node("Slice", &[x, &starts, &ends, &axes], &[], with_length(x, axis, end - start))
    }

    /// Each row of `x` becomes a row for each of the walk's turns, which starts at that turn's offset.
    fn follow(&mut self, x: &Array, walk: &Walk, reach: usize) -> Result<Array> {
        let (rows, turns) = (x.shape[0], walk.offsets.len());
        let Some(length) = walk.row_length(reach) else {
            check_table(turns.saturating_mul(reach))?;
            let run = |&offset: &Option<usize>| (0..reach).map(move |within| Some(offset? + within));
            let picked = self.pick(x, &Vec::from_iter(walk.offsets.iter().flat_map(run)));
            return Ok(picked.reshaped([rows * turns, reach]));
        };
        let count = walk.extent() / length + 1;
        let cut = self.resize(x, count * length).reshaped([rows, count, length]);
        let picked = self.pick(&cut, &Vec::from_iter(walk.offsets.iter().map(|&offset| Some(offset? / length))));
        Ok(picked.reshaped([rows * turns, length]))
    }

    /// The reverse: the rows for the walk's turns become one row, in which each starts at its turn's offset.
    fn place(&mut self, x: &Array, walk: &Walk, reach: usize) -> Result<Array> {
        let (turns, offsets) = (walk.offsets.len(), walk.offsets.iter().flatten());
        let rows = x.shape[0] / turns;
        // What moves as one piece is a whole row if the offsets allow that, and otherwise a single value.
        let (piece, pieces) = walk.row_length(reach).map_or((1, reach), |length| (length, 1));
        let count = walk.extent() / piece + pieces;
        let is_in_order = zip(0.., offsets.clone()).all(|(turn, &offset)| offset == turn * piece);
        if !is_in_order {
            check_table(count)?;
        }
        let mut sources = vec![None; count];
        for (turn, offset) in offsets.enumerate() {
            (0..pieces).for_each(|within| sources[offset / piece + within] = Some(turn * pieces + within));
        }
        let cut = self.resize(x, piece * pieces).reshaped([rows, turns * pieces, piece]);
        Ok(self.pick(&cut, &sources).reshaped([rows, count * piece]))
    }

    /// The slices with these numbers along the second axis. `None` gives zeros.
    fn pick(&mut self, x: &Array, numbers: &[Option<usize>]) -> Array {
        let count = x.shape[1];
        if numbers.iter().copied().eq((0..count).map(Some)) {
            return x.clone();
        }
        let padded = self.pad(x, 1, 0, usize::from(numbers.contains(&None)));
        let indices = Array::integers(numbers.iter().map(|number| number.unwrap_or(count)));
        let (indices, axis) = (self.cast(&indices, Element::Int32), Attribute::Integer(x.axis(1) as i64));
        self.node("Gather", &[&padded, &indices], &[("axis", axis)], with_length(x, 1, numbers.len()))
    }

    /// Cuts a matrix's rows to this length, or fills them up with zeros.
    fn resize(&mut self, x: &Array, length: usize) -> Array {
        match length.checked_sub(x.shape[1]) {
            Some(lack) => self.pad(x, 1, 0, lack),
            None => self.slice(x, 1, 0, length),
        }
    }

    fn pad(&mut self, x: &Array, axis: usize, before: usize, after: usize) -> Array {
        if before + after == 0 {
            return x.clone();
        }
        let rank = x.axis(x.shape.len());
        let mut margins = vec![0; 2 * rank];
        (margins[x.axis(axis)], margins[rank + x.axis(axis)]) = (before, after);
        self.node("Pad", &[x, &Array::integers(margins)], &[], with_length(x, axis, before + x.shape[axis] + after))
    }

    /// Transposes an array whose axes are the loops in `from`.
    fn reorder(&mut self, x: &Array, loops: &Loops, from: &[Loop], to: &[Loop]) -> Array {
        if from == to {
            return x.clone();
        }
        let axes = to.iter().filter_map(|wanted| from.iter().position(|each| each == wanted));
        let order = x.is_batched.then_some(0).into_iter().chain(axes.map(|axis| x.axis(axis))).collect();
        self.node(
            "Transpose",
            &[&x.reshaped(loops.shape(from))],
            &[("perm", Attribute::Integers(order))],
            loops.shape(to),
        )
    }
}

fn with_length(x: &Array, axis: usize, length: usize) -> Vec<usize> {
    let mut shape = x.shape.clone();
    shape[axis] = length;
    shape
}
