//! `gradgram reproduce digits` and `gradgram reproduce fingerprints`.

use std::ops::Range;

use serde_json::json;

use super::Findings;
use super::datasets::{Data, Problem};
use crate::classify::{Classifier, ClassifierOptions, Evaluation, Priors};
use crate::cli::classifier::{percent, pictures};
use crate::cli::experiments::quartiles;
use crate::cli::experiments::recipes::{Variant, round_to_bits};
use crate::cli::output::report::progress;
use crate::plot::{Figure, Panel};
use crate::{Engine, Result};

/// One line of the table: each seed's result on the test rows, and its share of weights pruned.
struct Line {
    key: &'static str,
    title: &'static str,
    runs: Vec<(Evaluation, Option<f64>)>,
}

fn line(variant: Variant) -> Line {
    let (key, title) = match variant {
        Variant::Sine => ("sine", "all four changes"),
        Variant::Sigmoid => ("sigmoid", "  with sigmoid units"),
        Variant::Unregularized => ("no_regularization", "  with no regularization"),
        Variant::Unpruned => ("no_pruning", "  with no pruning"),
        Variant::Unweighted => ("no_class_weights", "  with no class weights"),
        Variant::NbisSine => ("nbis_sine", "NBIS's recipe, sine"),
        Variant::NbisSigmoid => ("nbis_sigmoid", "NBIS's recipe, sigmoid"),
        Variant::Pnn => ("pnn", "PNN"),
        Variant::Knn => ("knn", "k-NN"),
    };
    Line { key, title, runs: Vec::new() }
}

impl Line {
    /// The least, the median and the greatest.
    fn spread(&self, figure: impl Fn(&Evaluation) -> f64) -> [f64; 3] {
        let figures = || self.runs.iter().map(|run| figure(&run.0));
        [figures().fold(f64::NAN, f64::min), quartiles(figures())[1], figures().fold(f64::NAN, f64::max)]
    }

    /// The run whose error is the median.
    fn typical(&self) -> &(Evaluation, Option<f64>) {
        let median = self.spread(|run| run.error)[1];
        self.runs.iter().find(|run| run.0.error == median).unwrap_or(&self.runs[0])
    }
}

pub(super) fn run(engine: &Engine, problem: &Problem, data: &Data, seeds: Range<u64>) -> Result<Findings> {
    let table = measure(engine, data, seeds.clone())?;
    let mut summary =
        json!({ "seeds": seeds.end - seeds.start, "train": data.train.0.nrows(), "test": data.test.0.nrows() });
    let mut lines = vec![
        format!(
            "Errors on {} test rows, as medians over {} seeds. The paper's are on other data.\n",
            summary["test"], summary["seeds"]
        ),
        format!("{:<28}{:>8}{:>18}{:>14}{:>8}  paper", "", "error", "range", "10% rejected", "pruned"),
    ];
    for line in &table {
        let ([low, error, high], rejecting) =
            (line.spread(|run| run.error), line.spread(|run| run.error_at_10_percent_reject)[1]);
        let paper =
            ["sigmoid", "pnn", "sine"].iter().position(|key| *key == line.key).map(|index| problem.paper[index]);
        let theirs = paper.map_or(String::new(), |(error, rejecting)| {
            format!("  {error}%{}", rejecting.map_or(String::new(), |error| format!(", {error}%")))
        });
        let (range, pruned) = (format!("{} – {}", percent(low), percent(high)), line.typical().1);
        let share = pruned.map_or(String::new(), |share| format!("{:.0}%", 100.0 * share));
        lines.push(format!(
            "{:<28}{:>8}{range:>18}{:>14}{share:>8}{theirs}",
            line.title,
            percent(error),
            percent(rejecting)
        ));
        summary[line.key] = json!({
            "error": error,
            "error_range": [low, high],
            "error_at_10_percent_reject": rejecting,
            "pruned_fraction": pruned,
            "paper": paper.map(|(error, rejecting)| json!({ "error": error / 100.0, "error_at_10_percent_reject": rejecting.map(|error| error / 100.0) })),
        });
    }

    let curve = |key: &str| &table.iter().find(|line| line.key == key).expect("it was measured").typical().0.curve;
    let panel = |title: &str, sigmoid, sine| Panel {
        title: title.into(),
        ..pictures::error_reject(&[("sigmoid", curve(sigmoid)), ("sine", curve(sine)), ("PNN", curve("pnn"))])
    };
    let mut panels =
        vec![panel("gradgram's recipe", "sigmoid", "sine"), panel("NBIS's recipe", "nbis_sigmoid", "nbis_sine")];
    let top = panels[0].y.range.end.max(panels[1].y.range.end);
    panels.iter_mut().for_each(|panel| panel.y.range.end = top);
    let (title, subtitle) =
        (format!("Error against rejection: {}", problem.name), "Each curve is that of the median seed".into());
    let mut figures = vec![(problem.figures.0, Figure { title, subtitle, rows: vec![panels], size: 640 })];
    for (file, (variant, name)) in
        problem.figures.1.into_iter().flatten().zip([(Variant::Pnn, "a PNN"), (Variant::Sine, "a perceptron")])
    {
        let options = ClassifierOptions { components: 2, ..variant.options(&data.priors, seeds.start) };
        let classifier = Classifier::train(engine, data.train.0.view(), &data.train.1, &options)?;
        let rows = vec![vec![pictures::regions(engine, "", &classifier, data.train.0.view(), &data.train.1)?]];
        let subtitle = "Trained on two K-L features; the dots are training rows".into();
        figures.push((file, Figure { title: format!("Decision regions of {name}"), subtitle, rows, size: 760 }));
    }
    Ok(Findings { figures, summary, lines })
}

fn measure(engine: &Engine, Data { train, test, priors }: &Data, seeds: Range<u64>) -> Result<Vec<Line>> {
    let judge = |classifier: &Classifier| -> Result<_> {
        Ok((classifier.evaluate(&classifier.predict(engine, test.0.view())?, &test.1)?, classifier.pruned_fraction()))
    };
    let equal_weights = *priors == Priors::Balanced && train.1.counts().windows(2).all(|pair| pair[0] == pair[1]);
    let mut table = Vec::<Line>::new();
    let mut rounded = Line { key: "12_bit_weights", title: "  with 12-bit weights", runs: Vec::new() };
    let bar = progress(Some(Variant::ALL.len() as u64));
    for variant in bar.wrap_iter(Variant::ALL.into_iter()) {
        let mut line = line(variant);
        match variant {
            // With every weight 1, it would be the same computation again.
            Variant::Unweighted if equal_weights => line.runs = table[0].runs.clone(),
            _ => {
                let draws = if matches!(variant, Variant::Pnn | Variant::Knn) { 1 } else { usize::MAX };
                for seed in seeds.clone().take(draws) {
                    let mut classifier =
                        Classifier::train(engine, train.0.view(), &train.1, &variant.options(priors, seed))?;
                    line.runs.push(judge(&classifier)?);
                    if variant == Variant::Sine {
                        round_to_bits(classifier.parameters_mut(), 12);
                        rounded.runs.push(judge(&classifier)?);
                    }
                }
            }
        }
        table.push(line);
    }
    table.insert(Variant::ALL.iter().take_while(|&&variant| variant != Variant::NbisSine).count(), rounded);
    Ok(table)
}
