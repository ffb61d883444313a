//! Paired rows, forecasts, suspects and eigenvectors, each against what the reference's whole matrix gives.

use std::iter::zip;

use gradgram::ndarray::{Array1, Array2, Axis, array, s};
use gradgram::{
    Backend, Builder, Engine, Function, Goals, Init, Labels, Limits, MapOptions, Measure, Network, Outputs, Request,
    Selection,
};

use crate::common::{Random, assert_close};
use crate::properties::engines;
use crate::shaped::convolutional;
use crate::{engine, engine_with, kernel, matrix, reference};

crate::tests![
    paired_rows_are_the_diagonal,
    a_forecast_is_the_mean_down_each_column,
    answers_hold_where_gradients_are_not_kept_or_are_faint,
    a_forecast_is_what_a_small_step_does,
    each_side_has_its_own_output,
    suspects_are_voted_on_by_the_nearest_others,
    eigenvectors_are_those_of_the_kernel,
];

/// A network, and two sets of points for it.
struct Case {
    network: Network,
    sets: [Array2<f64>; 2],
    selection: Selection,
}

impl Case {
    /// Every other one has convolutions, attention or tokens, and every third has a step size for each weight.
    fn drawn(random: &mut Random, seed: u64, counts: [usize; 2]) -> Self {
        let (network, sets) = if seed.is_multiple_of(2) {
            let shaped = random.shaped();
            let sets = counts.map(|count| random.points_for(&shaped, count));
            (shaped.network, sets)
        } else {
            let network = random.network();
            let sets = counts.map(|count| random.matrix(count, network.inputs(), 1.0));
            (network, sets)
        };
        let sizes =
            seed.is_multiple_of(3).then(|| network.parameters().iter().map(|_| random.number(1.0).abs()).collect());
        Self { network, sets, selection: Selection { step_sizes: sizes, ..Selection::default() } }
    }

    /// The same, of a loss that is far from 0.
    fn with_targets(mut self, random: &mut Random) -> Self {
        let shape = (self.sets[0].nrows() + self.sets[1].nrows(), self.network.outputs());
        let targets = Array2::from_shape_simple_fn(shape, || random.pick(&[-30.0, 20.0, 40.0]));
        self.selection.targets = Some(Goals::Values(targets));
        self
    }

    fn options(&self) -> MapOptions<'_> {
        MapOptions { against: Some((&self.sets[1]).into()), selection: self.selection.clone() }
    }

    fn exactly(&self, measure: Measure) -> Array2<f64> {
        matrix(&reference(), &self.network, &self.sets[0], &self.options(), measure)
    }

    #[track_caller]
    fn check_paired(&self, engine: &Engine, what: &str) {
        let paired = engine.paired(&self.network, &self.sets[0], &self.options()).unwrap();
        let [trained, felt] = &paired.gradient_norms;
        for (measure, power) in [(Measure::Cosine, [0, 0]), (Measure::Kernel, [1, 1]), (Measure::Interference, [-1, 1])]
        {
            let (found, expected) = (paired.values(measure), self.exactly(measure));
            assert_eq!(found.len(), expected.nrows());
            for (row, (&found, &expected)) in zip(&found, expected.diag()).enumerate() {
                let scale = trained[row].powi(power[0]).min(f64::MAX) * felt[row].powi(power[1]);
                assert_close(found, expected, 2e-5 * scale, format_args!("{what}, {measure:?} of row {row}"));
            }
        }
    }

    #[track_caller]
    fn check_forecast(&self, engine: &Engine, what: &str) {
        let forecast = engine.forecast(&self.network, &self.sets[0], &self.options()).unwrap();
        let (kernel, cosines) = (self.exactly(Measure::Kernel), self.exactly(Measure::Cosine));
        assert_close(forecast.report.mean_cosine, cosines.mean().unwrap(), 2e-5, what);
        // The products of the two gradients' lengths.
        let scales = (&kernel / &cosines).mapv(|own| if own.is_nan() { 0.0 } else { own }).mean_axis(Axis(0)).unwrap();
        assert_eq!(forecast.changes.len(), scales.len());
        for (point, (&found, column)) in zip(&forecast.changes, kernel.columns()).enumerate() {
            assert_close(found, -column.mean().unwrap(), 2e-5 * scales[point], format_args!("{what}, point {point}"));
        }
    }
}

/// Each seed, with one of the device's engines or the reference.
fn cases(backend: Backend) -> impl Iterator<Item = (u64, Engine)> {
    let engines =
        [engines(backend), vec![engine_with(Backend::Reference, Limits { tile: 7, ..Limits::default() })]].concat();
    (0..if backend == Backend::Cpu { 120 } else { 20 }).map(move |seed| (seed, engines[seed as usize / 5 % 4].clone()))
}

