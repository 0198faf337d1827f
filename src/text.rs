//! Text files, in the encodings that editors and spreadsheets save.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// With `\n` between lines. `None` if the bytes are no text.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let encoding: &Encoding = match bytes {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    // A byte-order mark goes before the guess. Files that were joined can have more of them, and DOS ends with a mark.
    let (text, _, malformed) = encoding.decode(bytes);
    let text = text.trim_end_matches('\u{1a}').replace('\u{feff}', "");
    let text = if text.contains('\n') { text.replace('\r', "") } else { text.replace('\r', "\n") };
    (!malformed && !text.contains('\0')).then_some(text)
}
