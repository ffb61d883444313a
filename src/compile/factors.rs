//! Each point's gradient as a few short factors, from which dot products follow without the
//! gradient being built.
//!
//! A dense layer's gradient is the outer product of its sensitivities d and its inputs a, so the
//! dot product of two is (a′·a″)(d′·d″). The factors are scaled to make each gradient a unit
//! vector: the devices then compute cosines, which neither overflow nor vanish.

use std::collections::BTreeMap;
use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use super::backward::{Contribution, Derivation, spans};
use super::block::Block;
use super::cotangent::Cotangent;
use super::outer_products::OuterProducts;
use super::program::Program;
use crate::error::Result;
use crate::network::graph::{Graph, Op, Reduction};
use crate::network::{Function, Network, Rate, TensorId, Value};

/// The program that gives each point's factors and, last, its gradient's length.
pub(crate) struct Factors {
    pub program: Arc<Program>,
    pub blocks: Vec<Block>,
}

impl Factors {
    /// There is one rate for each tensor.
    pub fn new(network: &Network, cotangent: Cotangent, rates: &[Rate]) -> Result<Self> {
        let mut derivation = Derivation::new(&network.graph);
        let unit = derive(&mut derivation, network, cotangent, rates)?;
        Self::compile(derivation.graph, &unit)
    }

    /// The factors of all outputs and tensors, and a program that takes half the gradient of ΣI²
    /// from them back to θ. Its first input is the points. Its second is the factors' gradients and, last,
    /// each point's ΣI² over the other points, which is also its cost.
    pub fn with_reverse(network: &Network) -> Result<(Self, OuterProducts)> {
        let mut derivation = Derivation::new(&network.graph);
        let unit = derive(&mut derivation, network, Cotangent::EachOutput, &Rate::all(network))?;
        let factors = Self::compile(derivation.graph.clone(), &unit)?;
        let graph = &mut derivation.graph;
        let gradients = graph.push(Op::Input { index: 1, width: factors.program.results })?;
        let caused = graph.slice(gradients, factors.length_row())?;

        // A point's own |g|² divides its whole row of I. That adds, to each factor's gradient, the factor
        // itself times −2 ΣI² and times its part in |g|².
        let inward = graph.scale(caused, -2.0)?;
        let mut given = Vec::new();
        for ((term, &share), block) in zip(zip(&unit.terms, &unit.shares), &factors.blocks) {
            let mut give = |graph: &mut Graph, factor: Value, rows: Range<usize>, rate: Value| -> Result<()> {
                let (from_pairs, from_length) = (graph.slice(gradients, rows)?, graph.multiply(factor, rate)?);
                given.push((factor, graph.add(from_pairs, from_length)?));
                Ok(())
            };
            give(graph, term.sensitivities, block.sensitivities.clone(), inward)?;
            if let Some((inputs, rows)) = term.inputs.zip(block.inputs.clone()) {
                // The sensitivities carry the term's share already, and the inputs have length 1.
                let square = graph.multiply(share, share)?;
                let rate = graph.multiply(inward, square)?;
                give(graph, inputs, rows, rate)?;
            }
        }
        let contributions = derivation.backward(&given)?;
        Ok((factors, OuterProducts::new(derivation.graph, &contributions, Some(caused), &[])?))
    }

    fn compile(graph: Graph, unit: &UnitGradient) -> Result<Self> {
        let outputs: Vec<_> = Term::values(&unit.terms).chain([unit.length]).collect();
        Ok(Self {
            blocks: Term::blocks(&unit.terms, spans(&graph, &outputs)),
            program: Program::new(graph, &outputs)?.into(),
        })
    }

    /// The rows that hold factors.
    pub fn depth(&self) -> usize {
        self.program.results - 1
    }

    /// The row that holds the gradient's length.
    pub fn length_row(&self) -> Range<usize> {
        self.depth()..self.program.results
    }
}

/// A part of the gradient: an outer product, or the sensitivities as they are.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub sensitivities: Value,
    pub inputs: Option<Value>,
}

impl Term {
    /// Each term's sensitivities, and then its inputs if it has any.
    pub fn values(terms: &[Self]) -> impl Iterator<Item = Value> {
        terms.iter().flat_map(|term| [Some(term.sensitivities), term.inputs]).flatten()
    }

