//! Operators that are worked out at once, such as the arithmetic that exporters do on shapes.

use crate::error::{Result, ensure, invalid};
use crate::operators::call::Call;
use crate::operators::cells::Cells;
use crate::operators::cells::is_layers_own;
use crate::operators::graph::Attribute;
use crate::operators::lowering::Lowering;

impl<'a> Lowering<'a> {
    /// The operators that make or retype constants.
    pub fn constant(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        match call.operator() {
            "Constant" => self.literal(call),
            "ConstantOfShape" => {
                let value = if call.node.attributes.is_empty() { self.scalar(0.0)? } else { self.literal(call)? };
                self.stretch(&value.reshaped(Vec::new())?, &lengths(&self.required(call, "shape", 0)?)?)
            }
            "Shape" => {
                let shape = &call.operand(0)?.shape;
                let rank = shape.len() as i64;
                let [start, end] = [call.integer("start").unwrap_or(0), call.integer("end").unwrap_or(rank)]
                    .map(|axis| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize);
                let lengths: Vec<_> = shape[start..end.max(start)].iter().map(|&length| length as f64).collect();
                self.store(vec![lengths.len()], lengths, true)
            }
            "Size" => self.store(Vec::new(), vec![call.operand(0)?.len() as f64], true),
            "Range" => {
                let bounds = call.all()?.iter().map(|bound| self.all_fixed(bound)).collect::<Option<Vec<_>>>();
                let [start, end, step] = bounds.unwrap_or_default().concat()[..] else {
                    return Err(invalid!("its start, end and step must be constant"));
                };
                let count = self.afford(&[((end - start) / step).ceil() as usize])?;
                let values: Vec<_> = (0..count).map(|index| start + step * index as f64).collect();
                self.store(vec![count], values, self.is_integer(call.operand(0)?))
            }
            "Cast" => self.cast(call, call.integer("to").unwrap_or(FLOAT)),
            "CastLike" => self.cast(call, if self.is_integer(call.operand(1)?) { INT64 } else { FLOAT }),
            "Identity" => self.identity(call.operand(0)?),
            _ => return Ok(None),
        }
        .map(Some)
    }

    fn literal(&mut self, call: &Call<'a>) -> Result<Cells> {
        match call.node.attributes.first_key_value().map(|(name, value)| (name.starts_with("value_int"), value)) {
            Some((_, Attribute::Array(array))) => self.store(array.shape.clone(), &array.values, array.integer),
            Some((integer, Attribute::Numbers(numbers))) => self.store(vec![numbers.len()], numbers, integer),
            Some((integer, Attribute::Number(number))) => self.store(Vec::new(), vec![*number], integer),
            _ => Err(invalid!("its value must be a dense array of numbers")),
        }
    }

    /// Casts between real types change nothing: each backend keeps its own precision.
    fn cast(&mut self, call: &Call, to: i64) -> Result<Cells> {
        let (array, integer) = (call.operand(0)?, !matches!(to, FLOAT | FLOAT16 | DOUBLE | BFLOAT16));
        if (!integer && !self.is_integer(array)) || self.is_truth(array) {
            return Ok(array.clone());
        }
        let Some(numbers) = self.all_fixed(array) else {
            if to != BOOL {
                return self.compute(call, "Trunc", std::slice::from_ref(array));
            }
            let zero = self.scalar(0.0)?;
            let is_zero = self.compute(call, "Equal", &[array.clone(), zero])?;
            return self.compute(call, "Not", &[is_zero]);
        };
        let convert = |number: f64| if to == BOOL { f64::from(number != 0.0) } else { number.trunc() };
        self.store(array.shape.clone(), numbers.into_iter().map(convert).collect::<Vec<_>>(), integer)
    }

    /// PyTorch's older exporter stores equal tensors once, and gives the others their names
    /// through `Identity`. They are separate parameters all the same.
    fn identity(&mut self, array: &Cells) -> Result<Cells> {
        let is_named = self.whole(&array.cells).is_some_and(|whole| self.stored[whole].named);
        let is_own = array.shape.len() == 1 || is_layers_own(self.result_name);
        let is_copy = is_named && is_own && self.graph.trainable.is_none();
        if is_copy { self.duplicate(array, self.result_name.into()) } else { Ok(array.clone()) }
    }

    /// An elementwise operator's result, if its operands, all of one shape, are fixed.
    pub fn fold(&mut self, call: &Call, operator: &str, operands: &[Cells]) -> Result<Option<Cells>> {
        let numbers = operands.iter().map(|operand| self.all_fixed(operand)).collect::<Option<Vec<_>>>();
        let Some(numbers) = numbers else { return Ok(None) };
        let integer = operands.last().is_some_and(|last| self.is_integer(last)) && self.is_integer(&operands[0]);
        let (mut results, mut at) = (Vec::new(), Vec::new());
        for index in 0..operands[0].len() {
            at.clear();
            at.extend(numbers.iter().map(|operand| operand[index]));
            let Some(result) = exactly(call, operator, &at) else { return Ok(None) };
            results.push(if integer { result.trunc() } else { result });
        }
        self.store(operands[0].shape.clone(), results, integer).map(Some)
    }
}

// ONNX's numbers for types.
const FLOAT: i64 = 1;
const INT64: i64 = 7;
const BOOL: i64 = 9;
const FLOAT16: i64 = 10;
const DOUBLE: i64 = 11;
const BFLOAT16: i64 = 16;

/// Other operators on constants become nodes, which cannot serve as shapes or matrices.
pub(super) fn exactly(call: &Call, operator: &str, operands: &[f64]) -> Option<f64> {
    let all = operands.iter().copied();
    Some(match (operator, operands) {
        ("Add" | "Sum", _) => all.sum(),
        ("Mul" | "Prod" | "And", _) => all.product(),
        ("Max" | "Or", _) => all.reduce(f64::max)?,
        ("Min", _) => all.reduce(f64::min)?,
        ("Neg", [a]) => -a,
        ("Abs", [a]) => a.abs(),
        ("Sign", [a]) => f64::from(*a > 0.0) - f64::from(*a < 0.0),
        ("Sqrt", [a]) => a.sqrt(),
        ("Reciprocal", [a]) => a.recip(),
        ("Floor", [a]) => a.floor(),
        ("Ceil", [a]) => a.ceil(),
        ("Not", [a]) => 1.0 - a,
        ("Sub", [a, b]) => a - b,
        ("Div", [a, b]) => a / b,
        ("Mod", [a, b]) if call.flag("fmod") => a % b,
        ("Mod", [a, b]) => a - b * (a / b).floor(),
        ("Pow", [a, b]) => a.powf(*b),
        ("Xor", [a, b]) => f64::from(a != b),
        ("Equal", [a, b]) => f64::from(a == b),
        ("Less", [a, b]) => f64::from(a < b),
        ("Greater", [a, b]) => f64::from(a > b),
        ("LessOrEqual", [a, b]) => f64::from(a <= b),
        ("GreaterOrEqual", [a, b]) => f64::from(a >= b),
        _ => return None,
    })
}

pub(super) fn lengths(integers: &[i64]) -> Result<Vec<usize>> {
    ensure!(integers.iter().all(|&length| length >= 0), "a length is negative");
    Ok(integers.iter().map(|&length| length as usize).collect())
}
