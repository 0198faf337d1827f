//! Wiring: extending, slicing, shifting and packing.

use super::function::{Function, Wire};
use super::module::{Kind, Module};
use super::rust_hdl::{Expression, assignment, literal, slice, slice_assignment, when};
use super::span::Span;
use super::value::{Bus, NetId, Value};

impl Module {
    /// The value at exactly this width, for `reader` to use. Verilator's lint wants every extension spelt out.
    pub(super) fn operand(&mut self, reader: NetId, value: Value, width: usize) -> Expression {
        let Some(net) = value.net else { return self.constant_operand(reader, value, width) };
        if width <= self.nets[net].width {
            return self.bits_of(reader, net, 0, width);
        }
        // Each part extends for itself, which takes no logic and saves a port.
        let part = self.nets[reader].part;
        let key = [value.in_stage(0), Value::constant(width as i128), Value::constant(part as i128)];
        let wide = self.shared("extend", key, |m| {
            let own = m.nets[net].width;
            let name = format!("{}_wide", m.nets[net].name);
            let wide = m.inside(part, |m| m.net(&name, width, false, Kind::Local));
            m.assign(wide, literal(0, width));
            if value.span.signed() {
                let negative = when(m.bits_of(wide, net, own - 1, 1), assignment(literal(-1, width)), None);
                m.nets[wide].statements.push(negative);
            }
            m.assign_bits(wide, 0, value, own);
            Value { net: Some(wide), ..value }
        });
        self.read(reader, wide.net.unwrap_or(net))
    }

    fn constant_operand(&mut self, reader: NetId, value: Value, width: usize) -> Expression {
        let part = self.nets[reader].part;
        let outer = self.around_repeats(part);
        let Some(port) = value.tie.filter(|_| outer != part) else { return literal(value.span.low, width) };
        let net = self.inside(outer, |m| m.net(port, width, false, Kind::Local));
        self.assign(net, literal(value.span.low, width));
        self.read(reader, net)
    }

    fn bits_of(&mut self, reader: NetId, net: NetId, low: usize, width: usize) -> Expression {
        let whole = self.read(reader, net);
        if width == self.nets[net].width { whole } else { slice(whole, low, width) }
    }

    fn note_wire(&mut self, net: NetId, wire: Wire) {
        if let Function::Wires(wires) = &mut self.nets[net].function {
            wires.push(wire);
        }
    }

    /// The whole net, from the bus's bits from `low` up.
    pub(super) fn assign_bus(&mut self, net: NetId, bus: Bus, low: usize) {
        let width = self.nets[net].width;
        let source = self.bits_of(net, bus.net, low, width);
        self.assign(net, source);
        self.note_wire(net, Wire { source: Value { net: Some(bus.net), ..Value::ZERO }, low, width });
    }

    /// A net's parts must be assigned from the lowest up.
    pub(super) fn assign_bits(&mut self, net: NetId, low: usize, value: Value, width: usize) {
        let source = self.operand(net, value, width);
        self.note_wire(net, Wire { source: value, low: 0, width });
        let whole = width == self.nets[net].width;
        let statement = if whole { assignment(source) } else { slice_assignment(low, width, source) };
        self.nets[net].statements.push(statement);
    }

    pub fn output_bus(&mut self, name: &str, bus: Bus) {
        let net = self.net(name, self.nets[bus.net].width, false, Kind::Output);
        self.assign_bus(net, bus, 0);
    }

    pub fn output(&mut self, name: &str, value: Value, width: usize) {
        let net = self.net(name, width, false, Kind::Output);
        self.assign_bits(net, 0, value, width);
    }

    pub fn drive(&mut self, child: usize, name: &str, bus: Bus) {
        let net = self.pin(child, name).net;
        self.head(net);
        self.assign_bus(net, bus, 0);
    }

    /// The value as a signal of its own, even if it is a constant, that is as wide as `span`. Instances of a part are
    /// alike only if their inputs are. Synthesis takes the wire away.
    pub fn wire(&mut self, name: &str, value: Value, span: Span) -> Value {
        let net = self.net(name, span.bits(), span.signed(), Kind::Local);
        self.assign_bits(net, 0, value, span.bits());
        Value { net: Some(net), span, ..value }
    }

    /// The value as a signal with a sign bit.
    pub fn with_sign(&mut self, name: &str, value: Value) -> Value {
        if value.net.is_some() && value.span.signed() { value } else { self.wire(name, value, value.span.with_sign()) }
    }

