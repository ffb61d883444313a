//! Values times values, point by point: attention, and each point's gradient by a layer's weights.
//!
//! The operands are first copied into the order in which they are used, since their own strides are often powers of
//! two, which the caches take badly.

use std::cell::RefCell;

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::lines::{LINE, Line, Lines};
use super::machine::{Machine, Share, even_run};
use crate::compile::plan::Turn;
use crate::memory::prefetch;
use crate::network::nest::{LEFT, RESULT, RIGHT};

/// The rows and the columns whose sums are held in registers. With 32 registers of a whole line each, twice the columns are.
const HEIGHT: usize = 3;
const NARROW: usize = 4;
const WIDE: usize = 2 * NARROW;

/// The terms for which those columns stay in the first-level cache, and the rows that stay in the second.
const DEPTH: usize = 64;
const ROWS: usize = 23 * HEIGHT;

thread_local! {
    static PACKED: RefCell<Vec<Line>> = RefCell::new(vec![Line::zeroed(); (ROWS + WIDE) * DEPTH]);
}

/// One line of one group's three arrays.
#[derive(Clone, Copy)]
struct Arrays<'a> {
    lines: [Lines<'a>; 3],
    pitch: usize,
}

/// All shares take their first terms before any goes on. Those of a convolution's taps then meet the same lines in the cache.
#[inline(always)]
pub(super) fn contract<'p, S: Simd>(
    simd: S,
    machine: &Machine,
    shares: impl Iterator<Item = Share<'p>> + Clone,
    starts: [usize; 3],
) {
    let mut packed = PACKED.take();
    let runs = shares.clone().map(|share| share.terms.len().div_ceil(DEPTH)).max().unwrap_or(0).max(1);
    for run in 0..runs {
        for share in shares.clone() {
            let terms = share.terms.chunks(even_run(share.terms.len(), DEPTH)).nth(run);
            let Some(terms) = terms.or((run == 0).then_some(&[])) else { continue };
            for group in share.groups {
                for line in 0..machine.used {
                    let lines = [LEFT, RIGHT, RESULT]
                        .map(|array| machine.rows(starts[array] + group[array] as usize).from(line));
                    let (arrays, share) = (Arrays { lines, pitch: machine.pitch }, Share { terms, ..share });
                    if share.rows.len().min(share.columns.len()) == 1 || terms.is_empty() {
                        arrays.dots(simd, share, run > 0);
                    } else if S::f32s::LEN == LINE && is_wide(share.columns.len()) {
                        arrays.product::<S, WIDE>(simd, share, run > 0, cast_slice_mut(&mut packed));
                    } else {
                        arrays.product::<S, NARROW>(simd, share, run > 0, cast_slice_mut(&mut packed));
                    }
                }
            }
        }
    }
    PACKED.set(packed);
}

