//! The systolic design's invariants:
//!
//! - The engine, its bus and the batch are of sizes that can be built, and the regions fit 32-bit addresses.
//! - Each port's elements lie inside its part of a frame, and the host has an encoder or decoder of that size for it.
//! - Every command and instruction is a known one, and serves a layer. The last command ends the program.
//! - An instruction asks only for what its engine can do, and the words that a step reads or writes lie in different ways.
//! - A command stays inside its region and its memory on the chip, and stores only to the output and work regions, or
//!   over the commands that follow it.
//! - A command waits only for instructions that were issued before it, and the end waits for all.

use super::design::{Design, MOST_BATCH, MOST_BYTES, Port};
use super::engine::{Engine, TABLE_ENTRIES};
use super::image::{Entry, entries};
use super::isa::{Instruction, LONGEST_HISTORY, Mode, Operand, Operation, Packing, Region, Transfer};
use crate::Violation;
use crate::invariant::{Check, holds};
use crate::ir::host::Host;
use crate::ir::index_map::{FILL, IndexMap};
use crate::target::bus::Bus;

impl Design {
    pub fn verify(&self) -> Result<(), Violation> {
        self.check_frames().map_err(Violation::of("the systolic design"))?;
        let at = |place: String, layers: &[usize], index: usize, invariant| {
            let layer = layers.get(index).map(|&layer| self.layers[layer].name.clone());
            let place = layer.iter().fold(place, |place, layer| format!("{place} of layer {layer:?}"));
            Violation { place, node: layer, invariant }
        };
        let mut issued = 0;
        let mut last = None;
        for (index, entry) in entries(&self.image, &self.engine).enumerate() {
            let checked = self.check_command(&entry, index, issued);
            checked.map_err(|invariant| at(format!("command {index}"), &self.command_layers, index, invariant))?;
            for instruction in &entry.instructions {
                let checked = check_instruction(instruction, &self.engine);
                checked.map_err(|invariant| {
                    at(format!("instruction {issued}"), &self.instruction_layers, issued, invariant)
                })?;
                issued += 1;
            }
            last = Some((index + 1, entry.command.transfer));
        }
        let complete =
            last == Some((self.command_layers.len(), Transfer::End as i64)) && issued == self.instruction_layers.len();
        holds(complete, "it ends after as many commands and instructions as its layers have")
            .map_err(Violation::of("the systolic program"))
    }

    /// All but the program.
    fn check_frames(&self) -> Check {
        let fits = |port: &Port, order: &IndexMap, frame: usize| {
            let inside = |address: u32| address == FILL || address as usize + port.element_bytes <= port.bytes;
            [1, 2, 8].contains(&port.element_bytes)
                && port.offset.saturating_add(port.bytes) <= frame
                && port.addresses.count() == order.count()
                && port.addresses.sources().into_iter().all(inside)
        };
        let Host { encoders, decoders, .. } = &self.host;
        holds(self.engine.is_well_formed(), "the engine's sizes can be built")?;
        let bus = Bus::BANDWIDTHS.contains(&self.bus.bytes_per_cycle) && Bus::LATENCIES.contains(&self.bus.latency);
        holds(bus && (1..=MOST_BATCH).contains(&self.batch), "the bus and the batch are within their limits")?;
        let frames =
            [self.input_bytes, self.output_bytes].iter().all(|bytes| (1..=MOST_BYTES / self.batch).contains(bytes));
        holds(frames && self.work_bytes <= MOST_BYTES, "the regions fit the port's addresses")?;
        let hosted =
            self.host.is_well_formed() && self.inputs.len() == encoders.len() && self.outputs.len() == decoders.len();
        holds(hosted, "the host has an encoder or a decoder for each port")?;
        let inputs = self.inputs.iter().zip(encoders).all(|(port, own)| fits(port, &own.order, self.input_bytes));
        let outputs = self.outputs.iter().zip(decoders).all(|(port, own)| fits(port, &own.order, self.output_bytes));
        holds(inputs && outputs, "each port's elements lie inside its part of a frame")?;
        let mut served = self.command_layers.iter().chain(&self.instruction_layers);
        holds(served.all(|&layer| layer < self.layers.len()), "every command and instruction serves a layer")
    }

    fn check_command(&self, Entry { command, .. }: &Entry, index: usize, issued: usize) -> Check {
        const KNOWN: &str = "every command is a known one";
        let engine = &self.engine;
        let word = engine.word_bytes();
        let transfer = Transfer::of(command.transfer).ok_or(KNOWN)?;
        let region = Region::of(command.region).ok_or(KNOWN)?;
        Packing::of(command.packing).ok_or(KNOWN)?;
        holds(command.wait as usize <= issued, "a command waits only for instructions that were issued before it")?;
        if transfer == Transfer::End {
            return holds(command.wait as usize == issued, "the end waits for every instruction");
        }
        let external = command.external_words();
        holds(external.end * word <= self.region_bytes()[region as usize], "a command stays inside its region")?;
        let allowed = match transfer {
            Transfer::Load => true,
            Transfer::Store if command.rewrites_commands() => {
                let [first, end] = [index + 1, self.command_layers.len()].map(|own| own * engine.command_words());
                external.start == first && external.end < end && external.len().is_multiple_of(engine.command_words())
            }
            Transfer::Store => matches!(region, Region::Output | Region::Work),
            _ => region == Region::Program,
        };
        holds(
            allowed,
            "stores go to the output or work region, and weights, tables and instructions come from the program's",
        )?;
        let own = command.chip_words();
        let inside = match transfer {
            Transfer::Load | Transfer::Store => own.end * word <= engine.scratchpad_bytes(),
            // The weight memory is a ring.
            Transfer::Weights => own.start.max(own.len() - 1) < engine.weight_tiles * engine.tile_words(),
            Transfer::Table => own.end <= engine.table_slots() * TABLE_ENTRIES,
            _ => {
                return holds(
                    external.len().is_multiple_of(engine.instruction_words()),
                    "instructions are issued whole",
                );
            }
        };
        holds(inside, "a command stays inside its memory on the chip")
    }
}

fn check_instruction(instruction: &Instruction, engine: &Engine) -> Check {
    let known = Mode::of(instruction.mode).is_some()
        && Operation::of(instruction.operation).is_some()
        && Operand::of(instruction.operand).is_some();
    holds(known, "every instruction is a known one")?;
    let has_mode = match Mode::of(instruction.mode) {
        Some(Mode::Chain | Mode::Strip) => !engine.gathers(),
        Some(Mode::Taps | Mode::Stage) => engine.gathers(),
        Some(Mode::Sparse) => engine.sparse,
        _ => true,
    };
    let is_wide = instruction.wide | instruction.upper_terms | instruction.lowering_terms != 0;
    let can = has_mode && (engine.wide || !is_wide) && instruction.history as usize <= LONGEST_HISTORY;
    holds(can, "an instruction asks only for what its engine can do")?;
    let is_twin = engine.twin && instruction.pairs == 1;
    let apart = (instruction.last_gathered as usize) < engine.ways_apart(instruction.gather as usize)
        && (!is_twin || engine.ways_apart(instruction.target_steps[0] as usize) > 1);
    holds(apart, "the words that a step reads or writes lie in different ways")
}
