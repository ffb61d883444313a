//! A network, its points and a choice of gradients, and every view of their map.

use std::process;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gradgram::page::{Image, Page, PageOptions};
use gradgram::{
    Eigenvectors, Engine, Forecast, Grid, Labels, MapOptions, Measure, Order, Picture, PointSummary, Points, Request,
    Result, Selection, Watch,
};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pythonize::pythonize;

use crate::convert::{PyGrid, Raise, Rows, choice, hand_over};
use crate::held::Held;
use crate::network::Network;
use crate::question::Question;
use crate::running::{run, run_watched};

/// What clustering or a few products with vectors add to the work on each pair.
const PAIR_WORK: f64 = 100.0;

type Column<'py, T> = Bound<'py, PyArray1<T>>;

/// The order of a picture's rows: "given", "similar", or the points in turn.
#[derive(FromPyObject)]
enum RowOrder {
    Word(String),
    Listed(Vec<usize>),
}

/// `_page.About`.
#[derive(FromPyObject)]
struct About {
    labels: Option<Vec<String>>,
    grid: Option<PyGrid>,
    input_names: Vec<String>,
    /// A point's shape, and whether the caller has said that it is an image's.
    shape: Vec<usize>,
    is_image: bool,
}

/// The library's map is made for the first view, and kept for the others.
#[pyclass(frozen, module = "gradgram._core")]
pub struct Map {
    network: Py<Network>,
    points: Py<PyAny>,
    against: Option<Py<PyAny>>,
    selection: Selection,
    backend: String,
    sketch: Option<usize>,
    memory: Option<usize>,
    /// It is locked only under the GIL, and so never during a fork.
    made: Mutex<Option<Made>>,
}

#[derive(Clone)]
struct Made {
    map: Option<Arc<gradgram::Map<'static>>>,
    inputs: Arc<Held>,
    watch: Watch,
    process: u32,
}

impl Drop for Made {
    fn drop(&mut self) {
        // In a forked child, dropping the parent's GPU would wait for threads that are not here.
        if self.process != process::id() {
            std::mem::forget(self.map.take());
        }
    }
}

impl Map {
    fn made(&self) -> MutexGuard<'_, Option<Made>> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn view<T: Send>(&self, py: Python, view: impl FnOnce(&gradgram::Map) -> Result<T> + Send) -> PyResult<T> {
        let rows = Rows::of(self.points.bind(py))?;
        let columns = self.against.as_ref().map(|against| Rows::of(against.bind(py))).transpose()?;
        // SAFETY: only this method uses a map, and the rows stay borrowed until it returns.
        let inputs = unsafe { Held::new(self.network.clone_ref(py), &rows, columns.as_ref()) };
        let (process, earlier) = (process::id(), self.made().clone());
        let is_current = |made: &Made| made.process == process && *made.inputs == inputs && !made.watch.is_cancelled();
        let mut made = earlier.filter(is_current).unwrap_or_else(|| {
            // The old map's memory is freed before the new one's is taken.
            self.made().take();
            Made { map: None, inputs: inputs.into(), watch: Watch::default(), process }
        });

        let (height, width) = self.shape(py)?;
        let work = height as f64 * width as f64 * (self.network.get().work() + PAIR_WORK);
        let found = run_watched(py, &self.backend, work, &made.watch.clone(), |engine| {
            let map = match &made.map {
                Some(map) => map,
                None => made.map.insert(self.fitted(engine)?.map_of(made.inputs.clone(), &self.selection)?.into()),
            };
            view(map)
        });
        let replaced = self.made().replace(made);
        drop(replaced);
        found
    }

    /// An answer that takes linear time, and so needs no map.
    fn answer<T: Send>(
        &self,
        py: Python,
        find: impl FnOnce(&Engine, &gradgram::Network, Points, &MapOptions) -> Result<T> + Send,
    ) -> PyResult<T> {
        let against = self
            .against
            .as_ref()
            .ok_or_else(|| PyValueError::new_err("this needs a second set of points, as against="))?;
        let (rows, columns) = (Rows::of(self.points.bind(py))?, Rows::of(against.bind(py))?);
        let (network, points, (height, width)) = (self.network.get(), rows.points(), self.shape(py)?);
        let options = MapOptions { against: Some(columns.points()), selection: self.selection.clone() };
        let work = 4.0 * (height + width) as f64 * (network.work() + PAIR_WORK);
        run(py, &self.backend, work, |engine| find(&self.fitted(engine)?, &network.0.network, points, &options))
    }

    /// The engine, with this map's memory limit and sketch.
    fn fitted(&self, engine: &Engine) -> Result<Engine> {
        let engine = self.memory.map_or_else(|| engine.clone(), |memory| engine.with_memory(memory));
        self.sketch.map_or(Ok(engine.clone()), |size| engine.sketched(size))
    }

    fn measure_or_usual(&self, name: Option<&str>) -> PyResult<Measure> {
        name.map_or(Ok(Measure::usual(&self.selection)), |name| choice("measure", name))
    }

    fn rows_per_point(&self) -> usize {
        self.selection.rows_per_point(&self.network.get().0.network)
    }
}

