//! The online learners.

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../src/cli/experiments/sweep.rs"]
mod sweep;

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::f64::consts::TAU;

use common::{Random, assert_close};
use gradgram::formats::{LoadOptions, Model};
use gradgram::ndarray::{Array1, Array2, array, aview1};
use gradgram::*;
use rayon::prelude::*;

const METHODS: [Method; 3] = [Method::Backprop, Method::Localizing, Method::LeastInterference];

fn network(inputs: usize, outputs: usize, seed: u64) -> Network {
    Network::mlp(&[inputs, 16, 16, outputs], Function::Tanh, Init::FanIn, seed).unwrap()
}

fn options(method: Method, inputs: usize) -> LearnOptions {
    LearnOptions { method, ranges: vec![-1.0..1.0; inputs], ..LearnOptions::default() }
}

/// Two inputs that wander over [−1, 1]², and two targets.
fn wander(step: usize) -> ([f64; 2], [f64; 2]) {
    let x = [(step as f64 / 23.0).sin(), (step as f64 / 37.0).cos()];
    (x, [(2.0 * x[0]).sin() * x[1], x[0] - x[1] * x[1]])
}

fn learn(learner: &mut Learner, steps: std::ops::Range<usize>) {
    steps.map(wander).for_each(|(x, y)| _ = learner.update(&x, &y).unwrap());
}

/// The mean absolute error after one slow pass over a sine, in units of its amplitude. The steps are
/// uneven, so that rounding has no ties between anchors to break.
fn slow_pass(options: &LearnOptions, place: impl Fn(f64) -> f64, (centre, amplitude): (f64, f64)) -> f64 {
    let mut learner = Learner::new(network(1, 1, 0), options).unwrap();
    let samples = || {
        (0..=1500)
            .map(|step| (f64::from(step) + 0.4 * f64::from(step * step).sin()) / 1500.0)
            .map(|t| (place(t), centre + amplitude * (TAU * t).sin()))
    };
    samples().for_each(|(x, y)| _ = learner.update(&[x], &[y]).unwrap());
    samples().map(|(x, y)| (learner.predict(&[x]).unwrap()[0] - y).abs() / amplitude / 1501.0).sum()
}

#[test]
fn least_interference_remembers_what_backprop_forgets() {
    assert!(slow_pass(&LearnOptions::default(), |t| t, (0.0, 1.0)) < 0.02);
    assert!(slow_pass(&options(Method::Backprop, 1), |t| 2.0 * t - 1.0, (0.0, 1.0)) > 0.4);
}

#[test]
fn units_and_offsets_make_no_difference() {
    let plain = slow_pass(&LearnOptions::default(), |t| t, (0.0, 1.0));
    for (shift, scale, targets) in
        [(0.0, 1.0, (0.0, 1e-8)), (0.0, 1.0, (0.0, 1e8)), (1e6, 1e-2, (300.0, 0.01)), (-5e-7, 1e-7, (-1e9, 1e4))]
    {
        assert_close(
            slow_pass(&LearnOptions::default(), |t| shift + scale * t, targets),
            plain,
            0.1 * plain,
            format_args!("{targets:?}"),
        );
    }
}

