//! Records work for one device, submits it when a result is wanted, and turns failures into errors.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use pollster::block_on;
use wgpu::BufferUsages as Usage;

use super::adapter::Adapter;
use super::pool::{Buffer, Pool, lock};
use super::shaders::{Pipelines, Shader};
use crate::error::{Error, Result};

/// Sizes and offsets here count 32-bit words.
const WORD: u64 = 4;

/// How long a thread spins before it sleeps.
const SPIN: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Queue {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Pipelines,
    pool: Pool,
    recording: Mutex<Recording>,
    /// The first failure. It stays, because after one a read-back succeeds with stale data.
    failure: Arc<OnceLock<String>>,
    /// The most words that one buffer may hold.
    pub largest_buffer: usize,
}

#[derive(Debug, Default)]
struct Recording {
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    /// Bind groups made since the last submission.
    bound: Vec<Bound>,
}

#[derive(Debug)]
struct Bound {
    shader: Shader,
    buffers: Vec<wgpu::Buffer>,
    group: wgpu::BindGroup,
}

impl Recording {
    fn encoder(&mut self, device: &wgpu::Device) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        self.encoder.get_or_insert_with(|| device.create_command_encoder(&Default::default()))
    }
}

/// Words on their way back from the device.
pub(super) struct Download {
    staging: Buffer,
    words: usize,
    submission: Option<wgpu::SubmissionIndex>,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Queue {
    /// `largest_buffer` lowers the adapter's own limit, in bytes.
    pub fn new(adapter: &Adapter, largest_buffer: usize) -> Result<Self> {
        let limits = adapter.0.limits();
        // Shaders index with 32 bits, of which elementwise.wgsl keeps two for flags.
        let bytes =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31).min(largest_buffer as u64);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: wgpu::Features::IMMEDIATES,
            required_limits: limits,
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.0.request_device(&descriptor))
            .map_err(|error| Error::Gpu(format!("{adapter} could not be opened: {error}")))?;

        let failure = Arc::new(OnceLock::new());
        let (error_sink, loss_sink) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = error_sink.set(error.to_string())));
        device.set_device_lost_callback(move |_, reason| _ = loss_sink.set(format!("the device was lost: {reason}")));
        let (pipelines, pool, recording) = Default::default();
        Ok(Self { device, queue, pipelines, pool, recording, failure, largest_buffer: (bytes / WORD) as usize })
    }

    fn take(&self, words: usize, usage: Usage) -> Buffer {
        // Sizes are rounded up by at most an eighth, so that similar jobs share buffers.
        let rounded = words.next_multiple_of((words.next_power_of_two() / 16).max(256));
        self.pool.take(&self.device, rounded.min(self.largest_buffer).max(words) as u64 * WORD, usage)
    }

    /// As a driver does when it resets the device.
    #[cfg(test)]
    pub fn lose(&self) {
        self.device.destroy();
    }

    pub fn buffer(&self, words: usize) -> Buffer {
        self.take(words.max(1), Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)
    }

    pub fn upload<T: Pod>(&self, values: &[T]) -> Buffer {
        let buffer = self.buffer(size_of_val(values) / WORD as usize);
        self.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(values));
        buffer
    }

    pub fn copy(&self, from: &Buffer, words: Range<usize>, to: &Buffer, start: usize) {
        let [offset, length, start] = [words.start, words.len(), start].map(|words| words as u64 * WORD);
        lock(&self.recording).encoder(&self.device).copy_buffer_to_buffer(from, offset, to, start, length);
    }

    pub fn clear(&self, buffer: &Buffer) {
        lock(&self.recording).encoder(&self.device).clear_buffer(buffer, 0, None);
    }

    /// `job` is the shader's struct of arguments, and `buffers` its bindings.
    pub fn dispatch(&self, shader: Shader, job: impl Pod, buffers: &[&Buffer], [x, y]: [usize; 2]) {
        let pipeline = self.pipelines.get(&self.device, shader, buffers.len(), size_of_val(&job));
        let buffers: Vec<wgpu::Buffer> = buffers.iter().map(|&buffer| (**buffer).clone()).collect();
        let recording = &mut *lock(&self.recording);
        let known = recording.bound.iter().position(|bound| bound.shader == shader && bound.buffers == buffers);
        let index = known.unwrap_or_else(|| {
            let entries = (0..)
                .zip(&buffers)
                .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
            let descriptor = wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.layout,
                entries: &entries.collect::<Vec<_>>(),
            };
            let group = self.device.create_bind_group(&descriptor);
            recording.bound.push(Bound { shader, buffers, group });
            recording.bound.len() - 1
        });
        let open = recording.pass.take();
        let mut pass = open.unwrap_or_else(|| {
            recording.encoder(&self.device).begin_compute_pass(&Default::default()).forget_lifetime()
        });
        pass.set_pipeline(&pipeline.pipeline);
        pass.set_bind_group(0, &recording.bound[index].group, &[]);
        pass.set_immediates(0, bytemuck::bytes_of(&job));
        pass.dispatch_workgroups(x as u32, y as u32, 1);
        recording.pass = Some(pass);
    }

    /// Starts all that has been recorded.
    pub fn submit(&self) -> Option<wgpu::SubmissionIndex> {
        let mut recording = lock(&self.recording);
        recording.pass = None;
        recording.bound.clear();
        let submission = self.queue.submit(recording.encoder.take().map(wgpu::CommandEncoder::finish));
        self.pool.submitted();
        submission
    }

    fn wait(&self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let wait = |timeout| self.device.poll(wgpu::PollType::Wait { submission_index: submission.clone(), timeout });
        // Being put to sleep and woken takes as long as a small job, so the thread first spins.
        let start = Instant::now();
        let mut polled = wait(Some(Duration::ZERO));
        while matches!(polled, Err(wgpu::PollError::Timeout)) {
            polled = wait((start.elapsed() < SPIN).then_some(Duration::ZERO));
        }
        self.failure.get().map_or_else(|| polled.map(drop).map_err(failed), |failure| Err(failed(failure)))
    }

    /// Submits all that has been recorded, and a copy of some words to the host.
    pub fn download(&self, from: &Buffer, words: Range<usize>) -> Download {
        let staging = self.take(words.len(), Usage::MAP_READ | Usage::COPY_DST);
        self.copy(from, words.clone(), &staging, 0);
        let submission = self.submit();
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, ..words.len() as u64 * WORD, move |result| _ = sender.send(result));
        Download { staging, words: words.len(), submission, mapped }
    }

    /// Waits for a download, and lends out its contents.
    pub fn receive<T>(&self, download: Download, read: impl FnOnce(&[f32]) -> T) -> Result<T> {
        self.wait(download.submission)?;
        download.mapped.recv().map_err(failed)?.map_err(failed)?;
        let view = download.staging.get_mapped_range(..download.words as u64 * WORD).map_err(failed)?;
        let result = read(bytemuck::cast_slice(&view));
        drop(view);
        download.staging.unmap();
        Ok(result)
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Gpu(format!("the GPU failed: {cause}"))
}
