//! Which of a map's points a page holds.

use std::collections::BTreeSet;

/// The most points of a set that are all held.
const WHOLE: usize = 2048;

/// The points in a sample of one set, and of each of two. Either makes half a million different pairs.
const SAMPLE: [usize; 2] = [1000, 700];

/// The most places on a side of a plane.
const PLANE_SIDE: usize = 45;

/// The rows in the page's tables. The first so many of each are always held.
const LISTED: usize = 100;

/// So many of `all` numbers, evenly spread with both ends among them.
fn spread(all: usize, wanted: usize) -> impl Iterator<Item = usize> + Clone {
    let count = wanted.min(all);
    (0..count).map(move |index| (index * (all - 1) + (count - 1) / 2) / (count - 1).max(1))
}

/// The points with the highest scores. Of equal ones, the earlier come first.
pub(super) fn highest(scores: impl Iterator<Item = f64>) -> Vec<usize> {
    let mut ranked = Vec::from_iter(scores.enumerate().filter(|(_, score)| !score.is_nan()));
    if ranked.len() > LISTED {
        ranked.select_nth_unstable_by(LISTED, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    }
    ranked.into_iter().take(LISTED).map(|(point, _)| point).collect()
}

/// For each of one or two sets, the positions in the picture that are held, in rising order. `orders` have the point at
/// each position, and the first set's `listed` points are among those held.
pub(super) fn of_pairs(orders: &[Vec<usize>], listed: &BTreeSet<usize>) -> Vec<Vec<usize>> {
    let most = if orders.iter().all(|order| order.len() <= WHOLE) { WHOLE } else { SAMPLE[orders.len() - 1] };
    let of_set = |(set, order): (usize, &Vec<usize>)| {
        let is_listed = |position: &usize| set == 0 && listed.contains(&order[*position]);
        let (mut held, others): (Vec<_>, Vec<_>) = (0..order.len()).partition(is_listed);
        held.extend(spread(others.len(), most - held.len()).map(|index| others[index]));
        held.sort_unstable();
        held
    };
    orders.iter().enumerate().map(of_set).collect()
}

/// How many places on a side of a plane are drawn, if it has `count`.
pub(super) fn plane_side(count: usize) -> usize {
    count.min(PLANE_SIDE)
}

/// Those places, followed by the other `listed` ones.
pub(super) fn of_plane(count: usize, listed: &BTreeSet<usize>) -> Vec<usize> {
    let along = spread(count, PLANE_SIDE);
    let lattice =
        BTreeSet::from_iter(along.clone().flat_map(|first| along.clone().map(move |second| first * count + second)));
    lattice.iter().chain(listed.difference(&lattice)).copied().collect()
}
