//! One run of `map`: for each checkpoint either all pairs, or only an answer that takes linear time.

use serde_json::json;

use super::answers::Answer;
use super::history::History;
use super::layout::{Layout, Subject};
use super::views::ViewArgs;
use crate::Result;
use crate::cli::options::checkpoints::{self, Checkpoint};
use crate::cli::output::clock::Clock;
use crate::cli::output::folder::Folder;
use crate::cli::output::map_report::{MapReport, print_lines, ran_on};
use crate::cli::output::pictures::GALLERY_PIXELS;
use crate::cli::output::report::{list_files, write_points};
use crate::cli::watching::Watching;
use crate::plot::short;

pub(super) struct Run<'a> {
    pub checkpoints: &'a [Checkpoint],
    /// What is mapped of a checkpoint.
    pub subject_of: &'a dyn Fn(&'a Checkpoint) -> Result<Subject<'a>>,
    pub clock: Clock,
    pub folder: Folder,
    /// The files that only some runs write.
    pub optional: Vec<&'static str>,
    pub watching: Watching,
}

impl Run<'_> {
    pub fn answer(mut self, find: fn(&Subject, &mut Clock) -> Result<Answer>) -> Result<()> {
        let (mut summaries, mut figures, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        for (checkpoint, later) in self.checkpoints.iter().zip((0..self.checkpoints.len()).rev()) {
            let subject = (self.subject_of)(checkpoint)?;
            let answer = find(&subject, &mut self.clock)?;
            figures.push(answer.headlines());
            if later == 0 {
                answer.write(subject.measure, &checkpoint.name(), &mut self.folder)?;
                let history = History { checkpoints: self.checkpoints, figures: figures.clone() };
                history.write_curves(answer.work().points, &mut self.folder)?;
                let work = answer.work();
                lines = vec![
                    ("points", format!("{} against {}", work.points, work.against)),
                    ("parameters", work.parameters.to_string()),
                ];
                lines.extend(answer.lines());
                lines.extend(work.sketch_error.map(|error| ("sketch's error in a cosine", short(error))));
                lines.push(ran_on(&work.ran, &self.clock.seconds(subject.engine)));
            }
            let mut summary = answer.summary();
            summary["seconds"] = json!(self.clock.seconds(subject.engine));
            summaries.push(summary);
        }
        drop(self.watching);
        let paths = self.folder.commit("map", &self.optional, checkpoints::summary(self.checkpoints, &summaries))?;
        print_lines(&lines)?;
        History { checkpoints: self.checkpoints, figures }.print()?;
        list_files(&paths)
    }

    /// The last checkpoint gets all the `wanted` views, and a forecast if that is wanted too. It settles the layout for the others.
    pub fn all_pairs(
        self,
        wanted: &ViewArgs,
        has_forecast: bool,
        layout_of: impl FnOnce(&Subject) -> Result<Layout>,
    ) -> Result<()> {
        let Self { checkpoints, subject_of, mut clock, mut folder, optional, watching } = self;
        let (last, earlier) = checkpoints.split_last().expect("there is a model");
        let subject = subject_of(last)?;
        let (engine, mut layout) = (subject.engine, layout_of(&subject)?);
        let forecast = has_forecast.then(|| Answer::forecast(&subject, &mut clock)).transpose()?;
        forecast.iter().try_for_each(|answer| answer.write(subject.measure, &last.name(), &mut folder))?;

        let (mut views, eigenvalues) = wanted.take(&subject, &layout, &last.name(), &mut clock, &mut folder)?;
        layout.settle(&views);
        let figure = clock.compute(engine, || layout.draw(&subject, &mut views))?;
        let (report, survey) = views.report.zip(views.survey).expect("a report was asked for");
        let order = |side: usize| views.order.as_ref().map(|orders| &orders[side][..]);
        folder.write("points.csv", |out| write_points(out, &survey.points, order(0)))?;
        if let Some(others) = survey.against.as_ref().filter(|_| subject.against.is_some()) {
            folder.write("against.csv", |out| write_points(out, others, order(1)))?;
        }
        let layers = wanted.layers(&subject, &layout, &mut clock, &mut folder)?;

        let (mut reports, mut drawings) = (Vec::new(), Vec::new());
        for checkpoint in earlier {
            let subject = subject_of(checkpoint)?;
            let (views, figure) = clock.compute(engine, || layout.survey(&subject, GALLERY_PIXELS))?;
            reports.push(MapReport::new(views.report.expect("a report was asked for"), clock.seconds(engine)));
            drawings.push(figure);
        }
        reports.push(MapReport { eigenvalues, layers, ..MapReport::new(report, clock.seconds(engine)) });
        drawings.push(figure);
        drop(watching);

        let history = History { checkpoints, figures: reports.iter().map(MapReport::headlines).collect() };
        history.write_curves(reports[0].map.points, &mut folder)?;
        history.write_maps(&drawings, &mut folder)?;
        let (figure, report) = (&mut drawings[earlier.len()], &mut reports[earlier.len()]);
        figure.title = format!("{} in {}", figure.title, last.name());
        folder.write("interference.png", |out| figure.write(out))?;
        report.seconds = clock.seconds(engine);
        let mut summary = checkpoints::summary(checkpoints, &reports);
        if let Some((summary, serde_json::Value::Object(more))) =
            summary.as_object_mut().zip(forecast.as_ref().map(Answer::summary))
        {
            more.into_iter().for_each(|(key, value)| _ = summary.entry(key).or_insert(value));
        }
        let paths = folder.commit("map", &optional, summary)?;
        reports[earlier.len()].print(forecast.as_ref().map(Answer::lines).unwrap_or_default())?;
        reports[earlier.len()].explain_spectrum(wanted.spectrum.map(usize::from));
        history.print()?;
        list_files(&paths)
    }
}
