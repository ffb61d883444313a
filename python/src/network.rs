//! A network with its weights. It never changes, so any number of jobs may read it at once.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::iter::zip;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use gradgram::formats::export::{is_onnx, save_onnx};
use gradgram::formats::{LoadOptions, Model, StepSizes};
use gradgram::operators::{Array, Input, Node, OperatorGraph};
use gradgram::{Activation, Builder, Init, LocalizeOptions, Pointwise, Preserve};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::exceptions::{PyUserWarning, PyValueError};
use pyo3::prelude::*;
use pythonize::depythonize;

use crate::convert::{Raise, Rows, fill, hand_over, with_keywords};
use crate::miss::miss;
use crate::running::{UNKNOWN, run};

#[pyclass(frozen, module = "gradgram._core")]
pub struct Network(pub Model);

impl From<gradgram::Network> for Network {
    fn from(network: gradgram::Network) -> Self {
        Self(network.into())
    }
}

impl Network {
    /// About the multiply-adds in one point's gradients, or in their products with another's.
    pub fn work(&self) -> f64 {
        (self.0.network.parameters().len() * self.0.network.outputs()) as f64
    }
}

type Dense<'py> = (PyReadonlyArray2<'py, f64>, Option<PyReadonlyArray1<'py, f64>>, String);

fn chain(inputs: usize, layers: Vec<Dense>) -> gradgram::Result<gradgram::Network> {
    let (mut builder, mut value) = Builder::new(inputs)?;
    for (index, (weight, bias, function)) in layers.into_iter().enumerate() {
        let (weight, bias) = (weight.as_array().t().to_owned(), bias.map(|bias| bias.as_array().to_owned()));
        value = builder.dense(&(2 * index).to_string(), value, &weight, bias.as_ref())?;
        value = match function.parse()? {
            Activation::Softmax if builder.width(value) == 1 => builder.two_classes(value)?,
            activation => builder.activate(activation, value)?,
        };
    }
    builder.finish(value)
}

pub fn to_bytes(model: &Model) -> PyResult<Vec<u8>> {
    let mut bytes = Vec::new();
    model.write(&mut bytes).or_raise().map(|()| bytes)
}

/// Writes an ONNX file. Each note becomes a warning at the line that called the package's `save`.
pub fn export(py: Python, model: &Model, path: &Path) -> PyResult<()> {
    for note in py.detach(|| save_onnx(model, path)).or_raise()? {
        let message = CString::new(format!("{}: {note}", path.display()))?;
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), &message, 2)?;
    }
    Ok(())
}

