//! The elementwise functions in f64.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, TAU};

use crate::network::Function;

/// The function's value, slope and curvature at `z`.
///
/// Slopes come from `z`, never from the value: 1 − tanh² z has no correct digit in a saturated unit.
#[inline(always)]
pub(super) fn derivatives(function: Function, z: f64) -> [f64; 3] {
    match function {
        Function::Sigmoid => sigmoid(z),
        Function::Tanh => {
            let [_, slope, curvature] = sigmoid(2.0 * z);
            [z.tanh(), 4.0 * slope, 8.0 * curvature]
        }
        Function::Relu | Function::LeakyRelu(_) | Function::Elu(_) if z > 0.0 => [z, 1.0, 0.0],
        Function::Relu => [0.0 * z, 0.0, 0.0],
        Function::LeakyRelu(slope) => [slope * z, slope, 0.0],
        Function::Elu(alpha) => [alpha * z.exp_m1(), alpha * z.exp(), alpha * z.exp()],
        Function::Gelu => {
            let density = (-0.5 * z * z).exp() / TAU.sqrt();
            gated(z, [0.5 * libm::erfc(-z * FRAC_1_SQRT_2), density, -z * density])
        }
        Function::GeluTanh => {
            // ½(1 + tanh(u/2)) is the sigmoid of u.
            let (linear, cubic) = (4.0 / TAU.sqrt(), 0.044715 * 4.0 / TAU.sqrt());
            let [gate, slope, curvature] = sigmoid(z * (linear + cubic * z * z));
            let rate = linear + 3.0 * cubic * z * z;
            gated(z, [gate, slope * rate, curvature * rate * rate + slope * 6.0 * cubic * z])
        }
        Function::Silu => gated(z, sigmoid(z)),
        Function::Softplus => {
            let [slope, curvature, _] = sigmoid(z);
            [z.max(0.0) + (-z.abs()).exp().ln_1p(), slope, curvature]
        }
        Function::Sin => [z.sin(), z.cos(), -z.sin()],
        Function::ScaledSin(omega) => {
            let (sin, cos) = (omega * z).sin_cos();
            [sin, omega * cos, -omega * omega * sin]
        }
        Function::RaisedSin => [0.5 + 0.5 * z.sin(), 0.5 * z.cos(), -0.5 * z.sin()],
        Function::Exp => [z.exp(); 3],
        Function::Log => [z.ln(), z.recip(), -(z * z).recip()],
        Function::Reciprocal => {
            let r = if z.abs() < f64::MIN_POSITIVE { 0.0 } else { z.recip() };
            [r, -r * r, 2.0 * r * r * r]
        }
        Function::Sqrt => {
            let r = if z == 0.0 { 0.0 } else { z.sqrt().recip() };
            [z.sqrt(), 0.5 * r, -0.25 * r * r * r]
        }
        Function::Erf => {
            let slope = FRAC_2_SQRT_PI * (-z * z).exp();
            [libm::erf(z), slope, -2.0 * z * slope]
        }
        Function::Step => [f64::from(z > 0.0), 0.0, 0.0],
        Function::Trunc => [z.trunc(), 0.0, 0.0],
    }
}

#[inline(always)]
fn sigmoid(z: f64) -> [f64; 3] {
    let e = (-z.abs()).exp();
    let high = 1.0 / (1.0 + e);
    let low = e * high;
    let (value, complement) = if z > 0.0 { (high, low) } else { (low, high) };
    [value, high * low, high * low * (complement - value)]
}

/// z times a gate, by the product rule.
#[inline(always)]
fn gated(z: f64, [gate, slope, curvature]: [f64; 3]) -> [f64; 3] {
    [z * gate, gate + z * slope, 2.0 * slope + z * curvature]
}
