//! Several views from one pass: each is what the whole matrix gives, and nothing is worked out twice.

use std::iter::zip;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gradgram::ndarray::{Array2, Axis, concatenate};
use gradgram::{
    Backend, Engine, Error, Function, Init, Labels, Limits, Map, MapInputs, MapOptions, Measure, Network, Order,
    Outputs, Picture, Points, Request, Selection, Views, Watch,
};

use crate::common::{Random, assert_close};
use crate::{engine, reference};

crate::tests!(
    every_view_of_one_pass_is_that_of_the_matrix,
    the_order_is_the_same_with_and_without_the_matrix,
    a_second_view_computes_no_gradient_and_a_repeated_one_no_pair,
    pairs_of_outputs_list_each_point_for_each,
    a_picture_may_outgrow_a_buffer_and_take_thousands_of_tiles,
);

fn network(outputs: usize) -> Network {
    Network::mlp(&[3, 9, 7, outputs], Function::Tanh, Init::Uniform(1.0), 0).unwrap()
}

fn labels(count: usize) -> Labels {
    Labels::new(&Vec::from_iter((0..count).map(|point| ["c", "a", "b", "a", "d"][point * 7 % 5])))
}

/// The views, and the matrix that the same pass handed over.
fn with_matrix(map: &Map, request: &Request) -> (Views, Array2<f64>) {
    let mut strips = Vec::new();
    let take = |strip: &gradgram::Matrix| {
        strips.push(strip.clone().into_f64());
        Ok(())
    };
    let views = map.views_and_strips(request, take).unwrap();
    (views, concatenate(Axis(0), &Vec::from_iter(strips.iter().map(|strip| strip.view()))).unwrap())
}

fn every_view_of_one_pass_is_that_of_the_matrix(backend: Backend) {
    let (network, mut random) = (network(2), Random::new(0));
    let (points, others) = (random.matrix(150, 3, 1.0), random.matrix(70, 3, 1.0));
    let (labels, shuffled) = (labels(150), Vec::from_iter((0..150).map(|place| place * 67 % 150)));
    // All of it kept and in one tile; several tiles; no room for the factors or the matrix; and room for some, and bands of others.
    let limits = [(1 << 30, usize::MAX), (1 << 30, 64), (40_000, 64), (40_000, 14)];
    let measures = [Measure::Interference, Measure::Cosine, Measure::Kernel, Measure::Interference];
    for ((memory, tile), measure) in zip(limits, measures) {
        for against in [None, Some(&others)] {
            let options = MapOptions { against: against.map(Into::into), ..MapOptions::default() };
            let exact = reference().map(&network, &points, &options).unwrap();
            let [values, interference] =
                [measure, Measure::Interference].map(|own| exact.matrix(own).unwrap().into_f64());
            let picture = Picture { pixels: 20, rows: Order::Listed(&shuffled), columns: Order::Similar };
            let classes = against.is_none().then_some(&labels);
            let request =
                Request { measure, report: true, picture: Some(picture), top: Some(3), classes, suspects: None };

            for backend in [backend, Backend::Reference] {
                let engine = Engine::with_limits(backend, Limits { memory, tile, ..Limits::default() }).unwrap();
                let map = || engine.map(&network, &points, &options).unwrap();
                let (folded, matrix) = with_matrix(&map(), &request);
                let size = values.fold(0.0, |size: f64, value| size.max(value.abs()));
                zip(&matrix, &values)
                    .for_each(|(&found, &value)| assert_close(found, value, 1e-5 * size, "the matrix"));
                if memory == 1 << 30 {
                    assert_eq!(matrix, map().matrix(measure).unwrap().into_f64());
                }
                for views in [folded, map().views(&request).unwrap()] {
                    assert_eq!(views.order.as_ref().unwrap()[0], shuffled);
                    check(&views, &request, &values, &interference, 1e-5 * size);
                }
            }
        }
    }
}

fn check(views: &Views, request: &Request, values: &Array2<f64>, interference: &Array2<f64>, tolerance: f64) {
    let (report, survey) = (views.report.as_ref().unwrap(), views.survey.as_ref().unwrap());
    let is_one_set = survey.against.is_none();
    let root_mean_squares = |axis| interference.pow2().mean_axis(Axis(axis)).unwrap().sqrt();
    zip(&survey.points, root_mean_squares(1))
        .for_each(|(point, own)| assert_close(point.caused, own, 1e-5 * own, "caused"));
    for (point, own) in zip(survey.against.as_ref().unwrap_or(&survey.points), root_mean_squares(0)) {
        assert_close(point.received, own, 1e-5 * own, "received");
    }
    assert_eq!(report.averages.is_some(), request.measure != Measure::Interference);
    if let Some(averages) = report.averages {
        assert_close(averages.mean, values.mean().unwrap(), tolerance, "the mean");
        assert_close(averages.mean_squared.sqrt(), values.pow2().mean().unwrap().sqrt(), tolerance, "the mean square");
    }

    let [rows, columns] = views.order.as_ref().unwrap();
    let in_pixel = |order: &[usize], pixel| {
        Vec::from_iter((0..order.len()).filter(|place| place * 20 / order.len() == pixel).map(|place| order[place]))
    };
    for ((row, column), &found) in survey.picture.as_ref().unwrap().indexed_iter() {
        let block = values.select(Axis(0), &in_pixel(rows, row)).select(Axis(1), &in_pixel(columns, column));
        assert_close(found, block.mean().unwrap(), tolerance, "a pixel");
    }

    for (point, top) in views.top.as_ref().unwrap().iter().enumerate() {
        let others = (0..values.ncols()).filter(|&other| !is_one_set || other != point);
        let mut sizes = Vec::from_iter(others.map(|other| values[[point, other]].abs()));
        sizes.sort_by(|a, b| b.total_cmp(a));
        assert_eq!(top.len(), 3);
        for (affected, size) in zip(top, sizes) {
            assert_close(affected.value.abs(), size, tolerance, "a rank");
            assert_close(affected.value, values[[point, affected.other]], tolerance, "a ranked value");
        }
    }

    assert_eq!(views.classes.is_some(), is_one_set);
    for ((a, b), &found) in views.classes.iter().flat_map(|means| means.indexed_iter()) {
        let class = |point: usize| request.classes.unwrap().of_points[point];
        let block = values.indexed_iter().filter(|&((i, j), _)| i != j && (class(i), class(j)) == (a, b));
        let block = Vec::from_iter(block.map(|(_, &value)| value));
        assert_close(found, block.iter().sum::<f64>() / block.len() as f64, tolerance, "a class's mean");
    }
}

