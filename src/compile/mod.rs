//! From a network to a program that a device can run. Nothing here knows a device.
//!
//! `backward` adds the backward pass to the network's graph. `factors` or `outer_products` picks the
//! results that are wanted of it, `schedule` puts the nodes in order, and `program` makes them steps over rows of memory.

pub mod backward;
pub mod block;
pub mod cache;
pub mod constants;
pub mod cotangent;
pub mod factors;
mod origin;
pub mod outer_products;
pub mod program;
mod schedule;
