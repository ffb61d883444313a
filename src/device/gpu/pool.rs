//! Buffers that are used again, since a driver takes far longer to make one than a small job to run.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use crate::lock::lock;

/// The bytes that may lie unused.
const IDLE_LIMIT: u64 = 2 << 30;

/// The bind groups that may be kept.
const MOST_GROUPS: usize = 4096;

#[derive(Debug, Default)]
struct Shelves {
    free: Vec<wgpu::Buffer>,
    /// Dropped, but perhaps named by commands that have not been submitted. An upload goes ahead
    /// of those, so it must not be given one of these.
    released: Vec<wgpu::Buffer>,
    /// The same buffers are bound together again and again.
    groups: HashMap<(wgpu::BindGroupLayout, Vec<wgpu::Buffer>), wgpu::BindGroup>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pool(Arc<Mutex<Shelves>>);

/// A buffer that goes back to its pool. Its contents are arbitrary at first.
#[derive(Debug)]
pub(super) struct Buffer {
    buffer: wgpu::Buffer,
    pool: Pool,
    /// If not, it is destroyed instead.
    pub is_reusable: bool,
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
        Buffer { buffer, pool: self.clone(), is_reusable: true }
    }

    /// The buffers as a shader's bindings, in order.
    pub fn bind(&self, device: &wgpu::Device, layout: &wgpu::BindGroupLayout, buffers: &[&Buffer]) -> wgpu::BindGroup {
        let key = (layout.clone(), buffers.iter().map(|own| own.buffer.clone()).collect());
        let create = || {
            let entries = (0..)
                .zip(buffers)
                .map(|(binding, own)| wgpu::BindGroupEntry { binding, resource: own.as_entire_binding() });
            device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout,
                entries: &Vec::from_iter(entries),
            })
        };
        lock(&self.0).groups.entry(key).or_insert_with(create).clone()
    }

    /// To be called when all recorded commands have been submitted.
    pub fn submitted(&self) {
        let Shelves { free, released, groups } = &mut *lock(&self.0);
        free.append(released);
        let mut idle: u64 = free.iter().map(wgpu::Buffer::size).sum();
        // A bind group would keep its buffers alive.
        if idle > IDLE_LIMIT || groups.len() > MOST_GROUPS {
            groups.clear();
        }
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
        lock(&self.pool.0).released.extend(self.is_reusable.then(|| self.buffer.clone()));
    }
}
