//! One run of fused layers: its bands, the memory that they need, and what they cost.

use super::planner::Planner;
use crate::systolic::network::{BufferId, Location, Walk, Work};
use itertools::Itertools;
use std::ops::Range;

/// Cycles that one word of traffic is worth, beyond the time that it takes: its energy is that of several busy cycles.
const WORD_PRICE: u64 = 2;
/// Heights of bands that are tried, beside fractions of the whole. Strips like multiples of four.
const HEIGHTS: [usize; 8] = [1, 2, 4, 8, 12, 16, 20, 28];
const FRACTIONS: [usize; 10] = [1, 2, 3, 4, 7, 8, 16, 32, 128, 512];
/// More bands than this would make the program larger than the tensors.
const MOST_BANDS: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Resident,
    /// Only this segment uses it.
    Internal,
    Loaded,
    Stored,
}

/// A buffer as one segment has it in the scratchpad: `[turn, frame, pixel]`.
pub struct Slot {
    pub buffer: BufferId,
    pub role: Role,
    pub frame_bytes: usize,
    pub frames: usize,
    pub turns: usize,
    pub address: usize,
}

pub struct Band {
    /// Of each layer's output.
    pub rows: Vec<Range<usize>>,
    /// Of each slot.
    pub pixels: Vec<Range<usize>>,
    /// The pixels of the last layer's output that no other band gives.
    pub own: Range<usize>,
}

pub struct Segment {
    pub layers: Range<usize>,
    pub slots: Vec<Slot>,
    pub bands: Vec<Band>,
    pub cost: u64,
    /// An estimate of the cycles in which the mover has nothing to do.
    pub idle: u64,
}

impl Slot {
    pub fn bytes(&self) -> usize {
        self.frame_bytes * self.frames * self.turns
    }
}

impl Segment {
    pub fn slot(&self, buffer: BufferId) -> usize {
        self.slots.iter().take_while(|slot| slot.buffer != buffer).count()
    }

    pub fn bytes(&self, role: Role) -> usize {
        self.slots.iter().filter(|slot| slot.role == role).map(Slot::bytes).sum()
    }
}

fn widen(own: &mut Range<usize>, more: Range<usize>) {
    *own = if Range::is_empty(own) { more } else { own.start.min(more.start)..own.end.max(more.end) };
}

