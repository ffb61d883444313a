//! A classifier's pictures.

use ndarray::{Array2, ArrayView2};

use crate::classify::{Classifier, Evaluation, RejectCurve};
use crate::cli::output::pictures::{WRITTEN_CLASSES, curves_panel, names_axis};
use crate::plot::{Axis, Colours, Curve, Heatmap, Stroke, Territories};
use crate::plot::{Content, Panel};
use crate::{Engine, Labels, Result};

/// The places on a side of the decision regions, and the most rows that are drawn on them.
const SIDE: usize = 256;
const DOTS: usize = 2000;

pub fn error_reject(curves: &[(&str, &RejectCurve)]) -> Panel {
    let trace = |(index, (name, curve)): (usize, &(&str, &RejectCurve))| {
        let rates = (0..=200).map(|step| f64::from(step) / 4.0);
        Curve::new(*name, Stroke::Solid(index), rates.map(|rate| (rate, 100.0 * curve.error_at(rate / 100.0))))
    };
    let x = Axis::linear("answers rejected as least confident, %", 0.0..50.0);
    let mut panel =
        curves_panel("", x, "error of the other answers, %", false, curves.iter().enumerate().map(trace).collect());
    panel.y.range.start = 0.0;
    panel
}

pub fn confusion(Evaluation { classes, .. }: &Evaluation) -> Panel {
    let shape = [classes.len(); 2];
    let values = Array2::from_shape_fn(shape, |(truth, answer)| {
        classes[truth].answers[answer] as f64 / classes[truth].rows.max(1) as f64
    });
    let count = |(truth, answer): (usize, usize)| classes[truth].answers[answer].to_string();
    let texts = (classes.len() <= WRITTEN_CLASSES).then(|| Array2::from_shape_fn(shape, count));
    let axis = names_axis(&Vec::from_iter(classes.iter().map(|class| class.class.clone())));
    let colours = Colours { signed: false, bounded: true, ..Colours::unit("share of the true class's rows") };
    Panel {
        title: String::new(),
        x: Axis { label: "answer".into(), ..axis.clone() },
        y: Axis { label: "true class".into(), ..axis },
        content: Content::Heatmap(Heatmap { texts, ..Heatmap::new(values, colours) }),
    }
}

/// `labels` are places among the classifier's classes.
pub fn regions(
    engine: &Engine,
    title: &str,
    classifier: &Classifier,
    inputs: ArrayView2<f64>,
    labels: &Labels,
) -> Result<Panel> {
    let regions = classifier.regions(engine, inputs, SIDE)?;
    let rows = (0..inputs.nrows()).step_by(inputs.nrows().div_ceil(DOTS));
    let dots = rows.map(|row| ((regions.rows[[row, 0]], regions.rows[[row, 1]]), labels.of_points[row])).collect();
    let [across, up] = regions.ranges;
    Ok(Panel {
        title: title.into(),
        x: Axis::linear("first K-L feature", across),
        y: Axis::linear("second K-L feature", up),
        content: Content::Territories(Territories {
            cells: regions.classes,
            names: classifier.classes().to_vec(),
            dots,
        }),
    })
}
