//! A network, its points and a choice of gradients, and every view of their map.

use gradgram::{Engine, Goals, Labels, Map, MapOptions, Measure, Outputs, PointSummary, Result, Selection};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pythonize::pythonize;

use crate::convert::{Raise, Rows, choice, hand_over};
use crate::network::Network;
use crate::running::run;

/// What clustering or a few products with vectors add to the work on each pair.
const PAIR_WORK: f64 = 100.0;

#[derive(FromPyObject)]
enum Output<'py> {
    One(usize),
    PerPoint(PyReadonlyArray1<'py, usize>),
    Largest(#[allow(dead_code, reason = "the only word is `max`")] String),
}

#[derive(FromPyObject)]
enum Targets<'py> {
    Classes(PyReadonlyArray1<'py, usize>),
    Values(PyReadonlyArray2<'py, f64>),
}

type Question<'py> = (Option<Output<'py>>, Option<Targets<'py>>, Vec<String>, Option<PyReadonlyArray1<'py, f64>>);

/// A [`Map`] borrows its parts, which a Python object cannot, so each view measures the gradients
/// anew. That is linear in the points, where the views are quadratic.
#[pyclass(frozen, module = "gradgram._core")]
pub struct Job {
    network: Py<Network>,
    points: Py<PyAny>,
    against: Option<Py<PyAny>>,
    selection: Selection,
    backend: String,
}

impl Job {
    fn run<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&Engine, &gradgram::Network, gradgram::Points, &MapOptions) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (network, rows) = (self.network.get(), Rows::of(self.points.bind(py))?);
        let columns = self.against.as_ref().map(|against| Rows::of(against.bind(py))).transpose()?;
        let (points, against) = (rows.points(), columns.as_ref().map(Rows::points));
        let pairs = points.dim().0 as f64 * against.unwrap_or(points).dim().0 as f64;
        let options = MapOptions { against, selection: self.selection.clone() };
        let work = pairs * (network.work() + PAIR_WORK);
        run(py, &self.backend, work, |engine| job(engine, &network.0.network, points, &options))
    }

    fn view<T: Send>(&self, py: Python, view: impl FnOnce(&Map) -> Result<T> + Send) -> PyResult<T> {
        self.run(py, |engine, network, points, options| view(&engine.map(network, points, options)?))
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(
        network: Py<Network>,
        points: Py<PyAny>,
        against: Option<Py<PyAny>>,
        question: Question,
        backend: String,
    ) -> Self {
        let (output, targets, only, step_sizes) = question;
        let outputs = output.map_or(Outputs::All, |output| match output {
            Output::One(output) => Outputs::One(output),
            Output::PerPoint(outputs) => Outputs::PerPoint(outputs.as_array().to_vec()),
            Output::Largest(_) => Outputs::Largest,
        });
        let targets = targets.map(|targets| match targets {
            Targets::Classes(classes) => Goals::Classes(classes.as_array().to_vec()),
            Targets::Values(values) => Goals::Values(values.as_array().to_owned()),
        });
        let step_sizes = step_sizes.map(|sizes| sizes.as_array().iter().copied().collect());
        Self { network, points, against, selection: Selection { outputs, targets, only, step_sizes }, backend }
    }

    fn matrix<'py>(&self, py: Python<'py>, measure: &str) -> PyResult<Bound<'py, PyAny>> {
        let measure = choice("measure", measure)?;
        Ok(hand_over(py, self.view(py, |map| map.matrix(measure))?))
    }

    /// What ran, and the summary.
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.view(py, |map| Ok((map.ran().clone(), map.summary()?)))?)?)
    }

    /// The same, then the figures of each set's points, then a picture if one is asked for.
    fn survey<'py>(&self, py: Python<'py>, picture: Option<(String, usize)>) -> PyResult<Bound<'py, PyAny>> {
        let picture = picture.map(|(measure, pixels)| choice("measure", &measure).map(|measure| (measure, pixels)));
        let picture = picture.transpose()?;
        let (ran, survey) = self.view(py, |map| {
            let survey = picture.map_or_else(|| map.survey(), |(measure, most)| map.survey_with_picture(measure, most));
            Ok((map.ran().clone(), survey?))
        })?;
        let parts = (
            pythonize(py, &(ran, &survey.summary))?,
            columns(py, &survey.points)?,
            survey.against.map(|against| columns(py, &against)).transpose()?,
            survey.picture.map(|picture| picture.into_pyarray(py)),
        );
        Ok(parts.into_pyobject(py)?.into_any())
    }

    fn averages<'py>(&self, py: Python<'py>, measure: &str) -> PyResult<Bound<'py, PyAny>> {
        let measure = choice("measure", measure)?;
        Ok(pythonize(py, &self.view(py, |map| map.averages(measure))?)?)
    }

    fn top<'py>(&self, py: Python<'py>, measure: &str, count: usize) -> PyResult<Bound<'py, PyDict>> {
        let measure: Measure = choice("measure", measure)?;
        let tops = self.view(py, |map| map.top(measure, count))?;
        let rows = || tops.iter().enumerate().flat_map(|(point, top)| top.iter().map(move |each| (point, each)));
        let table = [
            ("point", PyArray1::from_iter(py, rows().map(|row| row.0 as i64)).into_any()),
            ("other", PyArray1::from_iter(py, rows().map(|row| row.1.other as i64)).into_any()),
            ("value", PyArray1::from_iter(py, rows().map(|row| row.1.value)).into_any()),
            ("cosine", PyArray1::from_iter(py, rows().map(|row| row.1.cosine)).into_any()),
        ];
        table.into_py_dict(py)
    }

    fn spectrum<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.view(py, |map| map.spectrum(count))?.into_pyarray(py))
    }

    fn class_averages<'py>(
        &self,
        py: Python<'py>,
        measure: &str,
        of_points: Vec<usize>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (measure, count) = (choice("measure", measure)?, of_points.iter().max().map_or(0, |last| last + 1));
        let labels = Labels { classes: vec![String::new(); count], of_points };
        Ok(self.view(py, |map| map.class_averages(measure, &labels))?.into_pyarray(py))
    }

    fn similarity_order(&self, py: Python) -> PyResult<Vec<usize>> {
        self.run(py, |engine, network, points, options| engine.similarity_order(network, points, &options.selection))
    }

    fn parameter_count(&self) -> PyResult<usize> {
        self.selection.parameter_count(&self.network.get().0.network).or_raise()
    }

    /// For each layer, the step sizes that leave it alone to be trained.
    fn layers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let sizes = |layer: Selection| layer.step_sizes.map(|sizes| PyArray1::from_slice(py, &sizes));
        let layers = self.selection.by_layer(&self.network.get().0.network).or_raise()?;
        layers.into_iter().map(|(name, layer)| (name, sizes(layer))).into_py_dict(py)
    }
}

fn columns<'py>(py: Python<'py>, points: &[PointSummary]) -> PyResult<Bound<'py, PyDict>> {
    let column = |figure: fn(&PointSummary) -> f64| PyArray1::from_iter(py, points.iter().map(figure));
    let table = [
        ("caused", column(|point| point.caused)),
        ("received", column(|point| point.received)),
        ("gradient_norm", column(|point| point.gradient_norm)),
    ];
    table.into_py_dict(py)
}
