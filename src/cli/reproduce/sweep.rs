//! `gradgram reproduce example-2`.

use std::ops::Range;
use std::time::Instant;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::Findings;
use crate::cli::experiments::sweep::{Checkpoint, Outcome, PERIOD, THRESHOLD, Trial, Way};
use crate::cli::experiments::{quartiles, sweep};
use crate::cli::output::pictures::curves_panel;
use crate::cli::output::report::{grouped, progress};
use crate::plot::{Axis, Curve, Stroke};
use crate::plot::{Figure, Panel};
use crate::{Engine, Result};

/// The sweeps that are compared, and the most seeds for each.
const PERIODS: [u64; 6] = [20, 40, 80, PERIOD, 320, 640];
const PERIOD_SEEDS: usize = 11;

/// Infinite for a run that never got there.
fn steps(step: Option<u64>) -> f64 {
    step.map_or(f64::INFINITY, |step| step as f64)
}

fn first_below(outcomes: &[Outcome]) -> [f64; 3] {
    quartiles(outcomes.iter().map(|outcome| steps(outcome.first_below)))
}

pub(super) fn run(engine: &Engine, seeds: Range<u64>) -> Result<Findings> {
    let (all, swept): (Vec<_>, _) = (seeds.collect(), &Way::ALL[1..]);
    let few = &all[..all.len().min(PERIOD_SEEDS)];
    let bar = progress(Some((Way::ALL.len() * all.len() + swept.len() * PERIODS.len() * few.len()) as u64));
    let repeat = |trial: Trial, seeds: &[u64]| {
        bar.set_message(trial.way.label());
        seeds
            .par_iter()
            .map(|&seed| Trial { seed, ..trial }.run(engine).inspect(|_| bar.inc(1)))
            .collect::<Result<Vec<_>>>()
    };
    let outcomes = Way::ALL.into_iter().map(|way| repeat(Trial::new(way, 0), &all)).collect::<Result<Vec<_>>>()?;
    let by_period = |&way: &Way| {
        PERIODS
            .iter()
            .map(|&period| Ok(first_below(&repeat(Trial { way, seed: 0, period, stop_early: true }, few)?)))
            .collect()
    };
    let slowing: Vec<Vec<_>> = swept.iter().map(by_period).collect::<Result<_>>()?;
    let runs: Vec<_> = Way::ALL.into_iter().zip(outcomes.iter().map(Vec::as_slice)).collect();

    let key = |way: Way| way.label().replace(' ', "_");
    let each = |value: &dyn Fn(Way, &[Outcome]) -> Value| {
        runs.iter().map(|&(way, outcomes)| (key(way), value(way, outcomes))).collect::<Value>()
    };
    let medians =
        |(&way, found): (&Way, &Vec<[f64; 3]>)| (key(way), found.iter().map(|found| found[1]).collect::<Value>());
    let summary = json!({
        "seeds": all.len(),
        "threshold": THRESHOLD,
        "median_steps": each(&|_, outcomes| first_below(outcomes)[1].into()),
        "paper_steps": each(&|way, _| way.paper_steps().into()),
        "quartiles": each(&|_, outcomes| json!([first_below(outcomes)[0], first_below(outcomes)[2]])),
        "median_steps_to_stay_below": each(&|_, outcomes| stays_below(outcomes).into()),
        "budget": each(&|way, _| way.budget().into()),
        "never_below": each(&|_, outcomes| failures(outcomes)[0].into()),
        "rose_again": each(&|_, outcomes| failures(outcomes)[1].into()),
        "typical_seed": all[most_typical(&outcomes[1..3])],
        "slower_sweeps": { "seeds": few.len(), "periods": PERIODS, "median_steps": swept.iter().zip(&slowing).map(medians).collect::<Value>() },
        "localizing_steps_per_second": steps_per_second(engine)?,
    });

    let subtitle =
        |count: usize| format!("Learning sin 2πx with a 1-10-10-1 network; medians and quartiles of {count} seeds");
    let figures = vec![
        (
            "figure-4.png",
            Figure {
                title: "Error and interference on a slow sweep".into(),
                subtitle: subtitle(all.len()),
                rows: vec![learning_panels(&runs)],
                size: 700,
            },
        ),
        (
            "slower-sweeps.png",
            Figure {
                title: "Learning slows as the sweep does".into(),
                subtitle: subtitle(few.len()),
                rows: vec![vec![slowing_panel(swept, &slowing)]],
                size: 700,
            },
        ),
    ];
    Ok(Findings { figures, summary, lines: table(&runs) })
}

fn stays_below(outcomes: &[Outcome]) -> f64 {
    quartiles(outcomes.iter().map(|outcome| steps(outcome.stays_below)))[1]
}

