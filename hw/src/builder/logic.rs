//! Flags and multiplexers.

use super::delay;
use super::function::{Function, Gate};
use super::module::Module;
use super::rust_hdl::{assignment, binary, cases, not, when};
use super::span::Span;
use super::value::Value;
use itertools::Itertools;
use rust_hdl_core::ast::VerilogOp;

impl Module {
    pub fn not(&mut self, name: &str, flag: Value) -> Value {
        if let Some(known) = flag.known() {
            return Value::constant(1 - known);
        }
        self.shared("not", [flag], |m| {
            let (net, inverse) = m.result(name, Span::BIT, &[flag], 0.0);
            let source = m.operand(net, flag, 1);
            m.compute(net, Function::Not(flag), assignment(not(source)));
            inverse
        })
    }

    pub fn all(&mut self, name: &str, flags: &[Value]) -> Value {
        self.gate(name, Gate::And, flags)
    }

    pub fn any(&mut self, name: &str, flags: &[Value]) -> Value {
        self.gate(name, Gate::Or, flags)
    }

    /// Of signals, none of which is a constant.
    pub fn parity(&mut self, name: &str, flags: &[Value]) -> Value {
        self.gate(name, Gate::Xor, flags)
    }

    pub fn differs(&mut self, name: &str, a: Value, b: Value) -> Value {
        match (a.known(), b.known()) {
            (_, Some(0)) => a,
            (_, Some(_)) => self.not(name, a),
            (Some(_), _) => self.differs(name, b, a),
            _ => self.gate(name, Gate::Xor, &[a, b]),
        }
    }

    /// Bit by bit, of numbers that are not negative.
    pub fn xor(&mut self, name: &str, a: Value, b: Value) -> Value {
        let bits = a.span.union(b.span).bits();
        match (a.known(), b.known()) {
            (Some(a), Some(b)) => Value::constant(a ^ b),
            (Some(0), _) => b,
            (_, Some(0)) => a,
            _ => self.bitwise(name, Gate::Xor, &[a, b], Span::of_width(bits, false)),
        }
    }

    /// Bit by bit, of two signals with one span.
    pub fn and(&mut self, name: &str, a: Value, b: Value) -> Value {
        self.bitwise(name, Gate::And, &[a, b], a.span)
    }

    fn bitwise(&mut self, name: &str, gate: Gate, operands: &[Value], span: Span) -> Value {
        let op = match gate {
            Gate::And => VerilogOp::BitAnd,
            Gate::Or => VerilogOp::BitOr,
            Gate::Xor => VerilogOp::BitXor,
        };
        let operands = self.aligned(operands, delay::LUT);
        let (net, result) = self.result(name, span, &operands, delay::LUT);
        let expressions = operands.iter().map(|&operand| self.operand(net, operand, span.bits()));
        if let Some(expression) = expressions.reduce(|a, b| binary(a, op.clone(), b)) {
            self.compute(net, Function::Gate(gate, operands), assignment(expression));
        }
        result
    }

    fn gate(&mut self, name: &str, gate: Gate, flags: &[Value]) -> Value {
        let neutral = i128::from(gate == Gate::And);
        let flags = flags.iter().copied().filter(|flag| flag.known() != Some(neutral)).collect_vec();
        if flags.len() <= 1 || flags.iter().any(|flag| flag.net.is_none()) {
            return flags.iter().copied().find_or_first(|flag| flag.net.is_none()).unwrap_or(Value::constant(neutral));
        }
        self.bitwise(name, gate, &flags, Span::BIT)
    }

    pub fn mux(&mut self, name: &str, flag: Value, then: Value, otherwise: Value) -> Value {
        match flag.known() {
            Some(0) => return otherwise,
            Some(_) => return then,
            None if then.key() == otherwise.key() || then.known().is_some() && then.known() == otherwise.known() => {
                return then;
            }
            None if (then.known(), otherwise.known()) == (Some(1), Some(0)) => return flag,
            None if (then.known(), otherwise.known()) == (Some(0), Some(1)) => return self.not(name, flag),
            None => {}
        }
        self.shared("mux", [flag, then, otherwise], |m| {
            let span = then.span.union(otherwise.span);
            let operands = m.aligned(&[flag, then, otherwise], delay::LUT);
            let (net, chosen) = m.result(name, span, &operands, delay::LUT);
            let [then, otherwise] = [1, 2].map(|index| m.operand(net, operands[index], span.bits()));
            let statement = when(m.operand(net, operands[0], 1), assignment(then), Some(assignment(otherwise)));
            m.compute(net, Function::Mux([operands[0], operands[1], operands[2]]), statement);
            chosen
        })
    }

