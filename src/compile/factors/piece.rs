//! Some of a tensor's elements, all the uses that add to their gradient, and the forms that this can take.

use std::collections::BTreeSet;
use std::ops::Range;

use super::outer::{Layout, Outer};
use super::term::Term;
use crate::compile::backward::Contribution;
use crate::compile::step::MOVE;
use crate::error::Result;
use crate::network::graph::{Graph, Op};
use crate::network::nest::{Axis, Nest, RESULT};
use crate::network::{Rate, Value};
use crate::ranges::pieces;

/// No use of the tensor reaches both into a piece and out of it, so pieces have no cross terms.
#[derive(Clone)]
pub(super) struct Piece {
    pub range: Range<usize>,
    pub rate: Rate,
    /// For each backward pass, the uses.
    pub sweeps: Vec<Vec<Contribution>>,
}

/// How a piece's gradient is held. With p rows, d columns and T positions, a pair of points costs:
pub(super) enum Form {
    /// T² (p + d), as the sensitivities and the inputs of each use. The first pass's uses come first.
    Outer(Vec<Vec<Outer>>),
    /// p d, however many passes there are, as the same two factors and a step size for each weight.
    Rows(Vec<Vec<Outer>>),
    /// p d for each pass, with the gradient written out.
    Written,
}

impl Piece {
    /// In the order in which the backward passes finish them. There is one rate for each tensor.
    pub fn all(graph: &Graph, sweeps: &[Vec<Contribution>], rates: &[Rate]) -> Vec<Self> {
        let mut uses =
            Vec::from_iter((0..sweeps[0].len()).filter(|&at| rates[sweeps[0][at].tensor.0] != Rate::Uniform(0.0)));
        uses.sort_by_key(|&at| (sweeps[0][at].tensor, sweeps[0][at].start));
        let mut joined = Vec::<(Range<usize>, Vec<usize>)>::new();
        for at in uses {
            let range = sweeps[0][at].range(graph);
            match joined.last_mut() {
                Some((own, uses)) if sweeps[0][uses[0]].tensor == sweeps[0][at].tensor && range.start < own.end => {
                    own.end = own.end.max(range.end);
                    uses.push(at);
                }
                _ => joined.push((range, vec![at])),
            }
        }
        joined.sort_by_key(|(_, uses)| uses.iter().copied().max());
        let piece = |(range, uses): (_, Vec<usize>)| Self {
            range,
            rate: rates[sweeps[0][uses[0]].tensor.0].clone(),
            sweeps: sweeps.iter().map(|sweep| uses.iter().map(|&at| sweep[at]).collect()).collect(),
        };
        joined.into_iter().map(piece).collect()
    }

    /// The cheapest. If `is_plain`, an outer product must have one group and one position.
    pub fn form(&self, graph: &Graph, is_plain: bool) -> Form {
        let outers =
            |sweep: &Vec<Contribution>| sweep.iter().map(|own| Outer::of(graph, own.gradient, own.start)).collect();
        let Some(first): Option<Vec<_>> = outers(&self.sweeps[0]) else { return Form::Written };
        let (layout, passes) = (&first[0].layout, self.sweeps.len());
        let (groups, positions) = (layout.groups.len(), first.iter().map(|outer| outer.positions).sum::<usize>());
        let is_once = groups == 1 && positions == 1 && !layout.has_tokens;
        let cost =
            (groups * positions).saturating_mul(positions * (passes * layout.rows.len() + layout.columns.len() + MOVE));
        let is_cheaper = !is_plain && matches!(self.rate, Rate::Uniform(_)) && cost < passes * self.range.len();
        let is_one_layer = first.iter().all(|outer| outer.layout == *layout) && (groups == 1 || first.len() == 1);
        if !is_one_layer || !(is_once && self.has_narrow_rates() || is_cheaper) {
            return Form::Written;
        }
        let shares_inputs =
            |own: &Vec<Outer>| own.iter().map(|own| own.factors[1]).eq(first.iter().map(|own| own.factors[1]));
        let later = self.sweeps[1..].iter().map(|sweep| outers(sweep).filter(shares_inputs));
        let Some(mut all) = later.collect::<Option<Vec<_>>>() else { return Form::Written };
        all.insert(0, first);
        if matches!(self.rate, Rate::Uniform(_)) { Form::Outer(all) } else { Form::Rows(all) }
    }

