//! The generator behind stochastic rounding, dropout, noise and sampling.

use crate::builder::{Module, Value};
use hwgen_compiler::optimizer::next_random;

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

/// The state after so many steps, from bit `lowest` up. The generator is linear, so each bit is a parity.
pub fn leap(m: &mut Module, state: Value, steps: usize, lowest: u32) -> Value {
    if steps == 0 {
        return m.shift_right("random_top", state, lowest);
    }
    let sources = (0..u32::BITS).map(|place| {
        let upper = m.shift_right("random_upper", state, place);
        (m.low_bits("random_bit", upper, 1), (0..steps).fold(1 << place, |image, _| next_random(image)))
    });
    let sources: Vec<(Value, u32)> = sources.collect();
    let bits = (lowest..u32::BITS).map(|place| {
        let own = sources.iter().filter(|(_, image)| image >> place & 1 == 1).map(|(bit, _)| *bit);
        m.parity("leapt_bit", &own.collect::<Vec<_>>())
    });
    let bits: Vec<Value> = bits.collect();
    m.number_of("leapt_random", &bits)
}
