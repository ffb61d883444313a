//! What the commands print and write besides pictures. Results go to standard output, notes to
//! standard error.

use std::fmt::{Debug, Display};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gradgram::plot::short;
use gradgram::{Averages, Engine, Measure, PointSummary, Ran, Result, Summary};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

/// `println!` that returns an error where that would panic, as on a closed pipe.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stdout(), $($line)*)
    }};
}
pub(crate) use say;

pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "note: {text}");
}

pub fn notes(path: &Path, notes: &[String]) {
    notes.iter().for_each(|text| note(format_args!("{}: {text}", path.display())));
}

/// A bar on standard error, shown only on a terminal. With no length it is a spinner.
pub fn progress(length: Option<u64>) -> ProgressBar {
    let template =
        if length.is_some() { "{bar:30} {percent:>3}%  {eta} left  {msg}" } else { "{spinner} {elapsed}  {msg}" };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn list_files(paths: &[PathBuf]) -> Result<()> {
    Ok(paths.iter().try_for_each(|path| say!("wrote {}", path.display()))?)
}

/// A count with its thousands set apart.
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A spreadsheet would run a name such as `=1+1` as a formula, unless an apostrophe comes first.
pub fn as_text(name: &str) -> String {
    let is_formula = name.len() > 1 && name.starts_with(['=', '+', '-', '@']) && name.parse::<f64>().is_err();
    if is_formula { format!("'{name}") } else { name.to_owned() }
}

/// Values that are not finite become `null`.
pub fn write_json(out: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value).map_err(io::Error::from)?;
    Ok(writeln!(out)?)
}

pub fn write_points(out: &mut dyn Write, points: &[PointSummary]) -> Result<()> {
    writeln!(out, "point,caused,received,gradient_norm")?;
    for (index, PointSummary { caused, received, gradient_norm }) in points.iter().enumerate() {
        writeln!(out, "{index},{caused:?},{received:?},{gradient_norm:?}")?;
    }
    Ok(())
}

/// The header of a CSV file of a network's outputs.
pub fn write_output_names(out: &mut dyn Write, outputs: usize) -> Result<()> {
    Ok(writeln!(out, "{}", (0..outputs).map(|output| format!("output_{output}")).collect::<Vec<_>>().join(","))?)
}

/// One row of that file.
pub fn write_outputs(out: &mut dyn Write, values: impl IntoIterator<Item = impl Debug>) -> Result<()> {
    for (index, value) in values.into_iter().enumerate() {
        write!(out, "{}{value:?}", if index == 0 { "" } else { "," })?;
    }
    Ok(writeln!(out)?)
}

/// Times a command, and the part of it that is computation.
pub struct Clock {
    began: Instant,
    compute: Duration,
}

#[derive(Serialize)]
pub struct Seconds {
    /// Finding and opening a GPU.
    startup: f64,
    /// From weights and points in memory to results in memory.
    compute: f64,
    pub total: f64,
}

impl Clock {
    pub fn start() -> Self {
        Self { began: Instant::now(), compute: Duration::ZERO }
    }

    pub fn compute<T>(&mut self, engine: &Engine, work: impl FnOnce() -> T) -> T {
        let (start, startup) = (Instant::now(), engine.startup());
        let result = work();
        self.compute += start.elapsed().saturating_sub(engine.startup() - startup);
        result
    }

    /// Takes back what another clock timed within this one's computation.
    pub fn discount(&mut self, other: &Self) {
        self.compute = self.compute.saturating_sub(other.compute);
    }

    pub fn seconds(&self, engine: &Engine) -> Seconds {
        Seconds {
            startup: engine.startup().as_secs_f64(),
            compute: self.compute.as_secs_f64(),
            total: self.began.elapsed().as_secs_f64(),
        }
    }
}

/// A map's summary.json.
#[derive(Serialize)]
pub struct MapReport {
    pub points: usize,
    /// The number of points felt at, if they are not the points trained at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<usize>,
    pub parameters: usize,
    #[serde(flatten)]
    pub ran: Ran,
    /// Of the measure that was asked for, unless that is interference.
    #[serde(flatten)]
    pub averages: Option<Averages>,
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eigenvalues: Option<Vec<f64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<LayerReport>,
    pub seconds: Seconds,
}

fn mean_name(measure: Measure) -> &'static str {
    match measure {
        Measure::Interference => "mean interference",
        Measure::Kernel => "mean kernel",
        Measure::Cosine => "mean cosine",
    }
}

