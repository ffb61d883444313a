//! How maps are laid out as figures.

use ndarray::{Array1, Array2};

use crate::plot::{Axis, Colours, Content, Curve, Figure, Heatmap, Panel, Quantity, Ticks, short};
use crate::{Grid, Labels, Measure, Survey};

/// The most pixels on a side of a map.
pub const PIXELS: usize = 1024;

/// The same for one of several that stand side by side.
pub const GALLERY_PIXELS: usize = 480;

/// The most classes that are named along an axis.
const NAMED_CLASSES: usize = 30;

/// The most classes whose figures are written in a matrix's cells.
pub const WRITTEN_CLASSES: usize = 14;

pub fn index_axis(order: &str, count: usize) -> Axis {
    let axis = Axis::linear(format!("points {order}"), -0.5..count as f64 - 0.5);
    let whole = Ticks::Named((0..count.min(8)).map(|point| (point as f64, point.to_string())).collect());
    if count <= 8 { Axis { ticks: whole, ..axis } } else { axis }
}

/// `names` are the inputs', if the model knows them.
pub fn grid_axis(grid: &Grid, axis: usize, names: Option<&[String]>) -> Axis {
    let input = grid.varied[axis].0;
    let unnamed = || if grid.at.len() == 1 { "the input".into() } else { format!("input {input}") };
    Axis::linear(names.and_then(|names| names.get(input).cloned()).unwrap_or_else(unnamed), grid.cells(axis))
}

/// Each class's name, at the middle of its block.
pub fn class_axis(labels: &Labels) -> Axis {
    let (mut end, mut marks) = (0.0, Vec::<(f64, String)>::new());
    let gap = labels.of_points.len() as f64 / NAMED_CLASSES as f64;
    for (name, size) in labels.classes.iter().zip(labels.counts().into_iter().map(|count| count as f64)) {
        let middle = end + size / 2.0;
        if marks.last().is_none_or(|last| middle - last.0 >= gap) {
            marks.push((middle, name.clone()));
        }
        end += size;
    }
    Axis { label: "points by class".into(), range: 0.0..end, ticks: Ticks::Named(marks) }
}

/// One cell for each class.
pub fn names_axis(classes: &[String]) -> Axis {
    class_axis(&Labels { classes: classes.to_vec(), of_points: (0..classes.len()).collect() })
}

fn name(measure: Measure) -> &'static str {
    Quantity::Pairs(measure).title()
}

fn heatmap(quantity: Quantity, values: Array2<f64>) -> Heatmap {
    let colours = quantity.colours(values.iter().copied());
    Heatmap::new(values, colours)
}

/// x′ against x″. The axes are the rows', then the columns'.
pub fn pairs_panel(title: String, measure: Measure, values: Array2<f64>, [y, x]: [Axis; 2]) -> Panel {
    Panel {
        title,
        x: Axis { label: format!("felt at x″ ({})", x.label), ..x },
        y: Axis { label: format!("trained at x′ ({})", y.label), ..y },
        content: Content::Heatmap(heatmap(Quantity::Pairs(measure), values)),
    }
}

pub fn pairs(
    measure: Measure,
    values: Array2<f64>,
    axes: [Axis; 2],
    [rows, columns]: [usize; 2],
    headline: String,
) -> Figure {
    let averaged = if rows.max(columns) > PIXELS { "; each pixel is the mean of its pairs" } else { "" };
    Figure {
        title: name(measure).into(),
        subtitle: format!("{rows} × {columns} points{averaged}"),
        rows: vec![vec![pairs_panel(headline, measure, values, axes)]],
        size: PIXELS as u32,
    }
}

/// A value for each of a plane's points.
pub fn plane_panel(
    title: String,
    quantity: Quantity,
    grid: &Grid,
    names: Option<&[String]>,
    value: impl Fn(usize) -> f64,
) -> Panel {
    let values = Array2::from_shape_fn((grid.count, grid.count), |(y, x)| value(x * grid.count + y));
    Panel {
        title,
        x: grid_axis(grid, 0, names),
        y: grid_axis(grid, 1, names),
        content: Content::Heatmap(heatmap(quantity, values)),
    }
}

