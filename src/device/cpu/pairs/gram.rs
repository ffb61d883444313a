//! The fused Gram kernel: a tile of cosines from all layers' factors, made inside the cache.

use std::cell::RefCell;
use std::iter::zip;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::compile::block::{Block, Dot, GramStage, Then};
use crate::device::cpu::batch::{Batch, LANES, Row};
use crate::device::cpu::products::{Products, lanes, tall};
use crate::device::cpu::transpose::transpose;
use crate::device::cpu::vectors::Vectors;
use crate::device::pair::Pair;
use crate::memory::prefetch;
use crate::ranges::runs;

/// The most panels on a side of a tile.
pub(crate) const SPAN: usize = 4;

/// The rows of one stage, which stay in the first-level cache while a square uses them.
pub(crate) const DEPTH: usize = 64;

/// The rows that all of a tile's squares go through before any goes further, so that each is
/// fetched from beyond the second-level cache only once.
const SWEEP: usize = 384;

/// The values between two panels' points.
pub(crate) type Square = [Row; LANES];

/// Squares by row and column.
pub(crate) type Tile = [[Square; SPAN]; SPAN];

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Scratch {
    direct: Tile,
    mirror: Tile,
    /// Each square's unfinished dot products, and those put aside.
    unfinished: [[Square; 2]; SPAN * SPAN],
    /// A stage's right rows, times their step sizes.
    weighted: [Row; DEPTH],
}

thread_local! {
    static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(bytemuck::zeroed_box());
}

pub(crate) struct Gram<'a> {
    level: Level,
    batches: [&'a Batch; 2],
    earlier: Option<&'a Batch>,
    /// The stage that first writes the total, if a square starts from nothing and none can be skipped.
    first_term: Option<usize>,
    stages: Vec<GramStage<'a>>,
    sweeps: Vec<Range<usize>>,
}

/// Which of a tile's squares are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Want {
    Direct,
    /// The tile and its transpose.
    Mirrored,
    /// The tile, which is symmetric, with 0 on its diagonal.
    Symmetric,
}

/// The part of a square that is wanted. Elsewhere it holds anything.
#[derive(Clone, Copy)]
struct Extent {
    /// The rows and the columns.
    used: [usize; 2],
    /// Whether only what lies above the diagonal is.
    is_upper: bool,
}

impl<'a> Gram<'a> {
    pub fn new(level: Level, pair: &'a Pair<'a, Batch>) -> Self {
        let stages: Vec<_> = pair.blocks.iter().flat_map(Block::meetings).flat_map(|own| own.stages(DEPTH)).collect();
        let (earlier, sweeps) = (pair.earlier.as_ref(), runs(&stages, SWEEP, |stage| stage.dot.rows.len()));
        let first_term = stages.iter().position(|stage| matches!(stage.then, Then::Multiply | Then::Add));
        Self {
            level,
            batches: pair.batches(),
            earlier,
            first_term: first_term.filter(|_| earlier.is_none() && stages.iter().all(|stage| stage.gate.is_empty())),
            sweeps,
            stages,
        }
    }

