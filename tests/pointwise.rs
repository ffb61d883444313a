//! The reference against finite differences.

mod common;

use common::shaped::Shaped;
use common::{Random, assert_close};
use gradgram::ndarray::{Array1, array, aview1};
use gradgram::{Backend, Builder, Engine, Loss, MapOptions, Measure, Network, Pointwise, Targets};

const STEP: f64 = 1e-6;

/// The central difference of `of` along `direction`.
fn difference(network: &Network, direction: &Array1<f64>, mut of: impl FnMut(&Network) -> Array1<f64>) -> Array1<f64> {
    let mut at = |step: f64| {
        let mut moved = network.clone();
        moved.parameters_mut().iter_mut().zip(direction).for_each(|(x, along)| *x += step * along);
        of(&moved)
    };
    (at(STEP) - at(-STEP)) / (2.0 * STEP)
}

#[test]
fn gradients_and_hessian_products_match_finite_differences() {
    for seed in 0..600 {
        let mut random = Random::new(seed);
        let shaped = if seed < 400 { Shaped { network: random.network(), vocabulary: None } } else { random.shaped() };
        let (x, network) = (random.points_for(&shaped, 1).row(0).to_vec(), shaped.network);
        let count = network.parameters().len();
        let direction = random.vector(count, 1.0);
        let mut mixture = random.vector(network.outputs(), 1.0);
        if network.ends_in_softmax() {
            // The logarithms of the outputs are the logits less a common term, which this cancels.
            mixture -= mixture.mean().unwrap();
        }
        let (mut pointwise, mixture) = (Pointwise::new(&network), mixture.to_vec());

        let mut gradient_of = |network: &Network| {
            let mut gradient = vec![0.0; count];
            pointwise.gradient(network, &x, &mixture, &mut gradient);
            Array1::from(gradient)
        };
        let (slope, curvature) = (gradient_of(&network).dot(&direction), difference(&network, &direction, gradient_of));
        let rise = difference(&network, &direction, |network| {
            let outputs = aview1(pointwise.forward(network, &x));
            if network.ends_in_softmax() { outputs.ln() } else { outputs.to_owned() }
        });
        assert_close(
            slope,
            rise.dot(&aview1(&mixture)),
            1e-6 * (1.0 + slope.abs()),
            format_args!("seed {seed}, slope"),
        );

        let mut product = vec![0.0; count];
        pointwise.hessian_product(&network, &x, &mixture, &direction.to_vec(), &mut product);
        let size = curvature.iter().fold(1.0, |size: f64, x| size.max(x.abs()));
        for (&found, expected) in product.iter().zip(curvature) {
            assert_close(found, expected, 1e-6 * size, format_args!("seed {seed}, Hessian product"));
        }
    }
}

#[test]
fn radial_basis_network_is_equation_13() {
    let (mut builder, x) = Builder::new(1).unwrap();
    let bumps = builder.radial_basis("bumps", x, &array![[0.2], [-0.7]], &array![1.5, -0.5]).unwrap();
    let y = builder.dense("heights", bumps, &array![[0.8, -0.3]], None).unwrap();
    let network = builder.finish(y).unwrap();
    let bump = |c: f64, b: f64| (-((0.4 - c) * b).powi(2)).exp();
    assert_eq!(network.parameters().len(), 6);
    assert_close(
        Pointwise::new(&network).forward(&network, &[0.4])[0],
        0.8 * bump(0.2, 1.5) - 0.3 * bump(-0.7, -0.5),
        1e-15,
        "f",
    );
}

/// The expected values are PyTorch's, in float64.
#[test]
fn activations_have_their_usual_values() {
    let known = [
        ("ReLU", 0.0, 1.25),
        ("tanh", -0.635148952387, 0.848283639958),
        ("sigmoid", 0.320821300825, 0.777299861175),
        ("leaky_relu", -0.0075, 1.25),
        ("leaky-relu:0.2", -0.15, 1.25),
        ("elu", -0.527633447259, 1.25),
        ("elu:1.5", -0.791450170888, 1.25),
        ("gelu", -0.169970514283, 1.117937782916),
        ("gelu-tanh", -0.170039444834, 1.11771420297),
        ("silu", -0.240615975618, 0.971624826468),
        ("softplus", 0.386871006115, 1.501929081345),
        ("sin", -0.681638760023, 0.948984619356),
        ("raised-sin", 0.159180619988, 0.974492309678),
    ];
    for (name, below, above) in known {
        let (mut builder, x) = Builder::new(1).unwrap();
        let z = builder.dense("0", x, &array![[-0.75], [1.25]], None).unwrap();
        let y = builder.apply(name.parse().unwrap(), z).unwrap();
        let network = builder.finish(y).unwrap();
        let found = Pointwise::new(&network).forward(&network, &[1.0]).to_vec();
        assert_close(found[0], below, 1e-11, name);
        assert_close(found[1], above, 1e-11, name);
    }
}

