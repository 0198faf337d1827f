//! The shifts that bring sums to their formats. A program has few, and the hardware builds only those.
//!
//! An operand that is a constant, or the outcome of a test, can be larger by a power of two. Its instruction then shares
//! a shift that another needs anyway.

use hwgen_compiler::training::engine::{Instruction, Left, Right, WIDE_MEMORY};
use hwgen_compiler::training::program::{Kernel, WIDE, WORD};
use itertools::Itertools;
use std::collections::BTreeMap;

/// A term of no more bits than this is narrow.
const NARROW_BITS: i64 = 26;
/// Of the largest power of two that is a word.
const MOST_LIFT: i64 = WORD.high.ilog2() as i64;

pub struct Shifts {
    /// Each, and whether its term is wide.
    pub all: BTreeMap<i64, bool>,
    /// Of the terms that are not.
    pub narrow_bits: u32,
}

/// Whether what an instruction adds is wide, and its shift.
pub fn way_to_add(instruction: &Instruction) -> Option<(bool, i64)> {
    instruction.addend.filter(|addend| !addend.gates).map(|addend| (addend.memory == WIDE_MEMORY, addend.shift))
}

/// In half steps of the result.
pub fn addend_bits(instruction: &Instruction) -> i64 {
    way_to_add(instruction).map_or(0, |(is_wide, shift)| i64::from(if is_wide { WIDE } else { WORD }.bits()) + shift)
}

/// A term that needs more is beyond the limits, whatever is added to it.
fn term_bits(instruction: &Instruction) -> i64 {
    let is_word = WORD.contains(instruction.limit.low) && WORD.contains(instruction.limit.high);
    2 + addend_bits(instruction).max(1 + i64::from(if is_word { WORD } else { WIDE }.bits()))
}

/// How often its left and its right operand can be doubled. For a maximum, the first is its result.
fn room(instruction: &Instruction) -> [i64; 2] {
    let left = match instruction.left {
        Left::Constant(code) => (1..=MOST_LIFT).take_while(|lift| WORD.contains(code << lift)).count() as i64,
        _ => 0,
    };
    [left, if instruction.right == Right::One || instruction.test.is_some() { MOST_LIFT } else { 0 }]
}

/// Curves and the replay buffer give words that need no shift, and any shift suits a sum of zeros.
fn is_shifted(instruction: &Instruction) -> bool {
    matches!(instruction.kernel, Kernel::Product | Kernel::Max { .. }) && instruction.left != Left::Constant(0)
}

impl Shifts {
    pub fn new<'a>(instructions: impl Iterator<Item = &'a Instruction>) -> Self {
        let order = |each: &&Instruction| (room(each) != [0; 2], term_bits(each) <= NARROW_BITS, each.shift);
        let mut shifts = Self { all: BTreeMap::new(), narrow_bits: WORD.bits() };
        for each in instructions.filter(|each| is_shifted(each)).sorted_by_key(order) {
            let shift = shifts.of(each).unwrap_or(each.shift);
            let is_wide = term_bits(each) > NARROW_BITS;
            *shifts.all.entry(shift).or_default() |= is_wide;
            shifts.narrow_bits = shifts.narrow_bits.max(if is_wide { 0 } else { term_bits(each) as u32 });
        }
        shifts
    }

    /// The one that an instruction takes, unless any will do.
    pub fn of(&self, instruction: &Instruction) -> Option<i64> {
        let least = instruction.shift - room(instruction).iter().sum::<i64>();
        let near = self.all.range(least..=instruction.shift).filter(|_| is_shifted(instruction));
        let needs_wide = term_bits(instruction) > NARROW_BITS;
        near.max_by_key(|&(_, &is_wide)| is_wide && needs_wide).map(|(&shift, _)| shift)
    }

    /// How often its left and its right operand are doubled to suit that.
    pub fn lifts(&self, instruction: &Instruction) -> [u32; 2] {
        let both = self.of(instruction).map_or(0, |shift| instruction.shift - shift);
        let left = both.min(room(instruction)[0]);
        [left as u32, (both - left) as u32]
    }
}
