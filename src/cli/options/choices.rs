//! The words by which the library's enums are chosen, and their help.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::classify::FeatureKind;
use crate::formats::Header;
use crate::{Backend, Damping, Measure, Method};

macro_rules! choices {
    ($($kind:ident { $($variant:ident => $word:literal: $help:literal,)+ })+) => {$(
        impl ValueEnum for $kind {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(match self {
                    $(Self::$variant => PossibleValue::new($word).help($help)),+
                })
            }
        }
    )+};
}

choices! {
    Backend {
        Auto => "auto": "A hardware GPU if the job repays its start-up, otherwise the CPU",
        Gpu => "gpu": "The best graphics adapter, even a software one, in float32",
        Cpu => "cpu": "All cores, in float32",
        Reference => "reference": "Plain float64 loops that check the other two; slow",
    }
    Measure {
        Interference => "interference": "g′·g″ / |g′|²: the change at x″ for each unit of change at x′",
        Kernel => "kernel": "g′·g″: the empirical neural tangent kernel",
        Cosine => "cosine": "g′·g″ / (|g′| |g″|)",
    }
    Method {
        Backprop => "backprop": "Gradient descent on each sample's error",
        Localizing => "localizing": "Backprop, and descent on the interference between random pairs of points (Eq. 11)",
        LeastInterference => "least-interference": "The correction that least disturbs the outputs where the stream has been",
    }
    Damping {
        Moller => "moller": "Møller's rule, from a start that suits the objective's scale",
        Nbis => "nbis": "From 0.01, halved after a good step and quadrupled after a poor one, as in NBIS",
    }
    FeatureKind {
        Kl => "kl": "Karhunen–Loève: the directions of greatest variance, for inputs that share a unit",
        Upright => "upright": "The same for images, after each is centred and sheared upright",
        Standard => "standard": "Each input, scaled to the same spread",
        Log => "log": "The same after a signed logarithm about its median, for inputs with long tails",
        Raw => "raw": "The inputs as they are",
    }
    Header {
        Yes => "yes": "It does",
        No => "no": "It is data",
    }
}
