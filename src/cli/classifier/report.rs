//! A classifier's figures, as text and as JSON.

use serde_json::{Value, json};

use crate::Result;
use crate::classify::{Classifier, Evaluation, FeatureKind, Predictions, Vote};
use crate::cli::output::report::{note, say};
use crate::plot::short;

/// The most classes that are printed. summary.json has all.
const PRINTED_CLASSES: usize = 30;

pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

pub fn describe(classifier: &Classifier) -> String {
    let features = match classifier.features() {
        (FeatureKind::Kl, count) => format!("{count} K-L features of {} inputs", classifier.inputs()),
        (FeatureKind::Upright, count) => {
            format!("{count} K-L features of {} pixels, centred and sheared upright", classifier.inputs())
        }
        (FeatureKind::Standard, count) => format!("{count} standardized inputs"),
        (FeatureKind::Log, count) => format!("the standardized logarithms of {count} inputs"),
        (FeatureKind::Raw, count) => format!("{count} inputs as they are"),
    };
    match classifier.vote() {
        Some(Vote::Smoothing(smoothing)) => format!("a PNN with s = {}, on {features}", short(smoothing)),
        Some(Vote::Neighbours(count)) => format!("k-NN with k = {count}, on {features}"),
        None => format!(
            "a perceptron on {features}\n{} weights, {:.0}% of them pruned; regularization {}",
            classifier.parameters().len(),
            100.0 * classifier.pruned_fraction().unwrap_or(0.0),
            Vec::from_iter(classifier.stages().iter().map(|stage| short(stage.factor))).join(", ")
        ),
    }
}

pub fn print(evaluation: &Evaluation) -> Result<()> {
    for (name, error) in [
        ("error", evaluation.error),
        ("  with 10% rejected", evaluation.error_at_10_percent_reject),
        ("  as a mean over classes", evaluation.balanced_error),
        ("  of always the commonest", evaluation.majority_error),
    ] {
        say!("{name:<26}{:>8}", percent(error))?;
    }
    let shown = &evaluation.classes[..evaluation.classes.len().min(PRINTED_CLASSES)];
    let width = shown.iter().map(|class| class.class.chars().count()).fold(5, usize::max);
    say!("\n{:<width$} {:>8} {:>9} {:>9} {:>9}", "class", "rows", "recall", "precision", "rejected")?;
    for class in shown {
        let [recall, precision, rejected] =
            [class.recall, class.precision, class.rejected].map(|share| share.map_or("-".into(), percent));
        let name = class.class.replace(char::is_control, " ");
        say!("{name:<width$} {:>8} {recall:>9} {precision:>9} {rejected:>9}", class.rows)?;
    }
    say!("{}", if shown.len() < evaluation.classes.len() { "…\n" } else { "" })?;
    let is_neglected = |recall: f64| recall < 0.5 * (1.0 - evaluation.error);
    let neglected: Vec<_> =
        shown.iter().filter(|class| class.recall.is_some_and(is_neglected)).map(|class| class.class.as_str()).collect();
    if !neglected.is_empty() {
        note(format_args!(
            "these classes are mostly missed: {}; training with --priors balanced counts each class alike",
            neglected.join(", ")
        ));
    }
    Ok(())
}

pub fn summary(classifier: &Classifier, evaluation: &Evaluation, predictions: &Predictions) -> Value {
    json!({
        "rows": evaluation.rows,
        "error": evaluation.error,
        "error_at_10_percent_reject": evaluation.error_at_10_percent_reject,
        "pruned_fraction": classifier.pruned_fraction(),
        "majority_error": evaluation.majority_error,
        "balanced_error": evaluation.balanced_error,
        "unusual_rows": predictions.unusual.len(),
        "classes": evaluation.classes,
    })
}
