//! Estimates a module's resources by synthesizing it roughly.
//!
//! [`lower`] turns the signals into single bits, with constants folded and repeats shared. What no output depends on is
//! dropped, [`cover`] fits the gates into LUTs, and what is left is counted. The rules are those of Yosys 0.69.

mod cover;
mod lower;
mod netlist;

use super::module::{Definition, Module};
use hwgen_compiler::target::{Family, Memory, Resources};
use netlist::{Cell, Netlist};

/// Registers in a row that become one LUT, at the least and at the most.
const SHIFT_REGISTER: [u64; 2] = [3, 32];

/// Yosys's LUTs for each one of the cover's four kinds, and for each that a memory's shape calls for. It maps for speed,
/// and the cover for area. Fitted to the designs of `cargo bench --bench estimates -- fitted`.
fn lut_weights(family: Family) -> [f64; 5] {
    match family {
        Family::Series7 | Family::UltrascalePlus => [1.05, 1.0, 0.8, 1.3, 1.0],
        Family::Ecp5 => [1.05, 0.65, 1.0, 1.4, 1.15],
        Family::Gw1n | Family::Gw2a => [1.0, 1.1, 1.1, 1.1, 1.0],
        Family::Ice40 => [0.25, 1.45, 0.75, 1.0, 0.75],
    }
}

/// The same for the engines. Most of their full LUTs are choices between registers, which there is no need to split.
fn shallow_lut_weights(family: Family) -> [f64; 5] {
    let [chains, tables, small, full, memories] = lut_weights(family);
    [chains, tables, small, if family.lut_inputs() == 6 { 1.0 } else { full }, memories]
}

impl Module {
    /// Estimated resources, and the memories.
    pub fn footprint(&self) -> (Resources, Vec<Memory>) {
        self.weighed(lut_weights(self.technology.family))
    }

    /// The same for a module of the systolic or the training engine.
    pub fn shallow_footprint(&self) -> (Resources, Vec<Memory>) {
        self.weighed(shallow_lut_weights(self.technology.family))
    }

    fn weighed(&self, weights: [f64; 5]) -> (Resources, Vec<Memory>) {
        let live = self.live();
        let family = self.technology.family;
        let netlist = lower::lower(self, &live);
        let readers = netlist.reader_counts();
        let cells = || netlist.cells().filter(|&(id, _)| readers[id] > 0).map(|(_, cell)| cell);
        let tables = self.nets.iter().zip(&live).filter(|(_, live)| **live).filter_map(|(net, _)| net.memory);
        let leaves = self.live_children(&live).filter_map(|child| match child.definition {
            Definition::Leaf(leaf) => Some(&self.leaves[leaf]),
            _ => None,
        });
        let leaves: Vec<_> = leaves.collect();
        let memories: Vec<Memory> = tables.chain(leaves.iter().map(|leaf| leaf.memory)).collect();

        let (ff, shifters) = registers(&netlist, &readers, family);
        let covered = cover::cover(&netlist, &readers, family.lut_inputs() as usize);
        let chains = if family.lut_inputs() < 6 { cells().filter(|cell| *cell == Cell::Carry).count() } else { 0 };
        let in_memories: u64 =
            leaves.iter().filter(|leaf| !leaf.is_covered(family)).map(|leaf| leaf.memory.luts()).sum();
        let logic: f64 =
            covered.into_iter().chain([in_memories]).zip(weights).map(|(luts, weight)| luts as f64 * weight).sum();
        let resources = Resources {
            lut: logic as u64 + chains as u64 + shifters,
            ff: ff + leaves.iter().map(|leaf| leaf.stored_in_registers(family)).sum::<u64>(),
            dsp: cells().filter(|cell| *cell == Cell::Multiplier).count() as u64,
            bram18: memories.iter().map(Memory::blocks).sum(),
            uram: memories.iter().map(Memory::urams).sum(),
            on_chip_bits: memories.iter().map(Memory::bits).sum(),
        };
        (resources, memories)
    }
}

/// Flip-flops, and the LUTs that stand in for rows of them.
fn registers(netlist: &Netlist, readers: &[u32], family: Family) -> (u64, u64) {
    let flops = || netlist.cells().filter(|&(id, cell)| readers[id] > 0 && cell == Cell::Flop).map(|(id, _)| id);
    let all = flops().count() as u64;
    if family.lut_inputs() < 6 {
        return (all, 0);
    }
    let before = |id: usize| {
        let [data, enable] = netlist.plain_flop(id)?;
        let alike = netlist.plain_flop(data.cell()).is_some_and(|[_, other]| other == enable);
        (alike && readers[data.cell()] == 1 && !data.is_inverted()).then_some(data.cell())
    };
    let mut continued = vec![false; readers.len()];
    flops().filter_map(before).for_each(|id| continued[id] = true);
    let rows = flops().filter(|&id| !continued[id]).map(|last| std::iter::successors(Some(last), |&id| before(id)));
    let long = rows.map(|row| row.count() as u64).filter(|&length| length >= SHIFT_REGISTER[0]);
    long.fold((all, 0), |(ff, luts), length| (ff - length, luts + length.div_ceil(SHIFT_REGISTER[1])))
}

#[cfg(test)]
mod tests {
    use crate::builder::{Library, Module, Span, Value};
    use hwgen_compiler::target::Family;
    use hwgen_compiler::target::Technology;

    /// LUTs, flip-flops and DSPs of a function of two bytes.
    fn cost(build: fn(&mut Module, Value, Value) -> Value) -> [u64; 3] {
        let mut m = Module::new("test", "test", "", Technology::new(Family::Series7, 1.0));
        let [a, b] = ["a", "b"].map(|name| m.input(name, Span::below(256)));
        let result = m.pipelined(Value::ONE, |m| build(m, a, b));
        m.output("result", result, result.span.bits());
        let (used, _) = m.footprint();
        [used.lut, used.ff, used.dsp]
    }

    #[test]
    fn only_bits_that_vary_and_are_read_cost_anything() {
        assert_eq!(cost(|m, a, b| m.add("sum", a, b)), [8, 0, 0]);
        let low_bits = cost(|m, a, b| {
            let sum = m.add("sum", a, b);
            let shifted = m.shift_left("shifted", sum, 5);
            let held = m.at(shifted, 1);
            m.low_bits("low", held, 9)
        });
        assert_eq!(low_bits, [4, 4, 0]);
    }

    #[test]
    fn logic_that_only_another_module_reads_is_counted() {
        let passed_on = cost(|m, a, b| {
            let sum = m.add("sum", a, b);
            Library::default().instance(m, ("inner", ""), [("sum", &[sum][..])], |_, [sum]| vec![("same".into(), sum)])
                [0][0]
        });
        assert_eq!(passed_on, [8, 0, 0]);
    }

    #[test]
    fn registers_move_into_shift_registers_and_dsp_blocks() {
        assert_eq!(cost(|m, a, _| m.at(a, 2)), [0, 16, 0]);
        assert_eq!(cost(|m, a, _| m.at(a, 5)), [8, 0, 0]);
        let accumulated = cost(|m, a, b| {
            let [a, b] = [a, b].map(|factor| m.at(factor, 1));
            let product = m.multiply("product", a, b);
            let product = m.at(product, 2);
            let sum = m.add("sum", product, Value::constant(77));
            m.at(sum, 3)
        });
        assert_eq!(accumulated, [0, 0, 1]);
    }
}