/// Dimension, outputs, noise, speed, scale and offset all vary. A learner that has not diverged
/// stays near its targets' range all along, and ends well below the error of guessing their mean.
#[test]
fn no_stream_makes_it_diverge() {
    (0..100).into_par_iter().for_each(|seed| {
        let mut random = Random::new(seed);
        let (inputs, outputs, noise) = (random.count(8), random.pick(&[1, 1, 2]), random.pick(&[0.0, 0.01, 0.1, 0.3]));
        let speeds = random.vector(inputs, 1.0).mapv(|x| x + x.signum()) * 10_f64.powf(random.number(1.3) - 1.7);
        let [scales, target_scales] =
            [inputs, outputs].map(|count| random.vector(count, 3.0).mapv(|power| 10_f64.powf(power)));
        let [shifts, target_shifts] =
            [&scales, &target_scales].map(|scales| random.vector(scales.len(), 20.0) * scales);
        let waves = random.matrix(outputs, inputs, 3.0 / (inputs as f64).sqrt());
        let truth = |step: usize| {
            let place = (&speeds * step as f64 + 1.0).sin();
            (&place * &scales + &shifts, (waves.dot(&place) + 0.5).sin())
        };
        let mut learner = Learner::new(network(inputs, outputs, seed), &LearnOptions::default()).unwrap();
        let predict = |learner: &mut Learner, x: &Array1<f64>| {
            (&aview1(learner.predict(&x.to_vec()).unwrap()) - &target_shifts) / &target_scales
        };

        for step in 0..3000 {
            let (x, y) = truth(step);
            let y = (y + random.vector(outputs, 1.7) * noise) * &target_scales + &target_shifts;
            learner.update(&x.to_vec(), &y.to_vec()).unwrap();
            assert!(
                predict(&mut learner, &truth(step / 2).0).iter().all(|output| output.abs() < 4.0),
                "seed {seed}, step {step}"
            );
        }
        let past: Vec<_> = (0..3000).step_by(7).map(truth).collect();
        let mean = past.iter().fold(Array1::<f64>::zeros(outputs), |sum, (_, y)| sum + y) / past.len() as f64;
        let guess: f64 = past.iter().map(|(_, y)| (y - &mean).abs().sum()).sum();
        let error: f64 = past.iter().map(|(x, y)| (predict(&mut learner, x) - y).abs().sum()).sum();
        assert!(
            error < 0.5 * guess + 0.25 * noise * (outputs * past.len()) as f64,
            "seed {seed}: {error} against {guess}"
        );
    });
}

/// The error at the end of 6,000 steps back and forth. `sample` is told the step and the place.
fn swing(options: &LearnOptions, sample: impl Fn(usize, f64) -> (f64, f64)) -> f64 {
    let mut learner = Learner::new(network(1, 1, 0), options).unwrap();
    let samples = |steps: std::ops::Range<usize>| steps.map(|step| sample(step, (step as f64 / 100.0).sin()));
    samples(0..6000).for_each(|(x, y)| _ = learner.update(&[x], &[y]).unwrap());
    samples(6000..6628).map(|(x, y)| (learner.predict(&[x]).unwrap()[0] - y).abs() / 628.0).sum()
}

#[test]
fn one_glitch_does_not_wipe_out_what_was_learned() {
    for glitch in [(9999.0, 0.0), (0.0, 9999.0)] {
        let error = swing(&LearnOptions::default(), |step, x| if step == 3000 { glitch } else { (x, (4.0 * x).sin()) });
        assert!(error < 0.02, "{glitch:?}: {error}");
    }
}

/// Points drawn evenly from [−1, 1] on each input.
fn scattered(inputs: usize, count: usize, seed: u64) -> Vec<Vec<f64>> {
    Random::new(seed).matrix(count, inputs, 1.0).rows().into_iter().map(|row| row.to_vec()).collect()
}

fn new_learner(inputs: usize, outputs: usize) -> Learner {
    let network = Network::mlp(&Learner::sizes(inputs, outputs), Function::Tanh, Init::FanIn, 0).unwrap();
    Learner::new(network, &LearnOptions::default()).unwrap()
}

fn teach(learner: &mut Learner, points: &[Vec<f64>], mut target: impl FnMut(&[f64]) -> f64) {
    points.iter().for_each(|x| _ = learner.update(x, &[target(x)]).unwrap());
}

/// The mean absolute error.
fn error_at(learner: &mut Learner, points: &[Vec<f64>], truth: impl Fn(&[f64]) -> f64) -> f64 {
    points.iter().map(|x| (learner.predict(x).unwrap()[0] - truth(x)).abs()).sum::<f64>() / points.len() as f64
}