#[pymethods]
impl Network {
    /// From what pickling saved.
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        Model::from_bytes(bytes).map(Self).or_raise()
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((to_bytes(&self.0)?,))
    }

    #[staticmethod]
    fn load(
        py: Python,
        path: PathBuf,
        activation: Option<&str>,
        part: Option<String>,
        output_activation: Option<&str>,
        as_exported: bool,
    ) -> PyResult<Self> {
        let activation = activation.map(str::parse).transpose().or_raise()?;
        let output_activation = output_activation.map(str::parse).transpose().or_raise()?;
        let options = LoadOptions { activation, output_activation, as_exported, part };
        py.detach(|| Model::load(path, &options)).map(Self).or_raise()
    }

    #[staticmethod]
    fn mlp(sizes: Vec<usize>, activation: &str, seed: u64) -> PyResult<Self> {
        gradgram::Network::mlp(&sizes, activation.parse().or_raise()?, Init::FanIn, seed).map(Self::from).or_raise()
    }

    /// Dense layers, as `[inputs, outputs]`, each with its bias and the function that follows it.
    #[staticmethod]
    fn chain(inputs: usize, layers: Vec<Dense>) -> PyResult<Self> {
        chain(inputs, layers).map(Self::from).or_raise()
    }

    /// Lowers operators that take one row named `point`.
    #[staticmethod]
    fn lower(
        inputs: usize,
        constants: BTreeMap<String, PyReadonlyArrayDyn<f64>>,
        trainable: BTreeSet<String>,
        nodes: &Bound<PyAny>,
        output: String,
    ) -> PyResult<Self> {
        let array = |(name, array): (String, PyReadonlyArrayDyn<f64>)| {
            let array = array.as_array();
            (name, Array { shape: array.shape().to_vec(), values: array.iter().copied().collect(), integer: false })
        };
        let graph = OperatorGraph {
            opset: None,
            inputs: vec![Input { name: "point".into(), shape: vec![None, Some(inputs)] }],
            constants: constants.into_iter().map(array).collect(),
            trainable: Some(trainable),
            nodes: depythonize::<Vec<Node>>(nodes)?,
            outputs: vec![output],
        };
        nodes.py().detach(|| graph.lower(None)).map(|lowered| lowered.network.into()).or_raise()
    }

    /// With other weights: those of the `tensors` end to end, each row by row, or else those at the `places` among them.
    fn with_weights(&self, tensors: Vec<Bound<PyAny>>, places: Option<PyReadonlyArray1<isize>>) -> PyResult<Self> {
        let mut model = self.0.clone();
        let own = model.network.parameters_mut();
        match places {
            Some(places) => {
                let mut given = vec![0.0; own.len()];
                fill(&mut given, &tensors)?;
                zip(own, places.as_slice()?).for_each(|(own, &place)| *own = given[place as usize]);
            }
            None => fill(own, &tensors)?,
        }
        Ok(Self(model))
    }

    /// The same network, with names for its inputs and for its outputs.
    fn named(&self, inputs: Option<Vec<String>>, outputs: Option<Vec<String>>) -> Self {
        let mut model = self.0.clone();
        (model.input_names, model.output_names) = (inputs, outputs);
        Self(model)
    }

    #[getter]
    fn names(&self) -> (Option<Vec<String>>, Option<Vec<String>>) {
        (self.0.input_names.clone(), self.0.output_names.clone())
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        if is_onnx(&path) { export(py, &self.0, &path) } else { py.detach(|| self.0.save(path)).or_raise() }
    }

    #[getter]
    fn inputs(&self) -> usize {
        self.0.network.inputs()
    }

    #[getter]
    fn outputs(&self) -> usize {
        self.0.network.outputs()
    }

    #[getter]
    fn ends_in_softmax(&self) -> bool {
        self.0.network.ends_in_softmax()
    }

    #[getter]
    fn tensors_of_zeros(&self) -> Vec<&str> {
        let network = &self.0.network;
        let of_zeros = network.tensors().iter().filter(|tensor| network.values(tensor).iter().all(|&x| x == 0.0));
        of_zeros.map(|tensor| &*tensor.name).collect()
    }

    #[getter]
    fn notes(&self) -> Vec<String> {
        self.0.notes.iter().cloned().map(with_keywords).collect()
    }

    fn parameters<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, self.0.network.parameters())
    }

    fn shapes(&self) -> Vec<(&str, &[usize])> {
        self.0.network.tensors().iter().map(|tensor| (&*tensor.name, &*tensor.shape)).collect()
    }

    fn layers(&self) -> Vec<(String, usize, Vec<String>)> {
        let names = |tensors: Vec<gradgram::Tensor>| tensors.into_iter().map(|tensor| tensor.name).collect();
        self.0.network.layers().into_iter().map(|layer| (layer.kind, layer.width, names(layer.tensors))).collect()
    }

    /// From a file of them.
    fn step_sizes<'py>(&self, py: Python<'py>, path: PathBuf) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(py, StepSizes::load(path, &self.0.network).or_raise()?.values))
    }

    /// From an optimizer that was saved with the network.
    fn saved_step_sizes<'py>(&self, py: Python<'py>, optimizer: &str) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(PyArray1::from_vec(py, self.0.saved_step_sizes(optimizer).or_raise()?.values))
    }

    /// How far these outputs are from its own at the points, and whether they vary enough to tell.
    fn miss(&self, points: &Bound<PyAny>, outputs: &Bound<PyAny>) -> PyResult<(f64, bool)> {
        let (rows, theirs, network) = (Rows::of(points)?, Rows::of(outputs)?, &self.0.network);
        let (points, work) = (rows.points(), rows.points().dim().0 as f64 * self.work());
        let ours = run(outputs.py(), "cpu", work, |engine| engine.predict(network, points))?.0.into_f64();
        Ok(miss(ours, theirs.to_f64(), network.ends_in_softmax()))
    }

    fn predict<'py>(&self, points: &Bound<'py, PyAny>, backend: &str) -> PyResult<Bound<'py, PyAny>> {
        let (py, rows) = (points.py(), Rows::of(points)?);
        let points = rows.points();
        let work = points.dim().0 as f64 * self.work();
        Ok(hand_over(py, run(py, backend, work, |engine| engine.predict(&self.0.network, points))?.0))
    }

    fn gradients<'py>(&self, points: &Bound<'py, PyAny>, output: usize, backend: &str) -> PyResult<Bound<'py, PyAny>> {
        let (py, rows) = (points.py(), Rows::of(points)?);
        let points = rows.points();
        let work = points.dim().0 as f64 * self.work();
        Ok(hand_over(py, run(py, backend, work, |engine| engine.gradients(&self.0.network, points, output))?))
    }

    /// The reference's gradient at one point, of a weighted sum of the outputs before any softmax.
    fn weighted_gradient<'py>(
        &self,
        py: Python<'py>,
        point: Vec<f64>,
        weights: Vec<f64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let network = &self.0.network;
        if (point.len(), weights.len()) != (network.inputs(), network.outputs()) {
            return Err(PyValueError::new_err("the point or the weights do not fit the network"));
        }
        let mut gradient = vec![0.0; network.parameters().len()];
        Pointwise::new(network).gradient(network, &point, &weights, &mut gradient);
        Ok(PyArray1::from_vec(py, gradient))
    }

    fn localize(
        &self,
        points: &Bound<PyAny>,
        nu: Option<f64>,
        untrained: bool,
        iterations: Option<usize>,
        backend: &str,
    ) -> PyResult<Self> {
        let (py, rows) = (points.py(), Rows::of(points)?);
        let (points, usual) = (rows.points(), LocalizeOptions::default());
        let preserve = match (untrained, nu) {
            (true, Some(_)) => {
                return Err(PyValueError::new_err("an untrained network keeps no outputs, so takes no nu"));
            }
            (true, None) => Preserve::Nothing,
            (false, nu) => nu.map_or(usual.preserve, |nu| Preserve::Outputs { nu }),
        };
        let options = LocalizeOptions { preserve, iterations: iterations.unwrap_or(usual.iterations) };
        let go_on = |_| ControlFlow::Continue(());
        let local = run(py, backend, UNKNOWN, |engine| engine.localize(&self.0.network, points, options, go_on))?;
        Ok(Self::from(local.network).named(self.0.input_names.clone(), self.0.output_names.clone()))
    }
}
