//! A layer's gradient as a sum of outer products, one for each position at which the layer is used.

use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Op};
use crate::network::nest::{Axis, LEFT, Nest, RESULT, RIGHT};

/// The tensor's elements that a use reaches: one for each group, row and column, at the sum of their offsets.
#[derive(Clone, PartialEq)]
pub(super) struct Layout {
    pub groups: Vec<usize>,
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    /// Whether the columns are an embedding's tokens. They are then not listed.
    pub has_tokens: bool,
}

pub(super) struct Outer {
    pub layout: Layout,
    pub positions: usize,
    /// The sensitivities and the inputs, as they lie in the graph.
    pub factors: [Value; 2],
    /// What takes them to `[groups, positions, rows]` and to `[groups, positions, columns]`.
    gathers: [Nest; 2],
}

/// The four kinds of index.
const GROUP: usize = 0;
const POSITION: usize = 1;
const ROW: usize = 2;
const COLUMN: usize = 3;

impl Outer {
    /// `None` if the gradient is not a layer's. It is for the tensor's elements from `start` on.
    pub fn of(graph: &Graph, gradient: Value, start: usize) -> Option<Self> {
        match graph.node(gradient).op {
            Op::Contract { operands, ref nest } => Some(Self::of_product(operands, nest, start)),
            Op::Scatter { operands: factors @ [rows, numbers], columns, .. } => {
                let rows = graph.width(rows);
                let layout = Layout {
                    groups: vec![start],
                    rows: Vec::from_iter(0..columns),
                    columns: vec![0],
                    has_tokens: true,
                };
                let gathers = [rows, rows / columns].map(|width| Nest::onto_middle(1, width, 1));
                (graph.width(numbers) * columns == rows).then_some(Self {
                    layout,
                    positions: rows / columns,
                    factors,
                    gathers,
                })
            }
            _ => None,
        }
    }

    /// The nest's arrays are the sensitivities, the inputs and the tensor.
    fn of_product(factors: [Value; 2], nest: &Nest, start: usize) -> Self {
        // For each axis and each kind of index that it carries: the array whose offsets tell that index, and those offsets.
        let digits = |axis: &Axis| {
            let by = |kind, array| (kind, array, axis.places(array));
            match [LEFT, RIGHT, RESULT].map(|array| axis.moves(array)) {
                [false, _, false] => vec![by(POSITION, RIGHT)],
                [true, _, false] => vec![by(POSITION, LEFT)],
                [true, false, true] => vec![by(ROW, RESULT)],
                [true, true, true] if matches!(axis, Axis::Even { .. }) => vec![by(GROUP, RESULT)],
                [_, _, true] => vec![by(POSITION, LEFT), by(COLUMN, RESULT)],
            }
        };
        let digits = Vec::from_iter(nest.axes().iter().map(digits));
        let of_kind = |kind| digits.iter().flatten().filter(move |digit| digit.0 == kind).map(|digit| &digit.2);
        let counts = [GROUP, POSITION, ROW, COLUMN].map(|kind| of_kind(kind).map(Vec::len).product::<usize>());

        let gathers = [(LEFT, ROW), (RIGHT, COLUMN)].map(|(source, own)| {
            let mut strides = [counts[POSITION] * counts[own], counts[own], 0, 0];
            strides[own] = 1;
            let mut axes = Vec::new();
            for (axis, digits) in nest.axes().iter().zip(&digits).rev() {
                let place = |turn: [usize; 3]| {
                    let of = |(kind, array, places): &(usize, usize, Vec<usize>)| {
                        strides[*kind] * places.partition_point(|&earlier| earlier < turn[*array])
                    };
                    [0, turn[source], digits.iter().map(of).sum()]
                };
                // A position's sensitivities serve all of its taps, and are taken once.
                let mut turns = Vec::from_iter(axis.turns().map(place));
                turns.sort_unstable();
                turns.dedup();
                axes.push(Axis::listed(turns));
                digits.iter().for_each(|(kind, _, places)| strides[*kind] *= places.len());
            }
            let sizes = [1, nest.sizes()[source], counts[GROUP] * counts[POSITION] * counts[own]];
            Nest::new(sizes, [0, nest.start()[source], 0], axes)
        });
        let offsets = |kind, first| {
            let deeper = |outer: Vec<usize>, inner: &Vec<usize>| {
                outer.iter().flat_map(|outer| inner.iter().map(move |inner| outer + inner)).collect()
            };
            of_kind(kind).fold(vec![first], deeper)
        };
        let groups = offsets(GROUP, start + nest.start()[RESULT]);
        let layout = Layout { groups, rows: offsets(ROW, 0), columns: offsets(COLUMN, 0), has_tokens: false };
        Self { layout, positions: counts[POSITION], factors, gathers }
    }

    /// The sensitivities or the inputs, in the order of groups and positions.
    pub fn gathered(&self, graph: &mut Graph, factor: usize) -> Result<Value> {
        graph.send(self.factors[factor], &self.gathers[factor])
    }
}