fn paired_rows_are_the_diagonal(backend: Backend) {
    for (seed, engine) in cases(backend) {
        let mut random = Random::new(9000 + seed);
        let count = random.count(60);
        Case::drawn(&mut random, seed, [count; 2]).check_paired(&engine, &format!("seed {seed}"));
    }
}

fn a_forecast_is_the_mean_down_each_column(backend: Backend) {
    for (seed, engine) in cases(backend) {
        let mut random = Random::new(9500 + seed);
        let counts =
            [random.count(if seed % 10 == 1 { 700 } else { 60 }), random.count(if seed % 10 == 3 { 700 } else { 60 })];
        Case::drawn(&mut random, seed, counts)
            .with_targets(&mut random)
            .check_forecast(&engine, &format!("seed {seed}"));
    }
}

fn answers_hold_where_gradients_are_not_kept_or_are_faint(backend: Backend) {
    let mut random = Random::new(1);
    let large = (convolutional(&mut random, 36), [(); 2].map(|()| random.matrix(60, 64, 1.0)));

    // From 1 to 10⁻²⁸, which is past the lengths that f32 is trusted with.
    let (mut builder, input) = Builder::new(1).unwrap();
    let units = builder.radial_basis("units", input, &array![[0.0], [0.1]], &array![1.0, 1.0]).unwrap();
    let output = builder.dense("last", units, &array![[1.0, 0.5]], None).unwrap();
    let line = Array1::linspace(0.0, 8.3, 60).insert_axis(Axis(1));
    let faint = (builder.finish(output).unwrap(), [line.clone(), line - 0.05]);

    let engine = engine_with(backend, Limits { memory: 1, ..Limits::default() }).always_checked();
    for (what, (network, sets)) in [("large", large), ("faint", faint)] {
        let case = Case { network, sets, selection: Selection::default() };
        case.check_paired(&engine, what);
        case.with_targets(&mut random).check_forecast(&engine, what);
    }
}

fn a_forecast_is_what_a_small_step_does(backend: Backend) {
    let (mut random, rate) = (Random::new(2), 1e-6);
    let mut network = Network::mlp(&[3, 9, 4], Function::Tanh, Init::Uniform(1.0), 0).unwrap();
    let (new, old) = (random.matrix(30, 3, 1.0), random.matrix(20, 3, 1.0));
    let classes = Vec::from_iter((0..50).map(|_| random.count(4) - 1));
    let probabilities = |network: &Network, points: &Array2<f64>| {
        let odds = reference().predict(network, points).unwrap().0.into_f64().exp();
        &odds / &odds.sum_axis(Axis(1)).insert_axis(Axis(1))
    };
    let losses = |network: &Network| {
        Vec::from_iter(zip(probabilities(network, &old).rows(), &classes[30..]).map(|(own, &class)| -own[class].ln()))
    };

    let selection = Selection { targets: Some(Goals::Classes(classes.clone())), ..Selection::default() };
    let forecast =
        engine(backend).forecast(&network, &new, &MapOptions { against: Some((&old).into()), selection }).unwrap();
    let (before, mut slopes) = (losses(&network), probabilities(&network, &new));
    (0..30).for_each(|point| slopes[[point, classes[point]]] -= 1.0);
    let of_output =
        |output| slopes.column(output).dot(&reference().gradients(&network, &new, output).unwrap().into_f64());
    let gradient = (1..4).map(of_output).fold(of_output(0), |sum, own| sum + own) / 30.0;
    zip(network.parameters_mut(), gradient).for_each(|(weight, slope)| *weight -= rate * slope);
    for (point, after) in losses(&network).into_iter().enumerate() {
        assert_close(forecast.losses[point], before[point], 1e-5, "a loss");
        assert_close(forecast.changes[point], (after - before[point]) / rate, 1e-4, "a change");
    }
}

fn each_side_has_its_own_output(backend: Backend) {
    let (network, mut random) =
        (Network::mlp(&[3, 9, 4], Function::Tanh, Init::Uniform(1.0), 0).unwrap(), Random::new(3));
    let sets = [(); 2].map(|()| random.matrix(25, 3, 1.0));
    let actions = Vec::from_iter((0..25).map(|_| random.count(4) - 1));
    let values = reference().predict(&network, &sets[1]).unwrap().0.into_f64();
    let greedy = values.rows().into_iter().map(|own| (0..4).max_by(|&a, &b| own[a].total_cmp(&own[b])).unwrap());
    let case = |outputs| Case {
        network: network.clone(),
        sets: sets.clone(),
        selection: Selection { outputs, ..Selection::default() },
    };

    let listed = case(Outputs::PerPoint(actions.iter().copied().chain(greedy).collect()));
    let sides = case(Outputs::sides(Outputs::PerPoint(actions), Outputs::Largest));
    assert_eq!(sides.exactly(Measure::Kernel), listed.exactly(Measure::Kernel));
    sides.check_paired(&engine(backend), "taken against greedy");

    let refusal =
        |case: Case| engine(backend).paired(&network, &case.sets[0], &case.options()).unwrap_err().to_string();
    assert!(refusal(case(Outputs::sides(Outputs::One(0), Outputs::All))).contains("cannot have all 4"));
    assert!(
        refusal(Case { sets: [sets[0].clone(), sets[1].slice(s![1.., ..]).to_owned()], ..sides }).contains("25 and 24")
    );
}

