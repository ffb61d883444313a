//! The elementwise functions in f32, free of branches and calls so that their loops vectorize.
//!
//! Each gives its value, slope and curvature; the compiler drops those that are not used.

use std::f32::consts::{FRAC_1_PI, FRAC_2_SQRT_PI, LN_2, LOG2_E, SQRT_2};
use std::iter::zip;

use fearless_simd::prelude::*;

use crate::compile::step::Function;

/// Writes the function's derivative of order `ORDER` at each input.
#[inline(always)]
pub(super) fn apply<S: Simd, const ORDER: usize>(function: Function, input: &[f32], out: &mut [f32]) {
    macro_rules! each {
        ($z:ident => $derivatives:expr) => {
            for (out, &$z) in zip(out, input) {
                *out = $derivatives[ORDER];
            }
        };
    }
    match function {
        Function::Sigmoid => each!(z => sigmoid::<S>(z)),
        Function::Tanh => each!(z => tanh::<S>(z)),
        Function::Relu => each!(z => leaky_relu(z, 0.0)),
        Function::LeakyRelu(slope) => each!(z => leaky_relu(z, slope as f32)),
        Function::Elu(alpha) => each!(z => elu::<S>(z, alpha as f32)),
        Function::Gelu => each!(z => gelu::<S>(z)),
        Function::GeluTanh => each!(z => gelu_tanh::<S>(z)),
        Function::Silu => each!(z => gated(z, sigmoid::<S>(z))),
        Function::Softplus => each!(z => softplus::<S>(z)),
        Function::Sin => each!(z => sine::<S>(z, 0.0, 1.0)),
        Function::ScaledSin(omega) => each!(z => scaled_sine::<S>(z, omega as f32)),
        Function::RaisedSin => each!(z => sine::<S>(z, 0.5, 0.5)),
        Function::Exp => each!(z => [exp::<S>(z); 3]),
        Function::Log => each!(z => log::<S>(z)),
        Function::Reciprocal => each!(z => reciprocal(z)),
        Function::Sqrt => each!(z => sqrt(z)),
        Function::Erf => each!(z => erf::<S>(z)),
        Function::Step => each!(z => [f32::from(z > 0.0), 0.0, 0.0]),
        Function::Trunc => each!(z => [z.trunc(), 0.0, 0.0]),
    }
}

/// Adding this rounds a small number to a whole one, which is left in the low bits.
const ROUND: f32 = 12_582_912.0;

/// Coefficients run from the constant term up.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    // Without the instruction, `mul_add` is a slow call.
    let fused = S::f32s::LEN >= 8 || cfg!(target_arch = "aarch64");
    let mut sum = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        sum = if fused { sum.mul_add(x, coefficients[power]) } else { sum * x + coefficients[power] };
    }
    sum
}

/// eᶻ as 2ᵏ (1 + m), returned as 2ᵏ and m.
#[inline(always)]
fn exp_parts<S: Simd>(z: f32) -> (f32, f32) {
    let z = z.clamp(-88.0, 89.0);
    let shifted = z * LOG2_E + ROUND;
    let k = shifted - ROUND;
    // ln 2 in two parts, the first so short that its product with k is exact.
    let r = z - k * (355.0 / 512.0) + k * 2.121_944_4e-4;
    let series = polynomial::<S, _>(r, [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0]);
    (f32::from_bits(shifted.to_bits().wrapping_add(127) << 23), r * series)
}

#[inline(always)]
fn exp<S: Simd>(z: f32) -> f32 {
    let (power, rest) = exp_parts::<S>(z);
    power * (1.0 + rest)
}

/// eᶻ for z up to 0, to 3e-6 of itself or 1e-37: enough for a sum whose largest term is 1, and half the work.
#[inline(always)]
pub(crate) fn falling<S: Simd>(z: f32) -> f32 {
    let x = if z > -85.0 { z } else { -85.0 } * LOG2_E;
    let shifted = x + ROUND;
    let series =
        polynomial::<S, _>(x - (shifted - ROUND), [1.0, 0.693_124_2, 0.240_240_99, 0.055_906_43, 0.009_582_854]);
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[inline(always)]
fn exp_m1<S: Simd>(z: f32) -> f32 {
    let (power, rest) = exp_parts::<S>(z);
    power * rest + (power - 1.0)
}

#[inline(always)]
fn sigmoid<S: Simd>(z: f32) -> [f32; 3] {
    let e = exp::<S>(-z.abs());
    let high = 1.0 / (1.0 + e);
    let low = e * high;
    let (value, complement) = if z > 0.0 { (high, low) } else { (low, high) };
    [value, high * low, high * low * (complement - value)]
}

#[inline(always)]
fn tanh<S: Simd>(z: f32) -> [f32; 3] {
    let m = exp_m1::<S>(-2.0 * z.abs());
    let (value, slope) = ((m / (2.0 + m)).copysign(z), 4.0 * sigmoid::<S>(2.0 * z)[1]);
    [value, slope, -2.0 * value * slope]
}

#[inline(always)]
fn leaky_relu(z: f32, leak: f32) -> [f32; 3] {
    let slope = if z > 0.0 { 1.0 } else { leak };
    [slope * z, slope, 0.0]
}

#[inline(always)]
fn elu<S: Simd>(z: f32, alpha: f32) -> [f32; 3] {
    let (value, slope) = (alpha * exp_m1::<S>(z), alpha * exp::<S>(z));
    if z > 0.0 { [z, 1.0, 0.0] } else { [value, slope, slope] }
}

/// z times a gate, by the product rule.
#[inline(always)]
fn gated(z: f32, [gate, slope, curvature]: [f32; 3]) -> [f32; 3] {
    [z * gate, gate + z * slope, 2.0 * slope + z * curvature]
}

/// The normal distribution's tail beyond |z|, over its density there. It is fitted by least squares
/// for |z| up to 15, to a relative 2e-7.
#[inline(always)]
fn mills_ratio<S: Simd>(z: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.25 * z.abs());
    let fit = [
        0.250_139_42,
        0.247_221_34,
        0.257_999_57,
        0.091_004_685,
        0.484_618_25,
        -0.483_200_22,
        0.711_768_03,
        -0.367_245_6,
        0.061_008_442,
    ];
    t * polynomial::<S, _>(t, fit)
}