/// The runs that were never below the threshold, and those that were but did not stay.
fn failures(outcomes: &[Outcome]) -> [usize; 2] {
    [
        outcomes.iter().filter(|run| run.first_below.is_none()).count(),
        outcomes.iter().filter(|run| run.first_below.is_some() && run.stays_below.is_none()).count(),
    ]
}

/// The run whose step counts, in all these ways together, are closest to the medians.
fn most_typical(ways: &[Vec<Outcome>]) -> usize {
    let oddness = |run: usize| {
        ways.iter()
            .map(|outcomes| (steps(outcomes[run].first_below) / first_below(outcomes)[1]).ln().abs())
            .sum::<f64>()
    };
    (0..ways[0].len()).min_by(|&a, &b| oddness(a).abs().total_cmp(&oddness(b).abs())).unwrap_or(0)
}

/// Of Eq. 11 alone, on one core.
fn steps_per_second(engine: &Engine) -> Result<f64> {
    let (mut learner, count) = (Way::Localizing.learner(engine, 0)?, 200_000);
    let start = Instant::now();
    (0..count)
        .map(|step| sweep::input(step, PERIOD))
        .try_for_each(|x| learner.update(&[x], &[sweep::target(x)]).map(drop))?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

fn table(runs: &[(Way, &[Outcome])]) -> Vec<String> {
    let line = |cells: [String; 7]| {
        let [way, median, quartiles, paper, stays, never, above] = cells;
        format!("{way:<19} {median:>9} {quartiles:>20} {paper:>8} {stays:>14} {never:>12} {above:>11}")
    };
    let mut lines = vec![
        format!("Steps until the L1 error is below {THRESHOLD}, over {} seeds\n", runs[0].1.len()),
        line(["", "median", "quartiles", "paper", "to stay below", "never below", "rose again"].map(String::from)),
    ];
    for &(way, outcomes) in runs {
        let count =
            |steps: f64| if steps.is_finite() { grouped(steps as u64) } else { format!(">{}", grouped(way.budget())) };
        let ([low, median, high], [never, above]) =
            (first_below(outcomes).map(count), failures(outcomes).map(|runs| runs.to_string()));
        let paper = way.paper_steps().map(grouped).unwrap_or_default();
        lines.push(line([
            way.label().into(),
            median,
            format!("{low} – {high}"),
            paper,
            count(stays_below(outcomes)),
            never,
            above,
        ]));
    }
    lines
}

/// A way's medians, in a band between their quartiles.
fn banded(way: Way, points: impl Iterator<Item = (f64, [f64; 3])>) -> Curve {
    let (points, band) = points.map(|(x, [low, median, high])| ((x, median), (low, high))).unzip();
    Curve { label: way.label().into(), stroke: Stroke::Solid(way as usize), points, band }
}

/// Fig. 4: the error, and the interference, against the step.
pub fn learning_panels(runs: &[(Way, &[Outcome])]) -> Vec<Panel> {
    let end = runs.iter().map(|(way, _)| way.budget()).max().unwrap_or(1) as f64;
    let curves = |height: fn(&Checkpoint) -> f64| {
        let curve = |&(way, outcomes): &(Way, &[Outcome])| {
            let across = |(index, at): (usize, &Checkpoint)| {
                (at.step as f64, quartiles(outcomes.iter().map(|run| height(&run.curve[index]))))
            };
            banded(way, outcomes[0].curve.iter().enumerate().filter(|(_, at)| at.step >= 10).map(across))
        };
        runs.iter().map(curve).collect::<Vec<_>>()
    };
    let (mut errors, x) = (curves(|at| at.error), Axis::logarithmic("step", 10.0..end));
    errors.push(Curve::new("", Stroke::Guide, [(10.0, THRESHOLD), (end, THRESHOLD)]));
    vec![
        curves_panel("Error over the whole domain", x.clone(), "L1 error", true, errors),
        curves_panel("The network's interference under backprop", x, "mean |I|", false, curves(|at| at.interference)),
    ]
}

fn slowing_panel(ways: &[Way], found: &[Vec<[f64; 3]>]) -> Panel {
    let curve = |(&way, found): (&Way, &Vec<[f64; 3]>)| {
        let reached = PERIODS.iter().zip(found).filter(|(_, found)| found[1].is_finite());
        banded(way, reached.map(|(&period, found)| (period as f64, found.map(|steps| steps.min(way.budget() as f64)))))
    };
    let x =
        Axis::logarithmic("steps in one sweep there and back", PERIODS[0] as f64..PERIODS[PERIODS.len() - 1] as f64);
    curves_panel(
        "A line ends where most seeds run out of steps",
        x,
        "steps until the L1 error is below 0.2",
        true,
        ways.iter().zip(found).map(curve).collect(),
    )
}
