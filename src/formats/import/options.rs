//! What a user adds to a file that does not say everything.

use crate::network::{Activation, Function};
use crate::setting::Setting::{HiddenActivation, OutputActivation};

/// What a file leaves unsaid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadOptions {
    /// The function between the layers. It is never guessed.
    pub activation: Option<Function>,
    /// What follows the last layer of a file that holds only weights. The default is nothing.
    pub output_activation: Option<Activation>,
    /// Takes an ONNX file's constants for its parameters, even if it shows that the exporter folded
    /// the real ones away. Without this, such a network only predicts.
    pub as_exported: bool,
    /// Which network, in a file that holds several: one of [`Model::parts`], the start of its
    /// tensors' names, or any result in an ONNX graph.
    pub part: Option<String>,
}

impl LoadOptions {
    /// A note for a file that has a graph, if activations were given all the same.
    pub(crate) fn unused_activations(&self) -> Option<String> {
        let is_given = self.activation.is_some() || self.output_activation.is_some();
        is_given.then(|| {
            format!("the file carries its own architecture, so {HiddenActivation} and {OutputActivation} are not used")
        })
    }
}