    /// Whether its step sizes are close enough to each other for their ratios to be held in f32.
    fn has_narrow_rates(&self) -> bool {
        let Rate::Each { sizes, start } = &self.rate else { return true };
        let free = sizes[start + self.range.start..start + self.range.end].iter().filter(|&&size| size > 0.0);
        let (least, greatest) =
            free.fold((f64::MAX, 0.0), |(least, greatest), &size| (size.min(least), size.max(greatest)));
        least >= 1e-24 * greatest
    }

    /// The nodes that the uses' gradients are products of, or else those gradients.
    pub fn sources(&self, graph: &Graph) -> BTreeSet<Value> {
        let of = |own: &Contribution| match graph.node(own.gradient).op {
            Op::Contract { operands, .. } | Op::Scatter { operands, .. } => operands,
            _ => [own.gradient; 2],
        };
        self.sweeps.iter().flatten().flat_map(of).collect()
    }

    /// Its elements, in runs of about `length` that end where the gradient's rows do.
    pub fn slices(&self, graph: &Graph, length: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let row = match &graph.node(self.sweeps[0][0].gradient).op {
            Op::Contract { nest, .. } => {
                let stride = |axis: &Axis| if let Axis::Even { strides, .. } = axis { strides[RESULT] } else { 1 };
                nest.axes().iter().map(stride).filter(|&stride| stride <= length).max().unwrap_or(1)
            }
            Op::Scatter { columns, .. } => *columns,
            _ => 1,
        };
        pieces(self.range.clone(), (length / row.max(1)).max(1) * row.max(1))
    }

    /// One pass's gradient by these of the tensor's elements, times the roots of their step sizes.
    pub fn written(&self, graph: &mut Graph, pass: usize, range: &Range<usize>) -> Result<Value> {
        let mut sum = None;
        for own in &self.sweeps[pass] {
            let reach = own.range(graph);
            let wanted = range.start.max(reach.start) - own.start..range.end.min(reach.end).saturating_sub(own.start);
            if let Some((first, part)) = portion(graph, own.gradient, wanted)? {
                let term = graph.pad(part, own.start + first - range.start, range.len())?;
                graph.accumulate(&mut sum, term)?;
            }
        }
        let sum = sum.map_or_else(|| graph.zeros(range.len()), Ok)?;
        self.rated(graph, sum, range.clone())
    }

    /// A value that has an element for each of these of the tensor's, times the roots of their step sizes.
    pub fn rated(&self, graph: &mut Graph, value: Value, elements: impl Iterator<Item = usize>) -> Result<Value> {
        let roots = match self.rate {
            Rate::Uniform(1.0) => return Ok(value),
            Rate::Uniform(root) => vec![root],
            Rate::Each { .. } => elements.map(|element| self.rate.at(element)).collect(),
        };
        let roots = graph.constant(roots)?;
        graph.multiply(value, roots)
    }

    /// The term of [`Form::Outer`].
    pub fn outer_term(&self, graph: &mut Graph, sweeps: &[Vec<Outer>]) -> Result<Term> {
        let mut joined = |uses: &Vec<Outer>, factor| {
            let parts = uses.iter().map(|outer| outer.gathered(graph, factor)).collect::<Result<_>>()?;
            graph.concat(parts)
        };
        let inputs = joined(&sweeps[0], 1)?;
        let passes = sweeps.iter().map(|uses| joined(uses, 0)).collect::<Result<_>>()?;
        let Layout { groups, rows, has_tokens, .. } = &sweeps[0][0].layout;
        let (groups, positions) = (groups.len(), sweeps[0].iter().map(|outer| outer.positions).sum());
        let passes = graph.concat(passes)?;
        let sensitivities =
            graph.send(passes, &Nest::transposition([1, sweeps.len(), groups * positions, rows.len()]))?;
        let sensitivities = self.rated(graph, sensitivities, 0..0)?;
        Ok(Term { sensitivities, inputs: Some(inputs), groups, positions, has_tokens: *has_tokens, step_sizes: None })
    }

