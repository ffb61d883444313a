//! Graphs of ONNX's operators, and the networks that they lower to.
//!
//! The ONNX reader makes such a graph, and so can anything else that traces a model:
//!
//! ```
//! use gradgram::operators::OperatorGraph;
//!
//! let graph: OperatorGraph = serde_json::from_str(r#"{
//!     "inputs": [{"name": "x", "shape": [null, 2]}],
//!     "constants": {"w": {"shape": [2, 3], "values": [1, 2, 3, 4, 5, 6]}},
//!     "nodes": [
//!         {"operator": "MatMul", "inputs": ["x", "w"], "outputs": ["z"]},
//!         {"operator": "LeakyRelu", "inputs": ["z"], "outputs": ["y"], "attributes": {"alpha": 0.2}}
//!     ],
//!     "outputs": ["y"]
//! }"#).unwrap();
//! assert_eq!(graph.lower(None)?.network.parameters().len(), 6);
//! # Ok::<(), gradgram::Error>(())
//! ```

mod call;
mod cells;
mod endings;
mod graph;
mod layers;
mod lower;
mod lowering;
mod outputs;
mod roles;
mod vectors;

pub(crate) use self::cells::is_layers_own;
pub use self::graph::{Array, Attribute, FIRST, Input, Node, OperatorGraph, PADDING, TIE};
pub(crate) use self::layers::elementwise::activate;
pub use self::lower::Lowered;
