//! Operators that only move values about.

use super::fold::lengths;
use crate::error::{Result, ensure, invalid};
use crate::operators::call::{Call, position, positions};
use crate::operators::cells::{Cells, MAX_RANK, common_shape};
use crate::operators::lowering::Lowering;

impl<'a> Lowering<'a> {
    pub fn layout(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        let Some(x) = call.optional(0) else { return Ok(None) };
        let rank = x.shape.len();
        match call.operator() {
            "ZipMap" => Ok(x.clone()),
            "Dropout" => {
                let training = self.integers(call, "training_mode", 2)?.is_some_and(|mode| mode != [0]);
                ensure!(!training, "it is in training mode; export the network in evaluation mode");
                Ok(x.clone())
            }
            "Reshape" => self.reshape(call, x),
            "Flatten" => {
                let axis = if call.integer("axis").unwrap_or(1) == rank as i64 { rank } else { call.axis(1)? };
                x.reshaped(vec![x.shape[..axis].iter().product(), x.shape[axis..].iter().product()])
            }
            "Squeeze" => {
                let axes = self.integers(call, "axes", 1)?.map(|axes| positions(&axes, rank)).transpose()?;
                let goes = |axis: usize| axes.as_ref().map_or(x.shape[axis] == 1, |axes| axes.contains(&axis));
                x.reshaped((0..rank).filter(|&axis| !goes(axis)).map(|axis| x.shape[axis]).collect())
            }
            "Unsqueeze" => {
                let axes = self.required(call, "axes", 1)?;
                ensure!(axes.len() <= MAX_RANK, "it adds {} axes", axes.len());
                let (mut axes, mut shape) = (positions(&axes, rank + axes.len())?, x.shape.clone());
                axes.sort_unstable();
                axes.into_iter().for_each(|axis| shape.insert(axis, 1));
                x.reshaped(shape)
            }
            "Transpose" => {
                let order = self.integers(call, "perm", 1)?.unwrap_or_else(|| (0..rank as i64).rev().collect());
                ensure!(order.len() == rank, "it orders {} axes, but its operand has {rank}", order.len());
                self.transpose(x, &positions(&order, rank)?)
            }
            "Expand" => {
                let shape = common_shape([&x.shape[..], &lengths(&self.target_shape(call, x)?)?])?;
                self.stretch(x, &shape)
            }
            "Tile" => {
                let repeats = lengths(&self.required(call, "repeats", 1)?)?;
                ensure!(repeats.len() == rank, "it repeats {} axes, but its operand has {rank}", repeats.len());
                let shape = x.shape.iter().zip(repeats).map(|(length, times)| length.saturating_mul(times)).collect();
                self.rearrange(x, shape, |axis, at| at % x.shape[axis] * x.stride(axis))
            }
            "Gather" if call.optional(1).is_some_and(|indices| self.varies(indices)) => {
                self.lookup(call, x, call.axis(0)?)
            }
            "GatherElements" => self.gather_elements(call, x, call.axis(0)?),
            "Gather" => {
                let axis = call.axis(0)?;
                let shape = [&x.shape[..axis], &call.operand(1)?.shape, &x.shape[axis + 1..]].concat();
                self.gather(call, x, axis)?.reshaped(shape)
            }
            "ArrayFeatureExtractor" => self.gather(call, x, position(-1, rank)?),
            "GatherND" => self.gather_by_tuples(call, x),
            "Slice" => self.slice(call, x),
            "Concat" => {
                let parts = call.all()?.into_iter().map(|part| self.for_one_point(part));
                let (parts, axis) = (parts.collect::<Result<Vec<_>>>()?, call.axis(1)?);
                if let Some(tokens) = parts.iter().find(|part| axis == 1 && self.varies(part)) {
                    parts.iter().for_each(|part| self.adopt_beside_tokens(tokens, part));
                }
                self.concat(&parts, axis)
            }
            "Pad" => self.pad(call, x),
            "Resize" => self.resize(call, x),
            "Trilu" => self.triangle(call, x),
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// The shape that the call asks for, less the example batch's size if that was written into it.
    fn target_shape(&self, call: &Call, x: &Cells) -> Result<Vec<i64>> {
        let (mut wanted, batch) = (self.required(call, "shape", 1)?, self.batch as i64);
        if let Some(first) = wanted.first_mut().filter(|first| **first % batch == 0 && self.varies(x)) {
            *first /= batch;
        }
        Ok(wanted)
    }

    /// A constant that repeats one row for each point of the example batch becomes that row.
    pub fn for_one_point(&mut self, x: Cells) -> Result<Cells> {
        let is_batch = self.batch > 1 && x.len() > 0 && matches!(x.shape[..], [rows, _, ..] if rows == self.batch);
        let repeats = |numbers: Vec<f64>| numbers.chunks(x.stride(0)).all(|row| numbers.starts_with(row));
        if is_batch && self.all_fixed(&x).is_some_and(repeats) { self.take(&x, 0, 1, |_| 0) } else { Ok(x) }
    }

    fn reshape(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let mut wanted = self.target_shape(call, x)?;
        let free = wanted.iter().position(|&length| length == -1);
        for (axis, length) in wanted.iter_mut().enumerate() {
            if Some(axis) == free {
                *length = 1;
            } else if *length == 0 && !call.flag("allowzero") {
                *length = x.shape.get(axis).map_or(0, |&own| own as i64);
            }
        }
        let mut shape = lengths(&wanted)?;
        if let Some(free) = free {
            shape[free] = x.len() / shape.iter().copied().fold(1, usize::saturating_mul).max(1);
        }
        x.reshaped(shape)
    }

    fn gather(&mut self, call: &Call, x: &Cells, axis: usize) -> Result<Cells> {
        let indices = self.required(call, "indices", 1)?.into_iter().map(|index| position(index, x.shape[axis]));
        let indices = indices.collect::<Result<Vec<_>>>()?;
        self.take(x, axis, indices.len(), |at| indices[at])
    }

    fn gather_elements(&mut self, call: &Call, x: &Cells, axis: usize) -> Result<Cells> {
        let shape = call.operand(1)?.shape.clone();
        let fits =
            shape.len() == x.shape.len() && (0..shape.len()).all(|own| own == axis || shape[own] <= x.shape[own]);
        ensure!(fits, "its indices do not fit its operand");
        let indices = self.required(call, "indices", 1)?.into_iter().map(|index| position(index, x.shape[axis]));
        let indices = indices.collect::<Result<Vec<_>>>()?;
        let place = |at: usize| {
            let along = |own: usize| at / shape[own + 1..].iter().product::<usize>() % shape[own];
            (0..shape.len())
                .map(|own| x.stride(own) * if own == axis { indices[at] } else { along(own) })
                .sum::<usize>()
        };
        self.fill(shape.clone(), |at| x.cells[place(at)])
    }

    fn gather_by_tuples(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let (&depth, outer) = call.operand(1)?.shape.split_last().unwrap_or((&0, &[]));
        ensure!(!call.flag("batch_dims") && (1..=x.shape.len()).contains(&depth), "its indices do not fit its operand");
        let indices = self.required(call, "indices", 1)?;
        let starts = indices.chunks(depth).map(|tuple| {
            tuple.iter().enumerate().map(|(axis, &index)| Ok(position(index, x.shape[axis])? * x.stride(axis))).sum()
        });
        let (starts, block) = (starts.collect::<Result<Vec<usize>>>()?, x.stride(depth - 1));
        self.fill([outer, &x.shape[depth..]].concat(), |at| x.cells[starts[at / block] + at % block])
    }

    /// The axes that an operator lists, or else the first `count`.
    fn listed_axes(&self, call: &Call, operand: usize, count: usize) -> Result<Vec<usize>> {
        let axes = self.integers(call, "axes", operand)?.unwrap_or_else(|| (0..count as i64).collect());
        ensure!(axes.len() == count, "it has {} axes for {count} ranges", axes.len());
        positions(&axes, call.operand(0)?.shape.len())
    }

    fn slice(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let (starts, ends) = (self.required(call, "starts", 1)?, self.required(call, "ends", 2)?);
        let steps = self.integers(call, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
        ensure!(ends.len() == starts.len() && steps.len() == starts.len(), "its starts, ends and steps do not pair up");
        let mut x = x.clone();
        for (index, axis) in self.listed_axes(call, 3, starts.len())?.into_iter().enumerate() {
            let (length, step) = (x.shape[axis] as i64, steps[index]);
            ensure!(step != 0, "its step is 0");
            let backward = i64::from(step < 0);
            let [start, end] = [starts[index], ends[index]]
                .map(|bound| (if bound < 0 { bound + length } else { bound }).clamp(-backward, length - backward));
            let count = (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
            x = self.take(&x, axis, count as usize, |at| (start + at as i64 * step) as usize)?;
        }
        Ok(x)
    }

    /// `Split`, and `SplitToSequence`, whose number of parts follows from their sizes.
    pub fn split(&mut self, call: &Call) -> Result<Vec<Cells>> {
        let (x, axis, is_sequence) = (call.operand(0)?, call.axis(0)?, call.operator() == "SplitToSequence");
        let (length, count) = (x.shape[axis], call.node.outputs.len());
        let evenly = |size: usize, count| (0..count).map(|part| length.saturating_sub(part * size).min(size)).collect();
        let sizes: Vec<_> = match self.integers(call, "split", 1)?.as_deref() {
            Some(&[size]) if is_sequence && size > 0 => evenly(size as usize, length.div_ceil(size as usize)),
            Some(sizes) => lengths(sizes)?,
            None if is_sequence => return Err(invalid!("it has no split")),
            None => evenly(length.div_ceil(count), count),
        };
        let count = if is_sequence { sizes.len() } else { count };
        let total = sizes.iter().copied().fold(0, usize::saturating_add);
        ensure!(total == length && sizes.len() == count, "its {count} parts do not add up to the axis's {length}");
        let mut end = 0;
        let part = |size| {
            end += size;
            self.take(x, axis, size, |at| end - size + at)
        };
        sizes.into_iter().map(part).collect()
    }

    pub fn concat(&mut self, parts: &[Cells], axis: usize) -> Result<Cells> {
        let mut shape = parts[0].shape.clone();
        for part in &parts[1..] {
            let agrees = |other: usize| other == axis || part.shape[other] == shape[other];
            let fits = part.shape.len() == shape.len() && (0..shape.len()).all(agrees);
            ensure!(fits, "the shapes {:?} and {:?} cannot be joined on axis {axis}", parts[0].shape, part.shape);
            shape[axis] += part.shape[axis];
        }
        let rows = if self.afford(&shape)? == 0 { 0 } else { shape[..axis].iter().product() };
        let filled: Vec<_> = parts.iter().filter(|part| part.len() > 0).collect();
        let row = |row| filled.iter().flat_map(move |part| &part.cells[row * part.len() / rows..][..part.len() / rows]);
        Ok(Cells { cells: (0..rows).flat_map(row).copied().collect(), shape })
    }

    /// The elements on and above a diagonal, or on and below it, with zeros for the rest.
    fn triangle(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let [.., rows, columns] = x.shape[..] else { return Err(invalid!("its operand is not a matrix")) };
        let diagonal = self.integers(call, "k", 1)?.and_then(|k| k.first().copied()).unwrap_or(0);
        let (zero, upper) = (self.store(Vec::new(), vec![0.0], self.is_integer(x))?, call.integer("upper") != Some(0));
        self.fill(x.shape.clone(), |at| {
            let own = (at % columns) as i64 - (at / columns % rows) as i64;
            if own == diagonal || (own > diagonal) == upper { x.cells[at] } else { zero.cells[0] }
        })
    }

    fn pad(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let mode = call.text("mode").unwrap_or("constant");
        ensure!(["constant", "reflect", "edge", "wrap"].contains(&mode), "there is no padding called '{mode}'");
        let pads = lengths(&self.required(call, "pads", 1)?)?;
        let value = match call.optional(2) {
            Some(value) => value.reshaped(Vec::new())?,
            None => self.scalar(call.number("value").unwrap_or(0.0))?,
        };
        let (before, after) = pads.split_at(pads.len() / 2);
        self.listed_axes(call, 3, before.len())?.into_iter().enumerate().try_fold(x.clone(), |x, (index, axis)| {
            if mode != "constant" {
                let (length, first) = (x.shape[axis] as i64, before[index] as i64);
                ensure!(length > 0, "its operand is empty");
                let source = |at: usize| match (mode, at as i64 - first) {
                    ("edge", at) => at.clamp(0, length - 1),
                    ("wrap", at) => at.rem_euclid(length),
                    (_, at) => length - 1 - (at.rem_euclid((2 * length - 2).max(1)) - (length - 1)).abs(),
                };
                let count = x.shape[axis].saturating_add(before[index]).saturating_add(after[index]);
                return self.take(&x, axis, count, |at| source(at) as usize);
            }
            let mut margin = |length| {
                let shape = [&x.shape[..axis], &[length], &x.shape[axis + 1..]].concat();
                self.stretch(&value, &shape)
            };
            let parts = [margin(before[index])?, x.clone(), margin(after[index])?];
            self.concat(&parts, axis)
        })
    }
}
