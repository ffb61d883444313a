//! A network that learns from a stream.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gradgram::formats::Model;
use gradgram::ndarray::{Array2, aview1};
use gradgram::{LearnOptions, Result};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::convert::{Raise, Rows, choice};
use crate::network::{Network, to_bytes};
use crate::running::{UNKNOWN, run};

/// How long rows are taken between two looks for Ctrl-C.
const STINT: Duration = Duration::from_millis(50);

type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// [`LearnOptions`], with `None` for each that keeps its default.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings<'py> {
    method: String,
    ranges: Vec<(f64, f64)>,
    protect: Option<PyReadonlyArray2<'py, f64>>,
    rate: Option<f64>,
    nu: Option<f64>,
    pairs: Option<usize>,
    anchors: Option<usize>,
    memory: Option<u32>,
    seed: u64,
}

/// The lock lets one thread learn while another predicts. No thread waits for the GIL while it holds the lock.
#[pyclass(frozen, module = "gradgram._core")]
pub struct Learner(Mutex<gradgram::Learner>);

impl Learner {
    fn lock(&self) -> MutexGuard<'_, gradgram::Learner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn model(&self, py: Python) -> PyResult<Model> {
        py.detach(|| Model::try_from(&*self.lock())).or_raise()
    }

    /// Does `step` for each row in turn, and stops between two rows at Ctrl-C.
    fn each_row(
        &self,
        py: Python,
        rows: usize,
        mut step: impl FnMut(&mut gradgram::Learner, usize) -> Result<()> + Send,
    ) -> PyResult<()> {
        let mut row = 0;
        while row < rows {
            py.check_signals()?;
            run(py, "cpu", 0.0, |_| {
                let (mut learner, start) = (self.lock(), Instant::now());
                while row < rows && start.elapsed() < STINT {
                    step(&mut learner, row).map_err(|error| error.in_file(format!("row {row}")))?;
                    row += 1;
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

#[pymethods]
impl Learner {
    /// From what pickling saved.
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        Self::resume(&Network(Model::from_bytes(bytes).or_raise()?))
    }

    fn __getnewargs__(&self, py: Python) -> PyResult<(Vec<u8>,)> {
        Ok((to_bytes(&self.model(py)?)?,))
    }

    #[staticmethod]
    fn start(network: &Network, trained: bool, settings: Settings) -> PyResult<Self> {
        let usual = LearnOptions::default();
        let options = LearnOptions {
            method: choice("method", &settings.method)?,
            ranges: settings.ranges.into_iter().map(|(low, high)| low..high).collect(),
            protect: settings.protect.map(|points| points.as_array().to_owned()),
            rate: settings.rate,
            nu: settings.nu.unwrap_or(usual.nu),
            pairs: settings.pairs.unwrap_or(usual.pairs),
            anchors: settings.anchors.unwrap_or(usual.anchors),
            memory: settings.memory.unwrap_or(usual.memory),
            seed: settings.seed,
        };
        let start = if trained { gradgram::Learner::from_trained } else { gradgram::Learner::new };
        Ok(Self(start(network.0.network.clone(), &options).or_raise()?.into()))
    }

    #[staticmethod]
    fn resume(network: &Network) -> PyResult<Self> {
        let saved = network.0.learner().ok_or_else(|| PyValueError::new_err("the file holds no learner's state"))?;
        Ok(Self(saved.or_raise()?.into()))
    }

    #[staticmethod]
    fn sizes(inputs: usize, outputs: usize) -> [usize; 4] {
        gradgram::Learner::sizes(inputs, outputs)
    }

    fn update<'py>(&self, x: PyReadonlyArray2<'py, f64>, y: PyReadonlyArray2<f64>) -> PyResult<Matrix<'py>> {
        let (py, x, y) = (x.py(), x.as_array(), y.as_array());
        if x.nrows() != y.nrows() {
            return Err(PyValueError::new_err(format!("there are {} targets for {} points", y.nrows(), x.nrows())));
        }
        let mut before = Array2::zeros(y.dim());
        self.each_row(py, x.nrows(), |learner, row| {
            before.row_mut(row).assign(&aview1(learner.update(&x.row(row).to_vec(), &y.row(row).to_vec())?));
            Ok(())
        })?;
        Ok(before.into_pyarray(py))
    }

    fn predict<'py>(&self, x: PyReadonlyArray2<'py, f64>, outputs: usize) -> PyResult<Matrix<'py>> {
        let (py, x) = (x.py(), x.as_array());
        let mut y = Array2::zeros((x.nrows(), outputs));
        self.each_row(py, x.nrows(), |learner, row| {
            y.row_mut(row).assign(&aview1(learner.predict(&x.row(row).to_vec())?));
            Ok(())
        })?;
        Ok(y.into_pyarray(py))
    }

    fn predict_with_spread<'py>(&self, x: PyReadonlyArray2<'py, f64>, outputs: usize) -> PyResult<[Matrix<'py>; 2]> {
        let (py, x) = (x.py(), x.as_array());
        let mut both = [(); 2].map(|()| Array2::zeros((x.nrows(), outputs)));
        self.each_row(py, x.nrows(), |learner, row| {
            let (mean, spread) = learner.predict_with_spread(&x.row(row).to_vec())?;
            both[0].row_mut(row).assign(&aview1(mean));
            both[1].row_mut(row).assign(&aview1(spread));
            Ok(())
        })?;
        Ok(both.map(|rows| rows.into_pyarray(py)))
    }

    fn interference<'py>(&self, points: &Bound<'py, PyAny>, backend: &str) -> PyResult<Matrix<'py>> {
        let (py, rows) = (points.py(), Rows::of(points)?);
        let points = rows.points();
        Ok(run(py, backend, UNKNOWN, |engine| self.lock().interference(engine, points))?.into_pyarray(py))
    }

    fn network(&self, py: Python) -> PyResult<Network> {
        self.model(py).map(Network)
    }

    #[getter]
    fn steps(&self, py: Python) -> u64 {
        py.detach(|| self.lock().steps())
    }
}
