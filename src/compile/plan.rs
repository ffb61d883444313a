//! A loop nest as a device runs it: result by result, each with its own list of terms.
//!
//! Where a window slides over an edge, results differ in their terms. So a nest is cut into parts, within each of
//! which all results have the same terms, at the same distances. A part is then a stack of matrix products, whose
//! rows and columns lie wherever its tables say.

use std::collections::BTreeMap;

use crate::network::nest::{Axis, LEFT, Nest, Offsets, RESULT, RIGHT, add};

/// Weights are packed so that this many rows lie side by side.
pub(crate) const GROUP: usize = 12;

/// Offsets in the left operand, the right operand and the result.
pub(crate) type Turn = [u32; 3];

/// There is a result for each group, row and column, and the offsets of those three and of each term add up.
#[derive(Debug, Default)]
pub(crate) struct Part {
    pub groups: Vec<Turn>,
    /// They share the right operand.
    pub rows: Vec<Turn>,
    /// They share the left operand, unless the plan is a reduction's.
    pub columns: Vec<Turn>,
    pub terms: Vec<Turn>,
}

impl Part {
    pub fn results(&self) -> usize {
        self.groups.len() * self.rows.len() * self.columns.len()
    }
}

/// What a nest's left array is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Left {
    /// The same for every point, and so packed among the constants.
    Weights,
    Values,
    /// A reduction has none.
    Nothing,
}

/// Each element of the result belongs to one part.
#[derive(Debug)]
pub(crate) struct Plan {
    pub parts: Vec<Part>,
    pub packing: Packing,
    /// The terms of all results together.
    pub terms: usize,
    /// The lengths of the three arrays, which no offset reaches. Weights count as they are packed.
    pub sizes: Offsets,
}

/// How weights are packed: as `[rows / GROUP][columns][GROUP]`. A weight's old offset is its row's plus its column's.
#[derive(Debug, Default)]
pub(crate) struct Packing {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
}

impl Packing {
    pub fn len(&self) -> usize {
        self.rows.len().next_multiple_of(GROUP) * self.columns.len()
    }
}

/// Some of the results along one axis, and the terms that each of them has along it.
struct Run {
    results: Vec<Offsets>,
    terms: Vec<Offsets>,
}

impl Plan {
    /// That of the sum of so many rows.
    pub fn sum_of(rows: usize) -> Self {
        Self::new(&Nest::onto_middle(1, 1, rows), Left::Nothing)
    }

    pub fn new(nest: &Nest, left: Left) -> Self {
        let (mut axes, mut start, mut sizes) = (nest.axes().to_vec(), nest.start(), nest.sizes());
        let (mut rows, mut packing) = (vec![[0; 3]], Packing::default());
        if left == Left::Weights {
            (rows, packing) = pack(&mut axes, std::mem::take(&mut start[LEFT]));
            sizes[LEFT] = packing.len();
        }

        let runs = Vec::from_iter(axes.iter().map(runs));
        let mut choices = vec![Vec::new()];
        for own in &runs {
            choices =
                choices.iter().flat_map(|chosen| own.iter().map(move |run| [&chosen[..], &[run]].concat())).collect();
        }
        let mut parts = Vec::from_iter(choices.iter().map(|chosen| part(chosen, start, &rows, left)));
        let terms = parts.iter().map(|part| part.results() * part.terms.len()).sum();
        if parts.iter().map(Part::results).sum::<usize>() < sizes[RESULT] {
            parts.push(unreached(&parts, sizes[RESULT]));
        }
        Self { parts, packing, terms, sizes }
    }
}

