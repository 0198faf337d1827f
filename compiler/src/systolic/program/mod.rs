//! Turns a schedule into commands and instructions, as if they ran one after the other. [`order`] lets them overlap.

mod lookup;
mod order;
mod passes;
mod ring;
mod walks;

pub use order::Written;

use super::Engine;
use super::isa::{Instruction, Operand, Operation, Region};
use super::network::{BufferId, Layer, Location, Network, Place, RowCode, SPILL_BYTES, Work};
use super::schedule::{Band, Options, Role, Schedule, Segment};
use crate::{Context, Result};
use order::Order;
use ring::Ring;
use std::ops::Range;

struct Writer<'a> {
    network: &'a Network,
    engine: &'a Engine,
    schedule: &'a Schedule,
    options: Options,
    order: Order<'a>,
    weights: Ring,
    tables: Ring,
    /// For each of the schedule's parked weights: what is still to load, in the image and in the scratchpad.
    unloaded: Vec<[usize; 2]>,
}

/// One band of a segment, which is the `turn`-th.
#[derive(Clone, Copy)]
struct Stop<'a> {
    index: usize,
    segment: &'a Segment,
    band: &'a Band,
    turn: usize,
}

/// The part of a buffer that is in the scratchpad.
struct Held {
    /// Where the buffer would start if all of it were there.
    origin: i64,
    pitch: usize,
}

impl Held {
    fn bytes(&self, pixels: &Range<usize>) -> Range<usize> {
        let at = |pixel: usize| (self.origin + (pixel * self.pitch) as i64) as usize;
        at(pixels.start)..at(pixels.end)
    }
}

pub fn write(network: &Network, engine: &Engine, schedule: &Schedule, options: Options) -> Result<Written> {
    let order = Order::new(engine);
    let weights = Ring::new(engine.weight_tiles);
    let tables = Ring::new(engine.table_slots());
    let mut writer = Writer { network, engine, schedule, options, order, weights, tables, unloaded: Vec::new() };
    writer.unloaded = schedule.parked.iter().map(|parked| [writer.intern_parked(parked), parked.address]).collect();
    for (index, segment) in schedule.segments.iter().enumerate() {
        for (turn, band) in segment.bands.iter().enumerate() {
            writer.band(Stop { index, segment, band, turn })?;
        }
    }
    writer.order.finish()
}

impl Writer<'_> {
    fn held(&self, Stop { segment, band, turn, .. }: Stop, buffer: BufferId, frame: usize) -> Held {
        let index = segment.slot(buffer);
        let pitch = self.network.buffers[buffer].pitch;
        let slot = &segment.slots[index];
        let first = if slot.role == Role::Resident { 0 } else { band.pixels[index].start };
        let start = slot.address + (turn % slot.turns * slot.frames + frame % slot.frames) * slot.frame_bytes;
        Held { origin: start as i64 - (first * pitch) as i64, pitch }
    }

    fn external(&mut self, buffer: BufferId, frame: usize, pixel: usize) -> (Region, usize) {
        let own = &self.network.buffers[buffer];
        let (region, start) = match &own.location {
            Location::Free => (Region::Work, self.schedule.work[&buffer] + frame * own.bytes()),
            Location::Input(offset) => (Region::Input, offset + frame * self.network.input_bytes),
            Location::Output(offset) => (Region::Output, offset + frame * self.network.output_bytes),
            Location::Constant(bytes) => (Region::Program, self.order.intern(bytes)),
        };
        (region, start + pixel * own.pitch)
    }

    fn band(&mut self, stop @ Stop { segment, band, turn, .. }: Stop) -> Result<()> {
        let mut loaded = Vec::new();
        for (index, rows) in segment.layers.clone().zip(&band.rows) {
            let layer = &self.network.layers[index];
            self.order.layer = index;
            for buffer in layer.inputs.iter().map(|input| input.buffer) {
                let slot = &segment.slots[segment.slot(buffer)];
                let pixels = &band.pixels[segment.slot(buffer)];
                if slot.role == Role::Loaded && (turn == 0 || slot.turns > 1) && !loaded.contains(&buffer) {
                    loaded.push(buffer);
                    for frame in 0..slot.frames {
                        let from = self.external(buffer, frame, pixels.start);
                        self.order.load(from, self.held(stop, buffer, frame).bytes(pixels));
                    }
                }
            }
            match &layer.work {
                Work::Passes(passes) if passes.has_walks() => self.walks(stop, layer, passes, rows),
                Work::Lookup(table) => self.look_up(stop, layer, table, rows),
                Work::Passes(passes) => self.passes(stop, index, passes, rows),
                Work::Scalar(code) => self.scalar(stop, layer, code, rows),
            }
            .in_node(&layer.name)?;
            self.load_parked(stop, index);
        }
        for slot in segment.slots.iter().filter(|slot| slot.role == Role::Stored) {
            for frame in 0..slot.frames {
                let to = self.external(slot.buffer, frame, band.own.start);
                self.order.store(self.held(stop, slot.buffer, frame).bytes(&band.own), to);
            }
        }
        Ok(())
    }

    /// A segment's share of each parked layer's weights, spread evenly over its layers and bands.
    fn load_parked(&mut self, Stop { index, segment, turn, .. }: Stop, layer: usize) {
        let word = self.engine.word_bytes();
        for (parked, [from, to]) in self.schedule.parked.iter().zip(&mut self.unloaded) {
            let Some((_, bytes)) = parked.loads.iter().find(|(own, _)| *own == index) else { continue };
            let layers = segment.layers.start..segment.layers.end.min(parked.layer);
            if !layers.contains(&layer) {
                continue;
            }
            let (share, shares) = (turn * layers.len() + layer - layers.start, segment.bands.len() * layers.len());
            let [before, after] = [share, share + 1].map(|share| bytes / word * share / shares * word);
            if after > before {
                self.order.layer = parked.layer;
                self.order.load((Region::Program, *from + before), *to + before..*to + after);
            }
            if share + 1 == shares {
                (*from, *to) = (*from + bytes, *to + bytes);
            }
        }
        self.order.layer = layer;
    }

    fn scalar(&mut self, stop: Stop, layer: &Layer, code: &[RowCode], rows: &Range<usize>) -> Result<()> {
        for (frame, row) in itertools::iproduct!(0..self.options.batch, rows.clone()) {
            for &(instruction, place) in &code[row] {
                let own = |buffer: BufferId, pixels: Range<usize>| {
                    let held = self.held(stop, buffer, frame);
                    (held.origin, held.bytes(&pixels))
                };
                let (origin, bytes) = match place {
                    _ if instruction.operand == Operand::Immediate as i64 => (0, 0..0),
                    Place::Input(index) => {
                        own(layer.inputs[index].buffer, self.network.reach(&layer.inputs[index], &(row..row + 1)))
                    }
                    Place::Output => own(layer.output, self.network.written(layer, &(row..row + 1))),
                    Place::Spill => {
                        (self.schedule.spill as i64, self.schedule.spill..self.schedule.spill + SPILL_BYTES)
                    }
                };
                let placed = Instruction { source: instruction.source + origin, ..instruction };
                let (reads, writes) =
                    if instruction.operation == Operation::Store as i64 { (0..0, bytes) } else { (bytes, 0..0) };
                self.order.run(&placed, vec![reads], writes)?;
            }
        }
        Ok(())
    }
}
