//! The lanes of a frame's beats, in the narrower of two machine words that holds them.

use super::gather::FILL;
use super::kernels::{self, BLOCK, Word};
use hwgen_compiler::Range;

pub fn is_short(range: Range) -> bool {
    Range::of_type(16, true).union(range) == Range::of_type(16, true)
}

/// Both lists keep their memory from frame to frame.
#[derive(Clone, Default)]
pub struct Lanes {
    short: Vec<i16>,
    long: Vec<i64>,
    is_short: bool,
}

/// The mask and the sign bit of a register of the range's width.
fn register(range: Range) -> (i64, i64) {
    let mask = (1u64 << range.bits()).wrapping_sub(1) as i64;
    (mask, if range.signed() { mask / 2 + 1 } else { 0 })
}

/// Wraps as a register of the range's width would, so that a range that is too small shows up as a mismatch.
pub fn cut_to_width<A: Word, B: Word>(from: &[A], to: &mut Vec<B>, range: Range) {
    let (mask, sign) = register(range);
    to.resize(from.len(), B::default());
    kernels::wrap(from, to, mask, sign);
}

impl Lanes {
    pub fn set(&mut self, lanes: &[impl Word], range: Range) {
        self.is_short = is_short(range);
        if self.is_short {
            cut_to_width(lanes, &mut self.short, range)
        } else {
            cut_to_width(lanes, &mut self.long, range)
        }
    }

    /// Becomes one of the parts of `whole` that have so many lanes each.
    pub fn set_to_part(&mut self, whole: &Self, index: usize, size: usize) {
        self.clear();
        self.is_short = whole.is_short;
        let part = index * size..(index + 1) * size;
        if whole.is_short { self.short.extend(&whole.short[part]) } else { self.long.extend(&whole.long[part]) }
    }

    pub fn clear(&mut self) {
        self.short.clear();
        self.long.clear();
    }

    /// Adds lanes of the same range.
    pub fn append(&mut self, more: &Self) {
        self.is_short = more.is_short;
        if more.is_short { self.short.extend(&more.short) } else { self.long.extend(&more.long) }
    }

    /// Appends `gain * lane + offset`.
    pub fn append_to<W: Word>(&self, to: &mut Vec<W>, gain: i64, offset: i64) {
        if self.is_short {
            kernels::convert(&self.short, to, gain, offset);
        } else {
            kernels::convert(&self.long, to, gain, offset);
        }
    }
}

/// Lays out the fill and the inputs for gathering. Returns where each source starts. With `bipolar`, the codes 0 and 1
/// become -1 and +1.
pub fn lay_out<W: Word>(fill: i64, inputs: &[&Lanes], bipolar: bool, lanes: &mut Vec<W>) -> Vec<isize> {
    let mut starts = Vec::with_capacity(FILL + 1 + inputs.len());
    starts.resize(FILL + 1, 0);
    lanes.clear();
    lanes.resize(BLOCK, W::narrow(fill));
    for input in inputs {
        starts.push(lanes.len() as isize);
        input.append_to(lanes, 1 + i64::from(bipolar), -i64::from(bipolar));
    }
    lanes.resize(lanes.len() + BLOCK, W::default());
    starts
}
