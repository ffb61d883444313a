//! A map's summary in words, as the command prints it and the page shows it.

use super::axis::short;
use crate::interference::{Averages, Report};

/// A figure in a few digits. NaN stands for one that a sketch cannot resolve.
pub(crate) fn figure(value: f64) -> String {
    if value.is_nan() { "not resolved".into() } else { short(value) }
}

/// Each figure's name and text. A name that is indented goes with the one above it.
pub(crate) fn summary_lines(report: &Report) -> Vec<(&'static str, String)> {
    let (summary, norms) = (&report.summary, report.summary.squared_gradient_norm);
    let optional = |value: Option<f64>| value.filter(|value| !value.is_nan()).map(short);
    let against = report.against.map(|count| format!(" against {count}")).unwrap_or_default();
    let counts =
        [("points", Some(format!("{}{against}", report.points))), ("parameters", Some(report.parameters.to_string()))];
    let of_measure = match report.averages {
        Some(Averages { mean, mean_squared, .. }) => {
            vec![(report.headline().0, Some(short(mean))), ("  root mean square", Some(figure(mean_squared.sqrt())))]
        }
        None => vec![
            ("localization", Some(figure(summary.localization))),
            ("  at least, at most", summary.localization_interval.map(|ends| ends.map(short).join(", "))),
            ("  without the diagonal", optional(summary.localization_without_diagonal)),
            ("mean I²", optional(Some(summary.mean_squared_interference))),
            ("  for the median point", optional(Some(summary.median_point_mean_squared_interference))),
            ("  share from the worst 1%", optional(Some(100.0 * summary.worst_percent_share)).map(|share| share + "%")),
            ("mean |I|", optional(summary.mean_abs_interference)),
        ],
    };
    let of_gradients = [
        ("effective rank", optional(summary.effective_rank)),
        ("|g|²: least, median, greatest", Some([norms.least, norms.median, norms.greatest].map(short).join(", "))),
        (
            "points with no gradient",
            (summary.zero_gradient_points > 0).then(|| summary.zero_gradient_points.to_string()),
        ),
        ("sketch's error in a cosine", optional(summary.sketch_error)),
    ];
    counts.into_iter().chain(of_measure).chain(of_gradients).filter_map(|(name, text)| Some((name, text?))).collect()
}
