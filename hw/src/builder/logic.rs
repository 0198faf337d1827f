//! Flags and multiplexers.

use super::rust_hdl::{binary, cases, not, when};
use super::{Module, Span, Value, delay};
use itertools::Itertools;
use rust_hdl_core::ast::VerilogOp;

/// Gates share their LUT with their neighbours more often than not.
const GATE: f64 = 0.4;

impl Module {
    pub fn not(&mut self, name: &str, flag: Value) -> Value {
        if let Some(known) = flag.known() {
            return Value::constant(1 - known);
        }
        self.shared("not", [flag], |m| {
            let (net, inverse) = m.result(name, Span::BIT, &[flag], 0.0, 0.0);
            let source = m.operand(net, flag, 1);
            m.assign(net, not(source));
            inverse
        })
    }

    pub fn all(&mut self, name: &str, flags: &[Value]) -> Value {
        self.gate(name, VerilogOp::BitAnd, flags, 1)
    }

    pub fn any(&mut self, name: &str, flags: &[Value]) -> Value {
        self.gate(name, VerilogOp::BitOr, flags, 0)
    }

    pub fn differs(&mut self, name: &str, a: Value, b: Value) -> Value {
        match (a.known(), b.known()) {
            (_, Some(0)) => a,
            (_, Some(_)) => self.not(name, a),
            (Some(_), _) => self.differs(name, b, a),
            _ => self.gate(name, VerilogOp::BitXor, &[a, b], 0),
        }
    }

    /// Bit by bit, of numbers that are not negative.
    pub fn xor(&mut self, name: &str, a: Value, b: Value) -> Value {
        let bits = a.span.union(b.span).bits();
        match (a.known(), b.known()) {
            (Some(a), Some(b)) => Value::constant(a ^ b),
            (Some(0), _) => b,
            (_, Some(0)) => a,
            _ => {
                let operands = self.aligned(&[a, b], delay::LUT);
                let (net, mixed) =
                    self.result(name, Span::of_width(bits, false), &operands, delay::LUT, 2.0 * GATE * bits as f64);
                let [a, b] = [0, 1].map(|index| self.operand(net, operands[index], bits));
                self.assign(net, binary(a, VerilogOp::BitXor, b));
                mixed
            }
        }
    }

    fn gate(&mut self, name: &str, op: VerilogOp, flags: &[Value], neutral: i128) -> Value {
        let flags = flags.iter().copied().filter(|flag| flag.known() != Some(neutral)).collect_vec();
        if flags.len() <= 1 || flags.iter().any(|flag| flag.net.is_none()) {
            return flags.iter().copied().find_or_first(|flag| flag.net.is_none()).unwrap_or(Value::constant(neutral));
        }
        let flags = self.aligned(&flags, delay::LUT);
        let (net, result) = self.result(name, Span::BIT, &flags, delay::LUT, GATE * (flags.len() - 1) as f64);
        let operands = flags.into_iter().map(|flag| self.operand(net, flag, 1));
        let expression = operands.reduce(|a, b| binary(a, op.clone(), b));
        expression.into_iter().for_each(|expression| self.assign(net, expression));
        result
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
            let signals = [then, otherwise].iter().filter(|value| value.net.is_some()).count();
            let operands = m.aligned(&[flag, then, otherwise], delay::LUT);
            let (net, chosen) =
                m.result(name, span, &operands, delay::LUT, [0.0, 0.5, 1.0][signals] * span.bits() as f64);
            let [then, otherwise] = [1, 2].map(|index| m.operand(net, operands[index], span.bits()));
            let statement =
                when(m.operand(net, operands[0], 1), m.assignment(net, then), Some(m.assignment(net, otherwise)));
            m.nets[net].statements.push(statement);
            chosen
        })
    }

    /// The value listed for `index`, or `default` where none is.
    pub fn select(&mut self, name: &str, index: Value, listed: &[(usize, Value)], default: Value) -> Value {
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
        let luts = if signals > 1 { (signals as f64 - 1.0) / 2.5 } else { (index.span.high as f64 / 64.0).ceil() };
        let delay = delay::LUT
            * (1 + (signals.max(1).ilog2() as usize / 2).max(index.span.bits().saturating_sub(5) / 2)) as f64;
        let operands = self.aligned(&[&[index], &values[..]].concat(), delay);
        let (net, chosen) = self.result(name, span, &operands, delay, luts * span.bits() as f64);
        let assignments = operands[1..].iter().map(|&value| {
            let source = self.operand(net, value, span.bits());
            self.assignment(net, source)
        });
        let assignments = assignments.collect_vec();
        let labels = arms.iter().map(|arm| arm.iter().map(|(label, _)| *label).collect());
        let statement =
            cases(self.operand(net, operands[0], index.span.bits()), index.span.bits(), labels, assignments);
        self.nets[net].statements.push(statement);
        chosen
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
