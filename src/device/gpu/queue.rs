//! What the kernels can ask of a device: buffers, transfers and dispatches, all of which are counted.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, mpsc};

use bytemuck::Pod;
use wgpu::BufferUsages as Usage;

use super::adapter::Adapter;
use super::pool::Buffer;
use super::shaders::Shader;
use super::timeline::{Submission, Timeline, failed};
use crate::device::work::GpuWork;
use crate::error::Result;
use crate::lock::lock;
use crate::memory::WORTH_SHARING;

/// Sizes and offsets here count 32-bit words.
const WORD: u64 = 4;

/// The lists that [`Queue::upload_once`] may keep.
const MOST_LISTS: usize = 1024;

/// Its clones share the device and the counts.
#[derive(Clone, Debug)]
pub(super) struct Queue {
    timeline: Arc<Timeline>,
    /// All of these count its work. The last is its own, and any others are of the queues that it came from.
    counts: Arc<[Arc<Mutex<GpuWork>>]>,
    /// By their contents.
    lists: Arc<Mutex<HashMap<Vec<u8>, Arc<Buffer>>>>,
    /// The most words that one buffer may hold.
    pub largest_buffer: usize,
}

/// Words on their way back from the device.
pub(super) struct Download {
    queue: Queue,
    staging: Buffer,
    words: usize,
    submission: Submission,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Queue {
    /// `largest_buffer` lowers the adapter's own limit, in bytes.
    pub fn new(adapter: &Adapter, largest_buffer: usize) -> Result<Self> {
        let limits = adapter.0.limits();
        // Shaders index with 32 bits, of which chain.wgsl keeps two for flags.
        let bytes =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31).min(largest_buffer as u64);
        let timeline = Timeline::new(adapter)?.into();
        Ok(Self {
            timeline,
            counts: [Arc::default()].into(),
            lists: Arc::default(),
            largest_buffer: (bytes / WORD) as usize,
        })
    }

    /// The same device, with a count of its own that starts from nothing. This queue counts its work too.
    pub fn counted_apart(&self) -> Self {
        Self { counts: self.counts.iter().cloned().chain([Arc::default()]).collect(), ..self.clone() }
    }

    pub fn work(&self) -> GpuWork {
        lock(&self.counts[self.counts.len() - 1]).clone()
    }

    fn count(&self, add: impl Fn(&mut GpuWork)) {
        self.counts.iter().for_each(|work| add(&mut lock(work)));
    }

    pub fn fail(&self, cause: String) {
        self.timeline.failure.get_or_init(|| cause);
    }

    /// As a driver does when it resets the device.
    #[cfg(test)]
    pub fn lose(&self) {
        self.timeline.device.destroy();
    }

    fn take(&self, words: usize, usage: Usage) -> Buffer {
        // Sizes are rounded up by at most an eighth, so that similar jobs share buffers.
        let rounded = words.next_multiple_of((words.next_power_of_two() / 16).max(256));
        self.timeline.pool.take(&self.timeline.device, rounded.min(self.largest_buffer).max(words) as u64 * WORD, usage)
    }

    pub fn buffer(&self, words: usize) -> Buffer {
        self.take(words.max(1), Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)
    }