/// A plant of eight inputs, of which the last plays no part.
fn plant(x: &[f64]) -> f64 {
    (2.0 * x[0] + x[1]).sin() + x[2] * x[3] + 0.5 * (x[4] - x[5]).abs() + 0.3 * x[6]
}

#[test]
fn a_row_that_widens_an_inputs_range_costs_little() {
    let (mut learner, tests) = (new_learner(8, 1), scattered(8, 1000, 1));
    teach(&mut learner, &scattered(8, 5000, 0), plant);
    let before = error_at(&mut learner, &tests, plant);
    assert!(before < 0.05, "{before}");
    for far in [3.0, 7.0, 100.0, 1e100] {
        let mut learner = reloaded(&learner).1;
        for points in [vec![[&tests[0][..7], &[far]].concat()], scattered(8, 50, 2), scattered(8, 300, 3)] {
            teach(&mut learner, &points, plant);
            let after = error_at(&mut learner, &tests, plant);
            assert!(after < 1.2 * before, "{far}: {after} against {before}");
        }
    }
}

#[test]
fn an_early_glitch_leaves_no_trace() {
    let (points, truth) = (scattered(1, 3000, 0), |x: &[f64]| (3.0 * x[0]).sin());
    let error = |glitch: usize| {
        let (mut learner, mut rows) = (new_learner(1, 1), 0..);
        teach(&mut learner, &points, |x| if rows.next() == Some(glitch) { 9999.0 } else { truth(x) });
        error_at(&mut learner, &points, truth)
    };
    let clean = error(usize::MAX);
    assert!(clean < 1e-3, "{clean}");
    for row in [0, 1, 50, 2900] {
        assert!(error(row) < 2.0 * clean, "row {row}: {} against {clean}", error(row));
    }
}

/// The noise has the signal's variance, and the network has weights enough to fit it.
#[test]
fn noise_is_not_learned() {
    let (mut learner, mut random, truth) = (new_learner(20, 1), Random::new(5), |x: &[f64]| x[0] + x[1] + x[2]);
    teach(&mut learner, &scattered(20, 8000, 0), |x| truth(x) + random.vector(3, 1.0).sum());
    let error = error_at(&mut learner, &scattered(20, 500, 1), truth);
    assert!(error < 0.3, "{error}");
}

#[test]
fn a_sensor_that_often_reads_9999_does_no_harm() {
    let (mut learner, mut rows) = (new_learner(8, 1), 0..);
    teach(&mut learner, &scattered(8, 3000, 0), |x| if rows.next().unwrap() % 50 == 0 { 9999.0 } else { plant(x) });
    let error = error_at(&mut learner, &scattered(8, 500, 1), plant);
    assert!(error < 0.06, "{error}");
}

/// The start's targets lie some fifty of the later ones' deviations away, and end up as few of the anchors.
#[test]
fn a_short_start_up_is_remembered_through_a_long_dwell() {
    let truth = |x: &[f64]| 40.0 * x[7] + plant(x);
    let at = |level: f64, count, seed| {
        Vec::from_iter(scattered(8, count, seed).iter().map(|x| [&x[..7], &[level]].concat()))
    };
    let mut learner = new_learner(8, 1);
    teach(&mut learner, &at(0.0, 60, 0), truth);
    teach(&mut learner, &at(1.0, 4000, 1), truth);
    let errors = [0.0, 1.0].map(|level| error_at(&mut learner, &at(level, 300, 2), truth));
    assert!(errors[0] < 1.0 && errors[1] < 0.2, "{errors:?}");
}

#[test]
fn a_shift_of_the_whole_plant_is_carried_to_where_the_stream_has_not_been_since() {
    let (mut learner, points) = (new_learner(8, 1), scattered(8, 2400, 0));
    let (near, far): (Vec<_>, Vec<_>) = points[2000..].iter().cloned().partition(|x| x[0] > 0.0);
    teach(&mut learner, &points[..2000], plant);
    teach(&mut learner, &near, |x| plant(x) + 1.0);
    assert!(error_at(&mut learner, &far, |x| plant(x) + 1.0) < 0.1);
}

