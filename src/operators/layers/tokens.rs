//! Operators on sequences of tokens: embeddings and attention.

use crate::error::{Result, ensure, invalid};
use crate::network::VAST;
use crate::network::graph::{Graph, Reduction};
use crate::network::nest::Nest;
use crate::operators::call::Call;
use crate::operators::cells::{Cells, MASKED};
use crate::operators::graph::PADDING;
use crate::operators::lowering::Lowering;

impl Lowering<'_> {
    /// `Gather`, where the indices depend on the point.
    pub fn lookup(&mut self, call: &Call, table: &Cells, axis: usize) -> Result<Cells> {
        let (indices, rank) = (call.operand(1)?, table.shape.len());
        ensure!(table.len() > 0, "its table is empty");
        self.adopt_weights(table, indices)?;
        let rows =
            self.transpose(table, &Vec::from_iter([axis].into_iter().chain((0..rank).filter(|&own| own != axis))))?;
        let (shape, columns) = ([&indices.shape, &rows.shape[1..]].concat(), rows.stride(0));
        let (rows, numbers) = (self.vector(&rows.cells)?, self.vector(&indices.cells)?);
        let graph = &mut self.builder.graph;
        let mut picked = graph.lookup(rows, numbers, columns)?;
        if let Some(padding) = call.number(PADDING) {
            // No derivative flows through a maximum, and that of one value is the value.
            let frozen = graph.reduce_along(Reduction::Max, picked, &Nest::onto_middle(1, graph.width(picked), 1))?;
            let padding = graph.constant(vec![padding])?;
            let is_padding = graph.equals(numbers, padding)?;
            let is_padding = graph.spread(is_padding, &Nest::onto_middle(1, indices.len(), columns))?;
            picked = graph.select(is_padding, frozen, picked)?;
        }
        let (picked, count) = (self.of_layer(shape, picked)?, indices.shape.len());
        self.transpose(
            &picked,
            &Vec::from_iter((count..count + axis).chain(0..count).chain(count + axis..count + rank - 1)),
        )
    }

    /// Scaled dot-product attention, on `[batch, heads, tokens, channels]`, or with the heads within the channels.
    pub fn attention(&mut self, call: &Call) -> Result<Cells> {
        let has_more = call.operands.iter().skip(4).any(Option::is_some) || call.flag("softcap");
        ensure!(!has_more, "attention with a cache, or with a cap on its scores, is not supported");
        let is_joined = call.operand(0)?.shape.len() == 3;
        let mut by_head = |operand: usize, heads: &str| {
            let array = call.operand(operand)?;
            match (&array.shape[..], call.integer(heads)) {
                _ if array.len() == 0 => Err(invalid!("an operand is empty")),
                (&[batch, tokens, width], Some(heads @ 1..)) => self.transpose(
                    &array.reshaped(vec![batch, tokens, heads as usize, width / heads as usize])?,
                    &[0, 2, 1, 3],
                ),
                (&[_, _, _, _], _) => Ok(array.clone()),
                _ => Err(invalid!("an operand of shape {:?} has no heads", array.shape)),
            }
        };
        let (queries, keys, values) =
            (by_head(0, "q_num_heads")?, by_head(1, "kv_num_heads")?, by_head(2, "kv_num_heads")?);
        // Several heads of queries may share one of keys and values.
        let (heads, asking, seen) = (queries.shape[1], queries.shape[2], keys.shape[2]);
        let mut shared = |array: &Cells| self.take(array, 1, heads, |head| head * array.shape[1] / heads);
        let (keys, values) = (shared(&keys)?, shared(&values)?);
        let keys = self.transpose(&keys, &[0, 1, 3, 2])?;
        let (scores, scale) = (self.matmul(&queries, &keys)?, (queries.shape[3] as f64).sqrt().recip());
        let mut scores = self.times(call, scores, call.number("scale").unwrap_or(scale))?;

        let mut mask = call.optional(3).cloned();
        if let Some(allowed) = mask.take_if(|mask| self.is_integer(mask) || self.is_truth(mask)) {
            let operands = [allowed, self.scalar(0.0)?, self.scalar(-VAST)?];
            mask = Some(self.compute(call, "Where", &operands)?);
        }
        let has_own_mask = mask.is_some();
        if call.flag("is_causal") {
            let penalties =
                (0..self.afford(&[asking, seen])?).map(|at| if at % seen > at / seen { -VAST } else { 0.0 });
            let causal = self.store(vec![asking, seen], Vec::from_iter(penalties), false)?;
            mask = Some(self.compute(call, "Sum", &Vec::from_iter(mask.into_iter().chain([causal])))?);
        }
        if let Some(mask) = &mask {
            scores = self.compute(call, "Add", &[scores, mask.clone()])?;
        }
        let shares = self
            .map_lanes(&scores, &[3], |builder, scores, lanes| builder.softmax_along(scores, lanes, Graph::softmax))?;
        let mut mixed = self.matmul(&shares, &values)?;
        if let Some(mask) = mask.filter(|mask| has_own_mask && !mask.shape.is_empty()) {
            // A query that may see no key gives 0, as in PyTorch.
            let operands = [self.reduce(call, &mask, "Max", &[mask.shape.len() - 1], true)?, self.scalar(MASKED)?];
            let sees_any = self.compute(call, "Greater", &operands)?;
            mixed = self.compute(call, "Mul", &[mixed, sees_any])?;
        }
        if !is_joined {
            return Ok(mixed);
        }
        self.transpose(&mixed, &[0, 2, 1, 3])?.reshaped(vec![mixed.shape[0], asking, heads * mixed.shape[3]])
    }
}
