//! A network's gradients at some points, and the one pass over their pairs that serves every view.

use std::iter::zip;
use std::sync::Arc;

use ndarray::{Array2, Axis};

use super::kept::{Kept, Key};
use super::sketch::Sketch;
use super::summary::Survey;
use crate::engine::pairs::fold::Fold;
use crate::engine::pairs::job::sides;
use crate::engine::pairs::view::{Found, Sums, View};
use crate::engine::pairs::{Measured, Pairs};
use crate::engine::{Engine, MapInputs, Measure, Ran, Replaceable};
use crate::error::{Result, ensure};
use crate::matrix::Matrix;
use crate::network::{Network, Outputs, Selection};
use crate::points::Points;
use crate::ranges::pieces;

/// Which map of a network and its points is meant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MapOptions<'a> {
    /// The points x″ where training is felt, if they are not the points x′ where it is done.
    pub against: Option<Points<'a>>,
    /// Which gradients are compared.
    pub selection: Selection,
}

impl MapOptions<'_> {
    /// The same options, for as long as they are borrowed.
    pub(super) fn reborrow(&self) -> MapOptions<'_> {
        MapOptions { against: self.against.map(Points::reborrow), selection: self.selection.clone() }
    }
}

/// A network's gradients at some points, ready to be compared pair by pair.
///
/// Making one takes time and memory in proportion to the number of points. Its methods then go
/// through the pairs tile by tile. Within the engine's memory limit it keeps the gradients, and every
/// view but the matrix, so that nothing is worked out twice.
pub struct Map<'a> {
    measured: Replaceable<'a, Measured<'a>>,
    pub(super) inputs: Arc<dyn MapInputs + 'a>,
    pub(super) selection: Selection,
    pub(super) kept: Kept,
}

/// Takes a matrix from top to bottom, a strip of rows at a time.
pub(super) type Strips<'a> = &'a mut dyn FnMut(&Matrix) -> Result<()>;

pub(super) struct Borrowed<'a> {
    pub network: &'a Network,
    pub points: Points<'a>,
    pub against: Option<Points<'a>>,
}

impl MapInputs for Borrowed<'_> {
    fn network(&self) -> &Network {
        self.network
    }

    fn points(&self) -> Points<'_> {
        self.points.reborrow()
    }

    fn against(&self) -> Option<Points<'_>> {
        self.against.map(Points::reborrow)
    }
}

/// Each point once for each output, as [`Outputs::Pairs`] lists them.
struct Repeated<'a> {
    original: Arc<dyn MapInputs + 'a>,
    points: Array2<f64>,
    against: Option<Array2<f64>>,
}

impl<'a> Repeated<'a> {
    fn of(original: Arc<dyn MapInputs + 'a>) -> Self {
        let times = original.network().outputs();
        let repeat = |points: Points| {
            points.to_f64().select(Axis(0), &Vec::from_iter((0..points.len() * times).map(|row| row / times)))
        };
        Self { points: repeat(original.points()), against: original.against().map(repeat), original }
    }
}

impl MapInputs for Repeated<'_> {
    fn network(&self) -> &Network {
        self.original.network()
    }

    fn points(&self) -> Points<'_> {
        (&self.points).into()
    }

    fn against(&self) -> Option<Points<'_>> {
        self.against.as_ref().map(Into::into)
    }
}

impl Engine {
    /// Measures the network's gradients at the points. The map borrows both.
    pub fn map<'a, 'p: 'a, 'o: 'a>(
        &self,
        network: &'a Network,
        points: impl Into<Points<'p>>,
        options: &MapOptions<'o>,
    ) -> Result<Map<'a>> {
        let (points, against) = (points.into().reborrow(), options.against.map(Points::reborrow));
        self.map_of(Arc::new(Borrowed { network, points, against }), &options.selection)
    }

    /// The same for a network and points that the map shares, so that it can be kept anywhere.
    pub fn map_of<'a>(&self, inputs: Arc<dyn MapInputs + 'a>, selection: &Selection) -> Result<Map<'a>> {
        let is_pairs = selection.outputs == Outputs::Pairs;
        ensure!(
            !is_pairs || selection.targets.is_none(),
            "a loss is one number, so targets and pairs of outputs do not go together"
        );
        let rows = if is_pairs { Arc::new(Repeated::of(inputs.clone())) } else { inputs.clone() };
        let chosen = selection.clone();
        Ok(Map {
            measured: Replaceable::new(self, move |engine| engine.measure(rows.clone(), &chosen, None))?,
            inputs,
            selection: selection.clone(),
            kept: Kept::new(self.limits().memory / 8),
        })
    }

    /// I(x′, x″) for every pair of points, summed over the outputs. Row = x′.
    pub fn interference<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<Array2<f32>> {
        Ok(self.map(network, points, &MapOptions::default())?.matrix(Measure::Interference)?.into_f32())
    }

    /// The network's localization over the points: 1 / the mean of I².
    pub fn localization<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<f64> {
        Ok(self.map(network, points, &MapOptions::default())?.summary()?.localization)
    }

    /// The kernel between every output at every point. With O outputs, entry `[i O + a, j O + b]`
    /// is the dot product of output a's gradient at point i and output b's at point j.
    pub fn output_kernel<'p>(&self, network: &Network, points: impl Into<Points<'p>>) -> Result<Matrix> {
        let selection = Selection { outputs: Outputs::Pairs, ..Selection::default() };
        self.map(network, points, &MapOptions { against: None, selection })?.matrix(Measure::Kernel)
    }
}

