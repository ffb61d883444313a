//! Matrix products. One with a trainable matrix becomes a dense layer, which has the fast path.

use super::call::Call;
use super::cells::{Cell, Cells, Home, common_shape};
use super::lowering::Lowering;
use crate::error::{Result, ensure};
use crate::network::Value;
use crate::network::graph::{Op, Reduction};

impl<'a> Lowering<'a> {
    pub fn dense(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        match call.operator() {
            "MatMul" => self.matmul(call.operand(0)?, call.operand(1)?),
            "Gemm" => self.gemm(call),
            "Conv" => self.conv(call),
            _ => return Ok(None),
        }
        .map(Some)
    }

    fn gemm(&mut self, call: &Call) -> Result<Cells> {
        let mut operand = |index, transposed| {
            // MATLAB feeds it four axes.
            let matrix = as_matrix(call.operand(index)?)?;
            if call.flag(transposed) { self.transpose(&matrix, &[1, 0]) } else { Ok(matrix) }
        };
        let (a, b) = (operand(0, "transA")?, operand(1, "transB")?);
        let product = self.matmul(&a, &b)?;
        let product = self.times(call, product, call.number("alpha").unwrap_or(1.0))?;
        self.with_bias(call, product, call.number("beta").unwrap_or(1.0))
    }

    /// A filter that covers its whole input, which is how MATLAB writes a dense layer.
    fn conv(&mut self, call: &Call) -> Result<Cells> {
        let (x, filters) = (call.operand(0)?, call.operand(1)?);
        let all_are = |name, plain| call.numbers(name).unwrap_or_default().iter().all(|&number| number == plain);
        let is_one_pixel = x.shape.iter().skip(2).all(|&length| length == 1);
        let is_plain = all_are("pads", 0.0) && all_are("dilations", 1.0) && all_are("group", 1.0);
        let pads_itself = call.text("auto_pad").is_some_and(|padding| padding.starts_with("SAME")) && !is_one_pixel;
        ensure!(
            is_plain && !pads_itself && x.shape.len() > 2 && x.shape.get(1..) == filters.shape.get(1..),
            "filters of shape {:?} slide over an input of shape {:?}; only those that cover it once, as a dense layer, are supported",
            filters.shape,
            x.shape
        );
        let weights = self.transpose(&as_matrix(filters)?, &[1, 0])?;
        let product = self.matmul(&as_matrix(x)?, &weights)?;
        let mut shape = product.shape.clone();
        shape.resize(x.shape.len(), 1);
        self.with_bias(call, product, 1.0)?.reshaped(shape)
    }

    /// Adds `factor` times the third operand, if there is one.
    fn with_bias(&mut self, call: &Call, product: Cells, factor: f64) -> Result<Cells> {
        let bias = call.optional(2).filter(|bias| factor != 0.0 && !self.is_filler(bias, 0.0));
        let Some(bias) = bias else { return Ok(product) };
        self.adopt(bias);
        let bias = self.times(call, bias.clone(), factor)?;
        self.compute(call, "Add", &[product, bias])
    }

    fn times(&mut self, call: &Call, array: Cells, factor: f64) -> Result<Cells> {
        if factor == 1.0 {
            return Ok(array);
        }
        let factor = self.scalar(factor)?;
        self.compute(call, "Mul", &[array, factor])
    }

    /// NumPy's `matmul`.
    fn matmul(&mut self, a: &Cells, b: &Cells) -> Result<Cells> {
        let (a_stack, rows, depth) = match a.shape[..] {
            [ref stack @ .., rows, depth] => (stack, Some(rows), depth),
            _ => (&[][..], None, a.len()),
        };
        let (b_stack, columns, takes) = match b.shape[..] {
            [ref stack @ .., takes, columns] => (stack, Some(columns), takes),
            _ => (&[][..], None, b.len()),
        };
        let fits = depth == takes && a.len() > 0 && b.len() > 0;
        ensure!(fits, "arrays of shapes {:?} and {:?} cannot be multiplied", a.shape, b.shape);
        let stack = common_shape([a_stack, b_stack])?;
        let stacked = |stack: &[usize], rows, columns| [stack, &[rows, columns]].concat();
        let shape: Vec<_> = stack.iter().copied().chain(rows).chain(columns).collect();
        let (rows, columns) = (rows.unwrap_or(1), columns.unwrap_or(1));
        let a = self.stretch(&a.reshaped(stacked(a_stack, rows, depth))?, &stacked(&stack, rows, depth))?;
        let b = self.stretch(&b.reshaped(stacked(b_stack, depth, columns))?, &stacked(&stack, depth, columns))?;

        let flip: Vec<_> = (0..stack.len()).chain([stack.len() + 1, stack.len()]).collect();
        let b = self.transpose(&b, &flip)?;
        if self.varies(&a) || !self.varies(&b) {
            self.apply_matrices(&b, &a)?.reshaped(shape)
        } else {
            let product = self.apply_matrices(&a, &b)?;
            self.transpose(&product, &flip)?.reshaped(shape)
        }
    }

