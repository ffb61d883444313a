//! Short marks for names that do not fit where they stand, and the key below a figure that spells them out.

use std::collections::HashSet;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};

use super::canvas::{legible, width_of};
use super::figure::{Content, Figure};
use super::style::{Area, Drawn, class_colour, text};
use super::{Axis, Ticks};

/// The size of the type, and the height of one of the key's lines.
const TYPE: u32 = 19;
const LINE: u32 = 28;

/// The pixels for a name beside a vertical axis, and for one on a territory if it were in this type.
const ROOM_BESIDE: u32 = 60;
const ROOM_WITHIN: u32 = 110;

/// With less room than this, a name's start says nothing.
const LEAST_ROOM: u32 = 40;

/// The pixels around the key, and before an entry's text.
const MARGIN: u32 = 30;
const SWATCH: u32 = 26;

const MAX_ENTRIES: usize = 200;

pub(super) struct Key {
    entries: Vec<Entry>,
    /// Whether it says anything that the panels do not.
    is_needed: bool,
    /// The figure's, in pixels.
    width: u32,
}

struct Entry {
    name: String,
    mark: String,
    colour: Option<RGBColor>,
}

impl Key {
    /// For a figure of this width.
    pub fn new(figure: &Figure, width: u32) -> Self {
        let (mut entries, mut seen, mut room) = (Vec::new(), HashSet::new(), u32::MAX);
        let mut add = |name: &String, colour| {
            entries.extend(seen.insert(name.clone()).then(|| Entry {
                name: name.clone(),
                mark: legible(name),
                colour,
            }));
        };
        for panel in figure.rows.iter().flatten() {
            if let Content::Territories(territories) = &panel.content {
                let names = territories.names.iter().enumerate();
                names.for_each(|(class, name)| add(name, Some(class_colour(class, territories.names.len()))));
                room = room.min(ROOM_WITHIN);
            }
            for (axis, is_upright) in [(&panel.x, false), (&panel.y, true)] {
                let Ticks::Named(marks) = &axis.ticks else { continue };
                marks.iter().for_each(|(_, name)| add(name, None));
                let gap = marks.windows(2).map(|pair| pair[1].0 - pair[0].0).fold(f64::INFINITY, f64::min);
                let between = (gap / (axis.range.end - axis.range.start) * f64::from(figure.size) - 4.0) as u32;
                room = room.min(if is_upright { ROOM_BESIDE } else { between });
            }
        }

        let fits = entries.iter().all(|entry| width_of(&entry.mark, TYPE) <= room);
        entries.iter_mut().for_each(|entry| entry.mark = shortened(&entry.mark, room, 0));
        let are_distinct = entries.iter().map(|entry| &entry.mark).collect::<HashSet<_>>().len() == entries.len();
        let is_numbered = !are_distinct || (!fits && room < LEAST_ROOM);
        for (entry, number) in entries.iter_mut().zip(1..).filter(|_| is_numbered) {
            entry.mark = format!("{number}");
        }
        Self { is_needed: !fits || is_numbered || entries.iter().any(|entry| entry.colour.is_some()), entries, width }
    }

    /// What stands for a name in a panel.
    pub fn mark(&self, name: &str) -> String {
        self.entries.iter().find(|entry| entry.name == name).map_or(name, |entry| &entry.mark).into()
    }

    /// The same axis, with marks for its names.
    pub fn marked(&self, axis: &Axis) -> Axis {
        let Ticks::Named(names) = &axis.ticks else { return axis.clone() };
        Axis { ticks: Ticks::Named(names.iter().map(|(at, name)| (*at, self.mark(name))).collect()), ..axis.clone() }
    }

    /// Each entry's words, and how many entries stand side by side.
    fn lines(&self) -> (Vec<String>, u32) {
        let room = self.width - 2 * MARGIN;
        let line = |Entry { name, mark, .. }: &Entry| {
            let name = legible(name);
            let is_own_start = name.starts_with(mark.trim_end_matches('…')) && (name == *mark || mark.ends_with('…'));
            shortened(&if is_own_start { name } else { format!("{mark}: {name}") }, room - SWATCH, 24)
        };
        let lines: Vec<_> = self.entries.iter().take(if self.is_needed { MAX_ENTRIES } else { 0 }).map(line).collect();
        let widest = lines.iter().map(|line| width_of(line, TYPE)).max().unwrap_or(0);
        (lines, (room / (widest + SWATCH + MARGIN)).max(1))
    }

    /// In pixels.
    pub fn height(&self) -> u32 {
        let (lines, columns) = self.lines();
        if lines.is_empty() { 0 } else { (lines.len() as u32).div_ceil(columns) * LINE + LINE / 2 }
    }

    /// Draws it from this row of pixels down.
    pub fn draw(&self, area: &Area, top: u32) -> Drawn {
        let (lines, columns) = self.lines();
        for ((line, entry), place) in lines.iter().zip(&self.entries).zip(0..) {
            let left = (MARGIN + place % columns * ((self.width - 2 * MARGIN) / columns)) as i32;
            let middle = (top + place / columns * LINE + LINE / 2) as i32;
            if let Some(colour) = entry.colour {
                area.draw(&Rectangle::new([(left, middle - 9), (left + 18, middle + 9)], colour.filled()))?;
            }
            area.draw_text(line, &text(TYPE, HPos::Left, VPos::Center), (left + SWATCH as i32, middle))?;
        }
        Ok(())
    }
}

/// As much of the text as fits the room, with its last `tail` letters after an ellipsis.
fn shortened(text: &str, room: u32, tail: usize) -> String {
    let letters: Vec<_> = text.chars().collect();
    if letters.len() <= room as usize && width_of(text, TYPE) <= room {
        return text.into();
    }
    let (head, tail) = letters.split_at(letters.len().saturating_sub(tail));
    let with = |count: usize| String::from_iter(head[..count].iter().chain(&['…']).chain(tail));
    let counts: Vec<_> = (1..=head.len().min(room as usize)).collect();
    with(counts.partition_point(|&count| width_of(&with(count), TYPE) <= room))
}
