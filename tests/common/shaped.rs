//! Random convolutional networks and transformers, and points for them.

use gradgram::ndarray::{Array2, ArrayD};
use gradgram::{Attention, Builder, Convolution, Function, Network, Pool, Result, Value, Window};

use super::Random;

pub struct Shaped {
    pub network: Network,
    /// If there is one, a point is some tokens and then their mask.
    pub vocabulary: Option<usize>,
}

impl Random {
    pub fn shaped(&mut self) -> Shaped {
        if self.count(2) == 1 { self.convolutional() } else { self.transformer() }.unwrap()
    }

    pub fn points_for(&mut self, shaped: &Shaped, count: usize) -> Array2<f64> {
        let width = shaped.network.inputs();
        let Some(vocabulary) = shaped.vocabulary else { return self.matrix(count, width, 1.5) };
        Array2::from_shape_fn((count, width), |(_, column)| match column.checked_sub(width / 2) {
            None => (self.count(vocabulary.min(7)) * (vocabulary / 7).max(1) - 1) as f64,
            Some(token) => f64::from(token == 0 || self.count(4) > 1),
        })
    }

    fn array(&mut self, shape: &[usize], fan_in: usize) -> ArrayD<f64> {
        ArrayD::from_shape_simple_fn(shape, || self.number(2.0 / (fan_in as f64).sqrt()))
    }

    pub fn convolutional(&mut self) -> Result<Shaped> {
        let mut shape = vec![self.pick(&[1, 2, 3, 8])];
        shape.extend((0..self.pick(&[1, 2, 2])).map(|_| 2 + self.count(7)));
        let (mut builder, input) = Builder::new(shape.iter().product())?;
        let image = builder.reshape(input, &shape)?;
        let mut value = builder.transpose(image, &Vec::from_iter((1..shape.len()).chain([0])))?;
        for layer in 0..self.count(3) {
            let name = layer.to_string();
            value = self.convolution(&mut builder, &name, value)?;
            value = self.normalization(&mut builder, &format!("{name}.norm"), value)?;
            value = builder.apply(self.pick(&[Function::Tanh, Function::Gelu, Function::LeakyRelu(0.2)]), value)?;
            value = self.pooling(&mut builder, value)?;
        }
        let flat = builder.reshape(value, &[builder.width(value)])?;
        let outputs = self.pick(&[1, 2, 3]);
        let output = if self.count(4) == 1 {
            self.ensemble(&mut builder, flat, outputs)
        } else {
            self.along(&mut builder, "last", flat, outputs)
        }?;
        Ok(Shaped { network: builder.finish(output)?, vocabulary: None })
    }

    fn convolution(&mut self, builder: &mut Builder, name: &str, input: Value) -> Result<Value> {
        let shape = builder.shape(input);
        let (&channels, grid) = shape.split_last().unwrap();
        let shortest = *grid.iter().min().unwrap();
        let groups =
            self.pick(&Vec::from_iter([1, 1, 1, 2, channels].into_iter().filter(|groups| channels % groups == 0)));
        let (inputs, outputs) =
            (channels / groups, self.pick(if groups > 2 { &[1, 2] } else { &[1, 2, 5, 8, 16, 26] }));
        let (transposed, dilation) = (shortest < 5 && self.count(3) == 1, self.pick(&[1, 1, 2]));
        let size = self.count(3.min((shortest + 1).div_ceil(dilation)));
        let extent = (size - 1) * dilation + 1;
        let padding = if extent > shortest { extent / 2 } else { self.pick(&[0, (extent - 1) / 2]) };
        let mut filters = if transposed { vec![channels, outputs] } else { vec![groups * outputs, inputs] };
        filters.extend(grid.iter().map(|_| size));
        let (filters, bias) =
            (self.array(&filters, inputs * size.pow(grid.len() as u32)), self.vector(groups * outputs, 0.5));
        let options = Convolution {
            stride: self.pick(&[1, 1, 2, 3]),
            padding: padding.min((extent - 1) / 2).max(usize::from(!transposed) * padding),
            dilation,
            groups,
            transposed,
        };
        builder.convolution(name, input, filters.view(), (self.count(3) > 1).then_some(&bias), options)
    }

