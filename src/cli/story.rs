//! The bare command: Example 2 by each rule, and the interference that each leaves behind.

use std::path::PathBuf;

use ndarray::Array2;
use rayon::prelude::*;
use serde_json::json;

use super::common::Common;
use super::experiments::sweep;
use super::experiments::sweep::{Outcome, Trial, Way};
use super::output::clock::Clock;
use super::output::map_report::MapReport;
use super::output::pictures;
use super::output::pictures::PIXELS;
use super::output::report::{grouped, list_files, refuse, say, write_json, write_points};
use super::reproduce::sweep::learning_panels;
use crate::formats::Staged;
use crate::plot::{Axis, Curve, Figure, Panel, Stroke, short};
use crate::{Grid, MapOptions, Measure, Order, Picture, Request, Result};

#[derive(clap::Args)]
pub struct Story {
    /// The points along each side of the maps [default: 1024]
    #[arg(long, value_name = "N")]
    grid: Option<usize>,
    /// The folder for the pictures [default: gradgram-out]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Of the first 41 seeds, the one whose step counts lie closest to the medians. `reproduce example-2` names it.
const TYPICAL_SEED: u64 = 22;

const WAYS: [Way; 3] = [Way::Backprop, Way::Localizing, Way::LeastInterference];

/// One network's map.
struct Scene {
    name: &'static str,
    title: String,
    picture: Array2<f64>,
    localization: f64,
}

impl Story {
    pub fn check_unused(&self) -> Result<()> {
        if self.grid.is_some() || self.out.is_some() {
            refuse!("--grid and --out go after the command's name");
        }
        Ok(())
    }

    pub fn run(self, common: Common) -> Result<()> {
        let (mut clock, seed) = (Clock::start(), common.seed.unwrap_or(TYPICAL_SEED));
        let (engine, grid) = (common.engine, Grid::line(0.0..1.0, self.grid.unwrap_or(1024)));
        let points = grid.points()?;
        let mut outcomes =
            WAYS.par_iter().map(|&way| Trial::new(way, seed).run(&engine)).collect::<Result<Vec<_>>>()?;

        let networks = [sweep::network(seed)?, outcomes[0].learner.network()?, outcomes[1].learner.network()?];
        let titles = [
            ("before", "Before training"),
            ("backprop", "After backprop"),
            ("localizing", "After the localizing rule"),
        ];
        let picture = Some(Picture { pixels: PIXELS, rows: Order::Given, columns: Order::Given });
        let request = Request { report: true, picture, ..Request::default() };
        let (mut stages, mut last) = (Vec::new(), None);
        for (network, (name, title)) in networks.iter().zip(titles) {
            let map = clock.compute(&engine, || engine.map(network, &points, &MapOptions::default()))?;
            let views = clock.compute(&engine, || map.views(&request))?;
            let (report, mut survey) = views.report.zip(views.survey).expect("a report was asked for");
            let picture = survey.picture.take().unwrap_or_default();
            stages.push(Scene { name, title: title.into(), picture, localization: survey.summary.localization });
            last = Some((survey, report));
        }
        let own = outcomes[2].learner.interference(&engine, &Grid::line(0.0..1.0, grid.count.min(PIXELS)).points()?)?;
        let localization = own.len() as f64 / own.pow2().sum();
        stages.push(Scene {
            name: "least-interference",
            title: "Least interference, by its own rule".into(),
            picture: own,
            localization,
        });

        let (folder, mut files) = (self.out.unwrap_or("gradgram-out".into()), Staged::default());
        let overview = Figure {
            title: "Where training at one input changes the network at another".into(),
            subtitle: format!(
                "A 1-10-10-1 network learns sin 2πx from an input that sweeps slowly over [0, 1]; {0} × {0} points, seed {seed}",
                grid.count
            ),
            rows: vec![stages.iter().map(|stage| stage.panel(&grid)).collect(), curves(&mut outcomes)?],
            size: 512,
        };
        files.write(&folder.join("interference.png"), |out| overview.write(out))?;
        for stage in &stages {
            let figure = Figure {
                title: "Interference".into(),
                subtitle: overview.subtitle.clone(),
                rows: vec![vec![stage.panel(&grid)]],
                size: PIXELS as u32,
            };
            files.write(&folder.join(stage.name).with_extension("png"), |out| figure.write(out))?;
        }

        let (survey, report) = last.expect("there are stages");
        files.write(&folder.join("points.csv"), |out| write_points(out, &survey.points, None))?;
        let report = MapReport::new(report, clock.seconds(&engine));
        let runs = || [None].into_iter().chain(outcomes.iter().map(Some)).zip(&stages);
        let mut summary = json!(report);
        summary["seed"] = seed.into();
        summary["stages"] = runs().map(|(run, stage)| (stage.name.replace('-', "_"), stage.json(run))).collect();
        files.write(&folder.join("summary.json"), |out| write_json(out, &summary))?;
        let paths = files.commit()?;

        say!("Learning sin 2πx from a slowly sweeping input (seed {seed})\n")?;
        say!("{:<20} {:>9} {:>20} {:>12} {:>13}", "", "steps", "error below 0.2 at", "final error", "localization")?;
        runs().try_for_each(|(run, stage)| stage.print(run))?;
        say!("\nmaps ran on {}; {} s in all", report.map.ran, short(report.seconds.total))?;
        list_files(&paths)
    }
}

impl Scene {
    fn panel(&self, grid: &Grid) -> Panel {
        let title = format!("{} (L = {})", self.title, short(self.localization));
        pictures::pairs_panel(
            title,
            Measure::Interference,
            self.picture.clone(),
            [0, 0].map(|axis| pictures::grid_axis(grid, axis, None)),
        )
    }

    fn json(&self, run: Option<&Outcome>) -> serde_json::Value {
        let (steps, end) = (run.map_or(0, |run| run.learner.steps()), run.and_then(|run| run.curve.last()));
        json!({ "localization": self.localization, "steps": steps, "first_below": run.and_then(|run| run.first_below), "error": end.map(|end| end.error) })
    }

    fn print(&self, run: Option<&Outcome>) -> std::io::Result<()> {
        let steps = grouped(run.map_or(0, |run| run.learner.steps()));
        let below = run.map(|run| run.first_below.map_or("never".into(), grouped)).unwrap_or_default();
        let error = run.and_then(|run| run.curve.last()).map(|end| short(end.error)).unwrap_or_default();
        say!("{:<20} {steps:>9} {below:>20} {error:>12} {:>13}", self.name.replace('-', " "), short(self.localization))
    }
}

/// The error and the interference against the step, and what each rule learned.
fn curves(outcomes: &mut [Outcome]) -> Result<Vec<Panel>> {
    let runs: Vec<_> = WAYS.into_iter().zip(outcomes.iter().map(std::slice::from_ref)).collect();
    let mut panels = learning_panels(&runs);
    let inputs = || (0..=200).map(|index| f64::from(index) / 200.0);
    let mut fits = Vec::new();
    for (way, outcome) in WAYS.into_iter().zip(outcomes) {
        let points = inputs().map(|x| Ok((x, outcome.learner.predict(&[x])?[0]))).collect::<Result<Vec<_>>>()?;
        fits.push(Curve::new(way.label(), Stroke::Solid(way as usize), points));
    }
    fits.push(Curve::new("sin 2πx", Stroke::Guide, inputs().map(|x| (x, sweep::target(x)))));
    panels.push(pictures::curves_panel("What was learned", Axis::linear("input x", 0.0..1.0), "output", false, fits));
    Ok(panels)
}