fn suspects_are_voted_on_by_the_nearest_others(backend: Backend) {
    // Without biases, opposite points have opposite gradients. Those must not vote.
    let (mut random, (mut builder, input)) = (Random::new(4), Builder::new(3).unwrap());
    let hidden = builder.dense("first", input, &random.matrix(9, 3, 1.0), None).unwrap();
    let hidden = builder.apply(Function::Tanh, hidden).unwrap();
    let output = builder.dense("last", hidden, &random.matrix(2, 9, 1.0), None).unwrap();
    let network = builder.finish(output).unwrap();

    // With 30 points, fewer than 20 others have a cosine above 0.
    for (count, tile) in [(30, usize::MAX), (150, 64)] {
        let points = random.matrix(count, 3, 1.0);
        let labels = Labels::new(&Vec::from_iter((0..count).map(|_| random.pick(&["a", "b", "c"]))));
        let engine = engine_with(backend, Limits { tile, ..Limits::default() });
        for (outputs, voting) in [(Outputs::All, Outputs::All), (Outputs::Largest, Outputs::One(0))] {
            let options =
                |outputs| MapOptions { against: None, selection: Selection { outputs, ..Selection::default() } };
            let cosines = matrix(&reference(), &network, &points, &options(voting), Measure::Cosine);
            let map = || engine.map(&network, &points, &options(outputs.clone())).unwrap();
            // The ranking by size shares its pass, on the device and on the host.
            let request = Request { top: Some(3), suspects: Some(&labels), ..Request::default() };
            for views in [map().views(&request).unwrap(), map().views_and_strips(&request, |_| Ok(())).unwrap()] {
                let alone = map().top(Measure::Interference, 3).unwrap();
                assert!(
                    zip(views.top.unwrap().concat(), alone.concat()).all(|(found, alone)| found.other == alone.other)
                );
                assert_eq!(views.suspects.as_ref().unwrap().len(), count);
                for (point, suspect) in views.suspects.unwrap().into_iter().enumerate() {
                    let mut others = Vec::from_iter((0..count).filter(|&other| other != point));
                    others.sort_by(|&a, &b| cosines[[point, b]].total_cmp(&cosines[[point, a]]));
                    let mut votes = [0.0; 3];
                    others[..20]
                        .iter()
                        .for_each(|&other| votes[labels.of_points[other]] += cosines[[point, other]].max(0.0));
                    let share = votes[labels.of_points[point]] / votes.iter().sum::<f64>();
                    assert_close(suspect.score, 1.0 - share, 1e-5, format_args!("point {point} of {count}"));
                    assert!(votes.iter().all(|&own| own <= votes[suspect.suggested] + 1e-5));
                }
            }
        }
    }
}

/// With few points they come from the pairs, and with many from the parameters' space.
fn eigenvectors_are_those_of_the_kernel(backend: Backend) {
    for (sizes, count) in [([3, 30, 2], 60), ([2, 3, 1], 1500)] {
        let network = Network::mlp(&sizes, Function::Tanh, Init::Uniform(1.0), 0).unwrap();
        let points = Random::new(5).matrix(count, sizes[0], 2.0);
        let engine = engine(backend);
        let map = engine.map(&network, &points, &MapOptions::default()).unwrap();
        let (found, kernel) = (map.eigenvectors(4).unwrap(), kernel(&reference(), &network, &points));
        assert_eq!((found.vectors.dim(), &found.values), ((count, 4), &map.spectrum(4).unwrap()));
        for (vector, &value) in zip(found.vectors.columns(), &found.values) {
            assert_close((kernel.dot(&vector) - value * &vector).pow2().sum().sqrt(), 0.0, 2e-3 * value, "a residual");
            assert!(vector.fold(0.0, |most: f64, &x| most.max(x)) >= vector.fold(0.0, |most: f64, &x| most.max(-x)));
        }
        let overlaps = found.vectors.t().dot(&found.vectors) - Array2::<f64>::eye(4);
        overlaps.iter().for_each(|&overlap| assert_close(overlap, 0.0, 1e-5, "an overlap"));
    }
}