    /// The value listed for `index`, or `default` where none is.
    pub fn select(&mut self, name: &str, index: Value, listed: &[(usize, Value)], default: Value) -> Value {
        // A label that the index cannot reach may not fit its width.
        let listed = listed.iter().filter(|(label, _)| *label as i128 <= index.span.high).copied().collect_vec();
        let key = |value: Value| (value.net, value.span.low);
        let arms =
            listed.iter().filter(|(_, value)| key(*value) != key(default)).into_group_map_by(|(_, value)| key(*value));
        let arms = arms.into_values().sorted_by_key(|arm| arm[0].0).collect_vec();
        if let Some(known) = index.known().or(arms.is_empty().then_some(-1)) {
            return listed.iter().find(|(label, _)| *label as i128 == known).map_or(default, |(_, value)| *value);
        }
        let values = arms.iter().map(|arm| arm[0].1).chain([default]).collect_vec();
        let span = values.iter().fold(default.span, |span, value| span.union(value.span));
        let signals = values.iter().filter(|value| value.net.is_some()).count();
        // A LUT chooses among four signals.
        let levels = (signals.next_power_of_two().ilog2() as usize).div_ceil(2);
        let delay = delay::LUT * levels.max(1 + index.span.bits().saturating_sub(5) / 2) as f64;
        let operands = self.aligned(&[&[index], &values[..]].concat(), delay);
        let (net, chosen) = self.result(name, span, &operands, delay);
        let assignments = operands[1..].iter().map(|&value| {
            let source = self.operand(net, value, span.bits());
            assignment(source)
        });
        let mut assignments = assignments.map(|assignment| vec![assignment]).collect_vec();
        // Yosys takes a large `case` of constants for a ROM, and may spend a block RAM on it, unless the default is apart.
        let family = self.technology.family;
        let tempting = family.block_bits() / if family.lut_inputs() == 6 { 3 } else { 10 };
        if signals == 0 && (span.bits() << index.span.bits()) as u64 >= tempting {
            self.nets[net].statements.extend(assignments.last_mut().into_iter().flat_map(std::mem::take));
        }
        let labels = arms.iter().map(|arm| arm.iter().map(|(label, _)| *label).collect());
        let statement =
            cases(self.operand(net, operands[0], index.span.bits()), index.span.bits(), labels, assignments);
        let rows =
            arms.iter().zip(&operands[1..]).flat_map(|(arm, &value)| arm.iter().map(move |(row, _)| (*row, value)));
        let rows = rows.sorted_by_key(|(row, _)| *row).collect();
        self.compute(net, Function::Select([operands[0], operands[operands.len() - 1]], rows), statement);
        chosen
    }

    /// `options[index]`, four at a time: synthesis finds fewer LUTs for that than for one long `case`.
    pub fn pick(&mut self, name: &str, index: Value, options: &[Value]) -> Value {
        let digit = self.low_bits("digit", index, index.span.bits().min(2) as u32);
        let picked = options.chunks(4).map(|few| {
            let listed = few.iter().copied().enumerate().collect_vec();
            self.select(name, digit, &listed, few[0])
        });
        let picked = picked.collect_vec();
        if picked.len() == 1 {
            return picked[0];
        }
        let rest = self.shift_right("digits", index, 2);
        self.pick(name, rest, &picked)
    }

    /// `column[index]`, as logic.
    pub fn select_constant(&mut self, name: &str, index: Value, column: &[i128]) -> Value {
        let commonest = column
            .iter()
            .counts()
            .into_iter()
            .max_by_key(|&(value, count)| (count, value))
            .map_or(0, |(value, _)| *value);
        let listed = column.iter().map(|&value| Value::constant(value)).enumerate().collect_vec();
        self.select(name, index, &listed, Value::constant(commonest))
    }
}
