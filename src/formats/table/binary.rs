//! The rows of a binary array. Memory grows with the bytes that are really there, never with what
//! the header claims.

use std::io::Read;

use ndarray::{ArrayD, ShapeBuilder};

use super::options::Input;
use crate::error::{Result, ensure, invalid};
use crate::formats::arrays::element::Layout;

pub(super) struct Binary {
    input: Input,
    pub layout: Layout,
    pub width: usize,
    /// The rows that have been given out.
    pub done: usize,
    bytes: Vec<u8>,
    /// A column-major array, whole and in row-major order, since none of its rows ends before it does.
    whole: Option<Vec<f64>>,
    pub row: Vec<f64>,
}

/// The most columns in a table.
const MAX_WIDTH: usize = 1 << 24;

impl Binary {
    pub fn new(input: Input, layout: Layout) -> Result<Self> {
        ensure!(!layout.shape.is_empty(), "the array is a single number; one row for each point is needed");
        let width = layout.shape[1..].iter().fold(1_usize, |width, &length| width.saturating_mul(length));
        ensure!(
            (1..=MAX_WIDTH).contains(&width),
            "the array's shape is {:?}; a row must have 1 to {MAX_WIDTH} values",
            layout.shape
        );
        let mut table = Self { input, layout, width, done: 0, bytes: Vec::new(), whole: None, row: Vec::new() };
        if table.layout.column_major {
            table.read(table.layout.shape[0].saturating_mul(width))?;
            let array = ArrayD::from_shape_vec(table.layout.shape.clone().f(), std::mem::take(&mut table.row));
            table.whole = Some(array.map_err(|error| invalid!("{error}"))?.iter().copied().collect());
        }
        Ok(table)
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        if self.done == self.layout.shape[0] {
            // Reading on also makes a compressed file check its sum.
            ensure!(
                self.input.read(&mut [0])? == 0,
                "there are more bytes than an array of shape {:?} has",
                self.layout.shape
            );
            return Ok(false);
        }
        match &self.whole {
            Some(whole) => whole[self.done * self.width..][..self.width].clone_into(&mut self.row),
            None => self.read(self.width)?,
        }
        self.done += 1;
        Ok(true)
    }

    fn read(&mut self, count: usize) -> Result<()> {
        let length = count.saturating_mul(self.layout.element.size);
        self.bytes.clear();
        self.input.by_ref().take(length as u64).read_to_end(&mut self.bytes)?;
        ensure!(
            self.bytes.len() == length,
            "the file is cut short: its header promises an array of shape {:?}",
            self.layout.shape
        );
        self.row.clear();
        self.layout.element.decode(&self.bytes, &mut self.row);
        Ok(())
    }
}