fn the_order_is_the_same_with_and_without_the_matrix(backend: Backend) {
    // Two tight clusters in turn, and more points than are clustered directly.
    let noise = Random::new(0).matrix(1100, 3, 0.05);
    let points = Array2::from_shape_fn((1100, 3), |(row, input)| noise[[row, input]] + [1.0, -1.0][row % 2]);
    let (network, engine) = (network(1), engine(backend));
    let map = || engine.map(&network, &points, &MapOptions::default()).unwrap();
    let order = map().similarity_order().unwrap();
    assert_eq!(order.windows(2).filter(|pair| pair[0] % 2 != pair[1] % 2).count(), 1);

    let picture = Some(Picture { pixels: 8, rows: Order::Similar, columns: Order::Similar });
    let views = with_matrix(&map(), &Request { picture, ..Request::default() }).0;
    assert_eq!(views.order.unwrap(), [order.clone(), order]);
}

/// Counts how often its points are read.
struct Counted {
    network: Network,
    points: Array2<f64>,
    reads: AtomicUsize,
}

impl MapInputs for Counted {
    fn network(&self) -> &Network {
        &self.network
    }

    fn points(&self) -> Points<'_> {
        self.reads.fetch_add(1, Relaxed);
        (&self.points).into()
    }
}

fn a_second_view_computes_no_gradient_and_a_repeated_one_no_pair(backend: Backend) {
    for backend in [backend, Backend::Reference] {
        let inputs =
            Arc::new(Counted { network: network(1), points: Random::new(0).matrix(90, 3, 1.0), reads: 0.into() });
        let watch = Watch::default();
        let map: Map<'static> = engine(backend).watched(&watch).map_of(inputs.clone(), &Selection::default()).unwrap();
        let (reads, labels) = (inputs.reads.load(Relaxed), labels(90));

        let order = labels.order();
        let picture = Some(Picture { pixels: 8, rows: Order::Listed(&order), columns: Order::Given });
        let request = Request {
            measure: Measure::Cosine,
            report: true,
            picture,
            top: Some(2),
            classes: Some(&labels),
            suspects: Some(&labels),
        };
        // A report also counts the GPU's work so far, which the later views add to.
        let without_counts = |mut views: Views| {
            views.report.iter_mut().for_each(|report| report.gpu = None);
            views
        };
        let views = || map.views(&request).map(without_counts);
        let all = || (views(), map.summary(), map.survey(), map.spectrum(2), map.similarity_order());
        let first = format!("{:?}", all());
        assert!(!first.contains("Err"));
        map.matrix(Measure::Kernel).unwrap();
        assert_eq!(inputs.reads.load(Relaxed), reads);

        // Once the watch has cancelled, no pair can be computed.
        watch.cancel();
        assert_eq!(format!("{:?}", all()), first);
        assert!(matches!(map.matrix(Measure::Kernel), Err(Error::Cancelled)));
        assert!(matches!(map.top(Measure::Cosine, 3), Err(Error::Cancelled)));
    }
}

fn pairs_of_outputs_list_each_point_for_each(backend: Backend) {
    let (network, points, engine) = (network(3), Random::new(0).matrix(10, 3, 1.0), engine(backend));
    let repeated = points.select(Axis(0), &Vec::from_iter((0..30).map(|row| row / 3)));
    let each = Outputs::PerPoint((0..30).map(|row| row % 3).collect());
    let [pairs, listed] = [(&points, Outputs::Pairs), (&repeated, each)].map(|(points, outputs)| {
        let selection = Selection { outputs, ..Selection::default() };
        engine.map(&network, points, &MapOptions { against: None, selection }).unwrap()
    });
    assert_eq!(pairs.matrix(Measure::Kernel).unwrap(), listed.matrix(Measure::Kernel).unwrap());
    let means = |map: &Map, labels: &Labels| map.class_averages(Measure::Cosine, labels).unwrap();
    assert_eq!(means(&pairs, &labels(10)), means(&listed, &labels(10).of_rows(30, 3).unwrap()));
}

/// The GPU then keeps its totals in several buffers, and hands them over more than once.
fn a_picture_may_outgrow_a_buffer_and_take_thousands_of_tiles(backend: Backend) {
    let (network, points) = (network(1), Random::new(0).matrix(470, 3, 1.0));
    let limits = Limits { tile: 10, gpu_buffer: 140_000, ..Limits::default() };
    let picture = |engine: Engine| {
        let map = engine.map(&network, &points, &MapOptions::default()).unwrap();
        map.survey_with_picture(Measure::Cosine, 300).unwrap().picture.unwrap()
    };
    let (found, expected) = (picture(Engine::with_limits(backend, limits).unwrap()), picture(reference()));
    zip(found, expected).for_each(|(found, expected)| assert_close(found, expected, 1e-5, "a pixel"));
}
