//! The papers' experiments, and the benchmark. Tests and benchmarks include some of these files.

pub mod dynamics;
pub mod recipes;
pub mod retraining;
pub mod speed;
pub mod sweep;
mod timing;

/// The first quartile, the median and the third quartile, each the nearest of the values. NaN counts as the greatest.
pub fn quartiles(values: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> =
        values.into_iter().map(|value| if value.is_nan() { f64::INFINITY } else { value }).collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values.get((values.len().saturating_sub(1) * quarter + 2) / 4).copied().unwrap_or(f64::NAN))
}
