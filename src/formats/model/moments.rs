//! How far PyTorch's Adam, AdamW and RMSprop move each parameter for a unit of its gradient.

use ndarray::ArrayD;

use crate::error::Result;

/// What an adaptive optimizer knows of one tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Moments {
    /// v: each gradient's mean square, as the optimizer divides by it.
    pub(crate) squares: ArrayD<f64>,
    rate: f64,
    epsilon: f64,
    /// Whether ε is added before the root is taken, as in TensorFlow's RMSprop.
    pub(crate) is_epsilon_inside: bool,
}

impl Moments {
    /// From a torch optimizer, live or saved. `entry` gives the numbers under a key of the tensor's state
    /// or of its group's settings, such as `exp_avg_sq` or `lr`. `None` for another kind of optimizer.
    pub fn from_torch(mut entry: impl FnMut(&str) -> Result<Option<ArrayD<f64>>>) -> Result<Option<Self>> {
        let mut number = |key, place| entry(key).map(|array| array?.into_iter().nth(place));
        let (Some(rate), Some(epsilon)) = (number("lr", 0)?, number("eps", 0)?) else { return Ok(None) };
        let squares = if let (Some(decay), Some(steps)) = (number("betas", 1)?, number("step", 0)?) {
            // AMSGrad divides by the greatest mean square so far. Adam corrects either for its start at 0.
            let squares = match entry("max_exp_avg_sq")? {
                None => entry("exp_avg_sq")?,
                greatest => greatest,
            };
            squares.map(|squares| squares / (1.0 - decay.powf(steps.max(1.0))))
        } else if number("alpha", 0)?.is_some() {
            // Centred RMSprop divides by the variance.
            match (entry("square_avg")?, entry("grad_avg")?) {
                (Some(squares), Some(means)) if squares.shape() == means.shape() => Some(squares - means.pow2()),
                (squares, _) => squares,
            }
        } else {
            None
        };
        Ok(squares.map(|squares| Self { squares, rate, epsilon, is_epsilon_inside: false }))
    }

    /// Whether a schedule has run all the rates down to 0, or just below.
    pub fn have_run_out<'a>(all: impl IntoIterator<Item = &'a Self>) -> bool {
        all.into_iter().all(|moments| moments.rate <= 0.0)
    }

    /// rate / (√v + ε) for each parameter, or 0 for one that never had a gradient. If the rates
    /// [`have_run_out`](Self::have_run_out), 1 stands in for them, since the ratios still hold.
    pub fn step_sizes(&self, have_run_out: bool) -> ArrayD<f64> {
        let rate = if have_run_out { 1.0 } else { self.rate.max(0.0) };
        self.squares.mapv(|square| match self.is_epsilon_inside {
            _ if square <= 0.0 => 0.0,
            true => rate / (square + self.epsilon).sqrt(),
            false => rate / (square.sqrt() + self.epsilon),
        })
    }
}
