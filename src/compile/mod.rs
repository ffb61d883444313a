//! From a network to a program that a device can run. Nothing here knows a device.
//!
//! `narrow` drops the positions that do not reach the output, and `backward` adds the backward pass to the graph.
//! `factors` or `outer_products` picks the results that are wanted of it. `program` puts the nodes in order, and
//! makes them `step`s over rows of memory, with a `plan` for each loop nest.

pub mod backward;
pub mod block;
pub mod cache;
pub mod constants;
pub mod cotangent;
pub mod factors;
pub mod narrow;
pub mod outer_products;
pub mod plan;
pub mod program;
pub mod step;
