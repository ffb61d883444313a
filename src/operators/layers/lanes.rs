//! Operators that work along axes: reductions, softmax and normalization.

use super::fold::exactly;
use crate::error::{Result, ensure, invalid};
use crate::network::graph::{Graph, Reduction};
use crate::network::nest::{Axis, Nest, RESULT, RIGHT};
use crate::network::{Builder, Function, Value};
use crate::operators::call::{Call, position, positions};
use crate::operators::cells::{Cell, Cells, Home};
use crate::operators::graph::FIRST;
use crate::operators::lowering::Lowering;
use crate::operators::vectors::Order;

/// An array as a node, cut into lanes along some of its axes.
struct Lanes {
    node: Value,
    order: Order,
    /// What takes each of the node's values to its lane's number.
    nest: Nest,
    /// Those numbers, in the order of the other axes.
    numbers: Vec<usize>,
}

impl<'a> Lowering<'a> {
    pub fn along_lanes(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        let Some(x) = call.optional(0) else { return Ok(None) };
        let (rank, epsilon) = (x.shape.len(), call.number("epsilon").unwrap_or(1e-5));
        let onward = |axis| (axis..rank).collect::<Vec<_>>();
        let standardize = |builder: &mut Builder, x, lanes: &Nest| builder.graph.standardize(x, lanes, epsilon);
        match call.operator() {
            operator @ ("Softmax" | "LogSoftmax") => {
                let is_old = self.graph.opset.is_some_and(|opset| opset < 13);
                let axes = if is_old { onward(call.axis(1.min(rank as i64 - 1))?) } else { vec![call.axis(-1)?] };
                let layer = if operator == "Softmax" { Graph::softmax } else { Graph::log_softmax };
                let Lanes { node: logits, order, nest, .. } = self.lanes(x, &axes)?;
                let shares = self.builder.softmax_along(logits, &nest, layer)?;
                self.softmaxes.insert(shares, (logits, nest));
                self.in_order(x.shape.clone(), shares, &order)
            }
            "LayerNormalization" => {
                let plain = self.map_lanes(x, &onward(call.axis(-1)?), standardize)?;
                self.gain_and_bias(call, plain, 0)
            }
            "RMSNormalization" | "SimplifiedLayerNormalization" => {
                let normalize =
                    |builder: &mut Builder, x, lanes: &Nest| builder.graph.normalize_size(x, lanes, epsilon);
                let plain = self.map_lanes(x, &onward(call.axis(-1)?), normalize)?;
                self.gain_and_bias(call, plain, 0)
            }
            "GroupNormalization" | "InstanceNormalization" => {
                ensure!(rank > 1 && x.len() > 0, "its operand has no channels");
                let groups = call.integer("num_groups").map_or(x.shape[1], |groups| groups.max(1) as usize);
                let grouped = x.reshaped(vec![x.shape[0], groups, x.stride(0) / groups])?;
                let plain = self.map_lanes(&grouped, &[2], standardize)?;
                // Before operator set 21, the gains were the groups'.
                let is_by_group = call.optional(1).is_some_and(|gain| gain.len() != x.shape[1]);
                let plain =
                    if is_by_group { plain } else { plain.reshaped(vec![x.shape[0], x.shape[1], x.stride(1)])? };
                self.gain_and_bias(call, plain, 1)?.reshaped(x.shape.clone())
            }
            "CumSum" => self.running_sums(call, x),
            "BatchNormalization" => self.batch_normalization(call, x, epsilon),
            "LpNormalization" => {
                self.unit_lanes(x, call.axis(-1)?, if call.integer("p") == Some(1) { "L1" } else { "L2" })
            }
            "Normalizer" => self.unit_lanes(x, position(-1, rank)?, call.text("norm").unwrap_or("MAX")),
            "GlobalAveragePool" => self.reduce(call, x, "Mean", &onward(2), true),
            operator => {
                let Some(kind) = operator.strip_prefix("Reduce") else { return Ok(None) };
                let axes = match self.integers(call, "axes", 1)?.filter(|axes| !axes.is_empty()) {
                    Some(axes) => positions(&axes, rank)?,
                    None => onward(if call.flag("noop_with_empty_axes") { rank } else { 0 }),
                };
                self.reduce(call, x, kind, &axes, call.integer("keepdims") != Some(0))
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
        // The gain and the deviation are one number for each channel, before they meet the values.
        let one = self.scalar(1.0)?;
        let gain = self.with_operand(call, 1, one, trailing)?;
        let scale = self.compute(call, "Div", &[gain, deviation])?;
        let scaled = self.compute(call, "Mul", &[centred, scale])?;
        self.with_operand(call, 2, scaled, trailing)
    }

    /// Applies the second and third operands, whose axis is followed by `trailing` others.
    fn gain_and_bias(&mut self, call: &Call, x: Cells, trailing: usize) -> Result<Cells> {
        let scaled = self.with_operand(call, 1, x, trailing)?;
        self.with_operand(call, 2, scaled, trailing)
    }

    /// Multiplies by operand 1, the gain, or adds operand 2, the bias.
    fn with_operand(&mut self, call: &Call, operand: usize, x: Cells, trailing: usize) -> Result<Cells> {
        let (operator, neutral) = if operand == 1 { ("Mul", 1.0) } else { ("Add", 0.0) };
        let Some(array) = call.optional(operand).filter(|array| !self.is_filler(array, neutral)) else { return Ok(x) };
        self.adopt(array);
        self.compute(call, operator, &[x, by_channel(array, trailing)?])
    }

    /// Divides each lane by its norm.
    fn unit_lanes(&mut self, x: &Cells, axis: usize, norm: &str) -> Result<Cells> {
        self.map_lanes(x, &[axis], |Builder { graph, .. }, x, lanes| {
            let sizes = graph.magnitude(x)?;
            let norms = reduction(graph, if norm == "MAX" { "Max" } else { norm }, sizes, lanes, false)?;
            graph.divide_each(x, norms, lanes)
        })
    }

    fn running_sums(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let axis = position(self.required(call, "axis", 1)?.first().copied().unwrap_or(0), x.shape.len())?;
        let (length, inner, is_reversed, is_exclusive) =
            (x.shape[axis], x.stride(axis), call.flag("reverse"), call.flag("exclusive"));
        let counts = |&[_, from, to]: &[usize; 3]| if from == to { !is_exclusive } else { (from < to) != is_reversed };
        let pairs = (0..self.afford(&[length, length])?).map(|at| [0, at % length * inner, at / length * inner]);
        let (input, block) = (self.vector(&x.cells)?, length * inner);
        let axes = [
            Axis::even(x.len() / block, [0, block, block]),
            Axis::listed(pairs.filter(counts)),
            Axis::even(inner, [0, 1, 1]),
        ];
        let sums = self.builder.graph.send(input, &Nest::new([1, x.len(), x.len()], [0; 3], axes))?;
        self.of_node(x.shape.clone(), sums)
    }

    fn lanes(&mut self, x: &Cells, axes: &[usize]) -> Result<Lanes> {
        ensure!(x.len() > 0, "its operand is empty");
        let (mut lane_of, mut count) = (vec![0], 1);
        for (axis, &length) in x.shape.iter().enumerate() {
            let own = if axes.contains(&axis) { 1 } else { length };
            (lane_of, count) = (
                lane_of.iter().flat_map(|lane| (0..length).map(move |at| lane * own + at % own)).collect(),
                count * own,
            );
        }
        // The lanes are numbered in the order in which the node holds them.
        let (order, mut numbers, mut next) = (Order::of([x]), vec![usize::MAX; count], 0..);
        let mut number = |lane: usize| {
            numbers[lane] = if numbers[lane] == usize::MAX { next.next().unwrap_or(0) } else { numbers[lane] };
            numbers[lane]
        };
        let nest = Nest::gathering(count, &Vec::from_iter(order.arrange(&lane_of).into_iter().map(&mut number)));
        Ok(Lanes { node: self.vector(&order.arrange(&x.cells))?, order, nest: nest.exchanged(RIGHT, RESULT), numbers })
    }

    /// Applies a layer that keeps its width.
    pub fn map_lanes(
        &mut self,
        x: &Cells,
        axes: &[usize],
        layer: impl Fn(&mut Builder, Value, &Nest) -> Result<Value>,
    ) -> Result<Cells> {
        let Lanes { node, order, nest, .. } = self.lanes(x, axes)?;
        let result = layer(&mut self.builder, node, &nest)?;
        self.in_order(x.shape.clone(), result, &order)
    }

    /// The operator whose name is `Reduce` and `kind`.
    pub fn reduce(&mut self, call: &Call, x: &Cells, kind: &str, axes: &[usize], keep_axes: bool) -> Result<Cells> {
        ensure!(x.len() > 0, "its operand is empty");
        let length_of = |axis| if axes.contains(&axis) { keep_axes.then_some(1) } else { Some(x.shape[axis]) };
        let shape = (0..x.shape.len()).filter_map(length_of).collect();
        let (others, length) =
            ((0..x.shape.len()).filter(|axis| !axes.contains(axis)), axes.iter().map(|&axis| x.shape[axis]).product());
        if self.all_fixed(x).is_some() {
            let lanes = self.transpose(x, &Vec::from_iter(others.clone().chain(axes.iter().copied())))?;
            let numbers = self.all_fixed(&lanes).unwrap_or_default();
            if let Some(numbers) =
                numbers.chunks(length).map(|lane| exactly(call, kind, lane)).collect::<Option<Vec<_>>>()
            {
                return self.store(shape, numbers, self.is_integer(x));
            }
        }
        if kind == "Prod" {
            let factors = self.transpose(x, &Vec::from_iter(axes.iter().copied().chain(others)))?;
            let factors = self.vector(&factors.cells)?;
            let products = product(&mut self.builder.graph, factors, x.len() / length)?;
            return self.of_node(shape, products);
        }
        let Lanes { node, nest, numbers, .. } = self.lanes(x, axes)?;
        let results = reduction(&mut self.builder.graph, kind, node, &nest, call.flag(FIRST))?;
        self.fill(shape, |lane| Cell { source: Home::Node(results.0 as u32), index: numbers[lane] as u32 })
    }
}

pub(super) fn by_channel(array: &Cells, trailing: usize) -> Result<Cells> {
    array.reshaped([array.shape.clone(), vec![1; trailing]].concat())
}

/// With `first`, the first of several equal extremes takes the whole derivative.
fn reduction(graph: &mut Graph, kind: &str, x: Value, lanes: &Nest, first: bool) -> Result<Value> {
    let sum = |graph: &mut Graph, terms| graph.reduce_along(Reduction::Sum, terms, lanes);
    match kind {
        "Sum" => sum(graph, x),
        "Mean" => graph.mean(x, lanes),
        "L1" => graph.magnitude(x).and_then(|sizes| sum(graph, sizes)),
        "SumSquare" => graph.multiply(x, x).and_then(|squares| sum(graph, squares)),
        "L2" => reduction(graph, "SumSquare", x, lanes, first).and_then(|square| graph.apply(Function::Sqrt, square)),
        "LogSum" => sum(graph, x).and_then(|sum| graph.apply(Function::Log, sum)),
        "LogSumExp" => graph.log_sum_exp(x, lanes),
        "Max" => graph.largest(x, lanes, first),
        "Min" => {
            let negated = graph.scale(x, -1.0)?;
            graph.largest(negated, lanes, first).and_then(|largest| graph.scale(largest, -1.0))
        }
        _ => Err(invalid!("the reduction '{kind}' is not supported")),
    }
}

/// Multiplies the halves of a stack of rows, until one row is left.
fn product(graph: &mut Graph, mut rows: Value, row: usize) -> Result<Value> {
    while let count @ 2.. = graph.width(rows) / row {
        let half = count / 2 * row;
        let (first, second) = (graph.slice(rows, 0..half)?, graph.slice(rows, half..2 * half)?);
        let mut parts = vec![graph.multiply(first, second)?];
        parts.extend((count % 2 == 1).then(|| graph.slice(rows, 2 * half..count * row)).transpose()?);
        rows = graph.concat(parts)?;
    }
    Ok(rows)
}