#[test]
fn the_gradient_of_interference_matches_finite_differences() {
    let reference = Engine::new(Backend::Reference).unwrap();
    for seed in 0..100 {
        let mut random = Random::new(500 + seed);
        let network = random.network();
        let (points, direction) =
            (random.matrix(6, network.inputs(), 1.5), random.vector(network.parameters().len(), 1.0));
        let figures = |network: &Network| {
            let map = reference
                .map(network, &points, &MapOptions::default())
                .unwrap()
                .matrix(Measure::Interference)
                .unwrap()
                .into_f64();
            array![map[[0, 1]], map.pow2().mean().unwrap()]
        };
        let (values, slopes) = (figures(&network), difference(&network, &direction, figures));

        let mut gradients = [(); 2].map(|()| vec![0.0; direction.len()]);
        let found = [
            Pointwise::new(&network).interference(
                &network,
                &points.row(0).to_vec(),
                &points.row(1).to_vec(),
                &mut gradients[0],
            ),
            reference
                .mean_squared_interference(&network, &points)
                .unwrap()
                .evaluate(network.parameters(), &mut gradients[1])
                .unwrap(),
        ];
        for (index, name) in ["I", "Ī"].into_iter().enumerate() {
            let size = 1.0 + values[index].abs() + slopes[index].abs();
            assert_close(found[index], values[index], 1e-12 * size, format_args!("seed {seed}, {name}"));
            assert_close(
                direction.dot(&aview1(&gradients[index])),
                slopes[index],
                1e-6 * size,
                format_args!("seed {seed}, ∇{name}"),
            );
        }
    }
}

#[test]
fn the_gradient_of_squared_error_matches_finite_differences() {
    let reference = Engine::new(Backend::Reference).unwrap();
    for seed in 0..50 {
        let mut random = Random::new(700 + seed);
        let network = random.network();
        let (points, targets) = (random.matrix(5, network.inputs(), 1.5), random.matrix(5, network.outputs(), 1.0));
        let error = |network: &Network| {
            array![(reference.predict(network, &points).unwrap().0.into_f64() - &targets).pow2().sum() / 10.0]
        };
        let (direction, mut gradient) =
            (random.vector(network.parameters().len(), 1.0), vec![0.0; network.parameters().len()]);
        let value = reference
            .batch_error(&network, &points, &targets)
            .unwrap()
            .evaluate(network.parameters(), &mut gradient)
            .unwrap();
        let slope = difference(&network, &direction, error)[0];
        assert_close(value, error(&network)[0], 1e-12 * value, seed);
        assert_close(direction.dot(&aview1(&gradient)), slope, 1e-6 * (1.0 + value + slope.abs()), seed);
    }
}

#[test]
fn the_gradient_of_cross_entropy_matches_finite_differences() {
    let reference = Engine::new(Backend::Reference).unwrap();
    for seed in 0..50 {
        let mut random = Random::new(800 + seed);
        let network = random.network();
        let (points, values) =
            (random.matrix(1, network.inputs(), 1.5), random.matrix(1, network.outputs(), 1.0).abs());
        let error = |network: &Network| {
            let outputs = reference.predict(network, &points).unwrap().0.into_f64();
            let odds = if network.ends_in_softmax() { outputs } else { outputs.exp() };
            array![-((&odds / odds.sum()).ln() * &values).sum()]
        };
        let (direction, mut gradient) = (random.vector(network.parameters().len(), 1.0), network.parameters().to_vec());
        let targets = Targets { values: values.view(), loss: Loss::CrossEntropy, weights: None };
        let value = reference
            .batch_error(&network, &points, targets)
            .unwrap()
            .evaluate(network.parameters(), &mut gradient)
            .unwrap();
        let slope = difference(&network, &direction, error)[0];
        assert_close(value, error(&network)[0], 1e-12 * (1.0 + value), seed);
        assert_close(direction.dot(&aview1(&gradient)), slope, 1e-6 * (1.0 + value + slope.abs()), seed);
    }
}