    fn normalization(&mut self, builder: &mut Builder, name: &str, input: Value) -> Result<Value> {
        let channels = *builder.shape(input).last().unwrap();
        let [gain, bias, mean, spread] = [(); 4].map(|()| self.vector(channels, 1.0));
        match self.count(6) {
            1 => builder.batch_norm(name, input, [&mean, &(spread + 1.5)], [&gain, &bias], 1e-5),
            2 => builder.group_norm(name, input, 2 - channels % 2, [&gain, &bias], 0.1),
            3 if channels > 2 => builder.layer_norm(name, input, &gain, &bias, 0.1),
            4 => builder.rms_norm(name, input, &gain, 0.1),
            _ => Ok(input),
        }
    }

    fn pooling(&mut self, builder: &mut Builder, input: Value) -> Result<Value> {
        let (shape, pool) = (builder.shape(input), self.pick(&[Pool::Max, Pool::Average]));
        let grid = &shape[..shape.len() - 1];
        let size = self.count(3.min(*grid.iter().min().unwrap()));
        match self.count(4) {
            1 => builder.pool(input, pool, Window::new(size).strided(self.count(2)).padded(self.pick(&[0, size / 2]))),
            2 => builder.adaptive_pool(input, pool, &Vec::from_iter(grid.iter().map(|&length| self.count(length)))),
            _ => Ok(input),
        }
    }

    /// A dense layer along the last axis.
    fn along(&mut self, builder: &mut Builder, name: &str, input: Value, outputs: usize) -> Result<Value> {
        let inputs = *builder.shape(input).last().unwrap();
        builder.dense(
            name,
            input,
            &self.matrix(outputs, inputs, 2.0 / (inputs as f64).sqrt()),
            Some(&self.vector(outputs, 0.5)),
        )
    }

    fn ensemble(&mut self, builder: &mut Builder, mut value: Value, members: usize) -> Result<Value> {
        for (layer, outputs) in [40, 30, 1].into_iter().enumerate() {
            let inputs = *builder.shape(value).last().unwrap();
            let weight = builder
                .tensor(&format!("members.{layer}.weight"), self.array(&[members, outputs, inputs], inputs).view())?;
            let bias = builder.tensor(&format!("members.{layer}.bias"), self.array(&[members, outputs], 9).view())?;
            value = builder.linear(value, weight, Some(bias))?;
            value = builder.apply(Function::Tanh, value)?;
        }
        Ok(value)
    }

    fn transformer(&mut self) -> Result<Shaped> {
        let (length, heads, vocabulary) = (self.pick(&[1, 2, 3, 9]), self.count(3), self.pick(&[3, 11, 600]));
        let width = heads * self.pick(&[2, 5, 16]);
        let (mut builder, input) = Builder::new(2 * length)?;
        let (tokens, mask) = (builder.slice(input, 0..length)?, builder.slice(input, length..2 * length)?);
        let words = builder.tensor("words", self.array(&[vocabulary, width], 4).view())?;
        let (embedded, places) =
            (builder.embedding(words, tokens)?, builder.parameter("places", &self.vector((length + 2) * width, 1.0))?);
        let places = builder.slice(places, width..(length + 1) * width)?;
        let mut value = builder.add(embedded, places)?;
        for block in 0..self.count(2) {
            let normal = self.normalization(&mut builder, &format!("{block}.norm"), value)?;
            let [queries, keys, values] =
                ["q", "k", "v"].map(|name| self.along(&mut builder, &format!("{block}.{name}"), normal, width));
            let options = Attention { heads, causal: self.count(2) == 1, mask: (self.count(2) == 1).then_some(mask) };
            let mixed = builder.attention([queries?, keys?, values?], options)?;
            value = builder.add(value, mixed)?;
            let hidden = self.along(&mut builder, &format!("{block}.up"), value, 2 * width)?;
            let hidden = builder.apply(Function::Gelu, hidden)?;
            let change = self.along(&mut builder, &format!("{block}.down"), hidden, width)?;
            value = builder.add(value, change)?;
        }
        let token = self.count(length) - 1;
        let read = match self.count(3) {
            1 => builder.adaptive_pool(value, Pool::Average, &[1])?,
            _ => builder.slice(value, token * width..(token + 1) * width)?,
        };
        let output = match self.count(2) {
            1 if vocabulary < 20 => builder.linear(read, words, None)?,
            _ => self.along(&mut builder, "last", read, 2)?,
        };
        Ok(Shaped { network: builder.finish(output)?, vocabulary: Some(vocabulary) })
    }
}
