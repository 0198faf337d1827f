//! Products as lists of terms, and the tree that adds them up.

use crate::builder::{Module, Value};
use hwgen_compiler::design::suits_a_dsp;

/// A constant with more signed digits than this is worth a DSP block.
const MOST_DIGITS: usize = 4;

/// `value * 2^shift`, or its negative.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    shift: u32,
    negative: bool,
}

#[derive(Default)]
pub struct Sum {
    terms: Vec<Term>,
    constant: i128,
}

/// The fewest signed powers of two that add up to the number, as `(exponent, negative)`.
fn signed_digits(mut number: i128) -> Vec<(u32, bool)> {
    let mut digits = Vec::new();
    while number != 0 {
        let exponent = number.trailing_zeros();
        let negative = number >> exponent & 3 == 3;
        number -= if negative { -1 << exponent } else { 1 << exponent };
        digits.push((exponent, negative));
    }
    digits
}

impl Sum {
    pub fn add(&mut self, value: Value) {
        self.add_multiple(value, 1);
    }

    /// By shifts and adds.
    pub fn add_multiple(&mut self, value: Value, factor: i128) {
        match value.known() {
            Some(known) => self.constant += known * factor,
            None => self.terms.extend(signed_digits(factor).into_iter().map(|(shift, negative)| Term {
                value,
                shift,
                negative,
            })),
        }
    }

    /// In DSP blocks where they are allowed and worth it, and otherwise in logic.
    pub fn add_product(&mut self, m: &mut Module, a: Value, b: Value, use_dsp: bool) {
        self.add_shifted_product(m, [a, b], 0, use_dsp);
    }

    fn add_shifted_product(&mut self, m: &mut Module, mut factors: [Value; 2], shift: u32, use_dsp: bool) {
        factors.sort_by_key(|factor| std::cmp::Reverse(factor.span.signed_bits()));
        let [wide, narrow] = factors;
        let in_dsp = use_dsp && suits_a_dsp(wide.span.bits() as u32, narrow.span.bits() as u32);
        for (value, other) in [(wide, narrow), (narrow, wide)] {
            if let Some(known) = other
                .known()
                .filter(|&known| !in_dsp || value.known().is_some() || signed_digits(known).len() <= MOST_DIGITS)
            {
                return self.add_multiple(value, known << shift);
            }
        }
        if !in_dsp {
            return self.add_rows(m, wide, narrow, shift);
        }
        let (wide_port, narrow_port) = m.technology.family.dsp_bits();
        let too_wide = [(wide, narrow, wide_port), (narrow, wide, narrow_port)]
            .into_iter()
            .find(|(value, _, port)| value.span.signed_bits() > *port as usize);
        let Some((value, other, port)) = too_wide else {
            return self.add_multiple(m.multiply("product", wide, narrow), 1 << shift);
        };
        let (low, high) = (m.low_bits("low_part", value, port - 1), m.shift_right("high_part", value, port - 1));
        self.add_shifted_product(m, [low, other], shift, use_dsp);
        self.add_shifted_product(m, [high, other], shift + port - 1, use_dsp);
    }

    /// Long multiplication: one row for each bit of the narrower factor.
    fn add_rows(&mut self, m: &mut Module, wide: Value, narrow: Value, shift: u32) {
        let bits = narrow.span.bits() as u32;
        for bit in 0..bits {
            let upper = m.shift_right("upper", narrow, bit);
            let set = m.low_bits("digit", upper, 1);
            let weight = if narrow.span.signed() && bit + 1 == bits { -1 } else { 1 };
            self.add_multiple(m.mux("row", set, wide, Value::ZERO), weight << (shift + bit));
        }
    }

    /// Adds neighbours in size, level by level.
    pub fn total(mut self, m: &mut Module, name: &str) -> Value {
        let constant =
            (self.constant != 0).then_some(Term { value: Value::constant(self.constant), shift: 0, negative: false });
        self.terms.sort_by_key(|term| (term.value.stage, term.shift));
        self.terms.extend(constant);
        let Some(Term { value, shift, negative }) = tree(self.terms, |a, b| combine(m, name, a, b)) else {
            return Value::ZERO;
        };
        let value = if negative { m.subtract(name, Value::ZERO, value) } else { value };
        m.shift_left(name, value, shift)
    }
}

/// The bits below the higher term's pass the adder by.
fn combine(m: &mut Module, name: &str, a: Term, b: Term) -> Term {
    let (low, high) = if a.shift <= b.shift { (a, b) } else { (b, a) };
    let gap = high.shift - low.shift;
    let upper = m.shift_right("upper", low.value, gap);
    let sum = if low.negative == high.negative {
        m.add(name, upper, high.value)
    } else {
        m.subtract(name, upper, high.value)
    };
    let passed = m.low_bits("lower", low.value, gap);
    Term { value: m.append(name, sum, passed, gap), ..low }
}

/// Combines the values pairwise, level by level.
pub fn tree<T: Copy>(mut values: Vec<T>, mut combine: impl FnMut(T, T) -> T) -> Option<T> {
    while values.len() > 1 {
        values = values.chunks(2).map(|pair| if let [a, b] = *pair { combine(a, b) } else { pair[0] }).collect();
    }
    values.pop()
}
