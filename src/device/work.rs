//! A count of what a GPU has done.

use std::collections::BTreeSet;

/// What a GPU did for a map, or for all of an engine's jobs.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct GpuWork {
    /// The names of the kernels' variants that ran.
    pub variants: BTreeSet<&'static str>,
    /// The runs of a shader.
    pub dispatches: u64,
    /// The times that the host waited with no later work submitted, so that the GPU's queue ran empty.
    pub waits: u64,
    /// From the host to the GPU.
    pub bytes_uploaded: u64,
    /// From the GPU to the host.
    pub bytes_downloaded: u64,
}
