//! Text for the terminal.

use comfy_table::{CellAlignment, Table, presets};
use std::io::Write;

/// Prints to standard output. A reader that has gone away, as `head` does, is no error.
pub fn say(text: impl std::fmt::Display) {
    _ = writeln!(std::io::stdout(), "{text}");
}

/// The first `words` columns are aligned left, and the numbers after them right.
pub fn table<const N: usize>(header: [&str; N], words: usize, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(words).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.trim_fmt()
}

/// With a comma between thousands.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A name from a model, on one short line and free of control characters.
pub fn label(name: &str) -> String {
    const LONGEST: usize = 40;
    let letters: Vec<char> = name.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
    match letters.len().checked_sub(LONGEST) {
        Some(excess @ 1..) => "...".chars().chain(letters[excess + 3..].iter().copied()).collect(),
        _ => letters.into_iter().collect(),
    }
}

/// On standard error, if that is a terminal.
pub fn progress_bar() -> indicatif::ProgressBar {
    let style = indicatif::ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
    indicatif::ProgressBar::new(0).with_style(style.unwrap_or_else(|_| indicatif::ProgressStyle::default_bar()))
}

/// The same, where the total is not known.
pub fn counter(what: &str) -> indicatif::ProgressBar {
    let style = indicatif::ProgressStyle::with_template("{human_pos} {msg} after {elapsed}");
    indicatif::ProgressBar::no_length()
        .with_style(style.unwrap_or_else(|_| indicatif::ProgressStyle::default_spinner()))
        .with_message(what.to_owned())
}

/// Shows on standard error, if that is a terminal, while the work runs.
pub fn with_spinner<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    let spinner = indicatif::ProgressBar::new_spinner().with_message(doing.to_owned());
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(std::time::Duration::from_millis(120));
    }
    let result = work();
    spinner.finish_and_clear();
    result
}
