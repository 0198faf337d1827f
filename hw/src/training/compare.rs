//! Comparisons that need no carry chain, since they look only at a number's upper bits.

use crate::builder::{Module, Value};

/// Whether it is neither 0 nor -1.
pub fn is_mixed(m: &mut Module, value: Value) -> Value {
    let fills = [0, -1].map(|fill| m.equals("is_fill", value, fill));
    let is_plain = m.any("is_plain", &fills);
    m.not("is_mixed", is_plain)
}

pub fn is_below(m: &mut Module, name: &str, value: Value, limit: i128) -> Value {
    if !limit.unsigned_abs().is_power_of_two() {
        return m.less(name, value, Value::constant(limit));
    }
    let negative = m.less("negative", value, Value::ZERO);
    let upper = m.shift_right("upper", value, limit.trailing_zeros());
    let is_near = m.equals("is_near_zero", upper, limit.signum().min(0));
    if limit > 0 {
        return m.any(name, &[negative, is_near]);
    }
    let is_far = m.not("is_far_from_zero", is_near);
    m.all(name, &[negative, is_far])
}
