//! What stands in for an engine's GPU in a build without that feature.

use std::sync::OnceLock;
use std::time::Duration;

use crate::device::work::GpuWork;
use crate::error::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct GpuSlot {
    pub failure: OnceLock<String>,
}

impl GpuSlot {
    pub fn new(is_required: bool, _largest_buffer: usize) -> Result<Self> {
        match is_required {
            true => Err(Error::Gpu("gradgram was built without its gpu feature; use the cpu backend".into())),
            false => Ok(Self::default()),
        }
    }

    pub fn startup(&self) -> Duration {
        Duration::ZERO
    }

    pub fn work(&self) -> Option<GpuWork> {
        None
    }
}
