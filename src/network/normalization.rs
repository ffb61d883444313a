//! Normalization layers. Each has a gain for each channel, which is the last axis, and all but one have a bias too.

use ndarray::Array1;

use super::nest::Nest;
use super::{Builder, Value};
use crate::error::{Result, ensure};

impl Builder {
    /// Layer normalization, with new tensors `name.weight` (the gain) and `name.bias`.
    pub fn layer_norm(
        &mut self,
        name: &str,
        input: Value,
        gain: &Array1<f64>,
        bias: &Array1<f64>,
        epsilon: f64,
    ) -> Result<Value> {
        let plain = self.graph.standardize(input, &self.lanes(input), epsilon)?;
        self.gain_and_bias(name, input, plain, gain, Some(bias))
    }

    /// x / √(mean of x² + ε), times a new tensor `name.weight`.
    pub fn rms_norm(&mut self, name: &str, input: Value, gain: &Array1<f64>, epsilon: f64) -> Result<Value> {
        let plain = self.graph.normalize_size(input, &self.lanes(input), epsilon)?;
        self.gain_and_bias(name, input, plain, gain, None)
    }

    /// Like layer normalization, but over all positions and each of so many groups of channels.
    pub fn group_norm(
        &mut self,
        name: &str,
        input: Value,
        groups: usize,
        [gain, bias]: [&Array1<f64>; 2],
        epsilon: f64,
    ) -> Result<Value> {
        let (grid, channels) = self.grid(input);
        ensure!(channels.is_multiple_of(groups), "{channels} channels do not make {groups} groups");
        let lanes = Nest::onto_middle(grid.iter().product(), groups, channels / groups);
        let plain = self.graph.standardize(input, &lanes, epsilon)?;
        self.gain_and_bias(name, input, plain, gain, Some(bias))
    }

    /// Batch normalization once training is over, when each channel's mean and variance are fixed.
    pub fn batch_norm(
        &mut self,
        name: &str,
        input: Value,
        [mean, variance]: [&Array1<f64>; 2],
        [gain, bias]: [&Array1<f64>; 2],
        epsilon: f64,
    ) -> Result<Value> {
        let (grid, channels) = self.grid(input);
        ensure!([mean.len(), variance.len()] == [channels; 2], "{name} needs statistics for {channels} channels");
        let (graph, lanes) = (&mut self.graph, Nest::onto_middle(grid.iter().product(), channels, 1));
        let (mean, deviation) = (graph.constant(mean.to_vec())?, graph.constant((variance + epsilon).sqrt().to_vec())?);
        let centred = graph.subtract_each(input, mean, &lanes)?;
        let plain = graph.divide_each(centred, deviation, &lanes)?;
        self.gain_and_bias(name, input, plain, gain, Some(bias))
    }

    /// `plain` is the normalized `input`.
    fn gain_and_bias(
        &mut self,
        name: &str,
        input: Value,
        plain: Value,
        gain: &Array1<f64>,
        bias: Option<&Array1<f64>>,
    ) -> Result<Value> {
        let (width, (_, channels)) = (self.width(input), self.grid(input));
        let mut repeated = |part: &str, values: &Array1<f64>| {
            ensure!(
                [1, channels].contains(&values.len()),
                "{name}.{part} has {} values for {channels} channels",
                values.len()
            );
            let own = self.parameter(&format!("{name}.{part}"), values)?;
            self.graph.repeat(own, width)
        };
        let (gain, bias) = (repeated("weight", gain)?, bias.map(|bias| repeated("bias", bias)).transpose()?);
        let scaled = self.graph.multiply(plain, gain)?;
        let result = bias.map_or(Ok(scaled), |bias| self.graph.add(scaled, bias))?;
        Ok(self.shaped(result, self.shape(input)))
    }
}
