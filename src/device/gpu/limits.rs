//! The bounds within which every adapter and driver can be trusted.

/// The most points in a batch.
pub(super) const MAX_POINTS: usize = 1 << 18;

/// The most points on a side of a tile.
pub(super) const MAX_SIDE: usize = 4096;

/// About how long one tile or batch may take. Drivers reset a GPU that is busy for two seconds.
pub(super) const MAX_SECONDS: f64 = 0.1;

/// WebGPU's least limits on a workgroup. Every shader without variants keeps within them.
pub(super) const LEAST_THREADS: u32 = 256;
pub(super) const LEAST_WORKGROUP_BYTES: u32 = 16 << 10;

/// The longest sum that one thread takes in one dispatch. Some drivers silently end a thread's
/// loops after 65,535 rounds in all.
pub(super) const MAX_LOOP: usize = 8192;

/// The most terms in a sum, which keeps reduce.wgsl's loops within that bound too.
pub(super) const MAX_TERMS: usize = 1_000_000;

/// The most workgroups along one dimension of a dispatch.
pub(super) const MAX_GROUPS: usize = 65_535;
