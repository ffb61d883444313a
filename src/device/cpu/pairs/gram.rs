//! The fused Gram kernel: a tile of cosines from all layers' factors, made inside the cache.

use std::cell::RefCell;
use std::iter::zip;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use crate::compile::block::{Block, GramStage, Then};
use crate::device::cpu::batch::{Batch, LANES, Row};
use crate::device::cpu::products::{Products, lanes, tall};
use crate::device::cpu::transpose::transpose;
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
}

thread_local! {
    static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(bytemuck::zeroed_box());
}

pub(crate) struct Gram<'a> {
    level: Level,
    batches: [&'a Batch; 2],
    stages: Vec<GramStage>,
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

impl<'a> Gram<'a> {
    pub fn new(level: Level, blocks: &[Block], batches: [&'a Batch; 2]) -> Self {
        let stages: Vec<_> = blocks.iter().flat_map(|block| block.stages(DEPTH)).collect();
        Self { level, batches, sweeps: runs(&stages, SWEEP, |stage| stage.rows.len()), stages }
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
                    let total = &mut scratch.direct[i][j];
                    let used = [points[0].end - row * LANES, points[1].end - column * LANES];
                    if tall::<S>() {
                        self.square::<S, 8, 3>(simd, sweep.clone(), panels, used, unfinished, total);
                    } else {
                        // Four rows of three vectors need all 16 registers, and the compiler then spills a sum.
                        self.square::<S, 6, 2>(simd, sweep.clone(), panels, used, unfinished, total);
                    }
                    if sweep.end < self.stages.len() {
                        continue;
                    }
                    match want {
                        Want::Direct => {}
                        Want::Mirrored => mirror(simd, total, &mut scratch.mirror[j][i]),
                        Want::Symmetric if i == j => total.iter_mut().enumerate().for_each(|(k, row)| row.0[k] = 0.0),
                        Want::Symmetric => {
                            let (above, below) = scratch.direct.split_at_mut(j);
                            mirror(simd, &above[i][j], &mut below[0][i]);
                        }
                    }
                }
            }
        }
    }

    /// Beyond the first `used` rows and columns the square holds anything.
    #[inline(always)]
    fn square<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        simd: S,
        sweep: Range<usize>,
        [left, right]: [&[Row]; 2],
        used: [usize; 2],
        [running, held]: &mut [Square; 2],
        total: &mut Square,
    ) {
        let first_term = self.stages.iter().position(|stage| matches!(stage.then, Then::Multiply | Then::Add));
        for index in sweep {
            let GramStage { rows, then } = &self.stages[index];
            let continues = index > 0 && self.stages[index - 1].then == Then::Continue;
            let (left, right) = (cast_slice::<_, [f32; LANES]>(&left[rows.clone()]), &right[rows.clone()]);
            let strips = zip(
                zip(running.as_chunks_mut::<HEIGHT>().0, held.as_chunks_mut::<HEIGHT>().0),
                total.as_chunks_mut::<HEIGHT>().0,
            );
            for (strip, ((running, held), total)) in strips.take(used[0].div_ceil(HEIGHT)).enumerate() {
                for lane in lanes::<S>(VECTORS) {
                    let mut products =
                        Products::<S, HEIGHT, VECTORS>::of(simd, left, strip * HEIGHT, right, lane, used[1]);
                    if continues {
                        products.add(simd, running, lane);
                    }
                    match then {
                        Then::Continue => products.store(running, lane),
                        Then::Hold => products.store(held, lane),
                        Then::Multiply | Then::Add => {
                            if *then == Then::Multiply {
                                products.multiply(simd, held, lane);
                            }
                            if Some(index) != first_term {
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
