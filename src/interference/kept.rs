//! What a map has already worked out, kept within a share of the memory limit.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::engine::Measure;
use crate::engine::pairs::view::View;
use crate::error::Result;
use crate::lock::lock;

#[derive(PartialEq)]
pub(super) enum Key {
    View(View),
    /// The order by similarity of this set's points.
    Order(usize),
    /// Each point's sums of the measure, taken in the parameters' space.
    Moments(Measure),
    /// The measure's sum over all pairs, taken there too.
    Total(Measure),
    Spectrum(usize),
}

struct Entry {
    key: Key,
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

pub(super) struct Kept {
    /// The oldest first.
    entries: Mutex<VecDeque<Entry>>,
    limit: usize,
}

impl Kept {
    /// It holds about so many bytes at most.
    pub fn new(limit: usize) -> Self {
        Self { entries: Mutex::default(), limit }
    }

    pub fn get<T: Any + Send + Sync>(&self, key: &Key) -> Option<Arc<T>> {
        lock(&self.entries).iter().find(|entry| entry.key == *key)?.value.clone().downcast().ok()
    }

    pub fn has(&self, key: &Key) -> bool {
        lock(&self.entries).iter().any(|entry| entry.key == *key)
    }

    /// Keeps a value of about so many bytes if it can, at the cost of the oldest ones.
    pub fn insert<T: Any + Send + Sync>(&self, key: Key, value: T, bytes: usize) -> Arc<T> {
        let (value, mut entries) = (Arc::new(value), lock(&self.entries));
        if bytes <= self.limit {
            entries.push_back(Entry { key, value: value.clone(), bytes });
            while entries.iter().map(|entry| entry.bytes).sum::<usize>() > self.limit {
                entries.pop_front();
            }
        }
        value
    }

    pub fn get_or<T: Any + Send + Sync>(
        &self,
        key: Key,
        bytes: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.get(&key).map_or_else(|| Ok(self.insert(key, make()?, bytes)), Ok)
    }
}
