//! A trained classifier, for the scikit-learn estimators.

use std::path::PathBuf;

use gradgram::Labels;
use gradgram::classify::{self, ClassifierModel, ClassifierOptions, Heat, Priors, Pruning, Recipe};
use gradgram::formats::export::is_onnx;
use gradgram::formats::{ClassifierFile, Model, Schema};
use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::convert::{Raise, choice};
use crate::network::{Network, export};
use crate::running::{UNKNOWN, run};

/// What both estimators take.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    /// A number for each class.
    priors: Option<Vec<f64>>,
    features: Option<String>,
    image: Option<[usize; 2]>,
    components: usize,
    spread: f64,
    seed: u64,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Perceptron {
    hidden: Vec<usize>,
    activation: String,
    output_activation: Option<String>,
    regularization: Option<Vec<f64>>,
    iterations: usize,
    prune_share: f64,
}

impl Perceptron {
    fn recipe(self) -> gradgram::Result<Recipe> {
        let pruning = Pruning { heat: Heat::Share(self.prune_share), ..Pruning::default() };
        Ok(Recipe {
            hidden: self.hidden,
            unit: self.activation.parse()?,
            output: self.output_activation.as_deref().map(str::parse).transpose()?,
            regularization: self.regularization,
            iterations: self.iterations,
            pruning: (self.prune_share != 0.0).then_some(pruning),
            ..Recipe::default()
        })
    }
}

#[pyclass(frozen, module = "gradgram._core")]
pub struct Classifier(ClassifierFile);

#[pymethods]
impl Classifier {
    /// From what pickling saved.
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        ClassifierFile::from_bytes(bytes).map(Self).or_raise()
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((self.0.to_bytes().or_raise()?,))
    }

    /// `settings` are a perceptron's if they have hidden layers, and otherwise a PNN's.
    #[staticmethod]
    fn train(
        inputs: PyReadonlyArray2<f64>,
        names: Option<Vec<String>>,
        classes: Vec<String>,
        of_points: Vec<usize>,
        settings: &Bound<PyAny>,
        backend: &str,
    ) -> PyResult<Self> {
        let model = match settings.contains("hidden")? {
            true => ClassifierModel::Mlp(settings.extract::<Perceptron>()?.recipe().or_raise()?),
            false => ClassifierModel::Pnn { smoothing: settings.get_item("smoothing")?.extract()? },
        };
        let Settings { priors, features, image, components, spread, seed } = settings.extract()?;
        let options = ClassifierOptions {
            model,
            priors: priors.map_or(Priors::Sample, |each| Priors::Given(classes.iter().cloned().zip(each).collect())),
            features: features.map(|kind| choice("kind of features", &kind)).transpose()?,
            image,
            components,
            spread,
            seed,
            ..ClassifierOptions::default()
        };
        let (inputs, labels) = (inputs.as_array(), Labels { classes, of_points });
        let train = |engine: &_| classify::Classifier::train(engine, inputs, &labels, &options);
        let classifier = run(settings.py(), backend, UNKNOWN, train)?;
        Ok(Self(ClassifierFile { classifier, schema: names.map(Schema::of_numbers) }))
    }

    /// The probabilities, and whether each answer is withheld at the threshold.
    fn predict<'py>(
        &self,
        inputs: PyReadonlyArray2<'py, f64>,
        threshold: f64,
        backend: &str,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let (py, inputs) = (inputs.py(), inputs.as_array());
        let predictions = run(py, backend, UNKNOWN, |engine| self.0.classifier.predict(engine, inputs))?;
        let rejected = predictions.rejected(threshold).into_pyarray(py);
        Ok((predictions.probabilities.into_pyarray(py).into_any(), rejected.into_any()))
    }

    /// The least confidence at which the held-out error was at most this.
    fn threshold(&self, error: f64) -> Option<f64> {
        self.0.classifier.held_out().curve.reaching(error).map(|point| point.threshold)
    }

    fn held_out<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.classifier.held_out())?)
    }

    fn evaluate<'py>(
        &self,
        inputs: PyReadonlyArray2<'py, f64>,
        labels: Vec<String>,
        backend: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, inputs, classifier) = (inputs.py(), inputs.as_array(), &self.0.classifier);
        let evaluate = |engine: &_| classifier.evaluate(&classifier.predict(engine, inputs)?, &Labels::new(&labels));
        Ok(pythonize(py, &run(py, backend, UNKNOWN, evaluate)?)?)
    }

    fn pruned_fraction(&self) -> Option<f64> {
        self.0.classifier.pruned_fraction()
    }

    fn network(&self) -> PyResult<Network> {
        self.0.classifier.network().map(Network::from).or_raise()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        if is_onnx(&path) {
            return export(py, &Model::try_from(&self.0).or_raise()?, &path);
        }
        self.0.save(path).or_raise()
    }
}