    /// Each matrix of a stack, as `[outputs, inputs]`, times each row of its partner in another.
    fn apply_matrices(&mut self, matrices: &Cells, vectors: &Cells) -> Result<Cells> {
        let last = matrices.shape.len() - 1;
        let (outputs, inputs) = (matrices.shape[last - 1], matrices.shape[last]);
        if self.varies(vectors) && !self.varies(matrices) && self.graph.trainable.is_none() {
            let is_known = |cell: &Cell| match cell.source {
                Home::Stored(_) => true,
                Home::Node(node) => self.builder.graph.node(Value(node as usize)).trainable,
            };
            let advice = "export with constant folding";
            ensure!(matrices.cells.iter().all(is_known), "its matrix is computed from other weights; {advice}");
            self.adopt(matrices);
        }
        let mut products = Vec::new();
        let partners = vectors.cells.chunks(vectors.shape[last - 1] * inputs);
        for (matrix, vectors) in matrices.cells.chunks(outputs * inputs).zip(partners) {
            let tensor = self.matrix(matrix, [outputs, inputs])?;
            let fixed: Option<Vec<_>> = matrix.iter().map(|&cell| self.fixed(cell)).collect();
            for vector in vectors.chunks(inputs) {
                let vector = self.vector(vector)?;
                products.push(match (tensor, &fixed) {
                    (Some(tensor), _) => self.builder.linear(vector, tensor, None)?,
                    (None, Some(fixed)) => {
                        self.afford(&[fixed.len()])?;
                        self.builder.graph.push(Op::Project { input: vector, matrix: fixed.clone() })?
                    }
                    (None, None) => self.spell_out(matrix, vector)?,
                });
            }
        }
        self.products.extend(products.iter().map(|&product| (product, outputs)));
        self.of_nodes([&vectors.shape[..last], &[outputs]].concat(), &products)
    }

    /// A product with a matrix that depends on the point, or is a tensor's transpose. It
    /// is taken by rows or by columns, whichever takes fewer nodes.
    fn spell_out(&mut self, matrix: &[Cell], vector: Value) -> Result<Value> {
        let inputs = self.builder.width(vector);
        let column = |column| matrix.iter().skip(column).step_by(inputs).copied().collect::<Vec<_>>();
        let mut pieces =
            |cells: &[Cell]| self.vector(cells).map(|line| self.builder.graph.node(line).op.operands().len());
        let (of_row, of_column) = (pieces(&matrix[..inputs])?.max(1), pieces(&column(0))?.max(1));
        if inputs * of_column < matrix.len() / inputs * of_row {
            let columns = (0..inputs).map(|index| self.vector(&column(index))).collect::<Result<Vec<_>>>()?;
            let (graph, mut sum) = (&mut self.builder.graph, None);
            return columns.into_iter().enumerate().try_fold(vector, |_, (index, column)| {
                let weight = graph.slice(vector, index..index + 1)?;
                graph.multiply(column, weight).and_then(|term| graph.accumulate(&mut sum, term))
            });
        }
        let dots = matrix.chunks(inputs).map(|row| {
            let row = self.vector(row)?;
            let terms = self.builder.multiply(row, vector)?;
            self.builder.graph.reduce(Reduction::Sum, terms)
        });
        let dots = dots.collect::<Result<_>>()?;
        self.builder.graph.concat(dots)
    }
}

/// The first axis, and all the others as one.
fn as_matrix(array: &Cells) -> Result<Cells> {
    let rows = if array.shape.len() > 1 { array.shape[0] } else { 1 };
    array.reshaped(vec![rows, array.len() / rows.max(1)])
}