#[inline(always)]
fn erf<S: Simd>(z: f32) -> [f32; 3] {
    let slope = FRAC_2_SQRT_PI * exp::<S>(-z * z);
    // Near 0, one less the tails would cancel.
    let series = [1.0, 2.0 / 3.0, 4.0 / 15.0, 8.0 / 105.0, 16.0 / 945.0, 32.0 / 10_395.0, 64.0 / 135_135.0];
    let near = slope * z * polynomial::<S, _>(z * z, series);
    let far = (1.0 - slope * mills_ratio::<S>(SQRT_2 * z) / SQRT_2).copysign(z);
    [if z.abs() < 0.5 { near } else { far }, slope, -2.0 * z * slope]
}

#[inline(always)]
fn gelu<S: Simd>(z: f32) -> [f32; 3] {
    let density = 0.398_942_3 * exp::<S>(-0.5 * z * z);
    let tail = density * mills_ratio::<S>(z);
    gated(z, [if z > 0.0 { 1.0 - tail } else { tail }, density, -z * density])
}

#[inline(always)]
fn gelu_tanh<S: Simd>(z: f32) -> [f32; 3] {
    let (linear, cubic) = (1.595_769_2, 0.071_354_814);
    let near = z.clamp(-20.0, 20.0);
    let [gate, slope, curvature] = sigmoid::<S>(near * (linear + cubic * near * near));
    let rate = linear + 3.0 * cubic * near * near;
    gated(z, [gate, slope * rate, curvature * rate * rate + slope * 6.0 * cubic * near])
}

#[inline(always)]
fn softplus<S: Simd>(z: f32) -> [f32; 3] {
    let [slope, curvature, _] = sigmoid::<S>(z);
    [z.max(0.0) + log_1p::<S>(exp::<S>(-z.abs())), slope, curvature]
}

/// ln(1 + e), for e from 0 to 1, as 2 artanh(s), where s is at most 1/3.
#[inline(always)]
fn log_1p<S: Simd>(e: f32) -> f32 {
    let s = e / (2.0 + e);
    2.0 * s * polynomial::<S, _>(s * s, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0])
}

#[inline(always)]
fn log<S: Simd>(z: f32) -> [f32; 3] {
    let (exponent, mantissa) =
        ((z.to_bits() >> 23) as i32 - 127, f32::from_bits(z.to_bits() & 0x7f_ffff | 1.0_f32.to_bits()));
    let value = exponent as f32 * LN_2 + log_1p::<S>(mantissa - 1.0);
    [if z > 0.0 && z <= f32::MAX { value } else { f32::NAN }, 1.0 / z, -1.0 / (z * z)]
}

/// `centre` + `amplitude` sin z.
#[inline(always)]
fn sine<S: Simd>(z: f32, centre: f32, amplitude: f32) -> [f32; 3] {
    let shifted = z * FRAC_1_PI + ROUND;
    let k = shifted - ROUND;
    // π in three parts, the first two so short that their products with k are exact.
    let r = (z - k * 3.140_625 - k * (2029.0 / 2_097_152.0) - k * 1.509_958e-7).clamp(-2.0, 2.0);
    let signed = f32::from_bits(amplitude.to_bits() ^ (shifted.to_bits() << 31));
    let odd = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0, 1.0 / 6.227_021e9];
    let even = [1.0, -1.0 / 2.0, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -1.0 / 3_628_800.0, 1.0 / 4.790_016e8];
    let (sin, cos) = (signed * r * polynomial::<S, _>(r * r, odd), signed * polynomial::<S, _>(r * r, even));
    [centre + sin, cos, -sin]
}

#[inline(always)]
fn scaled_sine<S: Simd>(z: f32, omega: f32) -> [f32; 3] {
    let [value, slope, curvature] = sine::<S>(omega * z, 0.0, 1.0);
    [value, omega * slope, omega * omega * curvature]
}

#[inline(always)]
fn reciprocal(z: f32) -> [f32; 3] {
    let r = if z.abs() < f32::MIN_POSITIVE { 0.0 } else { 1.0 / z };
    [r, -r * r, 2.0 * r * r * r]
}

#[inline(always)]
fn sqrt(z: f32) -> [f32; 3] {
    let root = z.sqrt();
    let [r, ..] = reciprocal(root);
    [root, 0.5 * r, -0.25 * r * r * r]
}
