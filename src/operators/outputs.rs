//! Which of a graph's results is the network's output, and what it needs.

use std::collections::HashSet;

use super::graph::{Node, OperatorGraph};
use crate::error::{Error, Result, ensure, invalid};
use crate::setting::Setting::Part;

/// Whether the node draws at random or picks an index, so that no gradient passes it.
fn is_choice(node: &Node) -> bool {
    node.operator.starts_with("Random") || matches!(&*node.operator, "Multinomial" | "Bernoulli" | "ArgMax" | "ArgMin")
}

impl OperatorGraph {
    /// The outputs that depend on an input's values, and on no choice.
    pub(super) fn smooth_outputs(&self) -> Vec<String> {
        let mut varying: HashSet<_> = self.inputs.iter().map(|input| &input.name).collect();
        let mut chosen = HashSet::new();
        for node in self.nodes.iter().filter(|node| !matches!(&*node.operator, "Shape" | "Size")) {
            if node.inputs.iter().any(|name| varying.contains(name)) {
                varying.extend(node.results());
            }
            if is_choice(node) || node.inputs.iter().any(|name| chosen.contains(name)) {
                chosen.extend(node.results());
            }
        }
        self.outputs.iter().filter(|name| varying.contains(name) && !chosen.contains(name)).cloned().collect()
    }

    /// The name of the result that `part` means.
    pub(crate) fn choose_output(&self, part: Option<&str>) -> Result<String> {
        match (part, &self.smooth_outputs()[..]) {
            (Some(part), _) => {
                ensure!(
                    self.nodes.iter().flat_map(Node::results).any(|name| name == part),
                    "there is no part '{part}'; choose any node's result, or one of the outputs {}",
                    self.outputs.join(", ")
                );
                Ok(part.into())
            }
            (None, [only]) => Ok(only.clone()),
            (None, []) => Err(match self.nodes.iter().find(|node| is_choice(node)) {
                Some(node) => invalid!("every output is random or an index, as from {node}; {}", way_around(node)),
                None => invalid!("the graph has no output that depends on its input"),
            }),
            (None, several) => Err(Error::SeveralParts(several.to_vec())),
        }
    }

    /// The nodes that `output` depends on, in order, and every name that they use.
    pub(crate) fn ancestors<'a>(&'a self, output: &'a str) -> (Vec<&'a Node>, HashSet<&'a str>) {
        let (mut nodes, mut needed) = (Vec::new(), HashSet::from([output]));
        for node in self.nodes.iter().rev() {
            if node.results().any(|name| needed.contains(name.as_str())) {
                needed.extend(node.inputs.iter().map(String::as_str));
                nodes.push(node);
            }
        }
        nodes.reverse();
        (nodes, needed)
    }
}

impl Node {
    fn results(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().filter(|name| !name.is_empty())
    }
}

/// What to do about a node that cannot be lowered.
pub(super) fn way_around(node: &Node) -> String {
    match node.inputs.first() {
        Some(before) => format!("export the network without it, or stop before it with {Part} '{before}'"),
        None => "export the network without it".into(),
    }
}