    /// Where each term lies, given the rows of those values.
    pub fn blocks(terms: &[Self], rows: impl IntoIterator<Item = Range<usize>>) -> Vec<Block> {
        let mut rows = rows.into_iter();
        let mut next = || rows.next().expect("each value has rows");
        terms.iter().map(|term| Block { sensitivities: next(), inputs: term.inputs.map(|_| next()) }).collect()
    }
}

/// A gradient, scaled to length 1.
struct UnitGradient {
    terms: Vec<Term>,
    /// Each term's own length.
    shares: Vec<Value>,
    /// The gradient's true length.
    length: Value,
}

fn derive(
    derivation: &mut Derivation,
    network: &Network,
    cotangent: Cotangent,
    rates: &[Rate],
) -> Result<UnitGradient> {
    let sweeps = cotangent.sweep(derivation, network.logits)?;
    let terms = terms(&mut derivation.graph, &sweeps, rates)?;
    normalize(&mut derivation.graph, &terms)
}

/// The fewest and shortest terms that give the same dot products as the sweeps' gradients.
pub(crate) fn terms(graph: &mut Graph, sweeps: &[Vec<Contribution>], rates: &[Rate]) -> Result<Vec<Term>> {
    let mut uses = BTreeMap::<TensorId, Vec<usize>>::new();
    for (index, share) in sweeps[0].iter().enumerate().filter(|(_, share)| rates[share.tensor.0] != Rate::Uniform(0.0))
    {
        uses.entry(share.tensor).or_default().push(index);
    }

    // Tensors with the same sensitivities, such as a matrix and its bias, pool their inputs.
    let one = graph.constant(vec![1.0])?;
    let mut pools = BTreeMap::<Vec<Value>, Vec<Value>>::new();
    let mut explicit = Vec::new();
    for (tensor, uses) in &uses {
        let (first, rate) = (uses[0], &rates[tensor.0]);
        let inputs = sweeps[0][first].inputs;
        let sensitivities: Vec<_> = sweeps.iter().map(|sweep| sweep[first].sensitivities).collect();
        let is_outer = uses.len() == 1 && sweeps.iter().all(|sweep| sweep[first].inputs == inputs);
        match (rate, inputs) {
            (Rate::Uniform(_), _) if is_outer => {
                pools.entry(sensitivities).or_default().push(rated(graph, inputs.unwrap_or(one), rate)?)
            }
            // With a step size for each weight, each row of a matrix is still an outer product.
            // Rows and columns that are wholly frozen, as behind a dead ReLU, are left out.
            (Rate::Each(roots), Some(inputs)) if is_outer => {
                let (width, is_free) = (graph.width(inputs), |root: &f64| *root > 0.0);
                let live: Vec<_> =
                    (0..width).filter(|&column| roots[column..].iter().step_by(width).any(is_free)).collect();
                let runs = live.chunk_by(|a, b| a + 1 == *b).map(|run| graph.slice(inputs, run[0]..run[0] + run.len()));
                let runs = runs.collect::<Result<_>>()?;
                let inputs = graph.concat(runs)?;
                for (row, roots) in roots.chunks(width).enumerate().filter(|(_, roots)| roots.iter().any(is_free)) {
                    let own =
                        sensitivities.iter().map(|&sweep| graph.slice(sweep, row..row + 1)).collect::<Result<_>>()?;
                    pools.insert(
                        own,
                        vec![rated(graph, inputs, &Rate::Each(live.iter().map(|&column| roots[column]).collect()))?],
                    );
                }
            }
            _ => {
                for sweep in sweeps {
                    let whole = spell_out(graph, uses.iter().map(|&index| sweep[index]))?;
                    explicit.push(rated(graph, whole, rate)?);
                }
            }
        }
    }

    let mut terms = Vec::new();
    for (sensitivities, inputs) in pools {
        let (sensitivities, inputs) = (stack(graph, sensitivities)?, graph.concat(inputs)?);
        if graph.width(sensitivities) == 1 || graph.width(inputs) == 1 {
            explicit.push(graph.multiply(sensitivities, inputs)?);
        } else {
            terms.push(Term { sensitivities, inputs: Some(inputs) });
        }
    }
    if !explicit.is_empty() || terms.is_empty() {
        explicit.extend(explicit.is_empty().then(|| graph.constant(vec![0.0])).transpose()?);
        terms.push(Term { sensitivities: graph.concat(explicit)?, inputs: None });
    }
    Ok(terms)
}