    /// The bits of a bus from `low` up, as a number in `span`.
    pub fn field(&mut self, name: &str, bus: Bus, low: usize, span: Span) -> Value {
        if span.low == span.high {
            return Value::constant(span.low);
        }
        let net = self.net(name, span.bits(), span.signed(), Kind::Local);
        self.assign_bus(net, bus, low);
        Value { net: Some(net), span, stage: bus.stage, ready: bus.ready, tie: None }
    }

    /// The values side by side from the lowest bit, `pitch` bits each, and zeros up to `width`.
    pub fn pack(&mut self, name: &str, values: &[Value], pitch: usize, width: usize) -> Bus {
        let spare = Some((Value::ZERO, width - values.len() * pitch)).filter(|(_, bits)| *bits > 0);
        self.join(name, &values.iter().map(|&value| (value, pitch)).chain(spare).collect::<Vec<_>>())
    }

    /// The values side by side from the lowest bit, each with so many bits.
    pub fn join(&mut self, name: &str, fields: &[(Value, usize)]) -> Bus {
        let net = self.net(name, fields.iter().map(|(_, bits)| bits).sum(), false, Kind::Local);
        let mut low = 0;
        for &(value, bits) in fields {
            self.assign_bits(net, low, value, bits);
            low += bits;
        }
        Bus { net, stage: 0, ready: 0.0 }
    }

    /// Undoes [`Self::join`].
    pub fn split(&mut self, name: &str, bus: Bus, spans: &[Span]) -> Vec<Value> {
        let lows = spans.iter().scan(0, |low, span| Some(std::mem::replace(low, *low + span.bits())));
        lows.zip(spans).map(|(low, &span)| self.field(name, bus, low, span)).collect()
    }

    /// The value modulo the width of `span`, for one that is known to lie there whenever it matters.
    pub fn narrow(&mut self, name: &str, value: Value, span: Span) -> Value {
        match value.net {
            _ if span.union(value.span) == span => value,
            _ if span.low == span.high => Value::constant(span.low),
            None => Value::constant(span.low + (value.span.low - span.low).rem_euclid(1 << span.bits())),
            Some(_) if (span.bits(), span.signed()) == (value.span.bits(), value.span.signed()) => {
                Value { span, ..value }
            }
            Some(_) => {
                let (net, narrowed) = self.result(name, span, &[value], 0.0);
                self.assign_bits(net, 0, value, span.bits());
                narrowed
            }
        }
    }

    /// For a value that is known to lie in `span` too.
    pub fn within(&mut self, name: &str, value: Value, span: Span) -> Value {
        let [low, high] = [value.span.low, value.span.high].map(|end| end.clamp(span.low, span.high));
        self.narrow(name, value, Span::new(low, high))
    }

    pub fn low_bits(&mut self, name: &str, value: Value, bits: u32) -> Value {
        self.narrow(name, value, Span::new(0, (1 << bits) - 1))
    }

    /// Rounds down.
    pub fn shift_right(&mut self, name: &str, value: Value, by: u32) -> Value {
        let Some(net) = value.net.filter(|_| by > 0) else {
            return if by == 0 { value } else { Value::constant(value.span.low >> by) };
        };
        self.shared("shift right", [value, Value::constant(by.into())], |m| {
            let bus = Bus { net, stage: value.stage, ready: value.ready };
            m.field(
                name,
                bus,
                (by as usize).min(value.span.bits() - 1),
                Span::new(value.span.low >> by, value.span.high >> by),
            )
        })
    }

    /// `high * 2^bits + low`, for a `low` that has no more bits than that.
    pub fn append(&mut self, name: &str, high: Value, low: Value, bits: u32) -> Value {
        let span = Span::new((high.span.low << bits) + low.span.low, (high.span.high << bits) + low.span.high);
        match high.known() {
            _ if bits == 0 => high,
            _ if span.low == span.high => Value::constant(span.low),
            Some(0) => low,
            _ => self.shared("append", [high, low, Value::constant(bits.into())], |m| {
                let parts = m.aligned(&[high, low], 0.0);
                let (net, joined) = m.result(name, span, &parts, 0.0);
                m.assign_bits(net, 0, parts[1], bits as usize);
                m.assign_bits(net, bits as usize, parts[0], span.bits() - bits as usize);
                joined
            }),
        }
    }

    /// With these bits, the lowest first.
    pub fn number_of(&mut self, name: &str, flags: &[Value]) -> Value {
        let flags = self.aligned(flags, 0.0);
        let (net, number) = self.result(name, Span::of_width(flags.len(), false), &flags, 0.0);
        flags.into_iter().enumerate().for_each(|(place, flag)| self.assign_bits(net, place, flag, 1));
        number
    }

    pub fn shift_left(&mut self, name: &str, value: Value, by: u32) -> Value {
        self.append(name, value, Value::ZERO, by)
    }
}