#[pymethods]
impl Map {
    #[new]
    fn new(
        network: Py<Network>,
        points: Py<PyAny>,
        against: Option<Py<PyAny>>,
        question: Question,
        backend: String,
    ) -> Self {
        let (sketch, memory) =
            (question.sketch, question.memory_limit.map(|limit| (limit * f64::from(1 << 30)) as usize));
        Self { network, points, against, selection: question.into(), backend, sketch, memory, made: Mutex::default() }
    }

    /// The numbers of rows and of columns.
    #[getter]
    fn shape(&self, py: Python) -> PyResult<(usize, usize)> {
        let rows = |points: &Py<PyAny>| points.bind(py).len().map(|count| count * self.rows_per_point());
        Ok((rows(&self.points)?, rows(self.against.as_ref().unwrap_or(&self.points))?))
    }

    /// What the views show unless they are told.
    #[getter]
    fn measure<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &Measure::usual(&self.selection))?)
    }

    fn matrix<'py>(&self, py: Python<'py>, measure: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
        let measure = self.measure_or_usual(measure)?;
        Ok(hand_over(py, self.view(py, |map| map.matrix(measure))?))
    }

    fn summary<'py>(&self, py: Python<'py>, measure: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
        let measure = self.measure_or_usual(measure)?;
        Ok(pythonize(py, &self.view(py, |map| map.report(measure))?)?)
    }

    /// The fields of `Survey` by name, and the figure that heads a picture.
    fn survey<'py>(
        &self,
        py: Python<'py>,
        measure: Option<&str>,
        pixels: Option<usize>,
        order: RowOrder,
    ) -> PyResult<(Bound<'py, PyDict>, (&'static str, f64))> {
        let (rows, columns) = match &order {
            RowOrder::Word(word) if word == "similar" => (Order::Similar, Order::Similar),
            RowOrder::Word(_) => (Order::Given, Order::Given),
            RowOrder::Listed(points) => (Order::Listed(points), Order::Given),
        };
        let picture = pixels.map(|pixels| Picture { pixels, rows, columns });
        let request = Request { measure: self.measure_or_usual(measure)?, report: true, picture, ..Request::default() };
        let views = self.view(py, |map| map.views(&request))?;
        let (report, survey) = views.report.zip(views.survey).expect("a report was asked for");
        let fields = PyDict::new(py);
        fields.set_item("summary", pythonize(py, &report)?)?;
        fields.set_item("points", as_columns(py, &survey.points)?)?;
        fields.set_item("against", survey.against.map(|against| as_columns(py, &against)).transpose()?)?;
        fields.set_item("picture", survey.picture.map(|picture| picture.into_pyarray(py)))?;
        Ok((fields, report.headline()))
    }

    fn top<'py>(&self, py: Python<'py>, measure: Option<&str>, count: usize) -> PyResult<Bound<'py, PyDict>> {
        let measure = self.measure_or_usual(measure)?;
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

    fn spectrum<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Column<'py, f64>> {
        Ok(self.view(py, |map| map.spectrum(count))?.into_pyarray(py))
    }

    fn eigenvectors<'py>(
        &self,
        py: Python<'py>,
        count: usize,
    ) -> PyResult<(Column<'py, f64>, Bound<'py, PyArray2<f64>>)> {
        let Eigenvectors { values, vectors } = self.view(py, |map| map.eigenvectors(count))?;
        Ok((values.into_pyarray(py), vectors.into_pyarray(py)))
    }

    fn paired<'py>(&self, py: Python<'py>, measure: Option<&str>) -> PyResult<Column<'py, f64>> {
        let measure = self.measure_or_usual(measure)?;
        let values = self.answer(py, |engine, network, points, options| {
            Ok(engine.paired(network, points, options)?.values(measure))
        })?;
        Ok(values.into_pyarray(py))
    }

    fn forecast<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let Forecast { losses, changes, report, .. } =
            self.answer(py, |engine, network, points, options| engine.forecast(network, points, options))?;
        let fields = pythonize(py, &report)?;
        fields.set_item("loss", losses.into_pyarray(py))?;
        fields.set_item("change", changes.into_pyarray(py))?;
        Ok(fields)
    }

    /// Each point's score, and the class that is suggested for it.
    fn suspects<'py>(
        &self,
        py: Python<'py>,
        of_points: Vec<usize>,
    ) -> PyResult<(Column<'py, f64>, Column<'py, usize>)> {
        let found = self.view(py, |map| map.suspects(&numbered(of_points)))?;
        Ok((
            PyArray1::from_iter(py, found.iter().map(|own| own.score)),
            PyArray1::from_iter(py, found.iter().map(|own| own.suggested)),
        ))
    }

    /// The page's HTML, in UTF-8.
    fn page(&self, py: Python, measure: Option<&str>, about: About) -> PyResult<Vec<u8>> {
        let (labels, grid, image) =
            (about.labels.as_deref().map(Labels::new), about.grid.map(Grid::from), Image::of_shape(&about.shape));
        if about.is_image && image.is_none() {
            return Err(PyValueError::new_err(
                "image= must be (height, width), perhaps with the channels before or after",
            ));
        }
        let (measure, input_names) = (self.measure_or_usual(measure)?, Some(&about.input_names[..]));
        let options =
            PageOptions { measure, subject: None, labels: labels.as_ref(), grid: grid.as_ref(), input_names, image };
        let mut html = Vec::new();
        self.view(py, |map| Page::new(map, &options)?.write(&mut html)).map(|()| html)
    }

    fn class_averages<'py>(
        &self,
        py: Python<'py>,
        measure: Option<&str>,
        of_points: Vec<usize>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (measure, labels) = (self.measure_or_usual(measure)?, numbered(of_points));
        Ok(self.view(py, |map| map.class_averages(measure, &labels))?.into_pyarray(py))
    }

    fn similarity_order(&self, py: Python) -> PyResult<Vec<usize>> {
        self.view(py, |map| map.similarity_order())
    }

    /// The measure over a grid, for training at its `at`. The map's own points play no part.
    fn footprint<'py>(&self, py: Python<'py>, grid: PyGrid, measure: Option<&str>) -> PyResult<Column<'py, f64>> {
        let (network, grid, measure) = (self.network.get(), Grid::from(grid), self.measure_or_usual(measure)?);
        let work = self.shape(py)?.0 as f64 * network.work();
        let values = run(py, &self.backend, work, |engine| {
            self.fitted(engine)?.footprint(&network.0.network, &grid, &self.selection, measure)
        })?;
        Ok(values.into_pyarray(py))
    }

    /// For each layer, what leaves it alone to be trained: the tensors' names, and step sizes unless the map's own serve.
    fn layers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let is_other =
            |sizes: &Arc<[f64]>| self.selection.step_sizes.as_ref().is_none_or(|own| !Arc::ptr_eq(own, sizes));
        let parts = |layer: Selection| {
            (layer.only, layer.step_sizes.filter(is_other).map(|sizes| PyArray1::from_slice(py, &sizes)))
        };
        let layers = self.selection.by_layer(&self.network.get().0.network).or_raise()?;
        layers.into_iter().map(|(name, layer)| (name, parts(layer))).into_py_dict(py)
    }
}

/// Classes that have only numbers.
fn numbered(of_points: Vec<usize>) -> Labels {
    Labels { classes: vec![String::new(); of_points.iter().max().map_or(0, |last| last + 1)], of_points }
}

fn as_columns<'py>(py: Python<'py>, points: &[PointSummary]) -> PyResult<Bound<'py, PyDict>> {
    let column = |figure: fn(&PointSummary) -> f64| PyArray1::from_iter(py, points.iter().map(figure));
    let table = [
        ("caused", column(|point| point.caused)),
        ("received", column(|point| point.received)),
        ("gradient_norm", column(|point| point.gradient_norm)),
    ];
    table.into_py_dict(py)
}
