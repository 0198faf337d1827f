//! Where a tensor's elements are in a buffer.

use crate::Range;
use crate::systolic::network::BufferId;

/// Where a tensor's elements are. Each is its stored number plus `bias`.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub buffer: BufferId,
    /// The offset of each channel in a pixel.
    pub places: Vec<usize>,
    pub bias: i64,
    pub cell: Cell,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Byte,
    /// Signed digits to the base 256, from the lowest, so many bytes apart: how the vector unit gives a wide sum. A
    /// wide engine also reads and writes tensors of 16 bits so.
    Digits {
        count: usize,
        apart: usize,
    },
    /// Eight bytes.
    Wide,
}

impl Cell {
    pub fn of(count: usize, apart: usize) -> Self {
        if count > 1 { Self::Digits { count, apart } } else { Self::Byte }
    }
}

impl View {
    /// How many signed digits an element has, unless it is a plain number of eight bytes.
    pub fn digits(&self) -> Option<usize> {
        match self.cell {
            Cell::Byte => Some(1),
            Cell::Digits { count, .. } => Some(count),
            Cell::Wide => None,
        }
    }

    /// From one digit of a pixel to the next, if it has several.
    pub fn plane(&self) -> Option<usize> {
        if let Cell::Digits { apart, .. } = self.cell { Some(apart) } else { None }
    }

    /// Its channels follow each other from the start of the pixel.
    pub fn is_compact(&self) -> bool {
        self.places.iter().copied().eq(0..self.places.len())
    }

    /// From the lower bytes of a pixel to the upper, if it has two for each element.
    pub fn apart(&self) -> Option<usize> {
        if let Cell::Digits { count: 2, apart } = self.cell { Some(apart) } else { None }
    }
}

/// What is taken from a tensor's codes so that they fit a signed byte, if they can.
pub fn bias_of(range: Range) -> Option<i64> {
    (range.count() <= 256).then(|| {
        if range.low >= 0 && range.high > 127 { range.low + 128 } else { 0.clamp(range.high - 127, range.low + 128) }
    })
}

/// The same for two signed digits. Those are 128 less than the 16-bit number whose bytes they were.
pub fn wide_bias_of(range: Range) -> Option<i64> {
    let word = Range::of_type(16, true);
    (range.count() <= word.count()).then(|| 0.clamp(range.high - word.high, range.low - word.low) + 128)
}

/// The number whose digits are all one.
pub fn ones(digits: usize) -> i64 {
    (0..digits).map(|place| 1 << (8 * place)).sum()
}

/// One of a number's signed digits.
pub fn digit(number: i64, place: usize) -> i64 {
    (((number + 128 * ones(place)) >> (8 * place)) as i8).into()
}

/// The fewest signed digits that hold a range with no bias.
pub fn digit_count(range: Range) -> usize {
    (1..8).find(|&count| -128 * ones(count) <= range.low && range.high <= 127 * ones(count)).unwrap_or(8)
}

/// The digits and the bias with which a tensor is stored.
pub fn digit_form(range: Range) -> (usize, i64) {
    let narrow = bias_of(range).map(|bias| (1, bias)).or(wide_bias_of(range).map(|bias| (2, bias)));
    narrow.unwrap_or_else(|| (digit_count(range), 0))
}
