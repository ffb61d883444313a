//! Reads a table's rows by number, and adds to them. Each point has numbers of its own, so they go one by one.

use std::ops::Range;

use super::lines::{LINE, Line};
use super::machine::Machine;
use crate::compile::step::{Indexed, Operand};

/// Stands for a number that is no row's.
const NONE: usize = usize::MAX;

#[inline(always)]
pub(super) fn lookup(machine: &Machine, indexed: Indexed, out: &Range<usize>) {
    let (table, rows) = (indexed.values, machine.rows(out.start));
    let of_points = (!table.is_constant).then(|| machine.rows(table.start));
    each_element(machine, indexed, [out.len(), table.period], |element, line, places| {
        let value = |point: usize| match of_points {
            _ if places[point] == NONE => f32::NAN,
            Some(lines) => lines.numbers(places[point] * machine.pitch + line)[point].get(),
            None => machine.constants[table.start + places[point]],
        };
        rows.cell(element * machine.pitch + line).set(Line(std::array::from_fn(value)));
    });
}

#[inline(always)]
pub(super) fn scatter(machine: &Machine, indexed: Indexed, out: &Range<usize>) {
    let table = machine.rows(out.start);
    each_element(machine, indexed, [indexed.values.period, out.len()], |element, line, places| {
        let values = line_of(machine, indexed.values, element, line);
        for point in (0..LINE).filter(|&point| places[point] != NONE) {
            table.numbers(places[point] * machine.pitch + line)[point].update(|sum| sum + values[point]);
        }
    });
}

/// Visits each line of each of the `picked` elements, with its places in a table of this `length`.
#[inline(always)]
fn each_element(
    machine: &Machine,
    indexed: Indexed,
    [picked, length]: [usize; 2],
    visit: impl Fn(usize, usize, [usize; LINE]),
) {
    let Indexed { numbers, columns, .. } = indexed;
    let (is_for_each, rows) = (numbers.period == picked, (length / columns) as f32);
    let first_places = |index, line| {
        line_of(machine, numbers, index, line).map(|number| {
            let is_row = (0.0..rows).contains(&number) && number as i32 as f32 == number;
            if is_row { number as i32 as usize * columns } else { NONE }
        })
    };
    for line in 0..machine.used {
        for row in 0..picked / columns {
            let shared = (!is_for_each).then(|| first_places(row, line));
            for column in 0..columns {
                let element = row * columns + column;
                let firsts = shared.unwrap_or_else(|| first_places(element, line));
                visit(element, line, firsts.map(|first| first.saturating_add(column)));
            }
        }
    }
}

#[inline(always)]
fn line_of(machine: &Machine, operand: Operand, index: usize, line: usize) -> [f32; LINE] {
    match operand.is_constant {
        true => [machine.constants[operand.start + index]; LINE],
        false => machine.rows(operand.start + index).cell(line).get().0,
    }
}
