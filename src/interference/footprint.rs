//! What training at one place does over a whole grid.

use ndarray::{Array1, Axis, aview1};

use super::grid::Grid;
use super::map::MapOptions;
use crate::engine::{Engine, Measure};
use crate::error::{Result, ensure};
use crate::network::{Network, Selection};

impl Engine {
    /// The measure at each of the grid's points, for training at [`Grid::at`].
    pub fn footprint(
        &self,
        network: &Network,
        grid: &Grid,
        selection: &Selection,
        measure: Measure,
    ) -> Result<Array1<f64>> {
        ensure!(
            !selection.is_per_point() && selection.rows_per_point(network) == 1,
            "a footprint's source is not one of the points, so it has no target or output of its own; choose one \
             output, or each point's largest, and give no targets"
        );
        let (source, points) = (aview1(&grid.at).insert_axis(Axis(0)), grid.points()?);
        let options = MapOptions { against: Some((&points).into()), selection: selection.clone() };
        Ok(self.map(network, source, &options)?.matrix(measure)?.into_f64().index_axis_move(Axis(0), 0))
    }
}
