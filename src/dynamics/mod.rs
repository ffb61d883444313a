//! The recurrent models of Wilson, Blue and Omidvar: their trajectories, steady states and stability.

mod models;

use nalgebra::{DMatrix, DVector};
use ndarray::{Array1, Array2, ArrayView1, aview1};
use ode_solvers::{Dopri5, OutputType, System};

pub use self::models::{Quadratic, SineUnits};
use crate::error::{Result, ensure, invalid};

/// The relative and the absolute error of one step of integration.
const TOLERANCES: (f64, f64) = (1e-10, 1e-14);

/// A Jacobian's eigenvalues, each as its real and imaginary part, by the manifold that they belong to.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Manifolds {
    /// With a real part below 0.
    pub stable: Vec<(f64, f64)>,
    /// With a real part that cannot be told from 0.
    pub centre: Vec<(f64, f64)>,
    /// With a real part above 0.
    pub unstable: Vec<(f64, f64)>,
}

/// A system dU/dt = v(U).
pub trait Flow {
    /// The number of units.
    fn size(&self) -> usize;

    /// v(U).
    fn velocity(&self, state: ArrayView1<f64>) -> Array1<f64>;

    /// ∂v/∂U.
    fn jacobian(&self, state: ArrayView1<f64>) -> Array2<f64>;

    /// The state after this time, by Dormand and Prince's adaptive method.
    fn advance(&self, state: ArrayView1<f64>, time: f64) -> Result<Array1<f64>> {
        check(self, state)?;
        ensure!(time.is_finite() && time > 0.0, "the time is {time}, and must be above 0");
        let mut solver = Dopri5::new(Field(self), 0.0, time, time, vector(state), TOLERANCES.0, TOLERANCES.1);
        solver.set_output(OutputType::Sparse);
        let lost =
            |cause: &dyn std::fmt::Display| invalid!("the solution blows up, or is too stiff to follow ({cause})");
        solver.integrate().map_err(|error| lost(&error))?;
        let end = solver.y_out().last().filter(|end| end.iter().all(|u| u.is_finite()));
        end.map(|end| end.iter().copied().collect()).ok_or_else(|| lost(&"it overflows"))
    }

    /// The start, and then the state after each of `count` intervals, one to a row.
    fn trajectory(&self, start: ArrayView1<f64>, interval: f64, count: usize) -> Result<Array2<f64>> {
        let mut states = Array2::from_shape_fn((count + 1, start.len()), |(_, unit)| start[unit]);
        for row in 1..=count {
            let next = self.advance(states.row(row - 1), interval)?;
            states.row_mut(row).assign(&next);
        }
        Ok(states)
    }

    /// A state where v is 0, stable or not, by Newton's method from a guess.
    fn steady_state(&self, guess: ArrayView1<f64>) -> Result<Array1<f64>> {
        check(self, guess)?;
        let (mut state, length) = (guess.to_owned(), |v: &Array1<f64>| v.dot(v).sqrt());
        for _ in 0..200 {
            let velocity = self.velocity(state.view());
            let step = matrix(&self.jacobian(state.view())).lu().solve(&vector(velocity.view()));
            let step = step.map(|step| Array1::from_iter(step.iter().copied()));
            if length(&velocity) == 0.0
                || step.as_ref().is_some_and(|step| length(step) <= 1e-13 * (1.0 + length(&state)))
            {
                return Ok(state);
            }
            let mut shorter = step
                .iter()
                .flat_map(|step| (0..40).map(|halvings| &state - &*step * 0.5_f64.powi(halvings)).collect::<Vec<_>>());
            let Some(better) = shorter.find(|next| length(&self.velocity(next.view())) < length(&velocity)) else {
                break;
            };
            state = better;
        }
        Err(invalid!("no steady state was found from this guess"))
    }

    /// The Jacobian's eigenvalues at a state. A real part within ± `tolerance` counts as 0.
    fn manifolds(&self, state: ArrayView1<f64>, tolerance: f64) -> Result<Manifolds> {
        check(self, state)?;
        let schur = matrix(&self.jacobian(state)).try_schur(f64::EPSILON, 1000 * self.size());
        let mut values = Vec::from_iter(
            schur
                .ok_or_else(|| invalid!("the eigenvalues did not converge"))?
                .complex_eigenvalues()
                .iter()
                .map(|z| (z.re, z.im)),
        );
        values.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let (centre, others): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| value.0.abs() <= tolerance);
        let (stable, unstable) = others.into_iter().partition(|value| value.0 < 0.0);
        Ok(Manifolds { stable, centre, unstable })
    }

    /// The largest Lyapunov exponent: the mean rate at which a neighbouring trajectory parts from
    /// this one, when it is drawn back after each of `count` intervals. Above 0 means chaos.
    fn lyapunov_exponent(&self, start: ArrayView1<f64>, interval: f64, count: usize) -> Result<f64> {
        const GAP: f64 = 1e-6;
        let (mut state, mut growth) = (start.to_owned(), 0.0);
        let mut offset = Array1::from_elem(start.len(), GAP / (start.len() as f64).sqrt());
        for _ in 0..count {
            let neighbour = self.advance((&state + &offset).view(), interval)?;
            state = self.advance(state.view(), interval)?;
            offset = neighbour - &state;
            let stretch = offset.dot(&offset).sqrt() / GAP;
            ensure!(stretch > 1e-3, "neighbours merge within one interval; use a shorter one");
            (offset, growth) = (offset / stretch, growth + stretch.ln());
        }
        Ok(growth / (interval * count as f64))
    }
}

fn check(flow: &(impl Flow + ?Sized), state: ArrayView1<f64>) -> Result<()> {
    ensure!(state.len() == flow.size(), "the state has {} values for {} units", state.len(), flow.size());
    ensure!(state.iter().all(|u| u.is_finite()), "every value of the state must be finite");
    Ok(())
}

/// A flow as the solver takes it.
struct Field<'a, F: ?Sized>(&'a F);

impl<F: Flow + ?Sized> System<f64, DVector<f64>> for Field<'_, F> {
    fn system(&self, _time: f64, state: &DVector<f64>, velocity: &mut DVector<f64>) {
        *velocity = vector(self.0.velocity(aview1(state.as_slice())).view());
    }
}

fn vector(values: ArrayView1<f64>) -> DVector<f64> {
    values.to_vec().into()
}

fn matrix(values: &Array2<f64>) -> DMatrix<f64> {
    DMatrix::from_fn(values.nrows(), values.ncols(), |row, column| values[[row, column]])
}
