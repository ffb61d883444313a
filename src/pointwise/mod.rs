//! The calculus for one point at a time, in f64 and plain loops: the reference that the engine is
//! checked against, and the inner loop of backprop and the localizing rule.

mod evaluate;
mod functions;
mod number;
mod tangents;
mod tape;

use std::iter::zip;

use self::evaluate::set;
pub(crate) use self::evaluate::values_of;
use self::number::Pair;
use self::tangents::Tangents;
pub(crate) use self::tape::Tape;
use crate::network::{Network, Value};

/// Values and derivatives at single points.
///
/// It holds the working memory for networks of one architecture, so a method allocates only when it
/// is first used. Derivatives are those of `seed · f`, where f is the output before a final softmax:
/// a seed of `[1.0]` gives a single output's gradient, and the errors as the seed give backprop's.
///
/// # Panics
///
/// If a slice's length or the network's architecture is not the one expected.
#[derive(Clone, Debug)]
pub struct Pointwise {
    plain: Tape,
    tangents: Option<Tangents<f64>>,
    pairs: Option<Box<Pairs>>,
}

/// The room to take x′ and x″ through the passes together.
#[derive(Clone, Debug)]
struct Pairs {
    tape: Tape<Pair>,
    tangents: Tangents<Pair>,
    point: Vec<Pair>,
    /// For one output after another.
    gradients: Vec<Pair>,
    product: Vec<Pair>,
}

/// The seed that picks one output.
pub(crate) fn pick(output: usize) -> impl Iterator<Item = f64> {
    (0..).map(move |index| f64::from(index == output))
}

impl Pointwise {
    /// Makes room for `network`, and for any other that differs only in its weights.
    pub fn new(network: &Network) -> Self {
        Self { plain: Tape::new(&network.graph), tangents: None, pairs: None }
    }

    /// The network's outputs at `x`.
    pub fn forward(&mut self, network: &Network, x: &[f64]) -> &[f64] {
        assert_eq!(x.len(), network.inputs(), "the point's width");
        self.plain.forward(&network.graph, network.parameters(), &[x]);
        self.plain.value(&network.graph, network.output)
    }

    /// Any node's value at the point of the last [`forward`](Self::forward).
    pub(crate) fn value(&self, network: &Network, value: Value) -> &[f64] {
        self.plain.value(&network.graph, value)
    }

    /// Writes the gradient at the point of the last [`forward`](Self::forward).
    pub fn backward(&mut self, network: &Network, seed: &[f64], gradient: &mut [f64]) {
        assert_eq!((seed.len(), gradient.len()), (network.outputs(), network.parameters().len()));
        gradient.fill(0.0);
        self.plain.backward(&network.graph, network.parameters(), network.logits, seed.iter().copied(), gradient);
    }

    /// Writes the gradient at `x`.
    pub fn gradient(&mut self, network: &Network, x: &[f64], seed: &[f64], gradient: &mut [f64]) {
        self.forward(network, x);
        self.backward(network, seed, gradient);
    }

    /// Writes the Hessian at `x` times `direction`, exactly.
    pub fn hessian_product(
        &mut self,
        network: &Network,
        x: &[f64],
        seed: &[f64],
        direction: &[f64],
        product: &mut [f64],
    ) {
        assert_eq!(direction.len(), product.len());
        self.gradient(network, x, seed, product);
        product.fill(0.0);
        self.tangents.get_or_insert_with(|| Tangents::new(&network.graph)).add_hessian_product(
            network,
            &self.plain,
            direction,
            product,
        );
    }

    /// Returns I(x′, x″) of Eq. 12, and writes its gradient, [H′(g″ − 2 I g′) + H″ g′] / |g′|². With
    /// several outputs, each product is summed over them.
    pub fn interference(
        &mut self,
        network: &Network,
        trained_at: &[f64],
        felt_at: &[f64],
        gradient: &mut [f64],
    ) -> f64 {
        let (graph, parameters, count) = (&network.graph, network.parameters(), network.parameters().len());
        assert_eq!([trained_at.len(), felt_at.len(), gradient.len()], [network.inputs(), network.inputs(), count]);
        let Pairs { tape, tangents, point, gradients, product } = &mut **self.pairs.get_or_insert_with(|| {
            let [point, gradients, product] =
                [network.inputs(), network.outputs() * count, count].map(|length| vec![Pair::ZERO; length]);
            Box::new(Pairs { tape: Tape::new(graph), tangents: Tangents::new(graph), point, gradients, product })
        });
        set(point, zip(trained_at, felt_at).map(|(&trained, &felt)| Pair::from_array([trained, felt])));
        tape.forward(graph, parameters, &[point]);
        gradients.fill(Pair::ZERO);
        for output in 0..network.outputs() {
            tape.backward(graph, parameters, network.logits, pick(output), &mut gradients[output * count..][..count]);
        }
        let [own, shared] = products(gradients).to_array();
        let scale = if own == 0.0 { 0.0 } else { own.recip() };
        let interference = shared * scale;

        product.fill(Pair::ZERO);
        // The tape holds the last output's backward pass, so that one goes first.
        for output in (0..network.outputs()).rev() {
            let direction = &mut gradients[output * count..][..count];
            if output + 1 < network.outputs() {
                direction.fill(Pair::ZERO);
                tape.backward(graph, parameters, network.logits, pick(output), direction);
            }
            for pair in &mut *direction {
                let [trained, felt] = pair.to_array();
                *pair = Pair::from_array([felt, trained]) + *pair * Pair::from_array([-2.0 * interference, 0.0]);
            }
            tangents.add_hessian_product(network, tape, direction, product);
        }
        set(gradient, product.iter().map(|both| both.reduce_add() * scale));
        interference
    }
}

/// g′·g′ and g′·g″, in two sums that need not wait for each other.
fn products(gradients: &[Pair]) -> Pair {
    let (term, (twos, rest)) = (|pair: &Pair| *pair * pair.to_array()[0], gradients.as_chunks::<2>());
    let start = (rest.first().map_or(Pair::ZERO, term), Pair::ZERO);
    let (even, odd) = twos.iter().fold(start, |(even, odd), [a, b]| (even + term(a), odd + term(b)));
    even + odd
}
