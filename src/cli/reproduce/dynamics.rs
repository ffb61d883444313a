//! `gradgram reproduce dynamics`.

use std::ops::Range;

use ndarray::{Array2, array};
use rayon::prelude::*;
use serde_json::json;

use super::Findings;
use crate::cli::experiments::dynamics::{NEAR_ZERO, POINTS, SIZES, Start, singular_values};
use crate::cli::experiments::quartiles;
use crate::cli::output::pictures::curves_panel;
use crate::dynamics::{Flow, Quadratic};
use crate::plot::{Axis, Curve, Figure, Stroke};
use crate::{Engine, Function, Result};

/// How far apart two trajectories start, and for how long they are followed.
const GAP: f64 = 1e-8;
const TIME: usize = 1500;

pub(super) fn run(engine: &Engine, seeds: Range<u64>) -> Result<Findings> {
    let mut findings = Findings { figures: Vec::new(), summary: json!({}), lines: Vec::new() };
    sensitivity(&mut findings)?;
    jacobians(engine, seeds, &mut findings)?;
    Ok(findings)
}

fn sensitivity(findings: &mut Findings) -> Result<()> {
    let (flow, start) = Quadratic::competing_species()?;
    let first = flow.trajectory(start.view(), 1.0, TIME)?;
    let second = flow.trajectory((&start + array![GAP, 0.0, 0.0, 0.0]).view(), 1.0, TIME)?;
    let exponent = flow.lyapunov_exponent(first.row(TIME), 10.0, 5000)?;
    let steady = flow.steady_state(start.view())?;
    let manifolds = flow.manifolds(steady.view(), 1e-9)?;
    findings.lines.extend([
        "Eq. 5, as four competing species".into(),
        format!("largest Lyapunov exponent  {exponent:.3} (published: 0.020)"),
        format!("steady state               {steady:.4}"),
        format!(
            "eigenvalues there          {} stable, {} centre, {} unstable",
            manifolds.stable.len(),
            manifolds.centre.len(),
            manifolds.unstable.len()
        ),
    ]);
    findings.summary["sensitivity"] = json!({
        "lyapunov_exponent": exponent,
        "published_lyapunov_exponent": 0.020,
        "steady_state": steady.to_vec(),
        "eigenvalues": manifolds,
    });

    let over_time = |value: &dyn Fn(usize) -> f64| Vec::from_iter((0..=TIME).map(|time| (time as f64, value(time))));
    let unit = |name: &str, colour, states: &Array2<f64>| {
        Curve::new(name, Stroke::Solid(colour), over_time(&|time| states[[time, 0]]))
    };
    let distance = over_time(&|time| (&first.row(time) - &second.row(time)).pow2().sum().sqrt());
    let slope = over_time(&|time| GAP * (exponent * time as f64).exp()).into_iter().filter(|point| point.1 < 1.0);
    let parting = vec![
        Curve::new("measured", Stroke::Solid(2), distance),
        Curve::new(format!("exp({exponent:.3} t)"), Stroke::Guide, slope),
    ];
    let time = Axis::linear("time", 0.0..TIME as f64);
    let panels = vec![
        curves_panel(
            "The first unit",
            time.clone(),
            "u₁",
            false,
            vec![unit("one start", 0, &first), unit("the other", 1, &second)],
        ),
        curves_panel("The distance between them", time, "|ΔU|", true, parting),
    ];
    let (title, subtitle) =
        ("Sensitivity to initial conditions".into(), format!("Eq. 5 with four units, from two starts {GAP:e} apart"));
    findings.figures.push(("sensitivity.png", Figure { title, subtitle, rows: vec![panels], size: 640 }));
    Ok(())
}

fn jacobians(engine: &Engine, seeds: Range<u64>, findings: &mut Findings) -> Result<()> {
    let shape = SIZES.map(|size| size.to_string()).join("-");
    findings.lines.extend([
        format!(
            "\nSingular values of a {shape} network's Jacobian below 2⁻¹² of the largest; medians over {} seeds",
            seeds.end - seeds.start
        ),
        format!("{:<16}{:>9}{:>9}", "weights", "sigmoid", "sine"),
    ]);
    let (mut rows, mut panels) = (Vec::new(), Vec::new());
    for weights in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0].map(Start::Drawn).into_iter().chain([Start::Trained]) {
        let median_values = |unit| -> Result<Vec<f64>> {
            let runs = seeds
                .clone()
                .into_par_iter()
                .map(|seed| singular_values(engine, unit, weights, seed))
                .collect::<Result<Vec<_>>>()?;
            Ok((0..runs[0].len()).map(|rank| quartiles(runs.iter().map(|run| run[rank]))[1]).collect())
        };
        let spectra = [median_values(Function::Sigmoid)?, median_values(Function::RaisedSin)?];
        let [sigmoid, sine] =
            spectra.each_ref().map(|values| values.iter().filter(|&&value| value < NEAR_ZERO).count());
        let name = if let Start::Drawn(bound) = weights { format!("within ±{bound}") } else { "trained".into() };
        let total = spectra[0].len();
        findings.lines.push(format!("{name:<16}{sigmoid:>9}{sine:>9}  of {total}"));
        rows.push(json!({ "weights": name, "sigmoid": sigmoid, "sine": sine, "of": total }));
        if [Start::Drawn(1.0), Start::Drawn(16.0), Start::Trained].contains(&weights) {
            let curve = |index: usize, name| {
                Curve::new(name, Stroke::Solid(index), (1..).map(f64::from).zip(spectra[index].iter().copied()))
            };
            let guide = Curve::new("2⁻¹²", Stroke::Guide, [(1.0, NEAR_ZERO), (total as f64, NEAR_ZERO)]);
            let (x, curves) =
                (Axis::linear("rank", 1.0..total as f64), vec![curve(0, "sigmoid"), curve(1, "sine"), guide]);
            let mut panel = curves_panel(&format!("Weights {name}"), x, "singular value ÷ the largest", true, curves);
            panel.y.range = 1e-9..2.0;
            panels.push(panel);
        }
    }
    findings.summary["near_zero_singular_values"] = rows.into();
    let (title, subtitle) =
        ("Singular values of the Jacobian".into(), format!("A {shape} network at {POINTS} points; medians over seeds"));
    findings.figures.push(("singular-values.png", Figure { title, subtitle, rows: vec![panels], size: 480 }));
    Ok(())
}