impl Map<'_> {
    /// The device that holds the map.
    pub fn ran(&self) -> &Ran {
        &self.measured.current().ran
    }

    /// The numbers of rows and of columns.
    pub fn dim(&self) -> (usize, usize) {
        sides(self.pairs().lengths()).map(Vec::len).into()
    }

    /// |g| at each point trained at: the square root of the kernel's diagonal.
    pub fn gradient_norms(&self) -> &[f64] {
        &self.pairs().lengths()[0]
    }

    /// The measure for every pair. Row = x′, where training is done; column = x″, where it is felt.
    pub fn matrix(&self, measure: Measure) -> Result<Matrix> {
        self.run(|pairs| pairs.rows(measure, 0..self.dim().0))
    }

    /// Hands over the matrix from top to bottom, in strips of rows that fit the memory limit.
    pub fn strips(&self, measure: Measure, mut take: impl FnMut(&Matrix) -> Result<()>) -> Result<()> {
        for rows in pieces(0..self.dim().0, self.pairs().strip()) {
            take(&self.run(|pairs| pairs.rows(measure, rows.clone()))?)?;
        }
        Ok(())
    }

    pub(crate) fn network(&self) -> &Network {
        self.inputs.network()
    }

    pub(crate) fn rows_per_point(&self) -> usize {
        self.selection.rows_per_point(self.network())
    }

    /// The point that one of a set's rows belongs to.
    pub(crate) fn inputs_of(&self, set: usize, row: usize) -> Vec<f64> {
        let points = self.inputs.against().filter(|_| set > 0).unwrap_or_else(|| self.inputs.points().reborrow());
        points.point(row / self.rows_per_point())
    }

    /// The cosines between some points of the first of these sets and some of the second.
    pub(crate) fn cosines(&self, sets: [usize; 2], rows: &[usize], columns: &[usize]) -> Result<Array2<f32>> {
        self.run(|pairs| pairs.cosines(sets, rows, columns))
    }

    /// A map of other gradients at the same points.
    pub(super) fn with_selection(&self, selection: &Selection) -> Result<Self> {
        self.measured.engine.map_of(self.inputs.clone(), selection)
    }

    pub(super) fn pairs(&self) -> &dyn Pairs {
        &*self.measured.current().pairs
    }

    /// What is known of its sketch, if it compares sketches.
    pub(super) fn sketch(&self) -> Option<Sketch<'_>> {
        self.measured.current().trial.as_ref().map(|trial| Sketch { trial, lengths: self.pairs().lengths() })
    }

    /// From each point's sums of interference.
    pub(super) fn survey_of(&self, sums: &[Vec<Sums>]) -> Survey {
        self.sketch().map_or_else(|| Survey::new(self.pairs().lengths(), sums), |sketch| sketch.survey(sums))
    }

    /// Whether the points felt at are those trained at.
    pub(crate) fn is_one_set(&self) -> bool {
        self.pairs().lengths().len() == 1
    }

    /// Goes through the pairs, again if a GPU fails under it.
    pub(super) fn run<T>(&self, job: impl Fn(&dyn Pairs) -> Result<T>) -> Result<T> {
        self.measured.with(|measured| job(&*measured.pairs))
    }

    /// Answers each view: from what is kept, or else from one pass over the pairs.
    ///
    /// The pass also hands over a measure's `matrix` if that is wanted. If the caller has made all the
    /// `cosines` already, the pass goes through those.
    pub(super) fn pass(
        &self,
        views: Vec<View>,
        cosines: Option<Matrix>,
        matrix: Option<(Measure, Strips)>,
    ) -> Result<Vec<Arc<Found>>> {
        let known: Vec<_> = views.iter().map(|view| self.kept.get(&Key::View(view.clone()))).collect();
        let missing: Vec<_> = zip(&views, &known).filter(|(_, known)| known.is_none()).map(|(view, _)| view).collect();
        let mut fresh = match (&cosines, &matrix) {
            (None, None) if missing.is_empty() => Vec::new(),
            (None, None) => self.run(|pairs| pairs.reduce(&missing))?,
            _ => self.fold(&missing, cosines, matrix)?,
        }
        .into_iter();

        let points = self.pairs().lengths().iter().map(Vec::len).sum();
        let mut keep = |view: View| {
            let bytes = view.bytes(points);
            self.kept.insert(Key::View(view), fresh.next().expect("each missing view was found"), bytes)
        };
        Ok(zip(views, known).map(|(view, known)| known.unwrap_or_else(|| keep(view))).collect())
    }

    /// A pass in which the matrix comes to the host, and the views are taken from it there.
    fn fold(
        &self,
        views: &[&View],
        mut whole: Option<Matrix>,
        mut matrix: Option<(Measure, Strips)>,
    ) -> Result<Vec<Found>> {
        let mut fold = Fold::new(self.pairs().lengths(), views)?;
        let height = if whole.is_some() { self.dim().0 } else { self.pairs().strip() };
        for rows in pieces(0..self.dim().0, height) {
            let mut strip =
                whole.take().map_or_else(|| self.run(|pairs| pairs.rows(Measure::Cosine, rows.clone())), Ok)?;
            fold.add(rows.start, &mut strip);
            if let Some((measure, take)) = &mut matrix {
                self.pairs().scale(*measure, rows.start, &mut strip)?;
                take(&strip)?;
            }
        }
        Ok(fold.found)
    }
}
