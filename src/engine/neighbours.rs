//! Queries against prototypes by Euclidean distance, on the Gram kernel's tiles.
//!
//! −|q − p|² = [2q, 1] · [p, −|p|²] − |q|². The last term is the same for all of a query's
//! prototypes, and is left out.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView1, ArrayView2};
use rayon::prelude::*;

use super::engine::{Engine, on_device};
use crate::compile::block::Block;
use crate::compile::program::Program;
use crate::device::Device;
use crate::device::keep::{Gather, Keep};
use crate::device::pair::{Accuracy, Pair, Place, Side};
use crate::device::pending::one_ahead;
use crate::error::{Error, Result};
use crate::network::graph::{Graph, Op, Reduction};
use crate::points::Points;
use crate::ranges::pieces;

/// Prototypes and queries, which should be centred and of moderate size.
#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub prototypes: ArrayView2<'a, f64>,
    /// If there are none, each prototype is a query against all the others.
    pub queries: Option<ArrayView2<'a, f64>>,
}

impl<'a> Search<'a> {
    fn queries(self) -> ArrayView2<'a, f64> {
        self.queries.unwrap_or(self.prototypes)
    }

    /// The programs that give the prototypes' factors and the queries'.
    fn programs(self) -> Result<[Arc<Program>; 2]> {
        let mut graph = Graph::default();
        let point = graph.push(Op::Input { index: 0, range: 0..self.prototypes.ncols() })?;
        let squares = graph.multiply(point, point)?;
        let square = graph.reduce(Reduction::Sum, squares)?;
        let (prototype, query) =
            ([point, graph.scale(square, -1.0)?], [graph.scale(point, 2.0)?, graph.constant(vec![1.0])?]);
        Ok([Program::new(graph.clone(), &prototype)?.into(), Program::new(graph, &query)?.into()])
    }

    /// By the definition: for each query, what `keep` makes of each group's points and their |q|² − |q − p|².
    fn exactly<T: Send>(self, groups: &[Range<usize>], keep: impl Fn(Vec<(usize, f64)>) -> T + Sync) -> Vec<T> {
        let of_query = |index: usize| {
            let query = self.queries().index_axis_move(ndarray::Axis(0), index);
            let nearness = |point| zip(query, self.prototypes.row(point)).map(|(q, p)| p * (2.0 * q - p)).sum();
            let others = |group: &Range<usize>| group.clone().filter(|&point| self.queries.is_some() || point != index);
            Vec::from_iter(
                groups.iter().map(|group| keep(others(group).map(|point| (point, nearness(point))).collect())),
            )
        };
        (0..self.queries().nrows()).into_par_iter().flat_map_iter(of_query).collect()
    }
}

impl Engine {
    /// For each query, up to `count` prototypes, the nearest first.
    pub(crate) fn nearest(&self, search: Search, count: usize) -> Result<Vec<Vec<usize>>> {
        let (keep, all) = (Keep::largest(count, false)?, 0..search.prototypes.nrows());
        let found = |kept: ArrayView1<f32>| keep.ranking(kept).into_iter().map(|(point, _)| point).collect();
        let exact = |mut all: Vec<(usize, f64)>| {
            all.sort_by(|a, b| b.1.total_cmp(&a.1));
            all.iter().take(count).map(|&(point, _)| point).collect()
        };
        self.search(search, &[all], (keep, 1.0), found, exact)
    }

    /// For each query and each group of prototypes, ln Σ exp(−`sharpness` × squared distance), plus
    /// a term that depends on the query alone.
    pub(crate) fn log_densities(&self, search: Search, groups: &[Range<usize>], sharpness: f64) -> Result<Array2<f64>> {
        let exact = |all: Vec<(usize, f64)>| {
            let greatest = all.iter().fold(f64::MIN, |greatest, point| greatest.max(point.1));
            sharpness * greatest + all.iter().map(|point| (sharpness * (point.1 - greatest)).exp()).sum::<f64>().ln()
        };
        let found = |kept: ArrayView1<f32>| Keep::Density.log_density(kept);
        let sums = self.search(search, groups, (Keep::Density, sharpness), found, exact)?;
        if sums.iter().any(|sum| sum.is_nan()) {
            return Err(Error::Range(format!("at a smoothing of {sharpness:e}, the distances overflow float32")));
        }
        Ok(Array2::from_shape_vec((search.queries().nrows(), groups.len()), sums).expect("each pair has a sum"))
    }

    /// A result for each group, query after query: `found` from what a device kept, or the reference's `exact`.
    fn search<T: Send + Clone + Default>(
        &self,
        search: Search,
        groups: &[Range<usize>],
        kept: (Keep, f64),
        found: impl Fn(ArrayView1<f32>) -> T,
        exact: impl Fn(Vec<(usize, f64)>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let programs = search.programs()?;
        let work = search.prototypes.len() as f64 * search.queries().nrows() as f64;
        self.retrying(|_| {
            on_device!(
                &self.choose(&programs[0], work),
                device => self.search_on(device, &programs, search, groups, kept, &found),
                reference => Ok(search.exactly(groups, &exact)),
            )
        })
    }

    fn search_on<D: Device, T: Clone + Default>(
        &self,
        device: &D,
        programs: &[Arc<Program>; 2],
        search: Search,
        groups: &[Range<usize>],
        (keep, scale): (Keep, f64),
        found: impl Fn(ArrayView1<f32>) -> T,
    ) -> Result<Vec<T>> {
        let depth = programs[0].results;
        let size = self.limits.batch(device, &programs[0])?.min(device.tile_limit(depth.max(keep.rows())));
        let prepared = programs.each_ref().map(|program| device.prepare(program, &[], program.constants(&[])));
        let factors = |side: usize, points: Range<usize>| -> Result<_> {
            let set = Points::from([search.prototypes, search.queries()][side]);
            let source = programs[side].narrowed(set.rows(points.clone()));
            Ok(Side::new(device.run(&prepared[side], &[&device.load(source.view())?])?, points))
        };
        let (blocks, scales) = ([Block::plain(0..depth, None)], vec![scale as f32; size]);
        let start = |queries: &Side<D::Batch>, group: &Range<usize>| -> Result<_> {
            let mut kept = device.load(keep.start(queries.points.len()).view())?;
            for rows in pieces(group.clone(), size) {
                self.watch().check()?;
                let gather = Gather { keep, scales: &scales[..rows.len()], without_own: search.queries.is_none() };
                let sides = [factors(0, rows)?, queries.clone()];
                let pair =
                    Pair { blocks: &blocks, accuracy: Accuracy::Relative, sides, place: Place::Across, earlier: None };
                device.gather(&pair, gather, &mut kept)?;
            }
            Ok(device.read(&kept, 0..keep.rows()))
        };
        let mut results = vec![T::default(); search.queries().nrows() * groups.len()];
        for columns in pieces(0..search.queries().nrows(), size) {
            let queries = factors(1, columns.clone())?;
            for (index, kept) in one_ahead(groups.iter().map(|group| start(&queries, group))).enumerate() {
                for (query, kept) in zip(columns.clone(), kept?.wait()?.rows()) {
                    results[query * groups.len() + index] = found(kept);
                }
            }
        }
        Ok(results)
    }
}
