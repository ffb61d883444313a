//! One device's work in order: what is being recorded, what has been submitted, and what is finished.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use pollster::block_on;

use super::adapter::Adapter;
use super::pool::Pool;
use super::shaders::Pipelines;
use crate::error::{Error, Result};
use crate::lock::lock;

/// The submissions that the host may be ahead of the GPU. It keeps the GPU busy, and bounds how long a cancelled job goes on.
const IN_FLIGHT: usize = 3;

/// How long a thread spins before it sleeps.
const SPIN: Duration = Duration::from_millis(2);

/// Submissions are numbered from 0.
pub(super) type Submission = u64;

#[derive(Debug)]
pub(super) struct Timeline {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub pipelines: Pipelines,
    pub pool: Pool,
    recording: Mutex<Recording>,
    /// The first failure. It stays, because after one a read-back succeeds with stale data.
    pub failure: Arc<OnceLock<String>>,
}

#[derive(Debug, Default)]
pub(super) struct Recording {
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: Option<wgpu::CommandEncoder>,
    /// The submission that this will be.
    pub number: Submission,
    /// The earlier ones that nobody has waited for, the oldest first.
    in_flight: VecDeque<(Submission, Option<wgpu::SubmissionIndex>)>,
}

impl Recording {
    pub fn encoder(&mut self, device: &wgpu::Device) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        self.encoder.get_or_insert_with(|| device.create_command_encoder(&Default::default()))
    }

    pub fn pass(&mut self, device: &wgpu::Device) -> &mut wgpu::ComputePass<'static> {
        let open = self.pass.take();
        let pass =
            open.unwrap_or_else(|| self.encoder(device).begin_compute_pass(&Default::default()).forget_lifetime());
        self.pass.insert(pass)
    }
}

impl Timeline {
    pub fn new(adapter: &Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features(),
            required_limits: adapter.0.limits(),
            // SAFETY: the only experimental feature is that of matrix units. A variant that uses them runs
            // only where the user tunes or forces it.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.0.request_device(&descriptor))
            .map_err(|error| Error::Gpu(format!("{adapter} could not be opened: {error}")))?;

        let failure = Arc::new(OnceLock::new());
        let (error_sink, loss_sink) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = error_sink.set(error.to_string())));
        device.set_device_lost_callback(move |_, reason| _ = loss_sink.set(format!("the device was lost: {reason}")));
        let (pipelines, pool, recording) = Default::default();
        Ok(Self { device, queue, pipelines, pool, recording, failure })
    }

    pub fn recording(&self) -> MutexGuard<'_, Recording> {
        lock(&self.recording)
    }

    /// Starts all that has been recorded. If the GPU is far behind, it waits for the oldest work.
    pub fn submit(&self) -> Result<()> {
        let mut recording = self.recording();
        self.start(&mut recording);
        let oldest = (recording.in_flight.len() > IN_FLIGHT).then(|| recording.in_flight[0].0);
        drop(recording);
        oldest.map_or(Ok(()), |oldest| self.wait(oldest).map(drop))
    }

    fn start(&self, recording: &mut Recording) {
        recording.pass = None;
        if let Some(encoder) = recording.encoder.take() {
            recording.in_flight.push_back((recording.number, self.queue.submit([encoder.finish()])));
            recording.number += 1;
            self.pool.submitted();
        }
    }

    /// Waits until a submission is finished, and starts it first if need be. Returns whether it had to
    /// wait with no later work submitted.
    pub fn wait(&self, submission: Submission) -> Result<bool> {
        let mut recording = self.recording();
        if submission == recording.number {
            self.start(&mut recording);
        }
        let index = recording.in_flight.iter().find(|own| own.0 == submission).map(|own| own.1.clone());
        let runs_empty = index.is_some() && submission + 1 == recording.number;
        drop(recording);

        let polled = index.map_or(Ok(()), |index| self.poll(index));
        self.recording().in_flight.retain(|own| own.0 > submission);
        self.failure.get().map_or_else(|| polled.map_err(failed), |failure| Err(failed(failure))).map(|()| runs_empty)
    }

    fn poll(&self, index: Option<wgpu::SubmissionIndex>) -> Result<(), wgpu::PollError> {
        // Being put to sleep and woken takes as long as a small job, so the thread first spins.
        let start = Instant::now();
        loop {
            let timeout = (start.elapsed() < SPIN).then_some(Duration::ZERO);
            match self.device.poll(wgpu::PollType::Wait { submission_index: index.clone(), timeout }) {
                Err(wgpu::PollError::Timeout) => continue,
                polled => return polled.map(drop),
            }
        }
    }
}

pub(super) fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Gpu(format!("the GPU failed: {cause}"))
}
