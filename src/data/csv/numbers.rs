//! Numbers as spreadsheets write them, with either decimal mark and with their thousands in groups.

use itertools::Itertools;

/// What stands between thousands, besides the mark that is not the decimal one.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];
const MISSING: [&str; 8] = ["", "nan", "na", "n/a", "#n/a", "null", "none", "?"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

pub fn is_missing(cell: &str) -> bool {
    let is_spreadsheet_error = cell.starts_with('#') && cell.ends_with(['!', '?']);
    is_spreadsheet_error || MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

pub fn parse(cell: &str, mark: Mark) -> Option<f64> {
    if mark == Mark::Point
        && let Ok(plain) = cell.parse::<f64>()
    {
        return Some(plain).filter(|plain| !plain.is_nan());
    }
    let [decimal, other] = if mark == Mark::Point { ['.', ','] } else { [',', '.'] };
    let cell = cell.replace('\u{2212}', "-");
    let digits = cell.trim_start_matches(['-', '+']);
    let (whole, rest) = digits.split_at(digits.find([decimal, 'e', 'E']).unwrap_or(digits.len()));
    let groups = whole.split(|each| each == other || SPACERS.contains(&each)).collect_vec();
    let in_threes = (1..=3).contains(&groups[0].len())
        && !whole.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !in_threes || rest.contains(other) || digits.ends_with(',') {
        return None;
    }
    let plain = [&cell[..cell.len() - digits.len()], &groups.concat(), &rest.replace(decimal, ".")].concat();
    plain.parse().ok().filter(|plain: &f64| !plain.is_nan())
}

pub fn is_number(cell: &str) -> bool {
    parse(cell, Mark::Point).or_else(|| parse(cell, Mark::Comma)).is_some()
}

/// The only mark with which the cell is a number.
pub fn proves(cell: &str) -> Option<Mark> {
    [Mark::Point, Mark::Comma].into_iter().filter(|&mark| parse(cell, mark).is_some()).exactly_one().ok()
}

/// Whether the cell is another number with each mark, as 1,234 is.
pub fn is_ambiguous(cell: &str) -> bool {
    parse(cell, Mark::Point).zip(parse(cell, Mark::Comma)).is_some_and(|(a, b)| a != b)
}

#[cfg(test)]
mod tests {
    use super::{Mark, is_ambiguous, parse, proves};

    #[test]
    fn a_cell_is_read_only_where_its_marks_make_sense() {
        let cells = ["1,5", "-1.234,5", "1 234,5", "\u{2212}2,5E-1", "0,125", "1.234.567"];
        assert_eq!(
            cells.map(|cell| parse(cell, Mark::Comma)),
            [1.5, -1234.5, 1234.5, -0.25, 0.125, 1234567.0].map(Some)
        );
        assert_eq!(cells.map(proves), [Some(Mark::Comma); 6]);
        assert_eq!(["1,234.5", "1'234.5", ".5"].map(proves), [Some(Mark::Point); 3]);
        assert_eq!(["1,234", "1.234", "1234", "0.125"].map(is_ambiguous), [true, true, false, false]);
        assert_eq!(["1,2,3", "12 34", "--1", "1,", "nan", "5%"].map(proves), [None; 6]);
    }
}
