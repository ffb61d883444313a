//! Class labels, which may be words or numbers and always stay text.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use crate::error::{Result, ensure, invalid};

/// A class for each point.
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    /// The classes' names: numbers first, by value, and then words.
    pub classes: Vec<String>,
    /// Each point's place among them.
    pub of_points: Vec<usize>,
}

impl Labels {
    /// From each point's label.
    pub fn new(labels: &[impl AsRef<str>]) -> Self {
        let mut classes = Vec::from_iter(labels.iter().map(AsRef::as_ref).collect::<BTreeSet<_>>());
        classes.sort_by(|a, b| match (a.parse::<f64>(), b.parse::<f64>()) {
            (Ok(x), Ok(y)) => x.total_cmp(&y),
            (Ok(_), Err(_)) => Ordering::Less,
            (Err(_), Ok(_)) => Ordering::Greater,
            (Err(_), Err(_)) => Ordering::Equal,
        });
        let places: HashMap<_, _> = classes.iter().copied().zip(0..).collect();
        let of_points = labels.iter().map(|label| places[label.as_ref()]).collect();
        Self { classes: classes.into_iter().map(str::to_owned).collect(), of_points }
    }

    /// The number of points in each class.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        self.of_points.iter().for_each(|&class| counts[class] += 1);
        counts
    }

    /// The points, class by class.
    pub fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.of_points.len());
        order.sort_by_key(|&point| self.of_points[point]);
        order
    }

    /// A label for each of a map's `rows`, where each point has so many. They may be given for the
    /// points or for the rows.
    pub fn of_rows(&self, rows: usize, rows_per_point: usize) -> Result<Self> {
        let given = self.of_points.len();
        let fits = given == rows || given * rows_per_point == rows;
        ensure!(fits, "there are {given} labels for {} points", rows / rows_per_point);
        Ok(Self {
            classes: self.classes.clone(),
            of_points: (0..rows).map(|row| self.of_points[row / (rows / given)]).collect(),
        })
    }

    /// The same labels as places among other classes, which must include them.
    pub fn among(&self, classes: &[String]) -> Result<Self> {
        let places = self.classes.iter().map(|name| find(classes, name)).collect::<Result<Vec<_>>>()?;
        Ok(Self { classes: classes.to_vec(), of_points: self.of_points.iter().map(|&class| places[class]).collect() })
    }
}

/// The class of this name, or else the only one that differs as `Cat` from `cat`, or `3.0` from `3`.
pub(crate) fn find(classes: &[String], name: &str) -> Result<usize> {
    // Beyond 2⁵³, different whole numbers are the same f64.
    let number = |text: &str| text.replace(',', ".").parse::<f64>().ok().filter(|number| number.abs() < 9e15);
    let alike = |class: &String| {
        fold_case(class) == fold_case(name) || number(name).is_some_and(|value| number(class) == Some(value))
    };
    let only = || classes.iter().position(alike).filter(|&first| Some(first) == classes.iter().rposition(alike));
    classes.iter().position(|class| class == name).or_else(only).ok_or_else(|| {
        let more = if classes.len() > 30 { ", …" } else { "" };
        invalid!(
            "'{name}' is not among the classes trained on, which are {}{more}",
            classes[..classes.len().min(30)].join(", ")
        )
    })
}

/// In one or two letters, as in `a` and `A` or `Aa` and `AA`, the case is the meaning.
pub(crate) fn fold_case(word: &str) -> String {
    if word.chars().count() > 2 { word.to_lowercase() } else { word.to_owned() }
}
