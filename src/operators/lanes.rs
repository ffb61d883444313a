//! Operators that work along axes: reductions, softmax and normalization.

use super::call::{Call, position, positions};
use super::cells::Cells;
use super::fold::exactly;
use super::graph::FIRST;
use super::lowering::Lowering;
use crate::error::{Result, ensure, invalid};
use crate::network::graph::{Graph, Reduction};
use crate::network::{Builder, Function, Value};

impl<'a> Lowering<'a> {
    pub fn along_lanes(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        let Some(x) = call.optional(0) else { return Ok(None) };
        let (rank, epsilon) = (x.shape.len(), call.number("epsilon").unwrap_or(1e-5));
        let onward = |axis| (axis..rank).collect::<Vec<_>>();
        match call.operator() {
            operator @ ("Softmax" | "LogSoftmax") => {
                let is_old = self.graph.opset.is_some_and(|opset| opset < 13);
                let axes = if is_old { onward(call.axis(1.min(rank as i64 - 1))?) } else { vec![call.axis(-1)?] };
                self.map_lanes(x, &axes, if operator == "Softmax" { Builder::softmax } else { Builder::log_softmax })
            }
            "LayerNormalization" => {
                let plain =
                    self.map_lanes(x, &onward(call.axis(-1)?), |builder, lane| builder.standardize(lane, epsilon))?;
                self.gain_and_bias(call, plain, 0)
            }
            "RMSNormalization" | "SimplifiedLayerNormalization" => {
                let plain =
                    self.map_lanes(x, &onward(call.axis(-1)?), |builder, lane| builder.normalize_size(lane, epsilon))?;
                self.gain_and_bias(call, plain, 0)
            }
            "BatchNormalization" => self.batch_normalization(call, x, epsilon),
            "LpNormalization" => {
                self.unit_lanes(x, call.axis(-1)?, if call.integer("p") == Some(1) { "L1" } else { "L2" })
            }
            "Normalizer" => self.unit_lanes(x, position(-1, rank)?, call.text("norm").unwrap_or("MAX")),
            "GlobalAveragePool" => self.reduce(call, "Mean", &onward(2), true),
            operator => {
                let Some(kind) = operator.strip_prefix("Reduce") else { return Ok(None) };
                let axes = match self.integers(call, "axes", 1)?.filter(|axes| !axes.is_empty()) {
                    Some(axes) => positions(&axes, rank)?,
                    None => onward(if call.flag("noop_with_empty_axes") { rank } else { 0 }),
                };
                self.reduce(call, kind, &axes, call.integer("keepdims") != Some(0))
            }
        }
        .map(Some)
    }

    fn batch_normalization(&mut self, call: &Call, x: &Cells, epsilon: f64) -> Result<Cells> {
        ensure!(!call.flag("training_mode"), "it is in training mode; export the network in evaluation mode");
        let trailing = x.shape.len().saturating_sub(2);
        let (mean, variance) = (by_channel(call.operand(3)?, trailing)?, by_channel(call.operand(4)?, trailing)?);
        let epsilon = self.scalar(epsilon)?;
        let padded = self.compute(call, "Add", &[variance, epsilon])?;
        let deviation = self.compute(call, "Sqrt", &[padded])?;
        let centred = self.compute(call, "Sub", &[x.clone(), mean])?;
        let plain = self.compute(call, "Div", &[centred, deviation])?;
        self.gain_and_bias(call, plain, trailing)
    }

    /// Applies the second and third operands, whose axis is followed by `trailing` others.
    fn gain_and_bias(&mut self, call: &Call, mut x: Cells, trailing: usize) -> Result<Cells> {
        for (operand, operator, neutral) in [(1, "Mul", 1.0), (2, "Add", 0.0)] {
            if let Some(array) = call.optional(operand).filter(|array| !self.is_filler(array, neutral)) {
                self.adopt(array);
                x = self.compute(call, operator, &[x, by_channel(array, trailing)?])?;
            }
        }
        Ok(x)
    }

    /// Divides each lane by its norm.
    fn unit_lanes(&mut self, x: &Cells, axis: usize, norm: &str) -> Result<Cells> {
        self.map_lanes(x, &[axis], |Builder { graph, .. }, lane| {
            let sizes = graph.magnitude(lane)?;
            let norm = reduction(graph, if norm == "MAX" { "Max" } else { norm }, sizes)?;
            graph.divide(lane, norm)
        })
    }

