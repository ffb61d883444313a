//! Values times values, point by point: attention, and each point's gradient by a layer's weights.
//!
//! The operands are first copied into the order in which they are used, since their own strides are often powers of
//! two, which the caches take badly.

use std::cell::RefCell;
use std::iter::zip;

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::lines::{LINE, Line, Lines};
use super::machine::{Machine, Share, even_run};
use crate::compile::plan::Turn;
use crate::network::nest::{LEFT, RESULT, RIGHT};

/// The rows and the columns whose sums are held in registers.
const HEIGHT: usize = 3;
const WIDTH: usize = 4;

/// The terms for which those columns stay in the first-level cache, and the rows that stay in the second.
const DEPTH: usize = 64;
const ROWS: usize = 23 * HEIGHT;

thread_local! {
    static PACKED: RefCell<Vec<Line>> = RefCell::new(vec![Line::zeroed(); (ROWS + WIDTH) * DEPTH]);
}

/// One line of one group's three arrays.
#[derive(Clone, Copy)]
struct Arrays<'a> {
    lines: [Lines<'a>; 3],
    pitch: usize,
}

/// All shares take their first terms before any goes on. Those of a convolution's taps then meet the same lines in the cache.
#[inline(always)]
pub(super) fn contract<'p, S: Simd>(simd: S, machine: &Machine, shares: impl Iterator<Item = Share<'p>> + Clone, starts: [usize; 3]) {
    let mut packed = PACKED.take();
    let runs = shares.clone().map(|share| share.terms.len().div_ceil(DEPTH)).max().unwrap_or(0).max(1);
    for run in 0..runs {
        for share in shares.clone() {
            let terms = share.terms.chunks(even_run(share.terms.len(), DEPTH)).nth(run);
            let Some(terms) = terms.or((run == 0).then_some(&[])) else { continue };
            for group in share.groups {
                for line in 0..machine.used {
                    let lines = [LEFT, RIGHT, RESULT].map(|array| machine.rows(starts[array] + group[array] as usize).from(line));
                    let (arrays, share) = (Arrays { lines, pitch: machine.pitch }, Share { terms, ..share });
                    if share.rows.len().min(share.columns.len()) == 1 || terms.is_empty() {
                        arrays.dots(simd, share, run > 0);
                    } else {
                        arrays.product(simd, share, run > 0, cast_slice_mut(&mut packed));
                    }
                }
            }
        }
    }
    PACKED.set(packed);
}

impl Arrays<'_> {
    #[inline(always)]
    fn at(&self, a: &Turn, b: &Turn, array: usize) -> usize {
        (a[array] + b[array]) as usize * self.pitch
    }

    /// Result by result, where there is too little to share.
    #[inline(always)]
    fn dots<S: Simd>(&self, simd: S, share: Share, resumes: bool) {
        let [left, right, out] = self.lines;
        for row in share.rows {
            for column in share.columns {
                let (at, mut sums) = (self.at(row, column, RESULT), [f32x16::splat(simd, 0.0); 2]);
                for term in share.terms {
                    let (a, b) = (left.get(simd, self.at(row, term, LEFT)), right.get(simd, self.at(column, term, RIGHT)));
                    sums = [sums[1], a.mul_add(b, sums[0])];
                }
                out.set(at, if resumes { sums[0] + sums[1] + out.get(simd, at) } else { sums[0] + sums[1] });
            }
        }
    }

    #[inline(always)]
    fn product<S: Simd>(&self, simd: S, share: Share, resumes: bool, packed: &mut [f32]) {
        let (depth, (right, left)) = (share.terms.len(), packed.split_at_mut(WIDTH * DEPTH * LINE));
        for rows in share.rows.chunks(even_run(share.rows.len(), ROWS - HEIGHT)) {
            // Two strips of two are quicker than one of three and one of one.
            let threes = rows.len() - if rows.len() % HEIGHT == 1 && rows.len() > 1 { 4 } else { rows.len() % HEIGHT };
            let strips = || rows[..threes].chunks(HEIGHT).chain(rows[threes..].chunks(2));
            for (strip, packed) in zip(strips(), left.chunks_mut(HEIGHT * depth * LINE)) {
                self.pack::<S, HEIGHT>(LEFT, strip, share.terms, packed);
            }
            for columns in share.columns.chunks(WIDTH) {
                self.pack::<S, WIDTH>(RIGHT, columns, share.terms, right);
                for (strip, left) in zip(strips(), left.chunks(HEIGHT * depth * LINE)) {
                    match *strip {
                        [a, b, c] => self.tile(simd, [a, b, c], columns, [left, right], depth, resumes),
                        [a, b] => self.tile(simd, [a, b], columns, [left, right], depth, resumes),
                        _ => self.tile(simd, [strip[0]], columns, [left, right], depth, resumes),
                    }
                }
            }
        }
    }

    /// Writes a strip as `[vectors of a line][terms][SIZE]` vectors. Any beyond the strip keep what they held.
    #[inline(always)]
    fn pack<S: Simd, const SIZE: usize>(&self, array: usize, strip: &[Turn], terms: &[Turn], packed: &mut [f32]) {
        let (length, lines) = (S::f32s::LEN, self.lines[array]);
        for (index, term) in terms.iter().enumerate() {
            for (place, own) in strip.iter().enumerate() {
                let line = lines.cell(self.at(own, term, array)).get().0;
                for vector in 0..LINE / length {
                    let at = ((vector * terms.len() + index) * SIZE + place) * length;
                    packed[at..at + length].copy_from_slice(&line[vector * length..][..length]);
                }
            }
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "over iterators, the compiler may move the sums out of the registers")]
    fn tile<S: Simd, const HIGH: usize>(&self, simd: S, rows: [Turn; HIGH], columns: &[Turn], [left, right]: [&[f32]; 2], depth: usize, resumes: bool) {
        let length = S::f32s::LEN;
        for vector in 0..LINE / length {
            let left = left[vector * depth * HEIGHT * length..][..depth * HEIGHT * length].chunks_exact(HEIGHT * length);
            let right = right[vector * depth * WIDTH * length..][..depth * WIDTH * length].chunks_exact(WIDTH * length);
            let mut sums = [[S::f32s::splat(simd, 0.0); HIGH]; WIDTH];
            for (left, right) in zip(left, right) {
                let mut values = [S::f32s::splat(simd, 0.0); HIGH];
                for row in 0..HIGH {
                    values[row] = S::f32s::from_slice(simd, &left[row * length..][..length]);
                }
                for column in 0..WIDTH {
                    let other = S::f32s::from_slice(simd, &right[column * length..][..length]);
                    for row in 0..HIGH {
                        sums[column][row] = values[row].mul_add(other, sums[column][row]);
                    }
                }
            }
            for column in 0..WIDTH {
                let Some(own) = columns.get(column) else { break };
                for row in 0..HIGH {
                    self.lines[RESULT].add_vector(simd, [self.at(&rows[row], own, RESULT), vector], sums[column][row], resumes);
                }
            }
        }
    }
}
