//! Numbers as people write them: with a decimal point or comma, and perhaps with grouped digits.

/// Marks that only ever group digits.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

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

/// Whether a cell is one of the usual ways to say that there is no value.
pub(super) fn is_missing(cell: &str) -> bool {
    ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

impl Mark {
    pub fn parse(self, cell: &str) -> Option<f64> {
        if let Some(value) = cell.parse().ok().filter(|_| self == Self::Point || !cell.contains('.')) {
            return Some(value);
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