    pub fn zeros(&self, words: usize) -> Buffer {
        let buffer = self.buffer(words);
        self.timeline.recording().encoder(&self.timeline.device).clear_buffer(&buffer, 0, None);
        buffer
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Buffer {
        let buffer = self.buffer(size_of_val(values) / WORD as usize);
        let size = wgpu::BufferSize::new(size_of_val(values) as u64);
        if let Some(mut staging) = size.and_then(|size| self.timeline.queue.write_buffer_with(&buffer, 0, size)) {
            fill(staging.slice(..), bytemuck::cast_slice(values));
        }
        self.count(|work| work.bytes_uploaded += size_of_val(values) as u64);
        buffer
    }

    /// The same for a short list that comes up again and again, and that no shader writes.
    pub fn upload_once<T: Pod>(&self, values: &[T]) -> Arc<Buffer> {
        let key = bytemuck::cast_slice(values).to_vec();
        if let Some(known) = lock(&self.lists).get(&key) {
            return known.clone();
        }
        let (uploaded, mut lists) = (Arc::new(self.upload(values)), lock(&self.lists));
        if lists.len() == MOST_LISTS {
            lists.clear();
        }
        lists.insert(key, uploaded.clone());
        uploaded
    }

    pub fn copy(&self, from: &Buffer, words: Range<usize>, to: &Buffer, start: usize) {
        let [offset, length, start] = [words.start, words.len(), start].map(|words| words as u64 * WORD);
        self.timeline.recording().encoder(&self.timeline.device).copy_buffer_to_buffer(from, offset, to, start, length);
    }

    /// Fails if the driver cannot compile the shader. The device is then still of use.
    pub fn compile(&self, shader: Shader) -> Result<()> {
        self.timeline.pipelines.get(&self.timeline.device, shader).map(drop).map_err(failed)
    }

    /// `job` is the shader's struct of arguments, and `buffers` its bindings.
    pub fn dispatch(&self, shader: Shader, job: impl Pod, buffers: &[&Buffer], [x, y]: [usize; 2]) {
        let Timeline { device, pipelines, pool, .. } = &*self.timeline;
        let pipeline = match pipelines.get(device, shader) {
            Ok(pipeline) => pipeline,
            Err(cause) => return self.fail(cause),
        };
        let group = pool.bind(device, &pipeline.layout, buffers);

        let mut recording = self.timeline.recording();
        let pass = recording.pass(device);
        pass.set_pipeline(&pipeline.pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.set_immediates(0, bytemuck::bytes_of(&job));
        pass.dispatch_workgroups(x as u32, y as u32, 1);
        self.count(|work| {
            work.dispatches += 1;
            work.variants.extend(shader.variant().map(|variant| variant.name));
        });
    }

    /// Starts all that has been recorded. Buffers that have been dropped can then be used again.
    pub fn submit(&self) -> Result<()> {
        self.timeline.submit()
    }

    /// Records a copy of some words to the host.
    pub fn download(&self, from: &Buffer, words: Range<usize>) -> Download {
        let (mut staging, bytes) =
            (self.take(words.len(), Usage::MAP_READ | Usage::COPY_DST), words.len() as u64 * WORD);
        // If the job is cancelled, nobody will unmap it.
        staging.is_reusable = false;
        let (mut recording, (sender, mapped)) = (self.timeline.recording(), mpsc::channel());
        let encoder = recording.encoder(&self.timeline.device);
        encoder.copy_buffer_to_buffer(from, words.start as u64 * WORD, &staging, 0, bytes);
        encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, ..bytes, move |result| _ = sender.send(result));
        self.count(|work| work.bytes_downloaded += bytes);
        Download { queue: self.clone(), staging, words: words.len(), submission: recording.number, mapped }
    }
}

/// A copy, on all cores if it is long.
fn fill(mut staging: wgpu::WriteOnly<[u8]>, bytes: &[u8]) {
    if bytes.len() < 4 * WORTH_SHARING * WORD as usize {
        return staging.copy_from_slice(bytes);
    }
    let (staging, bytes) = (staging.split_at(bytes.len() / 2), bytes.split_at(bytes.len() / 2));
    rayon::join(|| fill(staging.0, bytes.0), || fill(staging.1, bytes.1));
}

impl Download {
    /// Waits for the words, and lends them out.
    pub fn receive<T>(mut self, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
        if self.queue.timeline.wait(self.submission)? {
            self.queue.count(|work| work.waits += 1);
        }
        self.mapped.recv().map_err(failed)?.map_err(failed)?;
        let view = self.staging.get_mapped_range(..self.words as u64 * WORD).map_err(failed)?;
        let result = read(bytemuck::cast_slice(&view));
        drop(view);
        self.staging.unmap();
        self.staging.is_reusable = true;
        Ok(result)
    }
}
