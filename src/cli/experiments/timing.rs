//! The rule by which every benchmark takes its times. The programs in `benches` include this file.

use std::time::{Duration, Instant};

/// The seconds of the fastest of at least five calls, after one to warm up. Short jobs are
/// repeated for half a second. A job of over two seconds is timed once.
pub fn best_seconds<T, E>(mut call: impl FnMut() -> Result<T, E>) -> Result<f64, E> {
    let mut time = || {
        let start = Instant::now();
        let result = std::hint::black_box(call());
        let elapsed = start.elapsed();
        result.map(|_| elapsed)
    };
    let (first, start) = (time()?, Instant::now());
    let enough = |repeat| {
        if first > Duration::from_secs(2) {
            repeat >= 1
        } else {
            repeat >= 5 && start.elapsed() > Duration::from_millis(500)
        }
    };
    (0..).take_while(|&repeat| !enough(repeat)).try_fold(f64::INFINITY, |best, _| Ok(best.min(time()?.as_secs_f64())))
}