    /// Lends `consume` the cosines between two runs of points, which start on panels' edges, and
    /// their transpose if it is wanted.
    pub fn tile<T>(&self, points: &[Range<usize>; 2], want: Want, consume: impl FnOnce([&Tile; 2]) -> T) -> T {
        SCRATCH.with_borrow_mut(|scratch| {
            dispatch!(self.level, simd => self.fill(simd, points, want, scratch));
            consume([&scratch.direct, &scratch.mirror])
        })
    }

    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, points: &[Range<usize>; 2], want: Want, scratch: &mut Scratch) {
        let [rows, columns] = points.clone().map(|run| run.start / LANES..run.end.div_ceil(LANES));
        for sweep in &self.sweeps {
            for (i, row) in rows.clone().enumerate() {
                for (j, column) in columns.clone().enumerate().skip(if want == Want::Symmetric { i } else { 0 }) {
                    let panels = [self.batches[0].panel(row), self.batches[1].panel(column)];
                    let unfinished = &mut scratch.unfinished[if self.sweeps.len() == 1 { 0 } else { i * SPAN + j }];
                    let (unfinished, total) = ((unfinished, &mut scratch.weighted), &mut scratch.direct[i][j]);
                    let used = [points[0].end - row * LANES, points[1].end - column * LANES];
                    let extent = Extent { used, is_upper: want == Want::Symmetric && i == j };
                    match self.earlier {
                        _ if sweep.start > 0 || self.first_term.is_some() => {}
                        Some(earlier) => total.copy_from_slice(&earlier.panel(column)[row * LANES..][..LANES]),
                        None => total.fill(Row::ZERO),
                    }
                    if tall::<S>() {
                        self.square::<S, 8, 3>(simd, sweep.clone(), panels, extent, unfinished, total);
                    } else {
                        // Four rows of three vectors need all 16 registers, and the compiler then spills a sum.
                        self.square::<S, 6, 2>(simd, sweep.clone(), panels, extent, unfinished, total);
                    }
                    if sweep.end < self.stages.len() {
                        continue;
                    }
                    match want {
                        Want::Direct => {}
                        Want::Mirrored => mirror(simd, total, &mut scratch.mirror[j][i]),
                        Want::Symmetric if i == j => complete(simd, total, &mut scratch.mirror[i][i]),
                        Want::Symmetric => {
                            let (above, below) = scratch.direct.split_at_mut(j);
                            mirror(simd, &above[i][j], &mut below[0][i]);
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn square<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        simd: S,
        sweep: Range<usize>,
        [left, right]: [&[Row]; 2],
        Extent { used, is_upper }: Extent,
        ([running, held], weighted): (&mut [Square; 2], &mut [Row; DEPTH]),
        total: &mut Square,
    ) {
        for index in sweep {
            let GramStage { dot, then, gate } = &self.stages[index];
            let is_shut =
                |side: &[Row]| cast_slice::<_, f32>(&side[gate.clone()]).iter().fold(true, |all, &x| all & (x == 0.0));
            if !gate.is_empty() && (is_shut(left) || is_shut(right)) {
                continue;
            }
            let continues = index > 0 && self.stages[index - 1].then == Then::Continue;
            let next = self.stages.get(index + 1).map_or(Dot::default(), |stage| stage.dot.clone());
            let mut ahead = [&left[next.rows.clone()], &right[next.other_rows()]];
            let (left, mut right) = (cast_slice::<_, [f32; LANES]>(&left[dot.rows.clone()]), &right[dot.other_rows()]);
            if let Some(weights) = dot.weights {
                for (out, (row, &weight)) in zip(&mut *weighted, zip(right, weights)) {
                    *out = (Vectors::of(simd, row) * weight).row();
                }
                right = &weighted[..weights.len()];
            }
            if *then == Then::Match {
                zip(&mut *held, left[0])
                    .for_each(|(row, token)| row.0 = right[0].0.map(|other| f32::from(other == token)));
                continue;
            }
            let strips = zip(
                zip(running.as_chunks_mut::<HEIGHT>().0, held.as_chunks_mut::<HEIGHT>().0),
                total.as_chunks_mut::<HEIGHT>().0,
            );
            for (strip, ((running, held), total)) in strips.take(used[0].div_ceil(HEIGHT)).enumerate() {
                for lane in lanes::<S>(VECTORS) {
                    if is_upper && lane + VECTORS * S::f32s::LEN <= strip * HEIGHT {
                        continue;
                    }
                    fetch_some(&mut ahead, DEPTH * HEIGHT * VECTORS * S::f32s::LEN / (LANES * LANES) + 1);
                    let mut products =
                        Products::<S, HEIGHT, VECTORS>::of(simd, left, strip * HEIGHT, right, lane, used[1]);
                    if continues {
                        products.add(simd, running, lane);
                    }
                    match then {
                        Then::Continue => products.store(running, lane),
                        Then::Hold | Then::Match => products.store(held, lane),
                        Then::Multiply | Then::Add => {
                            if *then == Then::Multiply {
                                products.multiply(simd, held, lane);
                            }
                            if Some(index) != self.first_term {
                                products.add(simd, total, lane);
                            }
                            products.store(total, lane);
                        }
                    }
                }
            }
        }
    }
}

/// Row `index` of a tile, as one row from each square.
#[inline(always)]
pub(crate) fn row(tile: &Tile, index: usize) -> impl Iterator<Item = &Row> {
    tile[index / LANES].iter().map(move |square| &square[index % LANES])
}

#[inline(always)]
fn mirror<S: Simd>(simd: S, from: &Square, to: &mut Square) {
    transpose::<S, LANES>(simd, cast_slice(from), LANES, cast_slice_mut(to), LANES);
}

/// Makes a square symmetric from its upper half, with 0 on its diagonal.
#[inline(always)]
fn complete<S: Simd>(simd: S, square: &mut Square, room: &mut Square) {
    mirror(simd, square, room);
    for (index, (row, mirrored)) in zip(square, room).enumerate() {
        row.0[..index].copy_from_slice(&mirrored.0[..index]);
        row.0[index] = 0.0;
    }
}

/// Starts to fetch so many of each side's next rows. Deep factors lie beyond the caches.
#[inline(always)]
fn fetch_some(ahead: &mut [&[Row]; 2], count: usize) {
    for rows in ahead {
        let own = rows.split_off(..count.min(rows.len())).unwrap_or_default();
        cast_slice::<_, [f32; 16]>(own).iter().for_each(prefetch);
    }
}
