//! Works out, from a text's first lines, how its table is laid out. What cannot be told is refused.

use std::collections::BTreeMap;

use super::comments::Line;
use super::numbers::{Mark, Reading, has_unit, is_missing, is_number};
use super::options::Header;
use super::records::{Record, Records, SEPARATORS};
use crate::error::{Result, ensure, invalid};
use crate::setting::Setting::HeaderRow;

#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub separator: u8,
    /// `None` if numbers such as 1,234 could be read either way.
    pub mark: Option<Mark>,
    pub width: usize,
    /// Whether each column holds mostly numbers.
    pub numeric: Vec<bool>,
    pub names: Option<Vec<String>>,
    /// The columns that have neither a name nor any value.
    pub blank: Vec<usize>,
    /// The line on which the data start.
    pub first_line: u64,
    /// The lines above the data that are neither the header nor comments.
    pub titles: Vec<u64>,
}

/// The first lines, as one separator cuts them.
struct Sample {
    separator: u8,
    records: Vec<Record>,
    /// The later half of the records, which is below any title and header.
    body: Vec<Record>,
    /// The commonest number of cells there.
    width: usize,
    /// Whether each column there holds mostly numbers.
    numeric: Vec<bool>,
}

impl Sample {
    fn new(text: &[u8], separator: u8) -> Result<Self> {
        let (mut reader, mut record, mut records) = (Records::new(text, separator), Record::default(), Vec::new());
        while reader.read(&mut record)? {
            records.push(record.clone());
        }
        let mut body: Vec<_> = records.iter().filter(|record| !record.is_marked()).cloned().collect();
        // Every row may start like a comment, as `# 1`, `# 2` and so on do.
        if 2 * body.len() < records.len() && !body.iter().flat_map(|record| &record.cells).any(is_number) {
            body.clone_from(&records);
        }
        body.drain(..body.len().div_ceil(2).min(body.len().saturating_sub(1)));
        let mut counts = BTreeMap::<usize, usize>::new();
        body.iter().for_each(|record| *counts.entry(record.cells.len()).or_default() += 1);
        let width = counts.into_iter().max_by_key(|&(_, count)| count).map_or(0, |(width, _)| width);
        let is_numeric = |column| {
            let cells = body.iter().filter_map(|record| record.cells.get(column)).filter(|cell| !is_missing(cell));
            cells.map(|cell| if is_number(cell) { 1 } else { -1 }).sum::<i32>() > 0
        };
        Ok(Self { separator, records, numeric: (0..width).map(is_numeric).collect(), body, width })
    }

    fn is_comment(&self, record: &Record) -> bool {
        Line::of(record, &self.numeric) != Line::Row
    }

    fn is_all_numbers(&self) -> bool {
        self.body.iter().flat_map(|record| &record.cells).all(|cell| is_number(cell) || is_missing(cell))
    }

    fn is_even(&self) -> bool {
        self.body.iter().all(|record| record.cells.len() == self.width)
    }
}

impl Dialect {
    /// `spaces` says whether spaces may separate cells.
    pub fn sniff(text: &[u8], header: Option<Header>, spaces: bool) -> Result<Self> {
        ensure!(!text.contains(&0), "this is not a .npy file, an IDX file or text in UTF-8 or in UTF-16 with its mark");
        let separators = SEPARATORS.into_iter().filter(|&separator| spaces || separator != b' ');
        let samples = separators.map(|separator| Sample::new(text, separator)).collect::<Result<Vec<_>>>()?;
        // The best cuts rows into numbers; the next best at least into several cells. Of equals
        // the first wins, since a comma or a space is the likeliest to stand inside a cell.
        let rank = |sample: &&Sample| {
            let (numbers, several) = (sample.is_all_numbers(), sample.width > 1);
            let plausible = several && (sample.separator != b' ' || sample.numeric.contains(&true));
            (numbers, numbers && sample.is_even(), plausible, !several)
        };
        let mut sample = samples.iter().rev().max_by_key(rank).expect("there are separators");
        if let Some(single) = samples.iter().find(|other| sample.separator == b',' && is_one_column(other, sample)) {
            sample = single;
        }
        ensure!(sample.width > 0, "there are no rows");

        let (names, first, titles) = find_header(sample, header)?;
        let data =
            || sample.records[first..].iter().filter(|record| Line::of(record, &sample.numeric) != Line::Comment);
        let width = names.as_ref().map_or(0, Vec::len).max(sample.width);
        let mark = find_mark(data().flat_map(|record| &record.cells), sample.separator);
        let first_line = data().next().ok_or_else(|| invalid!("there is a header, but there are no rows"))?.line;
        let is_named =
            |column: usize| names.as_ref().and_then(|names| names.get(column)).is_some_and(|name| !name.is_empty());
        let is_blank = |&column: &usize| {
            !is_named(column) && data().all(|record| record.cells.get(column).is_none_or(str::is_empty))
        };
        Ok(Self {
            separator: sample.separator,
            mark,
            width,
            numeric: (0..width).map(|column| sample.numeric.get(column) == Some(&true)).collect(),
            blank: (0..width).filter(is_blank).collect(),
            names,
            first_line,
            titles,
        })
    }
}

