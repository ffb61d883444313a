//! The elementwise functions that a network may apply.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, invalid};

/// An elementwise function. Every backend knows its value and its first two derivatives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Function {
    /// 1 / (1 + e⁻ᶻ), the logistic function.
    Sigmoid,
    /// tanh z.
    Tanh,
    /// max(z, 0). Its slope at 0 is 0, as in PyTorch.
    Relu,
    /// z above 0, and this slope times z below.
    LeakyRelu(f64),
    /// z above 0, and this α times eᶻ − 1 below.
    Elu(f64),
    /// z Φ(z), where Φ is the normal distribution function.
    Gelu,
    /// GELU's tanh approximation.
    GeluTanh,
    /// z times the sigmoid of z.
    Silu,
    /// ln(1 + eᶻ).
    Softplus,
    /// sin z.
    Sin,
    /// sin ωz, with this ω. SIREN's is 30.
    ScaledSin(f64),
    /// ½(1 + sin z), the unit of Wilson, Blue and Omidvar's Eq. 18.
    RaisedSin,
    /// eᶻ.
    Exp,
    /// ln z, for z above 0.
    Log,
    /// 1 / z, or 0 where z is too small to invert.
    Reciprocal,
    /// √z. Its derivatives at 0 are taken as 0.
    Sqrt,
    /// The error function.
    Erf,
    /// 1 above 0, and otherwise 0. No derivative flows through it.
    Step,
    /// z rounded toward 0. No derivative flows through it.
    Trunc,
}

impl Function {
    /// The functions that serve as activations, with PyTorch's default constants.
    pub const ACTIVATIONS: [Self; 11] = [
        Self::Relu,
        Self::Tanh,
        Self::Sigmoid,
        Self::LeakyRelu(0.01),
        Self::Elu(1.0),
        Self::Gelu,
        Self::GeluTanh,
        Self::Silu,
        Self::Softplus,
        Self::Sin,
        Self::RaisedSin,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Sigmoid => "sigmoid",
            Self::Tanh => "tanh",
            Self::Relu => "relu",
            Self::LeakyRelu(_) => "leaky-relu",
            Self::Elu(_) => "elu",
            Self::Gelu => "gelu",
            Self::GeluTanh => "gelu-tanh",
            Self::Silu => "silu",
            Self::Softplus => "softplus",
            Self::Sin | Self::ScaledSin(_) => "sin",
            Self::RaisedSin => "raised-sin",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Reciprocal => "reciprocal",
            Self::Sqrt => "sqrt",
            Self::Erf => "erf",
            Self::Step => "step",
            Self::Trunc => "trunc",
        }
    }

    /// The constant of a leaky ReLU, an ELU or a scaled sine.
    pub(crate) fn constant(self) -> Option<f64> {
        match self {
            Self::LeakyRelu(constant) | Self::Elu(constant) | Self::ScaledSin(constant) => Some(constant),
            _ => None,
        }
    }

    /// The activations' names, for messages.
    pub(crate) fn choices() -> String {
        Self::ACTIVATIONS.map(Self::name).join(", ")
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.constant().map_or(Ok(()), |constant| write!(f, ":{constant}"))
    }
}

/// Reads an activation's name, in any letter case and with or without dashes: `tanh`,
/// `LeakyReLU`, `leaky-relu:0.2`.
impl FromStr for Function {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let (name, constant) = text.split_once(':').map_or((text, None), |(name, constant)| (name, Some(constant)));
        let function = match plain(name).as_str() {
            "logistic" => Some(Self::Sigmoid),
            "swish" => Some(Self::Silu),
            "sine" => Some(Self::Sin),
            name => Self::ACTIVATIONS.into_iter().find(|function| plain(function.name()) == name),
        };
        match (function, constant.map(str::parse::<f64>)) {
            (Some(function), None) => Ok(function),
            (Some(Self::LeakyRelu(_)), Some(Ok(slope))) if slope.is_finite() => Ok(Self::LeakyRelu(slope)),
            (Some(Self::Elu(_)), Some(Ok(alpha))) if alpha.is_finite() => Ok(Self::Elu(alpha)),
            (Some(Self::Sin), Some(Ok(omega))) if omega.is_finite() => Ok(Self::ScaledSin(omega)),
            _ => Err(invalid!(
                "'{text}' is not an activation; choose from {}, or give a constant as in leaky-relu:0.2, elu:1.5 and sin:30",
                Self::choices()
            )),
        }
    }
}