#[test]
fn a_second_task_with_another_level_is_no_shift() {
    let task =
        |switch: f64, seed| Vec::from_iter(scattered(8, 1500, seed).iter().map(|x| [&x[..7], &[switch]].concat()));
    let (mut learner, truth) = (new_learner(8, 1), |x: &[f64]| plant(x) + x[7]);
    teach(&mut learner, &task(0.0, 0), truth);
    teach(&mut learner, &task(1.0, 1), truth);
    for switch in [0.0, 1.0] {
        assert!(error_at(&mut learner, &task(switch, 2), truth) < 0.1, "task {switch}");
    }
}

#[test]
fn later_samples_overrule_those_that_they_contradict() {
    for inputs in [1, 3] {
        let truth = |x: &[f64]| (2.0 * x.iter().sum::<f64>() / inputs as f64).sin();
        let mut learner = new_learner(inputs, 1);
        teach(&mut learner, &scattered(inputs, 2000, 0), truth);
        teach(&mut learner, &scattered(inputs, 2000, 1), |x| -truth(x));
        let error = error_at(&mut learner, &scattered(inputs, 500, 2), |x| -truth(x));
        assert!(error < 0.1, "{inputs} inputs: {error}");
    }
}

#[test]
fn the_spread_covers_nine_targets_in_ten_and_grows_away_from_the_data() {
    let (mut learner, mut random) = (new_learner(2, 1), Random::new(9));
    assert_eq!(learner.predict_with_spread(&[0.0, 0.0]).unwrap().1, [f64::INFINITY]);
    let mut noisy = |x: &[f64]| 500.0 + 100.0 * (x[0] * x[1] + random.vector(12, 0.05).sum());
    teach(&mut learner, &scattered(2, 3000, 0), &mut noisy);
    let is_covered = |x: &&Vec<f64>| {
        let (mean, spread) = learner.predict_with_spread(x).unwrap();
        (noisy(x) - mean[0]).abs() < 1.645 * spread[0]
    };
    let covered = scattered(2, 1000, 1).iter().filter(is_covered).count();
    assert!((800..=970).contains(&covered), "{covered}");
    let [inside, outside, far] = [0.5, 2.0, 10.0].map(|x| learner.predict_with_spread(&[x, 0.0]).unwrap().1[0]);
    assert!(3.0 * inside < outside && 3.0 * outside < far);

    let mut backprop = Learner::new(network(1, 1, 0), &options(Method::Backprop, 1)).unwrap();
    assert!(backprop.predict_with_spread(&[0.0]).unwrap_err().to_string().contains("least interference"));
}

#[test]
fn an_update_returns_its_prediction_and_a_row_without_targets_teaches_nothing() {
    for method in METHODS {
        let mut learner = Learner::new(network(2, 2, 0), &options(method, 2)).unwrap();
        learn(&mut learner, 0..50);
        let ((x, y), before) = (wander(50), Model::try_from(&learner).unwrap());
        let predicted = learner.predict(&x).unwrap().to_vec();
        assert_eq!(learner.update(&x, &[f64::NAN; 2]).unwrap(), predicted);
        assert_eq!(Model::try_from(&learner).unwrap(), before);
        assert_eq!(learner.update(&x, &y).unwrap(), predicted);
        assert_ne!(learner.predict(&x).unwrap(), predicted);
    }
}

/// With room for 16 anchors, nearly every sample is merged away.
#[test]
fn its_memory_does_not_grow() {
    let mut learner = Learner::new(network(2, 2, 0), &LearnOptions { anchors: 16, ..LearnOptions::default() }).unwrap();
    let [early, late] = [0..100, 100..3000].map(|steps| {
        learn(&mut learner, steps);
        let mut bytes = Vec::new();
        Model::try_from(&learner).unwrap().write(&mut bytes).unwrap();
        bytes.len() as f64
    });
    assert!(late < 1.05 * early);
}

