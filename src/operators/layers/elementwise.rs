//! Operators that work on each element alone: arithmetic, comparisons and activations.

use crate::error::{Error, Result, invalid};
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::nest::Nest;
use crate::network::{Function, VAST, Value};
use crate::operators::call::Call;
use crate::operators::cells::{Cells, MASKED, common_shape};
use crate::operators::graph::{Node, TIE};
use crate::operators::lowering::Lowering;
use crate::operators::vectors::Order;
use crate::pointwise::values_of;

/// The operators that are applied as they stand. Some of them fold constants only.
const OPERATORS: &str = "Abs Add Ceil Celu Cos Div Elu Erf Erfc Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log \
    Max Mean Min Mish Mod Mul Neg PRelu Pow Reciprocal Relu Selu Sigmoid Sign Sin Softplus Softsign Sqrt Sub Sum Swish \
    Tanh ThresholdedRelu Where";

/// Those that give only 0 and 1.
const TESTS: &str = "And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor";

fn is_among(operator: &str, known: &str) -> bool {
    known.split(' ').any(|known| known == operator)
}

/// Applies an operator of one operand, such as an activation, with the node's attributes.
pub(crate) fn activate(graph: &mut Graph, node: &Node, x: Value) -> Result<Value> {
    unary(graph, &Call { node, operands: Vec::new() }, &node.operator, x)
}

