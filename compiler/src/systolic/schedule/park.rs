//! Uses the banks that a schedule leaves free to load early what a layer would otherwise wait for.
//!
//! A dense layer with few pixels, such as a classifier, uses its weights faster than any port brings them. Those that
//! the weight memory cannot fetch ahead are loaded while earlier layers compute, and staged four words in a cycle. The
//! scalar unit's constants move to free banks too, where their load waits for nothing.

use super::allocate::{Parked, Schedule};
use super::planner::Planner;
use super::segment::Role;
use crate::systolic::engine::WAYS;
use crate::systolic::isa::Mode;
use crate::systolic::network::{Location, Work};
use std::ops::RangeInclusive;

/// Constants are kept clear of so many segments before their own, where there is room.
const CONSTANTS_AHEAD: usize = 16;

/// For each segment, the end of the banks that it uses, and of what is parked above them.
struct Heights {
    tops: Vec<usize>,
    end: usize,
}

impl Heights {
    fn above(&self, segments: RangeInclusive<usize>) -> usize {
        self.tops[segments].iter().copied().max().unwrap_or(0)
    }

    fn take(&mut self, segments: RangeInclusive<usize>, bytes: usize) -> usize {
        let address = self.above(segments.clone());
        self.tops[segments].fill(address + bytes);
        address
    }
}

pub(super) fn park(planner: &Planner, mut schedule: Schedule) -> Schedule {
    let mut tops = vec![0; schedule.segments.len()];
    let mut first_uses = std::collections::HashMap::new();
    for (index, segment) in schedule.segments.iter().enumerate() {
        for slot in &segment.slots {
            // A resident tensor also lies there between its uses, and a store may come a segment late.
            let first =
                if slot.role == Role::Resident { *first_uses.entry(slot.buffer).or_insert(index) } else { index };
            let last = (index + usize::from(slot.role == Role::Stored)).min(tops.len() - 1);
            let end = (slot.address + slot.bytes()).next_multiple_of(planner.engine.bank_bytes());
            tops[first..=last].iter_mut().for_each(|top| *top = end.max(*top));
        }
    }
    let mut heights = Heights { tops, end: schedule.spill };
    let mut idle: Vec<u64> = schedule.segments.iter().map(|segment| segment.idle).collect();
    let rate = planner.bus.usable(planner.engine.word_bytes());
    for (index, segment) in schedule.segments.iter().enumerate().rev().filter(|(_, segment)| segment.bands.len() == 1) {
        // Of a layer's own segment, only the layers before it can hide its loads.
        idle[index] = 0;
        for layer in segment.layers.clone() {
            schedule.parked.extend(weights(planner, layer, index, &mut heights, &mut idle));
            let [cycles, tiles, _] = planner.work(layer, planner.network.layers[layer].rows);
            idle[index] += cycles.saturating_sub(tiles * planner.engine.tile_bytes() as u64 / rate);
        }
    }
    for (index, segment) in schedule.segments.iter_mut().enumerate() {
        let is_constant = |buffer: usize| matches!(planner.network.buffers[buffer].location, Location::Constant(_));
        for slot in segment.slots.iter_mut().filter(|slot| is_constant(slot.buffer)) {
            let mut firsts = index.saturating_sub(CONSTANTS_AHEAD)..index;
            if let Some(first) = firsts.find(|&first| heights.above(first..=index) + slot.bytes() <= heights.end) {
                slot.address = heights.take(first..=index, slot.bytes());
            }
        }
    }
    schedule
}

fn weights(planner: &Planner, layer: usize, segment: usize, heights: &mut Heights, idle: &mut [u64]) -> Option<Parked> {
    let engine = planner.engine;
    let own = &planner.network.layers[layer];
    let (Work::Passes(passes), Some(sweeps)) = (&own.work, &planner.sweeps[layer]) else { return None };
    let sweep = sweeps.best(own.rows);
    let tiles = sweeps.tile_count(&sweep, &passes.blocks[0]);
    let rate = planner.bus.usable(engine.word_bytes()) as usize;
    let uses = planner.network.buffers[own.output].pixels * planner.options.batch * passes.digits;
    let waits = engine.gathers()
        && engine.columns == engine.word_bytes()
        && passes.mode == Mode::Dense
        && passes.staged.is_none()
        && !passes.has_walks()
        && passes.blocks.iter().all(|block| block.steps == passes.blocks[0].steps)
        && 2 * (uses + engine.rows / WAYS) < engine.tile_bytes() / rate
        && tiles * passes.blocks.len() > engine.weight_tiles;
    waits.then_some(())?;
    let block_bytes = tiles * engine.tile_bytes();
    let wanted = passes.blocks.len() - engine.weight_tiles / 2 / tiles;
    // Half of the idle time, so that the weights of the layers meanwhile still come early.
    let loadable = |idle: u64| idle as usize * rate / 2 / engine.word_bytes() * engine.word_bytes();
    let mut loaded = 0;
    let options = (0..=segment).rev().map(|first| {
        loaded += loadable(idle[first]);
        let room = heights.end.saturating_sub(heights.above(first..=segment));
        // The layer's own segment is the last resort, since its layers' weights come just before.
        let blocks =
            [loaded, loaded - loadable(idle[segment])].map(|bytes| (room.min(bytes) / block_bytes).min(wanted));
        (blocks, first)
    });
    let ([blocks, _], first) = options.max().filter(|([blocks, _], _)| *blocks > 0)?;
    let mut left = blocks * block_bytes;
    let address = heights.take(first..=segment, left);
    let loads = (first..=segment).map(|index| {
        let bytes = loadable(idle[index]).min(left);
        left -= bytes;
        idle[index] = idle[index].saturating_sub((2 * bytes / rate) as u64);
        (index, bytes)
    });
    Some(Parked { layer, first_block: passes.blocks.len() - blocks, address, loads: loads.collect() })
}