/// Once the errors are down to rounding, the safeguard must not mistake that for trouble.
#[test]
fn the_rule_stays_local_when_there_is_nothing_left_to_learn() {
    let (engine, points) = (Engine::new(Backend::Cpu).unwrap(), Grid::line(0.0..1.0, 50).points().unwrap());
    for seed in 20..25 {
        let learner = sweep::Trial::new(sweep::Way::LeastInterference, seed).run(&engine).unwrap().learner;
        assert!(learner.interference(&engine, &points).unwrap().pow2().mean().unwrap() < 0.2, "seed {seed}");
    }
}

/// The change is too small to stand out from the noise.
#[test]
fn a_shorter_memory_follows_a_change_sooner() {
    let error = |memory| {
        let options = LearnOptions { memory, ..LearnOptions::default() };
        let (mut learner, mut random) = (Learner::new(network(1, 1, 0), &options).unwrap(), Random::new(0));
        teach(&mut learner, &scattered(1, 6000, 1), |x| x[0] + random.number(0.2));
        teach(&mut learner, &scattered(1, 2000, 2), |x| 1.2 * x[0] + random.number(0.2));
        error_at(&mut learner, &scattered(1, 500, 3), |x| 1.2 * x[0])
    };
    assert!(error(5) < 0.5 * error(200), "{} against {}", error(5), error(200));
}

#[test]
fn constant_columns_and_targets_are_harmless() {
    let mut learner = Learner::new(network(2, 2, 0), &LearnOptions::default()).unwrap();
    (0..500)
        .map(|step| (f64::from(step) / 40.0).sin())
        .for_each(|x| _ = learner.update(&[7.0, x], &[x * x, -3.0]).unwrap());
    let outputs = learner.predict(&[7.0, 0.5]).unwrap();
    assert_close(outputs[0], 0.25, 0.02, "the varying target");
    assert_eq!(outputs[1], -3.0);
}

#[test]
fn protected_points_keep_a_trained_networks_outputs() {
    let trained = Network::mlp(&[1, 16, 16, 1], Function::Tanh, Init::Uniform(1.0), 2).unwrap();
    let protected = Grid::line(-1.0..0.0, 500).points().unwrap();
    let drift = |protect: Option<Array2<f64>>| {
        let mut learner =
            Learner::from_trained(trained.clone(), &LearnOptions { protect, ..LearnOptions::default() }).unwrap();
        let (before, goal) = (learner.predict(&[-0.33]).unwrap()[0], learner.predict(&[0.9]).unwrap()[0] + 1.0);
        (0..300).for_each(|_| _ = learner.update(&[0.9], &[goal]).unwrap());
        assert_close(learner.predict(&[0.9]).unwrap()[0], goal, 0.05, "the new sample");
        (learner.predict(&[-0.33]).unwrap()[0] - before).abs()
    };
    assert!(drift(Some(protected)) < 0.02 * drift(None));
}

#[test]
fn any_network_learns() {
    for seed in 0..30 {
        let mut random = Random::new(seed);
        let network = random.network();
        let x = random.vector(network.inputs(), 1.0).to_vec();
        let mut nearby = network.clone();
        nearby.parameters_mut().iter_mut().for_each(|weight| *weight += random.number(0.02));
        let y = Pointwise::new(&nearby).forward(&nearby, &x).to_vec();
        for method in [Method::Backprop, Method::LeastInterference] {
            let mut learner =
                Learner::from_trained(network.clone(), &LearnOptions { method, ..LearnOptions::default() }).unwrap();
            let error = |learner: &mut Learner| (&aview1(learner.predict(&x).unwrap()) - &aview1(&y)).pow2().sum();
            let before = error(&mut learner);
            (0..20).for_each(|_| _ = learner.update(&x, &y).unwrap());
            assert!(error(&mut learner) <= 0.9 * before, "seed {seed}, {method:?}");
        }
    }
}