impl Planner<'_> {
    /// The cheapest way to run these layers together, if they can be and there is room.
    pub(super) fn segment(&self, layers: Range<usize>, limit: usize, budget: usize) -> Option<Segment> {
        crate::interrupt::check();
        let own = &self.network.layers[layers.clone()];
        let buffers = &self.network.buffers;
        let last = own.last()?;
        let inside = |buffer: BufferId| {
            let within =
                |life: &std::ops::RangeInclusive<usize>| layers.contains(life.start()) && layers.contains(life.end());
            buffers[buffer].location == Location::Free
                && buffer != last.output
                && self.lives[buffer].as_ref().is_some_and(within)
        };
        if own.iter().any(|layer| layer.output != last.output && !inside(layer.output)) {
            return None;
        }
        let resident =
            self.alive_during(layers.clone()).filter(|&buffer| self.may_stay(buffer, limit) && !inside(buffer));
        let budget = budget.checked_sub(resident.map(|buffer| self.whole_bytes(buffer)).sum())?;
        let role = |buffer: BufferId| match buffer {
            _ if inside(buffer) => Role::Internal,
            _ if self.may_stay(buffer, limit) => Role::Resident,
            _ if buffer == last.output => Role::Stored,
            _ => Role::Loaded,
        };
        let used = own.iter().flat_map(|layer| layer.inputs.iter().map(|input| input.buffer).chain([layer.output]));
        let roles = used.unique().map(|buffer| (buffer, role(buffer))).collect_vec();
        let heights = HEIGHTS.into_iter().chain(FRACTIONS.map(|parts| last.rows.div_ceil(parts)));
        let heights =
            heights.filter(|&height| height <= last.rows && last.rows <= MOST_BANDS * height).sorted().rev().dedup();
        let fits = |segment: &Segment| {
            let staged =
                [Role::Loaded, Role::Stored].map(|role| segment.bytes(role).next_multiple_of(self.engine.bank_bytes()));
            staged[0] + staged[1] + segment.bytes(Role::Internal) <= budget
        };
        // Low bands only help by fitting, and by starting sooner.
        let options = heights.map(|height| self.banded(layers.clone(), &roles, height)).filter(fits).take(6);
        options.map(|segment| self.priced(segment)).min_by_key(|segment| segment.cost)
    }

    /// Works back from each band of the last layer to the rows and pixels that it needs.
    fn banded(&self, layers: Range<usize>, roles: &[(BufferId, Role)], height: usize) -> Segment {
        let network = self.network;
        let own = &self.network.layers[layers.clone()];
        let last = &own[own.len() - 1];
        let slot = |buffer| roles.iter().take_while(|(own, _)| *own != buffer).count();
        let band = |first: usize| {
            let given = network.written(last, &(first..first + height));
            let mut wanted = vec![0..0; roles.len()];
            let mut rows = vec![0..0; own.len()];
            let mut pixels = wanted.clone();
            wanted[slot(last.output)] = given.clone();
            for (layer, rows) in own.iter().zip(&mut rows).rev() {
                let output = slot(layer.output);
                let width = network.row_pixels(layer);
                *rows = wanted[output].start / width..wanted[output].end.div_ceil(width).max(1);
                widen(&mut pixels[output], network.written(layer, rows));
                for input in &layer.inputs {
                    widen(&mut wanted[slot(input.buffer)], network.reach(input, rows));
                    widen(&mut pixels[slot(input.buffer)], network.reach(input, rows));
                }
            }
            Band { rows, pixels, own: given }
        };
        let bands = (0..last.rows).step_by(height).map(band).collect_vec();
        let slots = roles.iter().enumerate().map(|(index, &(buffer, role))| {
            let own = &network.buffers[buffer];
            let spans = || bands.iter().map(|band| &band.pixels[index]);
            let pixels = if role == Role::Resident { own.pixels } else { spans().map(Range::len).max().unwrap_or(0) };
            let turns = if matches!(role, Role::Loaded | Role::Stored) && !spans().all_equal() { 2 } else { 1 };
            Slot {
                buffer,
                role,
                frame_bytes: pixels * own.pitch,
                frames: own.copies(self.options.batch),
                turns,
                address: 0,
            }
        });
        Segment { layers, slots: slots.collect(), bands, cost: 0, idle: 0 }
    }

    /// The cycles of one frame, the tiles of its weights, and the bytes of those and of its instructions.
    pub(super) fn work(&self, layer: usize, rows: usize) -> [u64; 3] {
        let engine = self.engine;
        let record = (engine.instruction_words() * engine.word_bytes()) as u64;
        match (&self.network.layers[layer].work, &self.sweeps[layer]) {
            (Work::Passes(passes), _) if passes.has_walks() => {
                let walks = || passes.blocks.iter().flat_map(|block| &block.walks);
                let steps: usize = walks().map(|walk| walk.results.len() * walk.reads.steps()).sum();
                let steps = steps * passes.terms.len() * rows / self.network.layers[layer].rows;
                let tiles = |walk: &Walk| engine.lane_tiles() + walk.weights.len() / engine.tile_bytes();
                // The blocks of a move mostly have the same weights.
                let distinct =
                    if self.network.layers[layer].macs > 0 { usize::MAX } else { passes.blocks[0].walks.len() };
                let cycles = (steps + walks().count() * engine.instruction_cycles()) * passes.digits;
                [
                    cycles as u64,
                    walks().take(distinct).map(tiles).sum::<usize>() as u64,
                    walks().count() as u64 * record,
                ]
            }
            (Work::Lookup(_), _) => {
                let bytes = self.network.buffers[self.network.layers[layer].output].pitch as u64;
                let each = 2 * self.bus.latency + bytes / self.bus.usable(engine.word_bytes());
                [rows as u64 * each + 3 * engine.instruction_cycles() as u64, 0, rows as u64 * bytes]
            }
            (Work::Passes(passes), Some(sweeps)) => {
                let sweep = sweeps.best(rows);
                // Each row of a product has instructions of its own.
                let (turns, rows) = if passes.staged.is_some() { (rows, 1) } else { (1, rows) };
                let steps = sweeps.steps(&sweep, rows);
                let each = passes.blocks.iter().map(|block| engine.overlapped_cycles((steps * block.steps) as u64));
                let cycles = each.sum::<u64>() + if engine.gathers() { engine.drain_cycles } else { 0 };
                let tiles: usize = passes.blocks.iter().map(|block| sweeps.tile_count(&sweep, block)).sum();
                let repeats = (turns * passes.digits) as u64;
                [cycles * repeats, tiles as u64, record * repeats]
            }
            (Work::Scalar(code), _) => {
                let cycles: u64 = code[0].iter().map(|(instruction, _)| engine.pass_cycles(instruction.steps())).sum();
                [cycles, 0, code[0].len() as u64 * record].map(|each| each * rows as u64)
            }
            _ => [0; 3],
        }
    }

    /// Its cost is an estimate of the cycles, plus the price of the traffic.
    fn priced(&self, segment: Segment) -> Segment {
        let batch = self.options.batch as u64;
        let layers = segment.layers.clone();
        let mut compute = 0;
        let mut bytes = 0;
        let mut exposed = 0;
        let heights = segment.bands.iter().map(|band| band.rows.iter().map(Range::len).collect_vec());
        for (index, (bands, heights)) in heights.dedup_with_count().enumerate() {
            let works = layers.clone().zip(heights).map(|(layer, rows)| self.work(layer, rows));
            let [cycles, tiles, code] =
                works.fold([0; 3], |sum, work| std::array::from_fn(|part| sum[part] + work[part]));
            let loads = if tiles > self.engine.weight_tiles as u64 { bands as u64 } else { u64::from(index == 0) };
            compute += bands as u64 * batch * cycles;
            bytes += bands as u64 * batch * code + loads * tiles * self.engine.tile_bytes() as u64;
        }
        for (index, slot) in segment.slots.iter().enumerate() {
            let pitch = self.network.buffers[slot.buffer].pitch * slot.frames;
            let pixels = match slot.role {
                Role::Loaded => segment.bands.iter().map(|band| &band.pixels[index]).dedup().map(Range::len).sum(),
                Role::Stored => self.network.buffers[slot.buffer].pixels,
                _ => continue,
            };
            bytes += (pixels * pitch) as u64;
            // Nothing hides the first load or the last store.
            exposed += (slot.frame_bytes * slot.frames) as u64;
        }
        let commands = (segment.bands.len() * (layers.len() + 2)) as u64 * 2 * self.bus.latency;
        let rate = self.bus.usable(self.engine.word_bytes());
        let moving = bytes / rate + commands;
        let cost = (compute + exposed / rate).max(moving) + WORD_PRICE * bytes / self.engine.word_bytes() as u64;
        Segment { cost, idle: compute.saturating_sub(moving), ..segment }
    }
}
