//! Numbers as people write them: with a decimal point or comma, and perhaps with grouped digits, a
//! percent sign or a currency's.

/// Marks that only ever group digits.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// What a cell can mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Reading {
    /// Its value if the decimal mark is a point.
    pub point: Option<f64>,
    /// Its value if the decimal mark is a comma.
    pub comma: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Reading {
    pub fn of(cell: &str) -> Self {
        Self { point: Mark::Point.parse(cell), comma: Mark::Comma.parse(cell) }
    }

    /// The only mark under which the cell is a number.
    pub fn proves(self) -> Option<Mark> {
        match (self.point, self.comma) {
            (Some(_), None) => Some(Mark::Point),
            (None, Some(_)) => Some(Mark::Comma),
            _ => None,
        }
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    Mark::Point.parse(cell).or_else(|| Mark::Comma.parse(cell)).is_some()
}

pub(super) fn has_unit(cell: &str) -> bool {
    cell.ends_with('%') || cell.contains(CURRENCIES)
}

/// Whether a cell is a date or a time of day, such as `2024-03-01`, `1/3/24`, `3 Mar 2024` or `09:30`.
/// A range such as `10-19` is not.
pub(super) fn is_date(cell: &str) -> bool {
    const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let cell = cell.to_lowercase();
    let words: Vec<_> = cell.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let numbers: Vec<_> = cell.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
    let has_year = numbers.iter().any(|run| run.len() == 4 && (run.starts_with("19") || run.starts_with("20")));
    let has_month = words.iter().any(|word| word.len() <= 9 && MONTHS.iter().any(|month| word.starts_with(month)));
    let is_plain = words.iter().all(|word| ["t", "z", "am", "pm", "utc", "年", "月", "日"].contains(word));
    let is_day =
        |signs: char| cell.matches(signs).count() == 2 && numbers.iter().filter(|run| run.len() == 2).count() > 1;
    match numbers[..] {
        [] => false,
        [_] => has_month && has_year,
        _ if has_month => true,
        _ if !is_plain => false,
        [a, b] => (cell.contains(':') && a.len() <= 2 && b.len() == 2) || (has_year && a.len() + b.len() == 6),
        _ => has_year || cell.contains(':') || cell.matches('/').count() == 2 || is_day('-') || is_day('.'),
    }
}

/// Whether a cell is one of the usual ways to say that there is no value.
pub(super) fn is_missing(cell: &str) -> bool {
    ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

impl Mark {
    pub fn parse(self, cell: &str) -> Option<f64> {
        if let Some(value) = cell.parse().ok().filter(|_| self == Self::Point || !cell.contains('.')) {
            return Some(value);
        }
        if has_unit(cell) {
            let bare = cell.strip_suffix('%').map_or_else(|| cell.replacen(CURRENCIES, "", 1), String::from);
            let value = self.parse(Some(bare.trim()).filter(|bare| !has_unit(bare))?)?;
            return Some(if cell.ends_with('%') { value / 100.0 } else { value });
        }
        let (decimal, grouping) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let cell = cell.replace('−', "-");
        let (whole, fraction) =
            cell.split_once(decimal).map_or((&*cell, None), |(whole, fraction)| (whole, Some(fraction)));
        let digits = whole.trim_start_matches(['+', '-']);
        let groups: Vec<_> = digits.split(|c| c == grouping || SPACERS.contains(&c)).collect();
        let is_group = |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        let well_grouped =
            (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0') && groups[1..].iter().all(is_group);
        if (groups.len() > 1 && !well_grouped) || fraction == Some("") {
            return None;
        }
        let (sign, fraction) = (&whole[..whole.len() - digits.len()], fraction.map(|fraction| format!(".{fraction}")));
        format!("{sign}{}{}", groups.concat(), fraction.unwrap_or_default()).parse().ok()
    }
}
