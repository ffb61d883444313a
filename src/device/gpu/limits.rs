//! The bounds within which every adapter and driver can be trusted.

/// The most points in a batch.
pub(super) const MAX_POINTS: usize = 1 << 18;

/// The most points on a side of a tile.
pub(super) const MAX_SIDE: usize = 4096;

/// The multiply-adds in one tile. A modest GPU does them in about 100 ms; drivers reset one that
/// is busy for two seconds.
pub(super) const MAX_WORK: usize = 70_000_000_000;

/// The longest sum that one thread takes in one dispatch. Some drivers silently end a thread's
/// loops after 65,535 rounds in all.
pub(super) const MAX_LOOP: usize = 8192;

/// The most rows in a program, which keeps reduce.wgsl's loops within that bound too.
pub(super) const MAX_ROWS: usize = 1_000_000;

/// The most workgroups along one dimension of a dispatch.
pub(super) const MAX_GROUPS: usize = 65_535;
