//! Sums, maxima and lengths over a plan's terms. With one term each, they are copies.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::lines::Lines;
use super::machine::{Machine, Share};
use crate::compile::plan::Turn;
use crate::compile::step::Reduction;
use crate::network::nest::{LEFT, RESULT, RIGHT};

/// One long f32 sum would lose digits, so it is taken in runs of so many terms.
const RUN: usize = 128;

/// Within these bounds, a sum of squares has lost nothing to overflow or underflow.
const SAFE_SQUARES: [f32; 2] = [1e-30, 1e30];

#[inline(always)]
pub(super) fn reduce<S: Simd>(
    simd: S,
    machine: &Machine,
    reduction: Reduction,
    share: Share,
    [input, out]: [usize; 2],
) {
    let (pitch, input, out) = (machine.pitch, machine.rows(input), machine.rows(out));
    // Neighbouring sums read neighbouring lines, so they all take one run of terms before any takes the next.
    let length = if reduction == Reduction::Sum { RUN } else { usize::MAX };
    for group in share.groups {
        for (run, turns) in share.terms.chunks(length).chain(share.terms.is_empty().then_some(&[][..])).enumerate() {
            for column in share.columns {
                let [number, first, result] =
                    [LEFT, RIGHT, RESULT].map(|array| (group[array] + column[array]) as usize);
                for line in 0..machine.used {
                    let (terms, at) =
                        (Terms { simd, lines: input.from(first * pitch + line), turns, pitch }, result * pitch + line);
                    let result = match reduction {
                        Reduction::Sum if run > 0 => out.get(simd, at) + terms.sum(None),
                        Reduction::Sum => terms.sum(None),
                        Reduction::Max => terms.largest(false),
                        Reduction::Length => terms.length(),
                        Reduction::Winner => terms.winner() + number as f32,
                    };
                    out.set(at, result);
                }
            }
        }
    }
}

/// The terms of one line of one result.
#[derive(Clone, Copy)]
struct Terms<'a, S: Simd> {
    simd: S,
    lines: Lines<'a>,
    turns: &'a [Turn],
    pitch: usize,
}

impl<S: Simd> Terms<'_, S> {
    #[inline(always)]
    fn get(self, turn: &Turn) -> f32x16<S> {
        self.lines.get(self.simd, turn[RIGHT] as usize * self.pitch)
    }

    /// Of the terms or, given a scale, of their scaled squares.
    #[inline(always)]
    fn sum(self, scale: Option<f32x16<S>>) -> f32x16<S> {
        if let ([only], None) = (self.turns, scale) {
            return self.get(only);
        }
        let zero = f32x16::splat(self.simd, 0.0);
        let mut total = zero;
        for turns in self.turns.chunks(RUN) {
            // The sums take turns, so that none waits for itself.
            let mut sums = [zero; 3];
            for turn in turns {
                let sum = match scale {
                    Some(scale) => (self.get(turn) * scale).mul_add(self.get(turn) * scale, sums[0]),
                    None => sums[0] + self.get(turn),
                };
                sums = [sums[1], sums[2], sum];
            }
            total += sums[0] + sums[1] + sums[2];
        }
        total
    }

    #[inline(always)]
    fn largest(self, by_size: bool) -> f32x16<S> {
        let mut largest = f32x16::splat(self.simd, if by_size { f32::MIN_POSITIVE } else { f32::MIN });
        for turn in self.turns {
            largest = largest.max(if by_size { self.get(turn).abs() } else { self.get(turn) });
        }
        largest
    }

    #[inline(always)]
    fn length(self) -> f32x16<S> {
        let one = f32x16::splat(self.simd, 1.0);
        let square = self.sum(Some(one));
        let is_safe = square.simd_gt(one * SAFE_SQUARES[0]) & square.simd_lt(one * SAFE_SQUARES[1]);
        let plain = square.sqrt();
        if is_safe.all_true() {
            return plain;
        }
        // A point's result must not depend on the points beside it.
        let largest = self.largest(true);
        is_safe.select(plain, largest * self.sum(Some(one / largest)).sqrt())
    }

    /// The least left offset among the largest terms.
    #[inline(always)]
    fn winner(self) -> f32x16<S> {
        let (largest, mut least) = (self.largest(false), f32x16::splat(self.simd, f32::MAX));
        for turn in self.turns {
            let own = least.min(f32x16::splat(self.simd, turn[LEFT] as f32));
            least = self.get(turn).simd_lt(largest).select(least, own);
        }
        least
    }
}
