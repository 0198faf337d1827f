//! The instructions of a layer whose results each read from an address of their own.

use super::passes::WEIGHT_SHARE;
use super::{Stop, Writer};
use crate::Result;
use crate::systolic::isa::{Instruction, Mode};
use crate::systolic::network::{Block, Layer, Passes, Walk};
use crate::systolic::sweep::{Lattice, cover};
use itertools::iproduct;
use std::ops::Range;

/// Whether the instructions of the first block also serve one that lies so many lanes on.
fn follows(first: &Block, block: &Block, lanes: usize) -> bool {
    let is_alike = |(first, own): (&Walk, &Walk)| {
        let further = if first.reads.mode == Mode::Dense { 0 } else { lanes };
        let moved = first.results.iter().map(|&[pixel, address]| [pixel, address + further]);
        (first.reads, first.weights.len()) == (own.reads, own.weights.len()) && moved.eq(own.results.iter().copied())
    };
    (first.shift, &first.table, first.walks.len()) == (block.shift, &block.table, block.walks.len())
        && first.walks.iter().zip(&block.walks).all(is_alike)
}

/// The requantizers and the weights of one of its walks.
fn tiles(block: &Block, walk: usize) -> [&[u8]; 2] {
    [&block.requantizers, &block.walks[walk].weights]
}

/// With addresses that count from the start of the whole input and the whole output.
fn instruction(passes: &Passes, walk: &Walk, Lattice { first: [pixel, address], runs }: Lattice) -> Instruction {
    let pitch = passes.output_pitch as i64;
    let [words, rows, columns] = walk.reads.loops;
    let [inner, outer] = runs.map(|run| [run.count, run.step[1]]);
    let second = passes.template.wide * passes.output_apart as i64;
    let own = Instruction {
        mode: walk.reads.mode as i64,
        source: address,
        target: pixel * pitch + passes.offset as i64,
        dilations: [walk.reads.inside.is_some().into(), 0],
        sizes: [walk.reads.inside.unwrap_or(1), 1],
        target_steps: [second, runs[0].step[0] * pitch, runs[1].step[0] * pitch],
        ..passes.template
    };
    passes.with_terms(own, [words, rows, columns, inner, outer], walk.reads.steps())
}

impl Writer<'_> {
    pub(super) fn walks(&mut self, stop: Stop, layer: &Layer, passes: &Passes, rows: &Range<usize>) -> Result<()> {
        let engine = self.engine;
        let pixels = self.network.written(layer, rows);
        let reach = self.network.reach(&layer.inputs[0], rows);
        let mut done = 0;
        while let rest @ [first, ..] = &passes.blocks[done..] {
            let alike = rest.iter().take(1 << 12).zip((0..).step_by(engine.columns));
            let alike = &rest[..alike.take_while(|(block, lanes)| follows(first, block, *lanes)).count()];
            let is_same = |block: &&Block| (0..first.walks.len()).all(|walk| tiles(block, walk) == tiles(first, walk));
            let same = alike.iter().take_while(is_same).count();
            let tile_count = |walk: &Walk| engine.lane_tiles() + walk.weights.len() / engine.tile_bytes();
            let room = engine.weight_tiles / WEIGHT_SHARE / first.walks.iter().map(tile_count).max().unwrap_or(1);
            let count = if same > 1 { same } else { alike.len().min(room).max(1) };
            let stored = &rest[..if same > 1 { 1 } else { count }];
            for (index, walk) in first.walks.iter().enumerate() {
                let [start, end] =
                    [pixels.start, pixels.end].map(|pixel| walk.results.partition_point(|own| own[0] < pixel));
                let lattices = cover(&walk.results[start..end]);
                if lattices.is_empty() {
                    continue;
                }
                let bytes = stored.iter().flat_map(|block| tiles(block, index)).collect::<Vec<_>>().concat();
                let uses = self.options.batch * lattices.len() * passes.digits;
                let weights = self.hold_weights(&bytes, tile_count(walk), uses);
                for (frame, &lattice) in iproduct!(0..self.options.batch, &lattices) {
                    let [input, output] = [layer.inputs[0].buffer, layer.output].map(|own| self.held(stop, own, frame));
                    let relative = instruction(passes, walk, lattice);
                    let own = Instruction {
                        last_block: count as i64 - 1,
                        source: if walk.reads.inside == Some(0) { 0 } else { relative.source + input.origin },
                        target: relative.target + output.origin + (done * engine.columns) as i64,
                        weights: weights as i64,
                        weights_step: if stored.len() > 1 { tile_count(walk) as i64 } else { 0 },
                        shift: first.shift.into(),
                        ..relative
                    };
                    self.run_for_each_digit(passes, first, own, &[input.bytes(&reach)], output.bytes(&pixels))?;
                }
            }
            done += count;
        }
        Ok(())
    }
}
