//! Sums, products, copies and functions, on a few rows at a time.

use std::cell::Cell;
use std::iter::zip;
use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::functions;
use super::lines::{Line, Lines, PITCH, load, store};
use super::machine::Machine;
use crate::compile::step::{Operand, Step, Work};

/// Some rows of a chain. Its fleeting values are all written to the rows from `spare` on, which stay in the cache.
pub(super) struct Block<'a> {
    pub machine: &'a Machine<'a>,
    pub rows: Range<usize>,
    pub spare: usize,
}

/// An operand's lines, from one row on.
#[derive(Clone, Copy)]
enum Run<'a> {
    Rows(Lines<'a>),
    /// One row, again and again.
    Row(Lines<'a>),
    Numbers(&'a [f32]),
    Number(f32),
}

impl<'a> Block<'a> {
    /// Where these rows of a value are.
    #[inline(always)]
    pub fn place(&self, start: usize, is_fleeting: bool) -> Lines<'a> {
        self.machine
            .rows(start + if is_fleeting && start >= self.machine.boundary { self.spare } else { self.rows.start })
    }

    #[inline(always)]
    pub fn perform<S: Simd>(&self, simd: S, step: &Step) {
        let out = self.place(step.out.start, step.is_fleeting);
        match step.work {
            Work::Apply { input, function, order } => self.place(input.start, input.is_fleeting).lend(
                out,
                self.rows.len() * self.machine.pitch,
                #[inline(always)]
                |input, out| match order {
                    0 => functions::apply::<S, 0>(function, input, out),
                    1 => functions::apply::<S, 1>(function, input, out),
                    _ => functions::apply::<S, 2>(function, input, out),
                },
            ),
            Work::Add(pair) => self.combine::<S, ADD>(simd, pair, out),
            Work::Multiply(pair) => self.combine::<S, MULTIPLY>(simd, pair, out),
            Work::Copy(source) => self.combine::<S, COPY>(simd, [source; 2], out),
            Work::Nest { .. } | Work::Lookup(_) | Work::Scatter(_) => unreachable!("the step is elementwise"),
        }
    }

    /// What serves the rows from `row` on, and for how many it does.
    #[inline(always)]
    fn run(&self, operand: Operand, row: usize) -> (Run<'a>, usize) {
        let Operand { start, is_constant, stretch, period, is_fleeting } = operand;
        if stretch == 1 && self.rows.end <= period && !is_constant {
            return (
                Run::Rows(self.place(start, is_fleeting).from((row - self.rows.start) * self.machine.pitch)),
                usize::MAX,
            );
        }
        let (index, is_fixed) = ((row as u32 / stretch as u32 % period as u32) as usize, stretch > 1 || period == 1);
        let count = match period {
            1 => usize::MAX,
            _ if is_fixed => stretch - (row as u32 % stretch as u32) as usize,
            _ => period - index,
        };
        let run = match (is_constant, is_fixed) {
            (true, true) => Run::Number(self.machine.constants[start + index]),
            (true, false) => Run::Numbers(&self.machine.constants[start + index..]),
            (false, true) => Run::Row(self.machine.rows(start + index)),
            (false, false) => Run::Rows(self.machine.rows(start + index)),
        };
        (run, count)
    }

    #[inline(always)]
    fn combine<S: Simd, const HOW: u8>(&self, simd: S, [a, b]: [Operand; 2], out: Lines) {
        let (pitch, mut row) = (self.machine.pitch, self.rows.start);
        while row < self.rows.end {
            let ((a, of_a), (b, of_b)) = (self.run(a, row), self.run(b, row));
            let (done, count) = (row - self.rows.start, of_a.min(of_b).min(self.rows.end - row));
            let out = out.cells(done * pitch..(done + count) * pitch);
            match (a, b) {
                (Run::Rows(a), other) | (other, Run::Rows(a)) => {
                    beside::<S, HOW>(simd, a.cells(0..out.len()), other, out, pitch)
                }
                _ => {
                    for (index, out) in out.iter().enumerate() {
                        store(combined::<S, HOW>(a.line(simd, index, pitch), b.line(simd, index, pitch)), out);
                    }
                }
            }
            row += count;
        }
    }
}

const ADD: u8 = 0;
const MULTIPLY: u8 = 1;
const COPY: u8 = 2;

#[inline(always)]
fn combined<S: Simd, const HOW: u8>(a: f32x16<S>, b: f32x16<S>) -> f32x16<S> {
    match HOW {
        ADD => a + b,
        MULTIPLY => a * b,
        _ => a,
    }
}

/// The common case, in which one operand goes row by row.
#[inline(always)]
fn beside<S: Simd, const HOW: u8>(simd: S, own: &[Cell<Line>], other: Run, out: &[Cell<Line>], pitch: usize) {
    macro_rules! each {
        ($others:expr, $other:ident => $line:expr) => {
            for ((out, own), $other) in zip(zip(out, own), $others) {
                store(combined::<S, HOW>(load(simd, own), $line), out);
            }
        };
    }
    match other {
        Run::Rows(lines) => each!(lines.cells(0..out.len()), line => load(simd, line)),
        Run::Number(number) => each!(0.., _index => f32x16::splat(simd, number)),
        Run::Numbers(numbers) if pitch == 1 => each!(numbers, number => f32x16::splat(simd, *number)),
        Run::Row(row) if pitch == 1 => each!(std::iter::repeat(row.get(simd, 0)), line => line),
        _ => {
            for (row, (out, own)) in zip(out.as_chunks::<PITCH>().0, own.as_chunks::<PITCH>().0).enumerate() {
                for line in 0..PITCH {
                    store(combined::<S, HOW>(load(simd, &own[line]), other.of_row(simd, row, line, PITCH)), &out[line]);
                }
            }
        }
    }
}

impl Run<'_> {
    #[inline(always)]
    fn line<S: Simd>(self, simd: S, index: usize, pitch: usize) -> f32x16<S> {
        if pitch == 1 { self.of_row(simd, index, 0, 1) } else { self.of_row(simd, index / PITCH, index % PITCH, PITCH) }
    }

    #[inline(always)]
    fn of_row<S: Simd>(self, simd: S, row: usize, line: usize, pitch: usize) -> f32x16<S> {
        match self {
            Self::Rows(lines) => lines.get(simd, row * pitch + line),
            Self::Row(lines) => lines.get(simd, line),
            Self::Numbers(numbers) => f32x16::splat(simd, numbers[row]),
            Self::Number(number) => f32x16::splat(simd, number),
        }
    }
}
