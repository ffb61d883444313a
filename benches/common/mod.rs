//! What the benchmarks share.

use std::time::{Duration, Instant};

/// The seconds of the fastest of at least five calls, after one to warm up. Short jobs are
/// repeated for half a second. A job of over two seconds is timed once. peers.py does the same.
pub fn best_seconds<T>(mut call: impl FnMut() -> T) -> f64 {
    let mut time = || {
        let start = Instant::now();
        let result = std::hint::black_box(call());
        let elapsed = start.elapsed();
        drop(result);
        elapsed
    };
    let (first, start) = (time(), Instant::now());
    if first > Duration::from_secs(2) {
        return time().as_secs_f64();
    }
    let repeats = (0..).take_while(|&repeat| repeat < 5 || start.elapsed() < Duration::from_millis(500));
    repeats.map(|_| time()).min().unwrap_or(first).as_secs_f64()
}
