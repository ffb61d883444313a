//! An engine's GPU, which is opened when a job first needs it and given up if it fails.

use std::sync::OnceLock;
use std::time::Duration;
#[cfg(feature = "gpu")]
use std::time::Instant;

#[cfg(feature = "gpu")]
use crate::device::gpu::{Gpu, adapter::Adapter};
use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct GpuSlot {
    /// `None` once it has been looked for and not found.
    #[cfg(feature = "gpu")]
    gpu: OnceLock<Option<Gpu>>,
    largest_buffer: usize,
    /// How long the search took, if there has been one.
    startup: OnceLock<Duration>,
    /// Why `auto` gave it up.
    pub failure: OnceLock<String>,
}

impl GpuSlot {
    /// If a GPU `is_required`, the best adapter is opened now, even a software one.
    pub fn new(is_required: bool, largest_buffer: usize) -> Result<Self> {
        let slot = Self { largest_buffer, ..Self::default() };
        if is_required { slot.require() } else { Ok(slot) }
    }

    pub fn was_sought(&self) -> bool {
        self.startup.get().is_some()
    }

    pub fn startup(&self) -> Duration {
        self.startup.get().copied().unwrap_or_default()
    }

    #[cfg(not(feature = "gpu"))]
    fn require(self) -> Result<Self> {
        Err(Error::Gpu("gradgram was built without its gpu feature; use the cpu backend".into()))
    }
}

#[cfg(feature = "gpu")]
impl GpuSlot {
    fn require(self) -> Result<Self> {
        let start = Instant::now();
        let missing = "no GPU adapter was found; install a Vulkan, Metal or DirectX 12 driver, or use the cpu backend";
        let adapter = Adapter::all().into_iter().next().ok_or_else(|| Error::Gpu(missing.into()))?;
        let gpu = Gpu::new(adapter, self.largest_buffer)?;
        Ok(Self { gpu: Some(gpu).into(), startup: start.elapsed().into(), ..self })
    }

    /// The GPU that was required, or else a hardware one if there is one and it has not failed.
    pub fn get(&self) -> Option<&Gpu> {
        let gpu = self.gpu.get_or_init(|| {
            let start = Instant::now();
            let found = self.open_hardware();
            self.startup.get_or_init(|| start.elapsed());
            found
        });
        gpu.as_ref().filter(|_| self.failure.get().is_none())
    }

    /// The best that opens. If there are some and none does, that is a failure.
    fn open_hardware(&self) -> Option<Gpu> {
        let mut first_error = None;
        for adapter in Adapter::all().into_iter().filter(Adapter::is_hardware) {
            match Gpu::new(adapter, self.largest_buffer) {
                Ok(gpu) => return Some(gpu),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        let cause = first_error?.to_string();
        self.failure.get_or_init(|| cause);
        None
    }
}