/// Takes out the axes along which only the weights and the result move. They are the rows. In the other axes
/// it puts the packed weights' offsets.
fn pack(axes: &mut Vec<Axis>, start: usize) -> (Vec<Offsets>, Packing) {
    let is_row = |axis: &mut Axis| matches!(axis, Axis::Even { strides: [_, 0, (1..)], .. });
    let mut rows =
        axes.extract_if(.., is_row).fold(vec![[0; 3]], |rows, axis| sums(&rows, &Vec::from_iter(axis.turns())));
    let mut columns = vec![start as u32];
    for axis in axes.iter_mut().rev().filter(|axis| axis.moves(LEFT)) {
        let (places, stride) = (axis.places(LEFT), columns.len() * GROUP);
        let packed =
            |[weight, right, result]: Offsets| [places.partition_point(|&own| own < weight) * stride, right, result];
        *axis = match *axis {
            Axis::Even { length, strides } => Axis::even(length, packed(strides)),
            Axis::Listed(_) => Axis::listed(axis.turns().map(packed)),
        };
        columns = places.iter().flat_map(|&place| columns.iter().map(move |inner| place as u32 + inner)).collect();
    }
    let packing = Packing { rows: rows.iter().map(|row| row[LEFT] as u32).collect(), columns };
    for (index, row) in rows.iter_mut().enumerate() {
        row[LEFT] = index / GROUP * GROUP * packing.columns.len() + index % GROUP;
    }
    (rows, packing)
}

fn runs(axis: &Axis) -> Vec<Run> {
    let mut turns = Vec::from_iter(axis.turns());
    match axis {
        _ if !axis.moves(RESULT) => return vec![Run { results: vec![[0; 3]], terms: turns }],
        Axis::Even { .. } => return vec![Run { results: turns, terms: vec![[0; 3]] }],
        Axis::Listed(_) => turns.sort_unstable_by_key(|&[left, right, result]| [result, right, left]),
    }
    let mut by_terms = BTreeMap::<Vec<Offsets>, Vec<Offsets>>::new();
    for own in turns.chunk_by(|a, b| a[RESULT] == b[RESULT]) {
        let least = own.iter().fold(own[0], |least, turn| [0, 1, 2].map(|array| least[array].min(turn[array])));
        let terms = own.iter().map(|turn| [0, 1, 2].map(|array| turn[array] - least[array]));
        by_terms.entry(terms.collect()).or_default().push(least);
    }
    by_terms.into_iter().map(|(terms, results)| Run { results, terms }).collect()
}

/// The part that one run of each axis makes.
fn part(runs: &[&Run], start: Offsets, rows: &[Offsets], left: Left) -> Part {
    let (mut groups, mut rows, mut columns, mut terms) = (vec![start], rows.to_vec(), vec![[0; 3]], vec![[0; 3]]);
    let innermost = runs.iter().rposition(|run| run.results.len() > 1);
    for (index, Run { results, terms: own }) in runs.iter().enumerate() {
        let moves = |array: usize| results.iter().any(|result| result[array] != results[0][array]);
        let list = match left {
            Left::Nothing if Some(index) == innermost => &mut columns,
            Left::Values if moves(LEFT) && !moves(RIGHT) => &mut rows,
            Left::Values | Left::Weights if moves(RIGHT) && !moves(LEFT) => &mut columns,
            _ => &mut groups,
        };
        // The rows and the columns start at 0, so that neither has a say in the other's operand.
        let shared = [LEFT, RIGHT].map(|array| if moves(array) { 0 } else { results[0][array] });
        *list =
            sums(list, &Vec::from_iter(results.iter().map(|&[a, b, result]| [a - shared[0], b - shared[1], result])));
        groups = sums(&groups, &[[shared[0], shared[1], 0]]);
        terms = sums(&terms, own);
    }
    let [groups, rows, columns, terms] = [groups, rows, columns, terms]
        .map(|list| list.into_iter().map(|turn| turn.map(|offset| offset as u32)).collect());
    Part { groups, rows, columns, terms }
}

/// The results that have no terms, and so are 0.
fn unreached(parts: &[Part], size: usize) -> Part {
    let mut is_reached = vec![false; size];
    for Part { groups, rows, columns, .. } in parts {
        for first in groups.iter().flat_map(|group| rows.iter().map(|row| group[RESULT] + row[RESULT])) {
            columns.iter().for_each(|column| is_reached[(first + column[RESULT]) as usize] = true);
        }
    }
    let columns = (0..size).filter(|&result| !is_reached[result]).map(|result| [0, 0, result as u32]).collect();
    Part { groups: vec![[0; 3]], rows: vec![[0; 3]], columns, terms: Vec::new() }
}

/// Each of the outer offsets plus each of the inner.
fn sums(outer: &[Offsets], inner: &[Offsets]) -> Vec<Offsets> {
    outer.iter().flat_map(|&outer| inner.iter().map(move |&inner| add(outer, inner))).collect()
}
