//! `gradgram reproduce example-1`.

use std::ops::Range;

use rayon::prelude::*;
use serde_json::json;

use super::Findings;
use crate::cli::experiments::retraining::{Branch, Outcome, RETRAINED, SAMPLES, basis, output};
use crate::cli::experiments::{quartiles, retraining};
use crate::cli::output::pictures::curves_panel;
use crate::plot::{Axis, Curve, Stroke, short};
use crate::plot::{Figure, Panel};
use crate::{Network, Result};

pub(super) fn run(seeds: Range<u64>) -> Result<Findings> {
    let outcomes = seeds.clone().into_par_iter().map(retraining::run).collect::<Result<Vec<_>>>()?;
    let ratio = |outcome: &Outcome| outcome.backprop.moved / outcome.localizing.moved;
    let ratios = quartiles(outcomes.iter().map(ratio));
    let typical = outcomes.iter().position(|outcome| ratio(outcome) == ratios[1]).unwrap_or(0);

    let mut lines = vec![
        format!("Retraining at r: how far the output at s moves, over {} seeds\n", outcomes.len()),
        format!("{:<12} {:>10} {:>22} {:>10}", "", "median", "quartiles", "converged"),
    ];
    let mut summary = json!({ "seeds": outcomes.len(), "figures_seed": seeds.start + typical as u64, "paper": "figures only, with no numbers" });
    let (backprop, localizing): (Vec<_>, Vec<_>) = outcomes.iter().map(|run| (&run.backprop, &run.localizing)).unzip();
    for (name, branches) in [("backprop", backprop), ("localizing", localizing)] {
        let [low, median, high] = quartiles(branches.iter().map(|branch| branch.moved));
        let converged = branches.iter().filter(|branch| branch.converged).count();
        lines.push(format!(
            "{name:<12} {:>10} {:>22} {converged:>10}",
            short(median),
            format!("{} – {}", short(low), short(high))
        ));
        summary[name] = json!({ "median_change_at_s": median, "quartiles": [low, high], "converged": converged });
    }
    lines.push(format!(
        "\nSeed by seed, the localized network moves {} times less (median; quartiles {} – {}).",
        short(ratios[1]),
        short(ratios[0]),
        short(ratios[2])
    ));
    summary["median_ratio"] = ratios[1].into();
    summary["ratio_quartiles"] = json!([ratios[0], ratios[2]]);
    Ok(Findings { figures: figures(&outcomes[typical], seeds.start + typical as u64), summary, lines })
}

fn figures(Outcome { initial, backprop, localizing }: &Outcome, seed: u64) -> Vec<(&'static str, Figure)> {
    let trained = |name: &str, branch: &Branch| {
        panel(
            format!("{name}: |I| between r and s up to {}", short(retraining::interference(&branch.trained))),
            &branch.trained,
            SAMPLES[0].1,
        )
    };
    let retrained = |name: &str, branch: &Branch| {
        panel(format!("{name}: s moves by {}", short(branch.moved)), &branch.retrained, RETRAINED)
    };
    let mut rows = [
        vec![panel("Random weights".into(), initial, SAMPLES[0].1)],
        vec![trained("(a) Backprop", backprop), trained("(b) Localizing", localizing)],
        vec![retrained("(a) Backprop's network", backprop), retrained("(b) The localized network", localizing)],
    ];
    let shared =
        Axis::around("output", rows.iter().flatten().flat_map(|panel| [panel.y.range.start, panel.y.range.end]));
    rows.iter_mut().flatten().for_each(|panel| panel.y = shared.clone());
    let names = [
        ("figure-1.png", "Before training"),
        ("figure-2.png", "After learning r and s"),
        ("figure-3.png", "After retraining at r alone"),
    ];
    let subtitle = format!("Two radial basis functions; seed {seed}, the median one");
    names
        .into_iter()
        .zip(rows)
        .map(|((file, title), row)| {
            (file, Figure { title: title.into(), subtitle: subtitle.clone(), rows: vec![row], size: 600 })
        })
        .collect()
}

fn panel(title: String, network: &Network, target_at_r: f64) -> Panel {
    let trace = |network: &Network| {
        (-150..=150).map(|step| f64::from(step) / 100.0).map(|x| (x, output(network, x))).collect::<Vec<_>>()
    };
    let curves = vec![
        Curve::new("basis functions", Stroke::Dashed(7), trace(&basis(network, 0))),
        Curve::new("", Stroke::Dashed(7), trace(&basis(network, 1))),
        Curve::new("network", Stroke::Solid(0), trace(network)),
        Curve::new("targets at r and s", Stroke::Dots(3), [(SAMPLES[0].0, target_at_r), SAMPLES[1]]),
    ];
    curves_panel(&title, Axis::linear("input x", -1.5..1.5), "output", false, curves)
}