/// The one figure that sums a map up, and its name: the measure's mean if there is one, or else the localization.
pub fn headline(summary: &Summary, averages: Option<Averages>) -> (&'static str, f64) {
    averages.map_or(("localization", summary.localization), |averages| (mean_name(averages.measure), averages.mean))
}

/// One layer's part in a map.
#[derive(Serialize)]
pub struct LayerReport {
    pub name: String,
    pub parameters: usize,
    /// Of the kernel's trace.
    pub share: f64,
    /// If it alone were trained.
    pub localization: f64,
}

impl MapReport {
    pub fn new(points: usize, parameters: usize, ran: Ran, summary: Summary, seconds: Seconds) -> Self {
        Self {
            points,
            against: None,
            parameters,
            ran,
            averages: None,
            summary,
            eigenvalues: None,
            layers: Vec::new(),
            seconds,
        }
    }

    pub fn headline(&self) -> (&'static str, f64) {
        headline(&self.summary, self.averages)
    }

    pub fn print(&self) -> Result<()> {
        let (summary, norms) = (&self.summary, self.summary.squared_gradient_norm);
        let optional = |value: Option<f64>| value.filter(|value| !value.is_nan()).map(short);
        let against = self.against.map(|count| format!(" against {count}")).unwrap_or_default();
        let counts =
            [("points", Some(format!("{}{against}", self.points))), ("parameters", Some(self.parameters.to_string()))];
        let of_measure = match self.averages {
            Some(Averages { measure, mean, mean_squared }) => {
                vec![(mean_name(measure), Some(short(mean))), ("  root mean square", Some(short(mean_squared.sqrt())))]
            }
            None => vec![
                ("localization", Some(short(summary.localization))),
                ("  without the diagonal", optional(summary.localization_without_diagonal)),
                ("mean I²", Some(short(summary.mean_squared_interference))),
                ("  for the median point", Some(short(summary.median_point_mean_squared_interference))),
                (
                    "  share from the worst 1%",
                    optional(Some(100.0 * summary.worst_percent_share)).map(|share| share + "%"),
                ),
                ("mean |I|", optional(summary.mean_abs_interference)),
            ],
        };
        let of_gradients = [
            ("effective rank", optional(summary.effective_rank)),
            (
                "largest eigenvalues",
                self.eigenvalues
                    .as_ref()
                    .map(|values| Vec::from_iter(values.iter().take(5).copied().map(short)).join(", ")),
            ),
            ("|g|²: least, median, greatest", Some([norms.least, norms.median, norms.greatest].map(short).join(", "))),
            (
                "points with no gradient",
                (summary.zero_gradient_points > 0).then(|| summary.zero_gradient_points.to_string()),
            ),
            ("ran on", Some(format!("{} ({} s)", self.ran, short(self.seconds.compute)))),
        ];
        for (name, value) in counts.into_iter().chain(of_measure).chain(of_gradients) {
            value.map_or(Ok(()), |value| say!("{name:<31}{value}"))?;
        }
        if let Some(width) = self.layers.iter().map(|layer| layer.name.chars().count().max(5)).max() {
            say!("\n{:<width$} {:>11} {:>8} {:>13}", "layer", "parameters", "share", "localization")?;
            for LayerReport { name, parameters, share, localization } in &self.layers {
                say!("{name:<width$} {parameters:>11} {:>7.1}% {:>13}", 100.0 * share, short(*localization))?;
            }
        }
        self.warn();
        Ok(())
    }

    /// Says why there are fewer eigenvalues than were `wanted`, if there are.
    pub fn explain_spectrum(&self, wanted: Option<usize>) {
        let found = self.eigenvalues.as_ref().map_or(0, Vec::len);
        if wanted.is_some_and(|wanted| found < wanted.min(self.points)) {
            note(format_args!(
                "only the {found} largest eigenvalues can be told from rounding; the others are left out"
            ));
        }
    }

    pub fn warn(&self) {
        if self.averages.is_some() {
            return;
        }
        if !self.summary.mean_squared_interference.is_finite() {
            note(
                "the mean of I² is beyond float64, because some gradients are vanishingly small; cosines do not suffer from that",
            );
        } else if self.summary.is_dominated() {
            note(
                "a few points with small gradients dominate the mean of I²; read the median point's, or try --measure cosine",
            );
        }
    }
}