/// `others` says what each place was compared with.
pub fn plane(
    measure: Measure,
    grid: &Grid,
    names: Option<&[String]>,
    footprint: &Array1<f64>,
    survey: &Survey,
    others: &str,
    headline: &str,
) -> Figure {
    let source = (grid.at[grid.varied[0].0], grid.at[grid.varied[1].0]);
    let title = format!("Footprint of training at the dot, ({}, {})", short(source.0), short(source.1));
    let mut panels = vec![
        plane_panel(title, Quantity::Pairs(measure), grid, names, |point| footprint[point]),
        plane_panel(Quantity::Caused.title().into(), Quantity::Caused, grid, names, |point| {
            survey.points[point].caused
        }),
    ];
    if let Content::Heatmap(heatmap) = &mut panels[0].content {
        heatmap.marker = Some(source);
    }
    let subtitle = format!("{0} × {0} places, each compared with {others}; {headline}", grid.count);
    Figure { title: name(measure).into(), subtitle, rows: vec![panels], size: 720 }
}

/// The measure's mean over each two classes.
pub fn classes(measure: Measure, labels: &Labels, means: Array2<f64>) -> Figure {
    let text = |mean: f64| {
        if mean.is_nan() {
            String::new()
        } else if measure == Measure::Kernel {
            short(mean)
        } else {
            format!("{:.2}", (100.0 * mean).round() / 100.0 + 0.0)
        }
    };
    let texts = (means.nrows() <= WRITTEN_CLASSES).then(|| means.mapv(text));
    let means = means.mapv_into(|mean| if mean.is_nan() { 0.0 } else { mean });
    let axis = Axis { label: "class".into(), ..names_axis(&labels.classes) };
    let mut panel = pairs_panel(String::new(), measure, means, [axis.clone(), axis]);
    if let Content::Heatmap(heatmap) = &mut panel.content {
        heatmap.colours = Colours::fitting(&heatmap.colours.label, heatmap.values.iter().copied());
        heatmap.texts = texts;
    }
    let subtitle = "The mean over each two classes' pairs, without a point's own".into();
    Figure { title: format!("{}, class by class", name(measure)), subtitle, rows: vec![vec![panel]], size: 760 }
}

/// Panels in rows. Heatmaps are all on the widest of their scales.
pub fn gallery(title: &str, subtitle: &str, mut panels: Vec<Panel>) -> Figure {
    let mut scales = Vec::from_iter(panels.iter_mut().filter_map(|panel| match &mut panel.content {
        Content::Heatmap(heatmap) => Some(&mut heatmap.colours.limit),
        _ => None,
    }));
    let widest = scales.iter().fold(0.0, |widest, limit| limit.max(widest));
    scales.iter_mut().for_each(|limit| **limit = widest);
    let columns = panels.len().div_ceil(panels.len().div_ceil(4));
    Figure {
        title: title.into(),
        subtitle: subtitle.into(),
        rows: panels.chunks(columns).map(<[_]>::to_vec).collect(),
        size: GALLERY_PIXELS as _,
    }
}

/// Curves, on axes that have room for them all.
pub fn curves_panel(title: &str, x: Axis, y_label: &str, logarithmic: bool, curves: Vec<Curve>) -> Panel {
    let heights = curves.iter().flat_map(|curve| {
        curve.points.iter().map(|point| point.1).chain(curve.band.iter().flat_map(|band| [band.0, band.1]))
    });
    let y = if logarithmic {
        let exponents = Axis::around("", heights.map(f64::ln)).range;
        Axis::logarithmic(y_label, exponents.start.exp()..exponents.end.exp())
    } else {
        Axis::around(y_label, heights)
    };
    Panel { title: title.into(), x, y, content: Content::Curves(curves) }
}
