//! The generator behind stochastic rounding, dropout, noise and sampling.

use crate::builder::{Module, Value};

/// The next state of Marsaglia's xorshift32.
pub fn next(m: &mut Module, state: Value) -> Value {
    [13i32, -17, 5].into_iter().fold(state, |state, by| {
        let moved = if by < 0 {
            m.shift_right("stirred", state, -by as u32)
        } else {
            m.shift_left("stirred", state, by as u32)
        };
        let moved = m.low_bits("stirred", moved, 32);
        m.xor("next_random", state, moved)
    })
}