/// Eq. 10 for one output, by the definitions.
fn cost(network: &Network, (x, y): (f64, f64), [trained_at, felt_at]: [f64; 2], nu: f64) -> f64 {
    let engine = Engine::new(Backend::Reference).unwrap();
    let gradients = engine.gradients(network, &array![[trained_at], [felt_at]], 0).unwrap().into_f64();
    let interference = gradients.row(0).dot(&gradients.row(1)) / gradients.row(0).pow2().sum();
    0.5 * nu * (Pointwise::new(network).forward(network, &[x])[0] - y).powi(2) + 0.5 * (1.0 - nu) * interference.powi(2)
}

/// With two points to draw from, a step is the gradient of Eq. 10 for one of four pairs, and many
/// pairs a step give their mean.
#[test]
fn the_localizing_step_descends_equation_10() {
    let start = Network::mlp(&[1, 4, 1], Function::Tanh, Init::Uniform(1.5), 5).unwrap();
    let descent = |pair| {
        Array1::from_shape_fn(start.parameters().len(), |index| {
            let at = |step: f64| {
                let mut moved = start.clone();
                moved.parameters_mut()[index] += step;
                cost(&moved, (0.2, 0.7), pair, 0.6)
            };
            -0.1 * (at(1e-6) - at(-1e-6)) / 2e-6
        })
    };
    let expected = [[-0.5, 0.8], [0.8, -0.5], [-0.5, -0.5], [0.8, 0.8]].map(descent);
    let step = |pairs, seed| {
        let options = LearnOptions {
            method: Method::Localizing,
            rate: Some(0.1),
            nu: 0.6,
            protect: Some(array![[-0.5], [0.8]]),
            pairs,
            seed,
            ..LearnOptions::default()
        };
        let mut learner = Learner::from_trained(start.clone(), &options).unwrap();
        learner.update(&[0.2], &[0.7]).unwrap();
        &aview1(learner.network().unwrap().parameters()) - &aview1(start.parameters())
    };
    let which = |seed| {
        expected.iter().position(|expected| (expected - step(1, seed)).abs().sum() < 1e-7).expect("a pair's step")
    };
    let drawn: Vec<_> = (0..30).map(which).collect();
    assert!(drawn.contains(&0) && drawn.contains(&1));

    let mean = (&expected[0] + &expected[1] + &expected[2] + &expected[3]) / 4.0;
    assert!((&mean - step(40_000, 0)).abs().sum() < 0.03 * (&mean - &expected[2]).abs().sum());
}

fn reloaded(learner: &Learner) -> (Model, Learner) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    Model::try_from(learner).unwrap().save(&path).unwrap();
    let model = Model::load(&path, &LoadOptions::default()).unwrap();
    let learner = model.learner().unwrap().unwrap();
    (model, learner)
}