/// Whether what looks like two columns with commas is one with decimal commas, under its one name.
fn is_one_column(whole: &Sample, cut: &Sample) -> bool {
    let first_number = whole.records.iter().position(|record| is_number(&record.cells[0]));
    let name = first_number.and_then(|index| whole.records[..index].last());
    let is_one_word = |name: &Record| !name.is_marked() && !name.cells[0].contains([',', ' ']);
    cut.width == 2 && whole.width == 1 && whole.is_all_numbers() && name.is_some_and(is_one_word)
}

fn find_mark<'a>(cells: impl Iterator<Item = &'a str> + Clone, separator: u8) -> Option<Mark> {
    let proven = cells.clone().find_map(|cell| Reading::of(cell).proves());
    let commas = cells.clone().any(|cell| cell.contains(',') && is_number(cell));
    let points = cells.clone().any(|cell| cell.contains('.') && is_number(cell));
    match separator {
        _ if proven.is_some() => proven,
        _ if !commas => Some(Mark::Point),
        b';' if !points => Some(Mark::Comma),
        _ => None,
    }
}

/// The columns' names, the first record of the data, and the lines of any titles.
fn find_header(sample: &Sample, header: Option<Header>) -> Result<(Option<Vec<String>>, usize, Vec<u64>)> {
    let (records, width, numeric) = (&sample.records, sample.width, &sample.numeric);
    // Above plain numbers, `25%` is a column's name.
    let has_units = |column| sample.body.iter().any(|record| record.cells.get(column).is_some_and(has_unit));
    let is_value = |column, cell: &str| is_number(cell) && (!has_unit(cell) || has_units(column));
    let count = |record: &Record, test: &dyn Fn(usize, &str) -> bool| {
        record.cells.iter().zip(0..width).filter(|&(cell, column)| numeric[column] && test(column, cell)).count()
    };
    let numbers = |record: &Record| {
        count(record, &|column, cell| is_value(column, cell) || (is_missing(cell) && !cell.is_empty()))
    };
    let words = |record: &Record| count(record, &|column, cell| !is_value(column, cell) && !is_missing(cell));
    let is_full =
        |record: &&Record| record.cells.len() == width || (record.cells.len() > width && sample.separator != b' ');
    let is_data = |record: &Record| {
        let numbered = numbers(record) > 0 && (words(record) == 0 || (is_full(&record) && sample.separator != b' '));
        !sample.is_comment(record) && (numbered || (!numeric.contains(&true) && is_full(&record)))
    };

    let mut first = records.iter().position(is_data).unwrap_or(records.len());
    let mut full = records[..first].iter().filter(is_full).filter(|record| !sample.is_comment(record));
    // Where a sentence can pass for a row of names, the header is the last such line. Elsewhere it
    // is the first, and a second one is a bad row.
    let mut names = if width == 1 || sample.separator == b' ' { full.next_back() } else { full.next() };
    match (header, names, records.get(first)) {
        (Some(Header::Yes), None, Some(top)) => names = Some(top),
        (Some(Header::No), Some(top), _) => {
            return Ok((None, records.partition_point(|record| record.line < top.line), Vec::new()));
        }
        (None, None, Some(top)) if top.cells[0].is_empty() && is_counting(top.cells.iter().skip(1)) => {
            names = Some(top)
        }
        (None, None, Some(top)) => {
            let fractional = sample.body.iter().flat_map(|record| &record.cells).all(|cell| cell.contains(['.', ',']));
            let numbered = width > 1 && fractional && is_counting(top.cells.iter());
            ensure!(
                words(top) == 0 && !numbered,
                "line {} could be a header or a row of data; pass {HeaderRow} yes or {HeaderRow} no",
                top.line
            );
        }
        _ => {}
    }
    if let Some(names) = names {
        first = records.partition_point(|record| record.line <= names.line);
    }
    while first > 0 && Line::of(&records[first - 1], numeric) == Line::MarkedRow {
        first -= 1;
    }
    let is_title = |record: &&Record| !sample.is_comment(record) && names.is_none_or(|names| names.line != record.line);
    let titles = records[..first].iter().filter(is_title).map(|record| record.line).collect();
    let names = names
        .map(|names| names.cells.iter().map(str::to_owned).collect())
        .or_else(|| commented_names(&records[..first], width));
    Ok((names, first, titles))
}

/// Whether the cells are 0, 1, 2 and so on: the names that pandas gives to columns that have none.
fn is_counting<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    cells.enumerate().all(|(index, cell)| cell == index.to_string())
}

/// NumPy's `savetxt` writes the header as a comment.
fn commented_names(above: &[Record], width: usize) -> Option<Vec<String>> {
    let cells = above.last().filter(|record| record.is_marked())?.cells.iter();
    let names = cells.map(|cell| cell.trim_start_matches('#').trim().to_owned()).filter(|name| !name.is_empty());
    Some(names.collect::<Vec<_>>()).filter(|names| names.len() == width)
}
