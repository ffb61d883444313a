//! An engine's GPU, which is opened when a job first needs it and given up if it fails.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::cache::Cache;
use super::tuning::{Speeds, Tuning};
use crate::device::Device;
use crate::device::gpu::variants::Variant;
use crate::device::gpu::{Adapter, Gpu};
use crate::device::work::GpuWork;
use crate::error::{Error, Result, ensure};
use crate::lock::lock;

#[derive(Debug, Default)]
pub(crate) struct GpuSlot {
    /// `None` once it has been looked for and not found.
    open: OnceLock<Option<Mutex<Open>>>,
    pub largest_buffer: usize,
    /// The variants that must be used.
    forced: Vec<&'static Variant>,
    /// It has no file if `GRADGRAM_TUNE` is 0.
    pub cache: Cache,
    /// Whether a long job may still tune the GPU.
    pub may_tune: AtomicBool,
    /// What the cache held when it was first asked.
    known: OnceLock<Vec<Tuning>>,
    /// The time that opening and tuning have taken.
    startup: Mutex<Duration>,
    /// Why `auto` gave it up.
    pub failure: OnceLock<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Open {
    pub gpu: Gpu,
    pub tuning: Option<Tuning>,
    /// How long it took to find and open.
    pub opening: Duration,
}

impl GpuSlot {
    /// If a GPU `is_required`, the best adapter is opened now, even a software one.
    pub fn new(is_required: bool, largest_buffer: usize) -> Result<Self> {
        let names = std::env::var_os("GRADGRAM_VARIANT").unwrap_or_default();
        let names = names.to_string_lossy();
        let forced = names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Variant::named);
        let may_tune = std::env::var_os("GRADGRAM_TUNE").is_none_or(|value| value != "0");
        let cache = if may_tune { Cache::of_user() } else { Cache(None) };
        let slot = Self {
            largest_buffer,
            forced: forced.collect::<Result<_>>()?,
            cache,
            may_tune: may_tune.into(),
            ..Self::default()
        };
        if is_required { slot.require() } else { Ok(slot) }
    }

    /// One that holds this GPU as it is, and is never tuned unasked.
    pub fn holding(open: Open) -> Self {
        Self { open: Some(open.into()).into(), ..Self::default() }
    }

    pub fn require(self) -> Result<Self> {
        let start = Instant::now();
        let missing = "no GPU adapter was found; install a Vulkan, Metal or DirectX 12 driver, or use the cpu backend";
        let adapter = Adapter::all().into_iter().next().ok_or_else(|| Error::Gpu(missing.into()))?;
        let open = self.open_adapter(adapter, start)?;
        Ok(Self { open: Some(open.into()).into(), startup: start.elapsed().into(), ..self })
    }

    pub fn was_sought(&self) -> bool {
        self.open.get().is_some()
    }

    pub fn startup(&self) -> Duration {
        *lock(&self.startup)
    }

    pub fn add_to_startup(&self, time: Duration) {
        *lock(&self.startup) += time;
    }

    /// As a driver does when it resets the device.
    #[cfg(test)]
    pub fn lose(&self) {
        lock(self.get().expect("a GPU is open")).gpu.lose();
    }

    pub fn work(&self) -> Option<GpuWork> {
        lock(self.open.get()?.as_ref()?).gpu.gpu_work()
    }

    /// Those of the open GPU. Before one is open, those of the hardware that was tuned last.
    pub fn speeds(&self) -> Speeds {
        let measured = match self.open.get() {
            Some(open) => open.as_ref().and_then(|open| Some(lock(open).tuning.as_ref()?.speeds)),
            None => self.known().iter().find(|tuning| tuning.hardware).map(|tuning| tuning.speeds),
        };
        measured.unwrap_or(Speeds::GUESS)
    }

    /// The GPU that was required, or else a hardware one if there is one and it has not failed.
    pub fn get(&self) -> Option<&Mutex<Open>> {
        let open = self.open.get_or_init(|| {
            let start = Instant::now();
            let found = self.open_hardware(start);
            self.add_to_startup(start.elapsed());
            found.map(Mutex::new)
        });
        open.as_ref().filter(|_| self.failure.get().is_none())
    }

    /// Takes on a tuning's winners, but for the kernels whose variants are forced.
    pub fn tune(&self, open: &mut Open, tuning: &Tuning) {
        if let Some(mut gpu) = tuning.applied_to(&open.gpu) {
            let allowed = self.forced.iter().filter(|forced| !tuning.has_failed(forced));
            gpu.choice = allowed.fold(gpu.choice, |choice, forced| choice.with(forced));
            (open.gpu, open.tuning) = (gpu, Some(tuning.clone()));
        }
    }

    fn known(&self) -> &[Tuning] {
        self.known.get_or_init(|| self.cache.tunings())
    }

    fn open_adapter(&self, adapter: Adapter, start: Instant) -> Result<Open> {
        let identity = adapter.identity();
        let mut open = Open { gpu: Gpu::new(adapter, self.largest_buffer)?, tuning: None, opening: start.elapsed() };
        if let Some(tuning) = self.known().iter().find(|tuning| tuning.adapter == identity) {
            self.tune(&mut open, tuning);
        }
        self.forced.iter().try_fold(open, |open, variant| open.forced(variant))
    }

    /// The best that opens. If there are some and none does, that is a failure.
    fn open_hardware(&self, start: Instant) -> Option<Open> {
        let mut first_error = None;
        for adapter in Adapter::all().into_iter().filter(Adapter::is_hardware) {
            match self.open_adapter(adapter, start) {
                Ok(open) => return Some(open),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        let cause = first_error?.to_string();
        self.failure.get_or_init(|| cause);
        None
    }
}

impl Open {
    pub fn forced(self, variant: &'static Variant) -> Result<Self> {
        let (name, adapter) = (variant.name, &self.gpu.adapter);
        let possible = Vec::from_iter(adapter.variants().iter().map(|variant| variant.name));
        ensure!(possible.contains(&name), "{adapter} cannot run {name}; it can run {}", possible.join(", "));
        let has_failed = self.tuning.as_ref().is_some_and(|tuning| tuning.has_failed(variant));
        ensure!(!has_failed, "{name} failed its check when {adapter} was tuned; choose another variant, or tune again");
        Ok(Self { gpu: self.gpu.with_variant(variant)?, ..self })
    }
}