/// Eq. 2, by really taking a small step. Its error is 1, or for least interference, whose step is
/// in proportion to its error, a small one.
#[test]
fn each_rules_map_is_what_a_small_step_does() {
    let (engine, points) = (Engine::new(Backend::Cpu).unwrap(), Grid::line(-1.0..1.0, 7).points().unwrap());
    for (method, error, tolerance) in
        [(Method::Backprop, 1.0, 1e-4), (Method::Localizing, 1.0, 0.01), (Method::LeastInterference, 1e-3, 0.01)]
    {
        let pairs = if method == Method::Localizing { 50_000 } else { 1 };
        let options = LearnOptions {
            method,
            rate: Some(1e-7),
            nu: 0.3,
            pairs,
            protect: (pairs > 1).then(|| points.clone()),
            ..LearnOptions::default()
        };
        let mut learner = Learner::from_trained(
            Network::mlp(&[1, 8, 8, 1], Function::Tanh, Init::Uniform(1.0), 4).unwrap(),
            &options,
        )
        .unwrap();
        if method == Method::LeastInterference {
            (0..200)
                .map(|step| (f64::from(step) / 9.0).sin())
                .for_each(|x| _ = learner.update(&[0.6 * x], &[x * x]).unwrap());
        }
        let map = learner.interference(&engine, &points).unwrap();
        let plain = engine.interference(&learner.network().unwrap(), &points).unwrap().mapv(f64::from);
        assert_eq!((&map - plain).abs().sum() < 1e-3, method == Method::Backprop);

        for (row, &x) in points.column(0).indexed_iter() {
            let output = learner.predict(&[x]).unwrap()[0];
            let after = |target: Option<f64>| {
                let mut copy = reloaded(&learner).1;
                target.iter().for_each(|&target| _ = copy.update(&[x], &[target]).unwrap());
                points.column(0).mapv(|felt_at| copy.predict(&[felt_at]).unwrap()[0])
            };
            let change = after(Some(output - error)) - after((method == Method::LeastInterference).then_some(output));
            let size = map.row(row).iter().fold(1.0, |size: f64, x| size.max(x.abs()));
            for (column, felt) in change.indexed_iter() {
                assert_close(
                    felt / change[row],
                    map[[row, column]],
                    tolerance * size,
                    format_args!("{method:?}, I[{row}, {column}]"),
                );
            }
        }
    }
}

#[test]
fn a_saved_learner_goes_on_as_if_it_had_never_stopped() {
    for (method, pause) in METHODS.into_iter().zip([300; 3]).chain([(Method::LeastInterference, 5)]) {
        let options = if pause == 5 { LearnOptions::default() } else { options(method, 2) };
        let mut unbroken = Learner::new(network(2, 2, 1), &options).unwrap();
        learn(&mut unbroken, 0..pause);
        let (model, mut resumed) = reloaded(&unbroken);
        let outputs = Pointwise::new(&model.network).forward(&model.network, &[0.3, -0.2]).to_vec();
        assert_eq!(outputs, unbroken.predict(&[0.3, -0.2]).unwrap());

        learn(&mut unbroken, pause..600);
        learn(&mut resumed, pause..600);
        assert_eq!(resumed.network().unwrap(), unbroken.network().unwrap(), "{method:?}");
        assert_eq!((resumed.steps(), resumed.method()), (600, method));
    }
}

#[test]
fn a_bad_sample_or_divergence_leaves_the_learner_as_it_was() {
    for method in METHODS {
        let mut learner = Learner::new(network(2, 2, 0), &options(method, 2)).unwrap();
        learn(&mut learner, 0..50);
        let before = learner.network().unwrap();
        assert!(
            learner.update(&[0.0], &[0.0, 0.0]).unwrap_err().to_string().contains("1 inputs, but the network has 2")
        );
        assert!(learner.update(&[0.0, 0.0], &[f64::NAN, 0.0]).unwrap_err().to_string().contains("finite"));
        assert_eq!((learner.network().unwrap(), learner.steps()), (before, 50));
    }
    let mut learner =
        Learner::new(network(2, 2, 0), &LearnOptions { rate: Some(100.0), ..options(Method::Backprop, 2) }).unwrap();
    let error = (0..1000).map(wander).try_for_each(|(x, y)| learner.update(&x, &y).map(drop)).unwrap_err();
    assert!(error.to_string().contains("diverged"));
    assert!(learner.network().unwrap().parameters().iter().all(|weight| weight.is_finite()));
}

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: it hands every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn updates_do_not_allocate() {
    let full = LearnOptions { anchors: 100, ..LearnOptions::default() };
    for options in METHODS.map(|method| options(method, 2)).into_iter().chain([LearnOptions::default(), full]) {
        let at_first = ALLOCATIONS.get();
        let mut learner = Learner::new(network(2, 2, 0), &options).unwrap();
        learn(&mut learner, 0..1);
        let before = ALLOCATIONS.get();
        learn(&mut learner, 1..1000);
        assert!(before > at_first);
        assert_eq!(ALLOCATIONS.get(), before, "{:?}", options.method);
    }
}