impl<'a> Lowering<'a> {
    pub fn elementwise(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        let Some(x) = call.optional(0) else { return Ok(None) };
        match call.operator() {
            "Clip" => {
                let mut x = x.clone();
                for (operand, attribute, operator) in [(1, "min", "Max"), (2, "max", "Min")] {
                    let given = call.number(attribute).map(|bound| self.scalar(bound)).transpose()?;
                    if let Some(bound) = given.or_else(|| call.optional(operand).cloned()) {
                        x = self.compute(call, operator, &[x, bound])?;
                    }
                }
                Ok(x)
            }
            "Scaler" => [("offset", "Sub"), ("scale", "Mul")].into_iter().try_fold(x.clone(), |x, (name, operator)| {
                let Some(numbers) = call.numbers(name) else { return Ok(x) };
                let numbers = self.store(vec![numbers.len()], numbers, false)?;
                self.compute(call, operator, &[x, numbers])
            }),
            operator if is_among(operator, OPERATORS) || is_among(operator, TESTS) => {
                let mut operands =
                    call.all()?.into_iter().map(|operand| self.for_one_point(operand)).collect::<Result<Vec<_>>>()?;
                if let [a, b] = &mut operands[..] {
                    // Before operator set 7, an attribute said where the second operand's axes lie.
                    if call.flag("broadcast") && call.number("axis").is_some() {
                        let trailing = a.shape.len().saturating_sub(call.axis(0)? + b.shape.len());
                        *b = b.reshaped([b.shape.clone(), vec![1; trailing]].concat())?;
                    }
                    self.adopt_beside(operator, a, b);
                    self.adopt_beside(operator, b, a);
                }
                self.compute(call, operator, &operands)
            }
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// Applies an elementwise operator, with the call's attributes, to one or more operands.
    pub fn compute(&mut self, call: &Call, operator: &str, operands: &[Cells]) -> Result<Cells> {
        let shape = common_shape(operands.iter().map(|operand| &operand.shape[..]))?;
        let operands = operands.iter().map(|operand| self.stretch(operand, &shape)).collect::<Result<Vec<_>>>()?;
        if let Some(unchanged) = self.beside_filler(operator, &operands) {
            return Ok(unchanged);
        }
        if let Some(folded) = self.fold(call, operator, &operands)? {
            return Ok(folded);
        }
        if let ("Where", [condition, yes, no]) = (operator, &operands[..])
            && let Some(condition) = self.all_fixed(condition)
        {
            return self.fill(shape, |at| if condition[at] != 0.0 { yes.cells[at] } else { no.cells[at] });
        }
        let order = Order::of(operands.iter().filter(|operand| self.varies(operand)));
        let vectors = operands.iter().map(|Cells { cells, .. }| {
            let is_uniform = !cells.is_empty() && cells.iter().all(|cell| *cell == cells[0]);
            if is_uniform { self.vector(&cells[..1]) } else { self.vector(&order.arrange(cells)) }
        });
        let vectors = vectors.collect::<Result<Vec<_>>>()?;
        let graph = &mut self.builder.graph;
        let result = match vectors[..] {
            _ if matches!(operator, "Sum" | "Mean" | "Min" | "Max") => variadic(graph, call, operator, &vectors),
            [x] if operator == "IsNaN" => is_nan(graph, x, self.softmaxes.get(&x)),
            [x] => unary(graph, call, operator, x),
            [a, b] => binary(graph, call, operator, a, b),
            [condition, yes, no] if operator == "Where" => self.branch(condition, yes, no),
            _ => Err(unsupported(call)),
        }?;
        if is_among(operator, TESTS) {
            self.truths.insert(result);
        }
        self.in_order(shape, result, &order)
    }

    /// A stored array, if all that is done to it is to add the zeros or multiply by the ones that give it a new shape.
    /// It may yet turn out to be a parameter.
    fn beside_filler(&self, operator: &str, operands: &[Cells]) -> Option<Cells> {
        let ("Add" | "Mul", [a, b]) = (operator, operands) else { return None };
        let is_named =
            |array: &Cells| self.stored_at(*array.cells.first()?).filter(|own| own.named && !own.integer).map(drop);
        let mut pairs = [(a, b), (b, a)].into_iter();
        pairs
            .find(|(own, other)| is_named(own).is_some() && self.is_filler(other, f64::from(operator == "Mul")))
            .map(|pair| pair.0.clone())
    }
}

fn unsupported(call: &Call) -> Error {
    invalid!("this operator is not supported on {} operands that depend on the input", call.operands.len())
}

fn unary(graph: &mut Graph, call: &Call, operator: &str, x: Value) -> Result<Value> {
    let alpha = |default| call.number("alpha").unwrap_or(default);
    let function = match operator {
        "Relu" => Function::Relu,
        "LeakyRelu" => Function::LeakyRelu(alpha(0.01)),
        "Elu" => Function::Elu(alpha(1.0)),
        "Sigmoid" => Function::Sigmoid,
        "Tanh" => Function::Tanh,
        "Softplus" => Function::Softplus,
        "Gelu" if call.text("approximate") == Some("tanh") => Function::GeluTanh,
        "Gelu" => Function::Gelu,
        "Swish" if alpha(1.0) == 1.0 => Function::Silu,
        "Sin" => Function::Sin,
        "Erf" => Function::Erf,
        "Exp" => Function::Exp,
        "Log" => Function::Log,
        "Sqrt" => Function::Sqrt,
        "Reciprocal" => Function::Reciprocal,
        _ => return composite(graph, call, operator, x),
    };
    graph.apply(function, x)
}

/// A network's values are never NaN. But a softmax's would be, where all the logits of a lane are −∞, and attention tests for that.
fn is_nan(graph: &mut Graph, x: Value, softmax: Option<&(Value, Nest)>) -> Result<Value> {
    let Some((logits, lanes)) = softmax else { return graph.exceeds(x, x) };
    let (largest, least) = (graph.reduce_along(Reduction::Max, *logits, lanes)?, graph.constant(vec![MASKED])?);
    let is_masked = graph.exceeds(least, largest)?;
    graph.spread(is_masked, lanes)
}

/// The operators of one operand that take several primitives.
fn composite(graph: &mut Graph, call: &Call, operator: &str, x: Value) -> Result<Value> {
    let alpha = |default| call.number("alpha").unwrap_or(default);
    let gate = match operator {
        "Neg" => return graph.scale(x, -1.0),
        "Not" => return graph.complement(x),
        "IsInf" => {
            let (size, least) = (graph.magnitude(x)?, graph.constant(vec![VAST / 1e6])?);
            return graph.exceeds(size, least);
        }
        "Abs" => return graph.magnitude(x),
        "Sign" => return graph.sign(x),
        "Trunc" => return graph.apply(Function::Trunc, x),
        "Floor" | "Ceil" => {
            let whole = graph.apply(Function::Trunc, x)?;
            return match operator {
                "Floor" => graph.exceeds(whole, x).and_then(|excess| graph.subtract(whole, excess)),
                _ => graph.exceeds(x, whole).and_then(|lack| graph.add(whole, lack)),
            };
        }
        "Cos" => return graph.cosine(x),
        // Not in the standard, but tf2onnx leaves it in Keras's GELU.
        "Erfc" => return graph.apply(Function::Erf, x).and_then(|erf| graph.complement(erf)),
        "HardSigmoid" => return ramp(graph, x, alpha(0.2), call.number("beta").unwrap_or(0.5)),
        "Selu" => {
            let elu = graph.apply(Function::Elu(alpha(1.673_263_192_176_818_8)), x)?;
            return graph.scale(elu, call.number("gamma").unwrap_or(1.050_701_022_148_132_3));
        }
        "Celu" => {
            let narrowed = graph.scale(x, alpha(1.0).recip())?;
            let elu = graph.apply(Function::Elu(1.0), narrowed)?;
            return graph.scale(elu, alpha(1.0));
        }
        "HardSwish" => ramp(graph, x, 1.0 / 6.0, 0.5),
        "Swish" => graph.scale(x, alpha(1.0)).and_then(|steep| graph.apply(Function::Sigmoid, steep)),
        "Mish" => graph.apply(Function::Softplus, x).and_then(|soft| graph.apply(Function::Tanh, soft)),
        "ThresholdedRelu" => graph.shift(x, -alpha(1.0)).and_then(|excess| graph.apply(Function::Step, excess)),
        "Softsign" => {
            let size = graph.magnitude(x)?;
            graph.shift(size, 1.0).and_then(|padded| graph.apply(Function::Reciprocal, padded))
        }
        _ => Err(unsupported(call)),
    }?;
    graph.multiply(x, gate)
}

/// A straight line, held between 0 and 1. Its slope at both ends is 0.
fn ramp(graph: &mut Graph, x: Value, slope: f64, offset: f64) -> Result<Value> {
    let scaled = graph.scale(x, slope)?;
    let line = graph.shift(scaled, offset)?;
    let (raised, one) = (graph.apply(Function::Relu, line)?, graph.constant(vec![1.0])?);
    graph.minimum(raised, one, 0.0)
}

fn binary(graph: &mut Graph, call: &Call, operator: &str, a: Value, b: Value) -> Result<Value> {
    if let Some(fused) = fuse(graph, operator, a, b).or_else(|| fuse(graph, operator, b, a)) {
        return graph.push(fused);
    }
    match operator {
        "Add" => graph.add(a, b),
        "Sub" => graph.subtract(a, b),
        "Mul" | "And" => graph.multiply(a, b),
        "Div" => graph.divide(a, b),
        "Or" => graph.maximum(a, b, 0.0),
        "Xor" => graph.subtract(a, b).and_then(|difference| graph.is_nonzero(difference)),
        "Equal" => graph.equals(a, b),
        "Pow" => power(graph, a, b),
        "Greater" => graph.exceeds(a, b),
        "Less" => graph.exceeds(b, a),
        "LessOrEqual" => graph.exceeds(a, b).and_then(|greater| graph.complement(greater)),
        "GreaterOrEqual" => graph.exceeds(b, a).and_then(|less| graph.complement(less)),
        "PRelu" => graph.leak(a, b),
        _ => Err(unsupported(call)),
    }
}

/// One primitive for what exporters write as two: a product and its bias, or SiLU.
fn fuse(graph: &Graph, operator: &str, a: Value, b: Value) -> Option<Op> {
    match (operator, &graph.node(a).op, &graph.node(b).op) {
        ("Add", Op::Linear { input, weight, bias: None, nest }, other) => {
            let repeated = match other {
                Op::Reduce { input, reduction: Reduction::Sum, nest: own } if !nest.is_matrix() => {
                    (own.as_spread() == Some([1, graph.width(*input)])).then_some(*input)?
                }
                _ => b,
            };
            let Op::Parameter(bias) = graph.node(repeated).op else { return None };
            let fused = Op::Linear { input: *input, weight: *weight, bias: Some(bias), nest: nest.clone() };
            (graph.width(a) == graph.width(b)).then_some(fused)
        }
        ("Mul", &Op::Apply { input, function: Function::Sigmoid, order }, _) => {
            (input == b).then_some(Op::Apply { input, function: Function::Silu, order })
        }
        _ => None,
    }
}

fn power(graph: &mut Graph, base: Value, exponents: Value) -> Result<Value> {
    if graph.node(exponents).varies || has_weights(graph, exponents) {
        return by_logarithm(graph, base, exponents);
    }
    let fixed = values_of(graph, &[exponents], &[], &[]);
    if fixed.iter().all(|&each| each == fixed[0]) {
        return fixed_power(graph, base, fixed[0]);
    }
    let (mut parts, mut start) = (Vec::new(), 0);
    for run in fixed.chunk_by(|a, b| a == b) {
        let own = match graph.width(base) {
            1 => graph.concat(vec![base; run.len()])?,
            _ => graph.slice(base, start..start + run.len())?,
        };
        parts.push(fixed_power(graph, own, run[0])?);
        start += run.len();
    }
    graph.concat(parts)
}

fn has_weights(graph: &Graph, value: Value) -> bool {
    graph.ancestors(&[value]).into_iter().any(|own| graph.node(own).trainable)
}

/// Small multiples of ½ take products and a root, which unlike a logarithm allow negative bases for
/// whole exponents.
fn fixed_power(graph: &mut Graph, base: Value, exponent: f64) -> Result<Value> {
    let halves = 2.0 * exponent;
    if halves.fract() != 0.0 || halves.abs() > 128.0 {
        let exponent = graph.constant(vec![exponent])?;
        return by_logarithm(graph, base, exponent);
    }
    let mut factors = vec![base; halves.abs() as usize / 2];
    factors.extend((halves % 2.0 != 0.0).then(|| graph.apply(Function::Sqrt, base)).transpose()?);
    let Some((&first, rest)) = factors.split_first() else { return graph.constant(vec![1.0; graph.width(base)]) };
    let product = rest.iter().try_fold(first, |product, &factor| graph.multiply(product, factor))?;
    if halves < 0.0 { graph.apply(Function::Reciprocal, product) } else { Ok(product) }
}

/// exp(y ln x), and 0 where x is 0 and y is above 0.
fn by_logarithm(graph: &mut Graph, base: Value, exponent: Value) -> Result<Value> {
    let (is_nonzero, is_positive) = (graph.is_nonzero(base)?, graph.apply(Function::Step, exponent)?);
    let is_zero = graph.complement(is_nonzero)?;
    let vanishes = graph.multiply(is_zero, is_positive)?;
    let guarded = graph.add(base, vanishes)?;
    let logarithm = graph.apply(Function::Log, guarded)?;
    let scaled = graph.multiply(logarithm, exponent)?;
    let (power, stays) = (graph.apply(Function::Exp, scaled)?, graph.complement(vanishes)?);
    graph.multiply(power, stays)
}

fn variadic(graph: &mut Graph, call: &Call, operator: &str, operands: &[Value]) -> Result<Value> {
    let tie = call.number(TIE).unwrap_or(if call.operator() == "Clip" { 0.0 } else { 0.5 });
    let all = operands[1..].iter().try_fold(operands[0], |so_far, &next| match operator {
        "Min" => graph.minimum(so_far, next, tie),
        "Max" => graph.maximum(so_far, next, tie),
        _ => graph.add(so_far, next),
    })?;
    if operator == "Mean" { graph.scale(all, 1.0 / operands.len() as f64) } else { Ok(all) }
}
