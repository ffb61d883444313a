//! Matrix products: dense layers, ensembles of them, and attention's products of two values.

use std::cmp::Reverse;

use crate::error::{Result, ensure};
use crate::network::Value;
use crate::network::graph::Op;
use crate::network::nest::{Axis, LEFT, Nest, RIGHT};
use crate::operators::call::Call;
use crate::operators::cells::{Cells, common_shape};
use crate::operators::lowering::Lowering;

impl<'a> Lowering<'a> {
    pub fn dense(&mut self, call: &Call<'a>) -> Result<Option<Cells>> {
        match call.operator() {
            "MatMul" => self.matmul(call.operand(0)?, call.operand(1)?),
            "Gemm" => self.gemm(call),
            "Einsum" => self.einsum(call),
            "Attention" => self.attention(call),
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
        self.with_bias(call, product, call.optional(2).cloned(), call.number("beta").unwrap_or(1.0))
    }

    /// The dot products of the two arrays' slices along their first axes.
    pub fn rows_times_rows(&mut self, x: &Cells, weights: &Cells) -> Result<Cells> {
        let weights = self.transpose(&as_matrix(weights)?, &[1, 0])?;
        self.matmul(&as_matrix(x)?, &weights)
    }

    /// Adds `factor` times the bias, if there is one.
    pub fn with_bias(&mut self, call: &Call, product: Cells, bias: Option<Cells>, factor: f64) -> Result<Cells> {
        let Some(bias) = bias.filter(|bias| factor != 0.0 && !self.is_filler(bias, 0.0)) else { return Ok(product) };
        self.adopt(&bias);
        let bias = self.times(call, bias, factor)?;
        self.compute(call, "Add", &[product, bias])
    }

    pub fn times(&mut self, call: &Call, array: Cells, factor: f64) -> Result<Cells> {
        if factor == 1.0 {
            return Ok(array);
        }
        let factor = self.scalar(factor)?;
        self.compute(call, "Mul", &[array, factor])
    }

    /// NumPy's `matmul`.
    pub fn matmul(&mut self, a: &Cells, b: &Cells) -> Result<Cells> {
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
        let shape: Vec<_> = stack.iter().copied().chain(rows).chain(columns).collect();
        let stacked = |own: &[usize], rows: Option<usize>, columns: Option<usize>| {
            [&vec![1; stack.len() - own.len()], own, &[rows.unwrap_or(1), columns.unwrap_or(1)]].concat()
        };
        let (a, b) =
            (a.reshaped(stacked(a_stack, rows, Some(depth)))?, b.reshaped(stacked(b_stack, Some(depth), columns))?);

        let flip: Vec<_> = (0..stack.len()).chain([stack.len() + 1, stack.len()]).collect();
        let b = self.transpose(&b, &flip)?;
        if self.varies(&a) || !self.varies(&b) {
            self.apply_matrices(&b, &a)?.reshaped(shape)
        } else {
            let product = self.apply_matrices(&a, &b)?;
            self.transpose(&product, &flip)?.reshaped(shape)
        }
    }

    /// Each matrix of a stack, as `[outputs, inputs]`, times each row of its partner in another. Either stack may be repeated.
    fn apply_matrices(&mut self, matrices: &Cells, vectors: &Cells) -> Result<Cells> {
        let last = matrices.shape.len() - 1;
        let (outputs, inputs) = (matrices.shape[last - 1], matrices.shape[last]);
        self.adopt_weights(matrices, vectors)?;
        if matrices.len() == outputs * inputs {
            self.place_matrix(&matrices.cells, [outputs, inputs])?;
        }
        let mut shape = Vec::from_iter((0..last - 1).map(|axis| matrices.shape[axis].max(vectors.shape[axis])));
        shape.extend([vectors.shape[last - 1], outputs]);
        self.afford(&shape)?;

        let mut in_place = true;
        let (matrices, vectors, nest, order) = loop {
            let (matrices, vectors) = (self.strided(matrices, in_place)?, self.strided(vectors, in_place)?);
            // The results lie in the order of their vectors, so that tokens stay outermost.
            let mut order = Vec::from_iter(0..=last);
            order[..last].sort_by_key(|&axis| Reverse(vectors.strides[axis]));
            let (mut axes, mut size) =
                (vec![Axis::even(inputs, [matrices.strides[last], vectors.strides[last], 0])], 1);
            for &axis in order.iter().rev() {
                let [of_matrix, of_vector] = match last - axis {
                    0 => [matrices.strides[last - 1], 0],
                    1 => [0, vectors.strides[axis]],
                    _ => [matrices.strides[axis], vectors.strides[axis]],
                };
                axes.push(Axis::even(shape[axis], [of_matrix, of_vector, size]));
                size *= shape[axis];
            }
            let sizes = [self.builder.width(matrices.node), self.builder.width(vectors.node), size];
            let nest = Nest::new(sizes, [matrices.start, vectors.start, 0], axes);
            // Rows that overlap, as a sliding window's do, are copied apart.
            if !std::mem::take(&mut in_place) || (nest.is_unambiguous(LEFT) && nest.is_unambiguous(RIGHT)) {
                break (matrices.node, vectors.node, nest, order);
            }
        };
        let product = self.product(matrices, vectors, nest)?;
        self.products.insert(product, outputs);
        let lying = self.of_layer(order.iter().map(|&axis| shape[axis]).collect(), product)?;
        let mut back = Vec::from_iter(0..=last);
        back.sort_by_key(|&axis| order[axis]);
        self.transpose(&lying, &back)
    }

    /// The product of two nodes under a nest. Where the first is a tensor, it is a layer.
    pub fn product(&mut self, left: Value, right: Value, nest: Nest) -> Result<Value> {
        let graph = &mut self.builder.graph;
        let [left_part, right_part] = [LEFT, RIGHT].map(|array| nest.span(array));
        let (nest, input) = (nest.within(RIGHT, &right_part), graph.part(right, right_part)?);
        if let Op::Parameter(weight) = graph.node(left).op {
            return graph.push(Op::Linear { input, weight, bias: None, nest });
        }
        let (nest, left) = (nest.within(LEFT, &left_part), graph.part(left, left_part)?);
        graph.contract(left, input, nest)
    }
}

/// The first axis, and all the others as one.
fn as_matrix(array: &Cells) -> Result<Cells> {
    let rows = if array.shape.len() > 1 { array.shape[0] } else { 1 };
    array.reshaped(vec![rows, array.len() / rows.max(1)])
}
