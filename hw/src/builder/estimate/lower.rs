//! Turns a module's signals into one-bit cells.

use super::netlist::{Bit, Cell, Netlist};
use crate::builder::function::{Function, Gate};
use crate::builder::leaf::Leaf;
use crate::builder::module::{Child, Definition, Kind, Module, RESET_NET};
use crate::builder::value::{NetId, Value};
use hwgen_compiler::target::Family;
use itertools::Itertools;

struct Lowerer<'a> {
    m: &'a Module,
    family: Family,
    netlist: Netlist,
    /// Each net's bits. Those of a net that is read before its turn stand in for them until then.
    bits: Vec<Vec<Bit>>,
    /// The reader of each net that has exactly one.
    only_reader: Vec<Option<NetId>>,
    /// The adders, and the inputs of the registers, that move into a DSP block.
    in_dsp: Vec<bool>,
}

pub fn lower(m: &Module, live: &[bool]) -> Netlist {
    let nets = || (0..m.nets.len()).filter(|&net| live[net]);
    let mut readers = vec![(0, 0); m.nets.len()];
    for (reader, net) in nets().flat_map(|net| m.nets[net].function.operands().into_iter().map(move |read| (net, read)))
    {
        readers[net] = (readers[net].0 + 1, reader);
    }
    let mut lowerer = Lowerer {
        m,
        family: m.technology.family,
        netlist: Netlist::new(),
        bits: vec![Vec::new(); m.nets.len()],
        only_reader: readers.into_iter().map(|(count, reader)| (count == 1).then_some(reader)).collect(),
        in_dsp: vec![false; m.nets.len()],
    };
    nets().for_each(|net| lowerer.follow_product(net));
    for net in nets() {
        let made = lowerer.net(net);
        let earlier = std::mem::replace(&mut lowerer.bits[net], made.clone());
        earlier.into_iter().zip(made).for_each(|(later, made)| lowerer.netlist.settle(later, made));
    }
    let outputs = nets().filter(|&net| m.nets[net].kind == Kind::Output).flat_map(|net| &lowerer.bits[net]);
    let outputs = outputs.copied().collect_vec();
    lowerer.netlist.finish(&outputs);
    lowerer.netlist
}