    /// The array with these axes last, the order of its axes, and the length of a lane along them.
    fn lanes(&mut self, x: &Cells, axes: &[usize]) -> Result<(Cells, Vec<usize>, usize)> {
        ensure!(x.len() > 0, "its operand is empty");
        let order: Vec<_> =
            (0..x.shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
        Ok((self.transpose(x, &order)?, order, axes.iter().map(|&axis| x.shape[axis]).product()))
    }

    fn each_lane(
        &mut self,
        lanes: &Cells,
        length: usize,
        layer: impl Fn(&mut Builder, Value) -> Result<Value>,
    ) -> Result<Vec<Value>> {
        lanes
            .cells
            .chunks(length)
            .map(|lane| self.vector(lane).and_then(|lane| layer(&mut self.builder, lane)))
            .collect()
    }

    /// Applies a layer that keeps its width.
    fn map_lanes(
        &mut self,
        x: &Cells,
        axes: &[usize],
        layer: impl Fn(&mut Builder, Value) -> Result<Value>,
    ) -> Result<Cells> {
        let (lanes, order, length) = self.lanes(x, axes)?;
        let results = self.each_lane(&lanes, length, layer)?;
        let results = self.of_nodes(lanes.shape, &results)?;
        let mut back: Vec<_> = (0..order.len()).collect();
        back.sort_by_key(|&axis| order[axis]);
        self.transpose(&results, &back)
    }

    fn reduce(&mut self, call: &Call, kind: &str, axes: &[usize], keep_axes: bool) -> Result<Cells> {
        let x = call.operand(0)?;
        let length_of = |axis| if axes.contains(&axis) { keep_axes.then_some(1) } else { Some(x.shape[axis]) };
        let shape = (0..x.shape.len()).filter_map(length_of).collect();
        let (lanes, _, length) = self.lanes(x, axes)?;
        let fold = |numbers: Vec<f64>| {
            numbers.chunks(length).map(|lane| exactly(call, kind, lane)).collect::<Option<Vec<_>>>()
        };
        if let Some(numbers) = self.all_fixed(&lanes).and_then(fold) {
            return self.store(shape, numbers, self.is_integer(x));
        }
        let results = self.each_lane(&lanes, length, |Builder { graph, .. }, lane| match kind {
            "Max" | "Min" => extreme(graph, kind, lane, call.flag(FIRST)),
            _ => reduction(graph, kind, lane),
        })?;
        self.of_nodes(shape, &results)
    }
}

fn by_channel(array: &Cells, trailing: usize) -> Result<Cells> {
    array.reshaped([array.shape.clone(), vec![1; trailing]].concat())
}

/// The operator whose name is `Reduce` and `kind`.
fn reduction(graph: &mut Graph, kind: &str, lane: Value) -> Result<Value> {
    let sum = |graph: &mut Graph, terms| graph.reduce(Reduction::Sum, terms);
    match kind {
        "Sum" => sum(graph, lane),
        "Mean" => graph.mean(lane),
        "L1" => graph.magnitude(lane).and_then(|sizes| sum(graph, sizes)),
        "SumSquare" => graph.multiply(lane, lane).and_then(|squares| sum(graph, squares)),
        "L2" => reduction(graph, "SumSquare", lane).and_then(|square| graph.apply(Function::Sqrt, square)),
        "LogSum" => sum(graph, lane).and_then(|sum| graph.apply(Function::Log, sum)),
        "LogSumExp" => {
            let logs = graph.log_softmax(lane)?;
            let offsets = graph.subtract(lane, logs)?;
            graph.slice(offsets, 0..1)
        }
        "Max" | "Min" => extreme(graph, kind, lane, false),
        "Prod" => product(graph, lane),
        _ => Err(invalid!("the reduction '{kind}' is not supported")),
    }
}

fn extreme(graph: &mut Graph, kind: &str, lane: Value, first: bool) -> Result<Value> {
    if kind == "Max" {
        return graph.largest(lane, first);
    }
    let negated = graph.scale(lane, -1.0)?;
    graph.largest(negated, first).and_then(|largest| graph.scale(largest, -1.0))
}

/// Multiplies a vector's halves until one element is left.
fn product(graph: &mut Graph, mut lane: Value) -> Result<Value> {
    while let width @ 2.. = graph.width(lane) {
        let half = width / 2;
        let (first, second) = (graph.slice(lane, 0..half)?, graph.slice(lane, half..2 * half)?);
        let mut parts = vec![graph.multiply(first, second)?];
        parts.extend((width % 2 == 1).then(|| graph.slice(lane, width - 1..width)).transpose()?);
        lane = graph.concat(parts)?;
    }
    Ok(lane)
}
