//! A random projection of the whole gradient to a few numbers, which keeps dot products unbiased.
//!
//! Each element is added, with a random sign, into one of the sums. Element j goes to sum j mod q, where q is a prime, so
//! that the rows and columns of a layer do not keep falling on the same sums.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::kept::LONG;
use super::piece::Piece;
use crate::error::Result;
use crate::network::Value;
use crate::network::graph::{Graph, Reduction};
use crate::network::nest::Nest;

/// About the most elements of the gradient that are written out at once.
const SLICE: usize = 1 << 15;

/// The sketch of at most `size` numbers, scaled to length 1, and the gradient's true length.
pub(super) fn sketch(graph: &mut Graph, pieces: &[Piece], size: usize) -> Result<[Value; 2]> {
    let is_prime = |number: &usize| (2..=number.isqrt()).all(|factor| !number.is_multiple_of(factor));
    let (sums, mut rng) = ((1..=size).rev().find(is_prime).unwrap_or(1), Xoshiro256PlusPlus::seed_from_u64(0));
    // Each slice takes its signs from a random place in one table.
    let mut signs = None::<Value>;
    let (mut total, mut lengths, mut first) = (None, Vec::new(), 0);
    let mut add = |graph: &mut Graph, slice: Value| -> Result<()> {
        let width = graph.width(slice);
        lengths.push(graph.reduce(Reduction::Length, slice)?);
        let table = match signs.filter(|&table| graph.width(table) >= 2 * width) {
            Some(table) => table,
            None => {
                graph.constant((0..4 * width.max(SLICE)).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect())?
            }
        };
        let start = rng.random_range(0..=graph.width(*signs.insert(table)) - width);
        let own = graph.slice(table, start..start + width)?;
        let signed = graph.multiply(slice, own)?;
        let rounds = (first + width).div_ceil(sums);
        let padded = graph.pad(signed, first, rounds * sums)?;
        let folded = graph.send(padded, &Nest::onto_middle(rounds, sums, 1))?;
        first = (first + width) % sums;
        graph.accumulate(&mut total, folded).map(drop)
    };

    for pass in 0..pieces.first().map_or(1, |piece| piece.sweeps.len()) {
        let mut short = vec![graph.zeros(1)?];
        for piece in pieces {
            for range in piece.slices(graph, SLICE.max(4 * sums)) {
                let slice = piece.written(graph, pass, &range)?;
                if range.len() < LONG.max(sums) { short.push(slice) } else { add(graph, slice)? }
            }
        }
        let short = graph.concat(short)?;
        add(graph, short)?;
    }
    let (total, lengths) = (total.expect("there was a pass"), graph.concat(lengths)?);
    let own = graph.reduce(Reduction::Length, total)?;
    Ok([graph.divide(total, own)?, graph.reduce(Reduction::Length, lengths)?])
}
