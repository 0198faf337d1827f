//! Sums, products and comparisons.

use super::rust_hdl::{binary, signed};
use super::{Module, Span, Value, delay};
use rust_hdl_core::ast::VerilogOp;

impl Module {
    pub fn add(&mut self, name: &str, a: Value, b: Value) -> Value {
        match (a.known(), b.known()) {
            (Some(0), _) => b,
            (_, Some(0)) => a,
            _ => self.shared("add", [a, b], |m| {
                m.adder(name, VerilogOp::Add, [a, b], Span::new(a.span.low + b.span.low, a.span.high + b.span.high))
            }),
        }
    }

    pub fn subtract(&mut self, name: &str, a: Value, b: Value) -> Value {
        if b.known() == Some(0) {
            return a;
        }
        self.shared("subtract", [a, b], |m| {
            m.adder(name, VerilogOp::Sub, [a, b], Span::new(a.span.low - b.span.high, a.span.high - b.span.low))
        })
    }

    fn adder(&mut self, name: &str, op: VerilogOp, operands: [Value; 2], span: Span) -> Value {
        if span.low == span.high {
            return Value::constant(span.low);
        }
        let width = span.bits();
        // Adding a constant needs little but the carry chain.
        let luts = if operands.iter().any(|operand| operand.net.is_none()) {
            0.3 * width as f64
        } else {
            operands[0].span.bits().max(operands[1].span.bits()) as f64
        };
        let operands = self.aligned(&operands, delay::adder(width));
        let (net, sum) = self.result(name, span, &operands, delay::adder(width), luts);
        let any_signed = operands.iter().any(|operand| operand.span.signed());
        let [a, b] = [operands[0], operands[1]].map(|operand| {
            // The carry bit is the one extension that the lint lets go unwritten.
            let own = operand.net.is_some()
                && operand.span.signed() == any_signed
                && (width - 1..=width).contains(&operand.span.bits());
            let expression = self.operand(net, operand, if own { operand.span.bits() } else { width });
            if any_signed && !own { signed(expression) } else { expression }
        });
        self.assign(net, binary(a, op, b));
        sum
    }

    /// One DSP block. The operands must fit it.
    pub fn multiply(&mut self, name: &str, a: Value, b: Value) -> Value {
        let span = Span::of([a.span.low, a.span.high].into_iter().flat_map(|a| [a * b.span.low, a * b.span.high]));
        let operands = self.aligned(&[a, b], delay::DSP);
        let (net, product) = self.result(name, span, &operands, delay::DSP, 0.0);
        let [a, b] = [operands[0], operands[1]]
            .map(|operand| signed(self.operand(net, operand, operand.span.signed_bits().min(span.bits()))));
        self.assign(net, binary(a, VerilogOp::Mul, b));
        self.nets[net].dsps = 1;
        product
    }

    pub fn less(&mut self, name: &str, a: Value, b: Value) -> Value {
        if a.span.high < b.span.low || a.span.low >= b.span.high {
            return Value::constant((a.span.high < b.span.low).into());
        }
        match (a.known(), b.known()) {
            (Some(limit), _) => {
                let within = self.less(&format!("not_{name}"), b, Value::constant(limit + 1));
                self.not(name, within)
            }
            (_, Some(0)) => {
                let sign = self.shift_right("sign", a, a.span.bits() as u32);
                self.low_bits(name, sign, 1)
            }
            // The bits below a round limit cannot matter.
            (_, Some(limit)) if limit % 2 == 0 => {
                let upper = self.shift_right("upper", a, limit.trailing_zeros());
                self.less(name, upper, Value::constant(limit >> limit.trailing_zeros()))
            }
            _ => self.shared("less", [a, b], |m| m.comparator(name, VerilogOp::Lt, [a, b])),
        }
    }

    pub fn equals(&mut self, name: &str, value: Value, wanted: i128) -> Value {
        match value.known() {
            Some(known) => Value::constant((known == wanted).into()),
            None if !(value.span.low..=value.span.high).contains(&wanted) => Value::ZERO,
            None if value.span == Span::BIT && wanted == 1 => value,
            None => self.shared("equals", [value, Value::constant(wanted)], |m| {
                m.comparator(name, VerilogOp::Eq, [value, Value::constant(wanted)])
            }),
        }
    }

    fn comparator(&mut self, name: &str, op: VerilogOp, operands: [Value; 2]) -> Value {
        let common = operands[0].span.union(operands[1].span);
        let inputs = common.bits() * operands.iter().filter(|operand| operand.net.is_some()).count();
        let (delay, luts) = match op {
            _ if inputs <= 6 => (delay::LUT, 1.0),
            VerilogOp::Eq => (2.0 * delay::LUT, (inputs as f64 / 5.0).ceil()),
            _ => (delay::adder(common.bits()), inputs as f64 / 2.5),
        };
        let operands = self.aligned(&operands, delay);
        let (net, flag) = self.result(name, Span::BIT, &operands, delay, luts);
        let [a, b] = [operands[0], operands[1]].map(|operand| self.operand(net, operand, common.bits()));
        self.assign(net, if common.signed() { binary(signed(a), op, signed(b)) } else { binary(a, op, b) });
        flag
    }

    pub fn larger(&mut self, name: &str, a: Value, b: Value) -> Value {
        let smaller = self.less("smaller", a, b);
        self.mux(name, smaller, b, a)
    }

    pub fn clamp(&mut self, name: &str, value: Value, span: Span) -> Value {
        let (under, within) = (
            self.less("under", value, Value::constant(span.low)),
            self.less("not_over", value, Value::constant(span.high + 1)),
        );
        let kept = self.narrow(
            "unclamped",
            value,
            Span::new(value.span.low.clamp(span.low, span.high), value.span.high.clamp(span.low, span.high)),
        );
        let capped = self.mux("capped", within, kept, Value::constant(span.high));
        self.mux(name, under, Value::constant(span.low), capped)
    }
}