    /// The term of [`Form::Rows`]. Rows and columns that are wholly frozen, as behind a dead ReLU, are left out.
    pub fn rows_term(&self, graph: &mut Graph, sweeps: &[Vec<Outer>]) -> Result<Option<Term>> {
        let layout = &sweeps[0][0].layout;
        let size =
            |row: usize, column: usize| self.rate.size(layout.groups[0] + layout.rows[row] + layout.columns[column]);
        let (mut greatest, mut is_live) = (vec![0.0; layout.rows.len()], vec![false; layout.columns.len()]);
        for (row, greatest) in greatest.iter_mut().enumerate() {
            for (column, is_live) in is_live.iter_mut().enumerate() {
                (*greatest, *is_live) = (size(row, column).max(*greatest), *is_live || size(row, column) > 0.0);
            }
        }
        let rows = Vec::from_iter((0..greatest.len()).filter(|&row| greatest[row] > 0.0));
        let columns = Vec::from_iter((0..is_live.len()).filter(|&column| is_live[column]));
        if rows.is_empty() {
            return Ok(None);
        }

        let picked = |graph: &mut Graph, outer: &Outer, factor, places: &[usize]| {
            let whole = outer.gathered(graph, factor)?;
            graph.send(whole, &Nest::gathering(graph.width(whole), places))
        };
        let roots = graph.constant(rows.iter().map(|&row| f64::sqrt(greatest[row])).collect())?;
        let scaled = |uses: &Vec<Outer>| picked(graph, &uses[0], 0, &rows).and_then(|own| graph.multiply(own, roots));
        let passes = sweeps.iter().map(scaled).collect::<Result<_>>()?;
        let passes = graph.concat(passes)?;
        let sensitivities = graph.send(passes, &Nest::transposition([1, sweeps.len(), rows.len(), 1]))?;
        let (size, greatest) = (&size, &greatest);
        let step_sizes =
            rows.iter().flat_map(|&row| columns.iter().map(move |&column| (size(row, column) / greatest[row]) as f32));
        let inputs = picked(graph, &sweeps[0][0], 1, &columns)?;
        Ok(Some(Term { step_sizes: Some(step_sizes.collect()), ..Term::plain(sensitivities, Some(inputs)) }))
    }
}

/// What a gradient has among these of its elements, and the first of those that it has. No others are computed, if that can be helped.
fn portion(graph: &mut Graph, gradient: Value, wanted: Range<usize>) -> Result<Option<(usize, Value)>> {
    let (made, span) = match graph.node(gradient).op.clone() {
        _ if wanted.is_empty() => return Ok(None),
        _ if wanted.len() == graph.width(gradient) => return Ok(Some((0, gradient))),
        Op::Contract { operands: [left, right], nest } => {
            let Some(nest) = nest.reaching(&wanted, |_| true) else { return Ok(None) };
            let span = nest.span(RESULT);
            (graph.contract(left, right, nest.within(RESULT, &span))?, span)
        }
        Op::Scatter { operands: [values, numbers], columns, .. } => {
            let rows = wanted.start / columns..wanted.end.div_ceil(columns);
            let operands = [values, graph.shift(numbers, -(rows.start as f64))?];
            (graph.push(Op::Scatter { operands, columns, rows: rows.len() })?, rows.start * columns..rows.end * columns)
        }
        _ => (gradient, 0..graph.width(gradient)),
    };
    let shared = span.start.max(wanted.start)..span.end.min(wanted.end);
    Ok(Some((shared.start, graph.part(made, shared.start - span.start..shared.end - span.start)?)))
}