fn rated(graph: &mut Graph, value: Value, rate: &Rate) -> Result<Value> {
    match rate {
        Rate::Uniform(1.0) => Ok(value),
        Rate::Uniform(root) => graph.scale(value, *root),
        Rate::Each(roots) => graph.constant(roots.clone()).and_then(|roots| graph.multiply(value, roots)),
    }
}

/// A shared tensor's whole gradient. A sum of outer products has no shorter form.
fn spell_out(graph: &mut Graph, contributions: impl Iterator<Item = Contribution>) -> Result<Value> {
    let mut sum = None;
    for Contribution { sensitivities, inputs, .. } in contributions {
        let mut gradient = sensitivities;
        if let Some(inputs) = inputs {
            let rows = (0..graph.width(sensitivities)).map(|row| {
                let sensitivity = graph.slice(sensitivities, row..row + 1)?;
                graph.multiply(sensitivity, inputs)
            });
            let rows = rows.collect::<Result<_>>()?;
            gradient = graph.concat(rows)?;
        }
        graph.accumulate(&mut sum, gradient)?;
    }
    sum.map_or_else(|| graph.constant(vec![0.0]), Ok)
}

/// One vector whose dot products are the sums of those of each sweep's sensitivities.
///
/// That is their concatenation, but near a linear output it can be far shorter. If sweep o gives
/// cₒ, the same at every point, √Σ|cₒ|² serves. If it gives cₒ ∘ s, then √(Σcₒ²) ∘ s does.
fn stack(graph: &mut Graph, sweeps: Vec<Value>) -> Result<Value> {
    let split = |&value: &Value| match graph.node(value).op {
        _ if !graph.node(value).varies => Some((value, None)),
        Op::Multiply([fixed, slopes]) if !graph.node(fixed).varies => Some((fixed, Some(slopes))),
        _ => None,
    };
    let parts: Option<Vec<_>> = sweeps.iter().map(split).collect();
    let Some(parts) = parts.filter(|parts| parts.iter().all(|part| part.1 == parts[0].1)) else {
        return graph.concat(sweeps);
    };
    let (mut squares, slopes) = (None, parts[0].1);
    let mut total = parts[0].0;
    for (fixed, _) in parts {
        let square = graph.multiply(fixed, fixed)?;
        total = graph.accumulate(&mut squares, square)?;
    }
    if slopes.is_none() {
        total = graph.reduce(Reduction::Sum, total)?;
    }
    let weights = graph.apply(Function::Sqrt, total)?;
    slopes.map_or(Ok(weights), |slopes| graph.multiply(weights, slopes))
}

/// The lengths of a term's two factors, and of their outer product.
struct Lengths {
    sensitivities: Value,
    inputs: Option<Value>,
    product: Value,
}

fn normalize(graph: &mut Graph, terms: &[Term]) -> Result<UnitGradient> {
    let mut measured = Vec::new();
    for term in terms {
        let sensitivities = graph.reduce(Reduction::Length, term.sensitivities)?;
        let inputs = term.inputs.map(|inputs| graph.reduce(Reduction::Length, inputs)).transpose()?;
        let product = inputs.map_or(Ok(sensitivities), |inputs| graph.multiply(sensitivities, inputs))?;
        measured.push(Lengths { sensitivities, inputs, product });
    }
    let products = graph.concat(measured.iter().map(|lengths| lengths.product).collect())?;
    let length = graph.reduce(Reduction::Length, products)?;

    let mut unit = UnitGradient { terms: Vec::new(), shares: Vec::new(), length };
    for (term, lengths) in zip(terms, measured) {
        // In this order nothing overflows, since a share is at most 1.
        let share = graph.divide(lengths.product, length)?;
        let scale = graph.divide(share, lengths.sensitivities)?;
        let inputs = term.inputs.zip(lengths.inputs).map(|(inputs, own)| graph.divide(inputs, own)).transpose()?;
        unit.terms.push(Term { sensitivities: graph.multiply(term.sensitivities, scale)?, inputs });
        unit.shares.push(share);
    }
    Ok(unit)
}