/// Whether so many columns leave little of the last wide tile empty.
fn is_wide(columns: usize) -> bool {
    4 * columns.next_multiple_of(WIDE) <= 5 * columns.next_multiple_of(NARROW)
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
                    let (a, b) =
                        (left.get(simd, self.at(row, term, LEFT)), right.get(simd, self.at(column, term, RIGHT)));
                    sums = [sums[1], a.mul_add(b, sums[0])];
                }
                out.set(at, if resumes { sums[0] + sums[1] + out.get(simd, at) } else { sums[0] + sums[1] });
            }
        }
    }

    #[inline(always)]
    fn product<S: Simd, const WIDTH: usize>(&self, simd: S, share: Share, resumes: bool, packed: &mut [f32]) {
        let (depth, (right, left)) = (share.terms.len(), packed.split_at_mut(WIDTH * DEPTH * LINE));
        for rows in share.rows.chunks(even_run(share.rows.len(), ROWS - HEIGHT)) {
            // Two strips of two are quicker than one of three and one of one.
            let threes = rows.len() - if rows.len() % HEIGHT == 1 && rows.len() > 1 { 4 } else { rows.len() % HEIGHT };
            let strips = || rows[..threes].chunks(HEIGHT).chain(rows[threes..].chunks(2)).enumerate();
            for (index, strip) in strips() {
                self.pack::<S, HEIGHT>(simd, LEFT, strip, share.terms, &mut left[index * HEIGHT * depth * LINE..]);
            }
            for columns in share.columns.chunks(WIDTH) {
                self.pack::<S, WIDTH>(simd, RIGHT, columns, share.terms, right);
                for (index, strip) in strips() {
                    let left = &left[index * HEIGHT * depth * LINE..];
                    // The results are far apart, and would otherwise be waited for.
                    for row in strip {
                        columns
                            .iter()
                            .for_each(|column| prefetch(self.lines[RESULT].cell(self.at(row, column, RESULT))));
                    }
                    match *strip {
                        [a, b, c] => self.tile::<S, 3, WIDTH>(simd, [a, b, c], columns, [left, right], depth, resumes),
                        [a, b] => self.tile::<S, 2, WIDTH>(simd, [a, b], columns, [left, right], depth, resumes),
                        _ => self.tile::<S, 1, WIDTH>(simd, [strip[0]], columns, [left, right], depth, resumes),
                    }
                }
            }
        }
    }

    /// Writes a strip as `[vectors of a line][terms][SIZE]` vectors. Its last row or column stands in for any beyond it.
    #[inline(always)]
    fn pack<S: Simd, const SIZE: usize>(
        &self,
        simd: S,
        array: usize,
        strip: &[Turn],
        terms: &[Turn],
        packed: &mut [f32],
    ) {
        let (length, lines) = (S::f32s::LEN, self.lines[array]);
        let starts: [usize; SIZE] =
            std::array::from_fn(|place| strip[place.min(strip.len() - 1)][array] as usize * self.pitch);
        let packed = &mut packed[..SIZE * terms.len() * LINE];
        for (index, term) in terms.iter().enumerate() {
            for (place, start) in starts.into_iter().enumerate() {
                let line = start + term[array] as usize * self.pitch;
                for vector in 0..LINE / length {
                    let at = ((vector * terms.len() + index) * SIZE + place) * length;
                    // SAFETY: the three indices stay within the three lengths whose product is the slice's.
                    lines
                        .vector(simd, [line, vector])
                        .store_slice(unsafe { packed.get_unchecked_mut(at..at + length) });
                }
            }
        }
    }

    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "over iterators, the compiler may move the sums out of the registers"
    )]
    fn tile<S: Simd, const HIGH: usize, const WIDTH: usize>(
        &self,
        simd: S,
        rows: [Turn; HIGH],
        columns: &[Turn],
        [left, right]: [&[f32]; 2],
        depth: usize,
        resumes: bool,
    ) {
        let length = S::f32s::LEN;
        let (mut left, mut right) = (&left[..HEIGHT * depth * LINE], &right[..WIDTH * depth * LINE]);
        for vector in 0..LINE / length {
            let mut sums = [[S::f32s::splat(simd, 0.0); HIGH]; WIDTH];
            for _ in 0..depth {
                // SAFETY: each round takes one term's vectors, and the slices hold those of all the terms.
                let (own, others) =
                    unsafe { (left.split_at_unchecked(HEIGHT * length), right.split_at_unchecked(WIDTH * length)) };
                (left, right) = (own.1, others.1);
                let mut values = [S::f32s::splat(simd, 0.0); HIGH];
                for row in 0..HIGH {
                    values[row] = S::f32s::from_slice(simd, &own.0[row * length..][..length]);
                }
                for column in 0..WIDTH {
                    let other = S::f32s::from_slice(simd, &others.0[column * length..][..length]);
                    for row in 0..HIGH {
                        sums[column][row] = values[row].mul_add(other, sums[column][row]);
                    }
                }
            }
            for column in 0..WIDTH {
                let Some(own) = columns.get(column) else { break };
                for row in 0..HIGH {
                    self.lines[RESULT].add_vector(
                        simd,
                        [self.at(&rows[row], own, RESULT), vector],
                        sums[column][row],
                        resumes,
                    );
                }
            }
        }
    }
}
