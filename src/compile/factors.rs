//! Each point's gradient as a few short factors, from which dot products follow without the
//! gradient being built.
//!
//! A dense layer's gradient is the outer product of its sensitivities d and its inputs a, so the
//! dot product of two is (a′·a″)(d′·d″). The factors are scaled to make each gradient a unit
//! vector: the devices then compute cosines, which neither overflow nor vanish.

use std::collections::BTreeMap;
use std::ops::Range;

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
    pub program: Program,
    pub blocks: Vec<Block>,
}

impl Factors {
    /// There is one rate for each tensor.
    pub fn new(network: &Network, cotangents: Cotangent, rates: &[Rate]) -> Result<Self> {
        let (derivation, scaled, length) = derive(network, cotangents, rates)?;
        Self::compile(derivation.graph, &scaled, length)
    }

    /// The factors of all outputs and tensors, and a program that takes half the gradient of ΣI²
    /// from them back to θ. Its inputs are the points, the factors' gradients, and each point's ΣI² over
    /// the other points.
    pub fn with_reverse(network: &Network) -> Result<(Self, OuterProducts)> {
        let (mut derivation, scaled, length) = derive(network, Cotangent::EachOutput, &Rate::all(network))?;
        let factors = Self::compile(derivation.graph.clone(), &scaled, length)?;
        let graph = &mut derivation.graph;
        let gradients = graph.push(Op::Input { index: 1, width: factors.depth() })?;
        let caused = graph.push(Op::Input { index: 2, width: 1 })?;

        // A point's own |g|² divides its whole row of I. That gradients each of its factors straight
        // back, by the factor's part in |g|².
        let inward = graph.scale(caused, -2.0)?;
        let mut given = Vec::new();
        for ((term, share), block) in scaled.iter().zip(&factors.blocks) {
            let square = graph.multiply(*share, *share)?;
            let inputs = term
                .inputs
                .zip(block.inputs.clone())
                .map(|(inputs, rows)| (inputs, rows, graph.multiply(inward, square)));
            for (factor, rows, rate) in
                [(term.sensitivities, block.sensitivities.clone(), Ok(inward))].into_iter().chain(inputs)
            {
                let (slope, own) = (graph.slice(gradients, rows)?, graph.multiply(factor, rate?)?);
                given.push((factor, graph.add(slope, own)?));
            }
        }
        let contributions = derivation.backward(&given)?;
        Ok((factors, OuterProducts::new(derivation.graph, &contributions, None, &[])?))
    }

    fn compile(graph: Graph, scaled: &[Scaled], length: Value) -> Result<Self> {
        let factors = scaled.iter().flat_map(|(term, _)| [Some(term.sensitivities), term.inputs]).flatten();
        let outputs: Vec<_> = factors.chain([length]).collect();
        let mut rows = spans(&graph, &outputs).into_iter();
        let mut next = || rows.next().unwrap_or_default();
        let block = |(term, _): &Scaled| Block { sensitivities: next(), inputs: term.inputs.map(|_| next()) };
        Ok(Self { blocks: scaled.iter().map(block).collect(), program: Program::new(graph, &outputs)? })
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

/// A term of a gradient of length 1, and the term's own length.
type Scaled = (Term, Value);

fn derive(network: &Network, cotangents: Cotangent, rates: &[Rate]) -> Result<(Derivation, Vec<Scaled>, Value)> {
    let mut derivation = Derivation::new(&network.graph);
    let sweeps = cotangents.sweep(&mut derivation, network.logits)?;
    let terms = terms(&mut derivation.graph, &sweeps, rates)?;
    let (scaled, length) = normalize(&mut derivation.graph, &terms)?;
    Ok((derivation, scaled, length))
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

/// The terms, scaled so that the whole gradient has length 1, and its true length.
fn normalize(graph: &mut Graph, terms: &[Term]) -> Result<(Vec<Scaled>, Value)> {
    let mut measured = Vec::new();
    for term in terms {
        let own = graph.reduce(Reduction::Length, term.sensitivities)?;
        let inputs = term.inputs.map(|inputs| graph.reduce(Reduction::Length, inputs)).transpose()?;
        measured.push((own, inputs, inputs.map_or(Ok(own), |inputs| graph.multiply(own, inputs))?));
    }
    let lengths = graph.concat(measured.iter().map(|&(.., length)| length).collect())?;
    let whole = graph.reduce(Reduction::Length, lengths)?;

    let mut scaled = Vec::new();
    for (term, (own, inputs, length)) in terms.iter().zip(measured) {
        // In this order nothing overflows, since a share is at most 1.
        let share = graph.divide(length, whole)?;
        let scale = graph.divide(share, own)?;
        let inputs = term.inputs.zip(inputs).map(|(inputs, length)| graph.divide(inputs, length)).transpose()?;
        scaled.push((Term { sensitivities: graph.multiply(term.sensitivities, scale)?, inputs }, share));
    }
    Ok((scaled, whole))
}
