//! The formats of the engine's numbers.

use crate::Range;
use fixed::types::{I0F16, I16F16, U16F16, U40F24};

/// The codes of operands, which fit a DSP block and a block RAM, of sums that last, and on the input port.
pub const WORD: Range = Range::of_type(18, true);
pub const WIDE: Range = Range::of_type(32, true);
pub const PORT: Range = Range::of_type(16, true);
/// Of the two terms of a result, in half steps, before they are added and rounded.
pub const TERM: Range = Range::of_type(35, true);

/// A random operand is the top bits of the generator's state, from -0.5 up to 0.5.
pub type Random = I0F16;
pub const RANDOM_BITS: u32 = Random::FRAC_NBITS;
/// So many draws in one loop, or a multiple, can be made side by side.
pub const DRAWS_IN_A_ROW: usize = 64;
/// As a fraction of one, the top bits pick an entry of the replay buffer.
pub type Pick = U40F24;
pub const PICK_BITS: u32 = Pick::FRAC_NBITS;
/// Of a constant operand. Up to 1, it fits a word with its sign.
pub type Mantissa = I16F16;
/// Of the register `gamma`. The formats of the other operands follow from the values that they start with.
pub type Discount = U16F16;