impl Lowerer<'_> {
    /// A block takes in the register behind its multiplier, an adder, and the register behind that.
    fn follow_product(&mut self, mut net: NetId) {
        if !matches!(self.m.nets[net].function, Function::Multiply(_)) || self.family.dsp_input_registers() == 0 {
            return;
        }
        let mut registers = 0;
        let mut added = false;
        while let Some(reader) = self.only_reader[net].filter(|_| registers < 2) {
            net = match (&self.m.nets[reader].function, self.m.nets[reader].kind) {
                (Function::Wires(wires), Kind::Local) if wires.len() == 1 && wires[0].low == 0 => reader,
                (&Function::Add(operands), _) if !added => {
                    self.follow_restart(reader, operands);
                    registers = 1;
                    added = true;
                    self.in_dsp[reader] = true;
                    reader
                }
                (Function::Next(..), Kind::ChildInput(register)) => {
                    registers += 1;
                    self.in_dsp[reader] = true;
                    self.m.children[register].pins[1].1
                }
                _ => return,
            };
        }
    }

    /// The block also takes in the choice between its own sum and zero, where signs are not extended by hand.
    fn follow_restart(&mut self, adder: NetId, operands: [Value; 2]) {
        let nets = &self.m.nets;
        let register = self.only_reader[adder].and_then(|next| match nets[next].kind {
            Kind::ChildInput(register) => Some(self.m.children[register].pins[1].1),
            _ => None,
        });
        for net in operands.iter().filter_map(|operand| operand.net).filter(|_| nets[adder].extends_signs) {
            if let Function::Mux([_, then, otherwise]) = nets[net].function {
                self.in_dsp[net] = then.known() == Some(0) && otherwise.net.is_some() && otherwise.net == register;
            }
        }
    }

    fn of_net(&mut self, net: NetId) -> &[Bit] {
        if self.bits[net].is_empty() {
            self.bits[net] = (0..self.m.nets[net].width).map(|_| self.netlist.later()).collect();
        }
        &self.bits[net]
    }

    fn bit(&mut self, value: Value, index: usize) -> Bit {
        let Some(net) = value.net else { return Bit::constant(value.span.low >> index.min(127) & 1 == 1) };
        let bits = self.of_net(net);
        bits.get(index).copied().unwrap_or(if value.span.signed() { bits[bits.len() - 1] } else { Bit::ZERO })
    }

    fn word(&mut self, value: Value, width: usize) -> Vec<Bit> {
        (0..width).map(|index| self.bit(value, index)).collect()
    }

    /// A cell that reads the inputs, and the outputs that stand for it.
    fn block(&mut self, cell: Cell, inputs: &[Bit], width: usize) -> Vec<Bit> {
        let block = self.netlist.fresh(cell, inputs);
        (0..width).map(|_| self.netlist.fresh(Cell::Hard, &[block])).collect()
    }

    fn net(&mut self, net: NetId) -> Vec<Bit> {
        let m = self.m;
        let width = self.m.nets[net].width;
        match (m.nets[net].kind, &m.nets[net].function) {
            (Kind::Input, _) => self.block(Cell::Hard, &[], width),
            (Kind::ChildOutput(child), _) => self.child(&m.children[child], width),
            (_, Function::Wires(wires)) => {
                let bits = wires.iter().flat_map(|wire| (0..wire.width).map(|index| (wire.source, wire.low + index)));
                bits.map(|(source, index)| self.bit(source, index)).pad_using(width, |_| Bit::ZERO).collect()
            }
            (_, Function::Add(pair)) if self.in_dsp[net] => {
                let inputs = pair.map(|operand| self.word(operand, width)).concat();
                self.block(Cell::Hard, &inputs, width)
            }
            (_, &Function::Mux([flag, ..])) if self.in_dsp[net] => {
                let inputs = [self.bit(flag, 0)];
                self.block(Cell::Hard, &inputs, width)
            }
            // The carry chain passes on its first operand, which for a sum is the narrower.
            (_, &Function::Add([a, b])) if b.span.bits() < a.span.bits() => self.adder([b, a], false, width),
            (_, &Function::Add(pair)) => self.adder(pair, false, width),
            (_, &Function::Subtract(pair)) => self.adder(pair, true, width),
            (_, Function::Multiply(pair)) => {
                let inputs = pair.map(|factor| self.before_dsp_registers(factor)).concat();
                self.block(Cell::Multiplier, &inputs, width)
            }
            (_, &Function::Less(pair)) => vec![self.less(pair, net)],
            (_, &Function::Equal([a, b])) => {
                let [a, b] = [a, b].map(|operand| self.word(operand, a.span.union(b.span).bits()));
                let alike = a.into_iter().zip(b).map(|(a, b)| !self.netlist.xor(a, b)).collect_vec();
                vec![self.gate(Gate::And, alike)]
            }
            (_, &Function::Not(flag)) => vec![!self.bit(flag, 0)],
            (_, Function::Gate(gate, values)) => self.each_bit(width, |this, index| {
                let bits = values.iter().map(|&value| this.bit(value, index)).collect();
                this.gate(*gate, bits)
            }),
            (_, &Function::Mux([flag, then, otherwise])) => self.each_bit(width, |this, index| {
                let flag = this.bit(flag, 0);
                let then = this.bit(then, index);
                let otherwise = this.bit(otherwise, index);
                this.netlist.mux(flag, then, otherwise)
            }),
            (_, Function::Select([index, default], listed)) => {
                let index = self.word(*index, index.span.bits());
                self.each_bit(width, |this, place| {
                    let rows = listed.iter().map(|&(row, value)| (row, this.bit(value, place))).collect_vec();
                    let default = this.bit(*default, place);
                    this.choose(&index, &rows, default)
                })
            }
            (_, Function::Next(..)) => Vec::new(),
        }
    }

    fn each_bit(&mut self, width: usize, make: impl Fn(&mut Self, usize) -> Bit) -> Vec<Bit> {
        (0..width).map(|index| make(self, index)).collect()
    }

    fn gate(&mut self, gate: Gate, bits: Vec<Bit>) -> Bit {
        let combined = bits.into_iter().tree_reduce(|a, b| match gate {
            Gate::And => self.netlist.and(a, b),
            Gate::Or => self.netlist.or(a, b),
            Gate::Xor => self.netlist.xor(a, b),
        });
        combined.unwrap_or(Bit::ZERO)
    }

    fn adder(&mut self, operands: [Value; 2], subtracts: bool, width: usize) -> Vec<Bit> {
        let [a, b] = operands.map(|operand| self.word(operand, width));
        let mut carry = Bit::constant(subtracts);
        let netlist = &mut self.netlist;
        let sums = a.into_iter().zip(b).map(|(a, own)| {
            let b = own.inverted_if(subtracts);
            let differ = netlist.xor(a, b);
            if width <= 2 || carry.is_constant() && (a == carry || b == carry) {
                let sum = netlist.xor(differ, carry);
                carry = netlist.mux(differ, carry, a);
                return sum;
            }
            let inputs = match self.family {
                Family::Series7 | Family::UltrascalePlus => [differ, a, carry],
                Family::Ecp5 | Family::Gw1n | Family::Gw2a => [a, own, carry],
                Family::Ice40 => [a, b, carry],
            };
            carry = netlist.shared(Cell::Carry, &inputs);
            carry
        });
        sums.collect()
    }

    /// Each LUT's worth of bits says whether it is less and whether it is equal, and a carry chain joins those.
    fn less(&mut self, [a, b]: [Value; 2], net: NetId) -> Bit {
        let bits = a.span.union(b.span).bits();
        let size = self.family.lut_inputs() as usize;
        let pairs = self.word(a, bits).into_iter().interleave(self.word(b, bits));
        let varying = pairs.filter(|bit| !bit.is_constant()).collect_vec();
        if varying.len() <= size {
            return self.netlist.fresh(Cell::Opaque(net as u64), &varying);
        }
        if size < 6 {
            return self.adder([a, b], true, bits + 1)[bits];
        }
        varying.chunks(size).fold(Bit::ZERO, |carry, chunk| {
            let [less, equal] = [0, 1].map(|which| self.netlist.fresh(Cell::Opaque(which), chunk));
            self.netlist.fresh(Cell::Carry, &[less, equal, carry])
        })
    }

    /// The bit listed for the index. `rows` rise, and agree in their bits above those of the index.
    fn choose(&mut self, index: &[Bit], rows: &[(usize, Bit)], default: Bit) -> Bit {
        if rows.iter().all(|&(_, bit)| bit == default) {
            return default;
        }
        let Some((&top, lower)) = index.split_last() else { return rows[0].1 };
        let constant = default.is_constant() && rows.iter().all(|(_, bit)| bit.is_constant());
        if constant && index.len() <= self.family.lut_inputs() as usize {
            let others = rows.iter().filter(|&&(_, bit)| bit != default);
            let flipped = others.fold(0, |truth, (row, _)| truth | 1 << (row % (1 << index.len())));
            return self.netlist.table(if default == Bit::ONE { !flipped } else { flipped }, index);
        }
        let (clear, set) = rows.split_at(rows.partition_point(|(row, _)| row >> lower.len() & 1 == 0));
        let [then, otherwise] = [set, clear].map(|rows| self.choose(lower, rows, default));
        self.netlist.mux(top, then, otherwise)
    }

    /// A factor as it is before the registers that a DSP block has at its inputs.
    fn before_dsp_registers(&mut self, factor: Value) -> Vec<Bit> {
        let mut bits = self.word(factor, factor.span.bits());
        for _ in 0..self.family.dsp_input_registers() {
            let earlier = bits.iter().map(|&bit| {
                let flop = self.netlist.plain_flop(bit.cell()).filter(|_| !bit.is_inverted());
                flop.map(|[data, _]| data).or(bit.is_constant().then_some(bit))
            });
            bits = earlier.collect::<Option<_>>().unwrap_or(bits);
        }
        bits
    }

    fn child(&mut self, child: &Child, width: usize) -> Vec<Bit> {
        let m = self.m;
        match (&child.definition, &m.nets[child.pins[0].1].function) {
            (Definition::Register, &Function::Next([enable, next], resets)) => {
                let enable = self.bit(enable, 0);
                if self.in_dsp[child.pins[0].1] {
                    let inputs = [self.word(next, width), vec![enable]].concat();
                    return self.block(Cell::Hard, &inputs, width);
                }
                self.register(enable, next, resets, width)
            }
            (&Definition::Leaf(leaf), _) => self.memory(child, &m.leaves[leaf], width),
            // Another module is estimated on its own, but what feeds it is this one's.
            _ => {
                let inputs = self.input_pins(child).concat();
                self.block(Cell::Hard, &inputs, width)
            }
        }
    }

    /// Multiplexers that load a constant become the flip-flops' own reset.
    fn register(&mut self, enable: Bit, mut next: Value, resets: bool, width: usize) -> Vec<Bit> {
        let mut reset = if resets { !self.of_net(RESET_NET)[0] } else { Bit::ZERO };
        while let Some(net) = next.net.filter(|&net| self.only_reader[net].is_some())
            && let Function::Mux([flag, then, otherwise]) = self.m.nets[net].function
            && then.net.is_some() != otherwise.net.is_some()
        {
            let loads = self.bit(flag, 0).inverted_if(then.net.is_some());
            let loads = self.netlist.and(enable, loads);
            reset = self.netlist.or(reset, loads);
            next = if then.net.is_some() { then } else { otherwise };
        }
        self.word(next, width).into_iter().map(|data| self.netlist.flop(data, enable, reset)).collect()
    }

    fn input_pins(&mut self, child: &Child) -> Vec<Vec<Bit>> {
        let pins = child.pins.iter().filter(|(pin, _)| !pin.is_output);
        pins.map(|&(_, net)| self.of_net(net).to_vec()).collect()
    }

    fn memory(&mut self, child: &Child, leaf: &Leaf, width: usize) -> Vec<Bit> {
        let pins = self.input_pins(child);
        let enable = pins[0][0];
        let address = &pins[1];
        let read = if leaf.is_covered(self.family) {
            let planes =
                leaf.columns.iter().flat_map(|(span, column)| (0..span.bits()).map(move |place| (column, place)));
            let plane = |(column, place): (&Vec<i128>, usize)| {
                let rows = column.iter().map(|value| Bit::constant(value >> place & 1 == 1)).enumerate().collect_vec();
                self.choose(address, &rows, Bit::ZERO)
            };
            planes.map(plane).collect()
        } else {
            self.block(Cell::Hard, &pins.concat(), width)
        };
        if leaf.memory.is_block() {
            return read;
        }
        read.into_iter().map(|data| self.netlist.flop(data, enable, Bit::ZERO)).collect()
    }
}
