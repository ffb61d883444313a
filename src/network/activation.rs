//! What may follow a network's last layer.

use std::fmt;
use std::str::FromStr;

use super::{Builder, Function, Value};
use crate::error::{Error, Result, invalid};

/// A layer without parameters, as users name it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// Nothing: a linear output.
    Identity,
    /// An elementwise function.
    Function(Function),
    /// Probabilities.
    Softmax,
    /// Their logarithms.
    LogSoftmax,
}

impl Builder {
    /// Applies an activation of any kind.
    pub fn activate(&mut self, activation: Activation, input: Value) -> Result<Value> {
        match activation {
            Activation::Identity => Ok(input),
            Activation::Function(function) => self.apply(function, input),
            Activation::Softmax => self.softmax(input),
            Activation::LogSoftmax => self.log_softmax(input),
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identity => f.write_str("identity"),
            Self::Function(function) => function.fmt(f),
            Self::Softmax => f.write_str("softmax"),
            Self::LogSoftmax => f.write_str("log-softmax"),
        }
    }
}

/// Reads `identity` or `linear`, `softmax`, `log-softmax`, `exp`, or a [`Function`]'s name.
impl FromStr for Activation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.to_lowercase().replace(['-', '_'], "").as_str() {
            "identity" | "linear" | "none" => Self::Identity,
            "softmax" => Self::Softmax,
            "logsoftmax" => Self::LogSoftmax,
            "exp" => Self::Function(Function::Exp),
            _ => Self::Function(
                text.parse().map_err(|error| invalid!("{error}; or softmax, log-softmax, exp or identity"))?,
            ),
        })
    }
}
