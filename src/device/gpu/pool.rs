//! Buffers that are used again, since a driver takes far longer to make one than a small job to run.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The bytes that may lie unused.
const IDLE_LIMIT: u64 = 2 << 30;

#[derive(Debug, Default)]
struct Shelves {
    free: Vec<wgpu::Buffer>,
    /// Dropped, but perhaps named by commands that have not been submitted. An upload goes ahead
    /// of those, so it must not be given one of these.
    released: Vec<wgpu::Buffer>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pool(Arc<Mutex<Shelves>>);

/// A buffer that goes back to its pool. Its contents are arbitrary at first.
#[derive(Debug)]
pub(super) struct Buffer {
    buffer: wgpu::Buffer,
    pool: Pool,
}

impl Pool {
    pub fn take(&self, device: &wgpu::Device, size: u64, usage: wgpu::BufferUsages) -> Buffer {
        let free = &mut lock(&self.0).free;
        let found = free.iter().rposition(|buffer| buffer.usage() == usage && buffer.size() == size);
        let buffer = match found {
            Some(index) => free.remove(index),
            None => {
                device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
            }
        };
        Buffer { buffer, pool: self.clone() }
    }

    /// To be called when all recorded commands have been submitted.
    pub fn submitted(&self) {
        let Shelves { free, released } = &mut *lock(&self.0);
        free.append(released);
        let mut idle: u64 = free.iter().map(wgpu::Buffer::size).sum();
        free.retain(|oldest| {
            let stays = idle <= IDLE_LIMIT;
            idle -= if stays { 0 } else { oldest.size() };
            stays
        });
    }
}

impl Deref for Buffer {
    type Target = wgpu::Buffer;

    fn deref(&self) -> &wgpu::Buffer {
        &self.buffer
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        lock(&self.pool.0).released.push(self.buffer.clone());
    }
}

/// What these mutexes guard stays valid if a thread panics while it holds one.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
