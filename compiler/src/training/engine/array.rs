//! The array of multipliers, and the memories and the port around it.

use crate::target::{Family, Memory, Purpose};
use crate::training::program::{DRAWS_IN_A_ROW, WIDE, WORD};

/// Any port reads any of the first three. The wide one is read through the extra port.
pub const MEMORIES: [&str; 4] = ["first", "second", "third", "wide"];
pub const WIDE_MEMORY: usize = 3;
/// A row of draws fills whole tiles of any array.
pub const MOST_COLUMNS: usize = DRAWS_IN_A_ROW;
/// The most 16-bit words in a beat of the input port.
pub const PORT_LANES: usize = 4;

/// One bank of a memory of so many words.
pub fn banked_memory(memory: usize, words: usize, banks: usize, family: Family) -> Memory {
    let codes = if memory == WIDE_MEMORY { WIDE } else { WORD };
    Memory::new(Purpose::LineBuffer, codes.bits() as usize, words.div_ceil(banks), family)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Array {
    pub rows: usize,
    /// A power of two, and the number of banks in each memory.
    pub columns: usize,
    /// A power of two, and no more than the columns.
    pub update_lanes: usize,
}

impl Array {
    pub fn multipliers(self) -> usize {
        self.rows * self.columns
    }

    pub fn port_lanes(self) -> usize {
        PORT_LANES.min(self.columns)
    }
}
