//! Cutting a range of points or rows into parts.

use std::ops::Range;

/// Consecutive ranges of at most `length` that cover `whole`.
pub(crate) fn pieces(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

/// Consecutive runs of items, each run's total size at most `limit` unless it has only one.
pub(crate) fn runs<T>(items: &[T], limit: usize, size: impl Fn(&T) -> usize) -> Vec<Range<usize>> {
    let (mut runs, mut total) = (Vec::<Range<usize>>::new(), 0);
    for (index, item) in items.iter().enumerate() {
        total += size(item);
        match runs.last_mut() {
            Some(run) if total <= limit => run.end += 1,
            _ => {
                runs.push(index..index + 1);
                total = size(item);
            }
        }
    }
    runs
}
