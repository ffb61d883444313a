//! Weights times values: dense layers and convolutions, forward and backward.

use std::cell::Cell;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::lines::{Line, Lines, load};
use super::machine::{Machine, Share, even_run};
use crate::compile::plan::{GROUP, Plan, Turn};
use crate::network::nest::{LEFT, RESULT, RIGHT};

/// The terms whose lines stay in the first-level cache while all rows use them.
const DEPTH: usize = 256;

/// The rows whose weights for those terms stay in the second-level cache while all columns use them.
const ROWS: usize = 10 * GROUP;

/// The rows whose sums are held in registers.
const STRIP: usize = GROUP / 2;

/// One line of one column: where its terms start among the weights and the inputs, and its results.
#[derive(Clone, Copy, Default)]
struct Column {
    weights: usize,
    input: usize,
    out: usize,
}

/// Some rows and terms of a share.
struct Block<'a> {
    weights: &'a [f32],
    input: &'a [Cell<Line>],
    out: Lines<'a>,
    pitch: usize,
    rows: &'a [Turn],
    terms: &'a [Turn],
    /// Whether earlier terms have been added up in `out`.
    resumes: bool,
}

#[inline(always)]
pub(super) fn dense<S: Simd>(simd: S, machine: &Machine, plan: &Plan, share: Share, [weights, input, out]: [usize; 3]) {
    let (pitch, out) = (machine.pitch, machine.rows(out));
    let weights = &machine.constants[weights..][..plan.sizes[LEFT]];
    let input = machine.rows(input).cells(0..plan.sizes[RIGHT] * pitch);
    let runs = share.terms.chunks(even_run(share.terms.len(), DEPTH)).chain(share.terms.is_empty().then_some(&[][..]));
    for (index, terms) in runs.enumerate() {
        for rows in share.rows.chunks(ROWS) {
            let block = Block { weights, input, out, pitch, rows, terms, resumes: index > 0 };
            for group in share.groups {
                // With 32 registers of a whole line each, three columns go at once.
                let (mut waiting, mut count) = ([Column::default(); 3], 0);
                for column in share.columns {
                    let [weights, input, out] =
                        [LEFT, RIGHT, RESULT].map(|array| (group[array] + column[array]) as usize);
                    for line in 0..machine.used {
                        waiting[count] = Column { weights, input: input * pitch + line, out: out * pitch + line };
                        count += 1;
                        if S::f32s::LEN < 16 {
                            block.strips(simd, [waiting[0]]);
                            count = 0;
                        } else if count == 3 {
                            block.strips(simd, waiting);
                            count = 0;
                        }
                    }
                }
                for &column in &waiting[..if S::f32s::LEN < 16 { 0 } else { count }] {
                    block.strips(simd, [column]);
                }
            }
        }
    }
}

impl Block<'_> {
    #[inline(always)]
    fn strips<S: Simd, const COLUMNS: usize>(&self, simd: S, columns: [Column; COLUMNS]) {
        let (whole, rest) = self.rows.as_chunks::<STRIP>();
        for rows in whole {
            self.strip(simd, rows, columns);
        }
        match *rest {
            [] => {}
            [a] => self.strip(simd, &[a], columns),
            [a, b] => self.strip(simd, &[a, b], columns),
            [a, b, c] => self.strip(simd, &[a, b, c], columns),
            [a, b, c, d] => self.strip(simd, &[a, b, c, d], columns),
            [a, b, c, d, e, ..] => self.strip(simd, &[a, b, c, d, e], columns),
        }
    }

    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "over iterators, the compiler may move the sums out of the registers"
    )]
    fn strip<S: Simd, const HEIGHT: usize, const COLUMNS: usize>(
        &self,
        simd: S,
        rows: &[Turn; HEIGHT],
        columns: [Column; COLUMNS],
    ) {
        let mut sums = [[f32x16::splat(simd, 0.0); COLUMNS]; HEIGHT];
        let first_weight = columns[0].weights + rows[0][LEFT] as usize;
        for term in self.terms {
            let (weight, input) = (first_weight + term[LEFT] as usize, term[RIGHT] as usize * self.pitch);
            let mut values = [f32x16::splat(simd, 0.0); COLUMNS];
            // SAFETY: a plan's offsets add up to less than its sizes, which are the lengths of these two slices. A
            // strip's rows lie side by side among the weights.
            let weights = unsafe {
                for column in 0..COLUMNS {
                    values[column] = load(simd, self.input.get_unchecked(columns[column].input + input));
                }
                self.weights.get_unchecked(weight..weight + HEIGHT)
            };
            for row in 0..HEIGHT {
                let weight = f32x16::splat(simd, weights[row]);
                for column in 0..COLUMNS {
                    sums[row][column] = weight.mul_add(values[column], sums[row][column]);
                }
            }
        }
        for row in 0..HEIGHT {
            for column in 0..COLUMNS {
                let (at, sum) = (columns[column].out + rows[row][RESULT] as usize * self.pitch, sums[row][column]);
                self.out.set(at, if self.resumes { sum + self.out.get(simd, at) } else { sum });
            }
        }
    }
}
