//! What the commands print and write besides pictures. Results go to standard output, notes to
//! standard error.

use std::fmt::{Debug, Display};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use serde::Serialize;

use crate::ranges::pieces;
use crate::{PointSummary, Result, Setting};

/// `println!` that returns an error where that would panic, as on a closed pipe.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        writeln!(std::io::stdout(), $($line)*)
    }};
}
pub(crate) use say;

/// Returns an error with this message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err(crate::Error::Invalid(format!($($message)*))) };
}
pub(crate) use refuse;

pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "note: {}", with_flags(text));
}

/// A message of the library's, with each setting that it names spelled as the command's option.
pub fn with_flags(message: impl Display) -> String {
    Setting::respell(&message.to_string(), |setting| match setting {
        Setting::OutputActivation => "--output-activation",
        Setting::HiddenActivation => "--activation",
        Setting::Part => "--part",
        Setting::AsExported => "--as-exported",
        Setting::SavedOptimizer => "--optimizer",
        Setting::GivenStepSizes => "--step-sizes",
        Setting::HeaderRow => "--header",
        Setting::TextEncoding => "--encoding",
        Setting::IgnoredColumns => "--ignore",
        Setting::InputRanges => "--range",
        Setting::ProtectedPoints => "--protect",
        Setting::OneOutput => "--output",
        Setting::Sketch => "--sketch",
        Setting::MemoryLimit => "--memory-limit",
        Setting::ImageShape => "--image",
    })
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

/// A table of numbers with so many rows. Turning them into text takes longer than finding them, so all threads do it.
pub fn write_rows(
    out: &mut dyn Write,
    header: &str,
    rows: usize,
    write_row: impl Fn(&mut dyn Write, usize) -> io::Result<()> + Sync,
) -> Result<()> {
    const RUN: usize = 1 << 11;
    let as_text = |mut run: Range<usize>| {
        let mut text = Vec::new();
        run.try_for_each(|row| write_row(&mut text, row).and_then(|()| writeln!(text))).map(|()| text)
    };
    writeln!(out, "{header}")?;
    for runs in Vec::from_iter(pieces(0..rows, RUN)).chunks(8 * rayon::current_num_threads()) {
        let texts = runs.par_iter().cloned().map(as_text).collect::<io::Result<Vec<_>>>()?;
        texts.iter().try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}

/// `order` has the point at each of the picture's positions, unless that is the points' own order.
pub fn write_points(out: &mut dyn Write, points: &[PointSummary], order: Option<&[usize]>) -> Result<()> {
    let mut positions = Vec::from_iter(0..points.len());
    order.into_iter().flatten().enumerate().for_each(|(position, &point)| positions[point] = position);
    write_rows(out, "point,caused,received,gradient_norm,position", points.len(), |line, point| {
        let PointSummary { caused, received, gradient_norm } = points[point];
        write!(line, "{point},{caused:?},{received:?},{gradient_norm:?},{}", positions[point])
    })
}

/// The headers of a CSV file's columns, one for each of a network's outputs.
pub fn output_names(what: &str, outputs: usize) -> Vec<String> {
    (0..outputs).map(|output| format!("{what}_{output}")).collect()
}

/// The header of a CSV file of a network's outputs.
pub fn write_output_names(out: &mut dyn Write, outputs: usize) -> Result<()> {
    Ok(writeln!(out, "{}", output_names("output", outputs).join(","))?)
}

/// One row of that file.
pub fn write_outputs(out: &mut dyn Write, values: impl IntoIterator<Item = impl Debug>) -> Result<()> {
    for (index, value) in values.into_iter().enumerate() {
        write!(out, "{}{value:?}", if index == 0 { "" } else { "," })?;
    }
    Ok(writeln!(out)?)
}
