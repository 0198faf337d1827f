//! The instructions of a layer of passes, with the weights and tables that they need.

use super::order::Stored;
use super::{Held, Stop, Writer};
use crate::systolic::engine::{Engine, TABLE_ENTRIES, WAYS};
use crate::systolic::isa::{Instruction, LOOPS, Mode, Packing, Transfer};
use crate::systolic::network::{Block, Passes, Staged, Work};
use crate::systolic::packing;
use crate::systolic::schedule::Parked;
use crate::systolic::sweep::Sweeps;
use crate::{Error, Result};
use std::ops::Range;

/// An instruction's weights take at most this part of their memory, so that the next few can load meanwhile.
pub const WEIGHT_SHARE: usize = 4;
/// The words that one more command has to save.
const COMMAND_PRICE: usize = 16;

impl Writer<'_> {
    /// Returns their address in the image.
    pub(super) fn intern_parked(&mut self, parked: &Parked) -> usize {
        let layer = &self.network.layers[parked.layer];
        let Work::Passes(passes) = &layer.work else { return 0 };
        let sweeps = Sweeps::new(passes, self.engine);
        let sweep = sweeps.best(layer.rows);
        let bytes: Vec<u8> =
            passes.blocks[parked.first_block..].iter().flat_map(|block| sweeps.tiles(&sweep, block)).collect();
        self.order.intern(&bytes)
    }

    pub(super) fn passes(&mut self, stop: Stop, index: usize, passes: &Passes, rows: &Range<usize>) -> Result<()> {
        let engine = self.engine;
        let layer = &self.network.layers[index];
        let sweeps = Sweeps::new(passes, engine);
        let sweep = sweeps.best(rows.len());
        let parked = self.schedule.parked.iter().find(|parked| parked.layer == index);
        let mut done = 0;
        while let Some(first) = passes.blocks.get(done) {
            let tiles = sweeps.tile_count(&sweep, first);
            if tiles > engine.weight_tiles {
                let cause =
                    format!("one filter's weights take {tiles} tiles, and the engine holds {}", engine.weight_tiles);
                return Err(Error::too_large(
                    cause,
                    "pool or split the layer's input, so that a filter has fewer weights",
                ));
            }
            // A product's rows each have their own weights, and so their own instructions.
            let bands = if passes.staged.is_some() {
                rows.clone().map(|row| row..row + 1).collect()
            } else {
                vec![rows.clone()]
            };
            let copies = passes.staged.as_ref().map_or(0, |staged| staged.copies.len());
            let uses = self.options.batch * bands.len() * (copies + passes.digits);
            let (count, weights, weights_step) = match parked.filter(|parked| done >= parked.first_block) {
                Some(parked) => {
                    let count = self.alike(passes, &passes.blocks[done..]).min(engine.weight_tiles / tiles);
                    let address = parked.address + (done - parked.first_block) * tiles * engine.tile_bytes();
                    (count, self.stage(address, count * tiles, uses)?, tiles)
                }
                None => {
                    let end = parked.map_or(passes.blocks.len(), |parked| parked.first_block);
                    let (blocks, shared) = self.run_of_blocks(passes, &passes.blocks[done..end], tiles);
                    let stored = &blocks[..if shared { 1 } else { blocks.len() }];
                    let bytes: Vec<u8> = stored.iter().flat_map(|block| sweeps.tiles(&sweep, block)).collect();
                    (blocks.len(), self.hold_weights(&bytes, tiles, uses), if stored.len() > 1 { tiles } else { 0 })
                }
            };
            for (band, frame) in itertools::iproduct!(&bands, 0..self.options.batch) {
                let inputs: Vec<Held> = layer.inputs.iter().map(|input| self.held(stop, input.buffer, frame)).collect();
                let reads: Vec<_> = inputs
                    .iter()
                    .zip(&layer.inputs)
                    .map(|(held, input)| held.bytes(&self.network.reach(input, band)))
                    .collect();
                let output = self.held(stop, layer.output, frame);
                let written = output.bytes(&self.network.written(layer, band));
                let second = inputs[inputs.len() - 1].origin;
                let between = match passes.mode {
                    Mode::Dense => engine.rows as i64,
                    Mode::Max => passes.apart as i64,
                    _ => second - inputs[0].origin + passes.second as i64,
                };
                let (own, [source, target]) = match &passes.staged {
                    Some(staged) => {
                        (&(0..1), [inputs[0].origin + staged.starts[band.start][0] as i64, written.start as i64])
                    }
                    None => (band, [inputs[0].origin, output.origin]),
                };
                let relative = sweeps.instruction(&sweep, own, first, between);
                let instruction = Instruction {
                    last_block: count as i64 - 1,
                    source: relative.source + source,
                    gate: if passes.mode == Mode::Scale { second + first.source as i64 } else { 0 },
                    target: relative.target + target + (done * engine.columns) as i64,
                    weights: weights as i64,
                    weights_step: weights_step as i64,
                    ..relative
                };
                if let Some(staged) = &passes.staged {
                    let start = second + (staged.starts[band.start][1] + done * engine.columns) as i64;
                    self.stage_matrix(staged, &instruction, start, &reads[1])?;
                }
                self.run_for_each_digit(passes, first, instruction, &reads, written)?;
            }
            done += count;
        }
        Ok(())
    }

    /// With the table of its first block.
    pub(super) fn run_for_each_digit(
        &mut self,
        passes: &Passes,
        first: &Block,
        instruction: Instruction,
        reads: &[Range<usize>],
        written: Range<usize>,
    ) -> Result<()> {
        let instruction = if passes.staged.is_none() { in_one_pass(instruction, self.engine) } else { instruction };
        for digit in 0..passes.digits {
            // The bytes below the highest come out unsigned.
            let flips = (digit + 1 < passes.digits).then(|| flipping(self.engine.word_bytes()));
            let table = flips.as_ref().or(first.table.as_ref()).map(|table| self.hold_table(table));
            let own = Instruction {
                target: instruction.target + (digit * passes.output_apart) as i64,
                shift: instruction.shift + 8 * digit as i64,
                looks_up: table.is_some().into(),
                table: table.unwrap_or(0) as i64,
                ..instruction
            };
            self.order.run(&own, reads.into(), written.clone())?;
        }
        Ok(())
    }

    /// Copies so many tiles from the scratchpad, for so many instructions. Returns their first tile.
    fn stage(&mut self, address: usize, tiles: usize, uses: usize) -> Result<usize> {
        let word = self.engine.word_bytes() as i64;
        let (first, _) = self.weights.take(&[], tiles, self.order.count() + 1 + uses);
        let instruction = Instruction {
            mode: Mode::Stage as i64,
            source: address as i64,
            weights: first as i64,
            sizes: [1; 2],
            last_gathered: WAYS as i64 - 1,
            gather: word,
            ..Instruction::default()
        };
        let loops = [[(tiles * self.engine.rows / WAYS) as i64, WAYS as i64 * word]];
        let bytes = address..address + tiles * self.engine.tile_bytes();
        self.order.run(&instruction.with_loops(&loops), Vec::from([bytes]), 0..0)?;
        Ok(first)
    }

    /// Copies a matrix's columns, from an address on, into the tiles that a product is about to read.
    fn stage_matrix(
        &mut self,
        staged: &Staged,
        product: &Instruction,
        start: i64,
        matrix: &Range<usize>,
    ) -> Result<()> {
        let engine = self.engine;
        let pitch = staged.pitch as i64;
        let steps = (staged.depth.next_multiple_of(engine.rows) / WAYS) as i64;
        staged.copies.iter().try_for_each(|&[tile, plane]| {
            let instruction = Instruction {
                mode: Mode::Stage as i64,
                last_block: product.last_block,
                source: start + plane as i64,
                weights: (product.weights + tile as i64) % engine.weight_tiles as i64,
                weights_step: product.weights_step,
                dilations: [0, WAYS as i64],
                sizes: [1, staged.depth as i64],
                last_gathered: WAYS as i64 - 1,
                gather: pitch,
                gather_axis: 1,
                gather_step: 1,
                ..Instruction::default()
            };
            let loops = [[1, 0], [1, 0], [steps, WAYS as i64 * pitch]];
            self.order.run(&instruction.with_loops(&loops), vec![matrix.clone()], 0..0)
        })
    }

    /// How many of the first blocks one instruction can take, if their tiles are at hand.
    fn alike(&self, passes: &Passes, blocks: &[Block]) -> usize {
        let first = &blocks[0];
        let apart = if passes.mode == Mode::Dense { 0 } else { self.engine.columns };
        let follows = |(index, block): &(usize, &Block)| {
            (block.source, block.steps, block.shift, &block.table)
                == (first.source + index * apart, first.steps, first.shift, &first.table)
        };
        blocks.iter().enumerate().take(1 << 12).take_while(follows).count()
    }

    /// The first blocks that one instruction can take, and whether they all have the same tiles.
    fn run_of_blocks<'b>(&self, passes: &Passes, blocks: &'b [Block], tiles: usize) -> (&'b [Block], bool) {
        let first = &blocks[0];
        let count = self.alike(passes, blocks);
        let alike = || blocks[..count].iter();
        let same = alike()
            .take_while(|block| block.requantizers == first.requantizers && block.weights == first.weights)
            .count();
        let same = if passes.staged.is_some() { 1 } else { same };
        let count = if same > 1 {
            same
        } else {
            alike().take((self.engine.weight_tiles / WEIGHT_SHARE / tiles).max(1)).count()
        };
        (&blocks[..count], same > 1)
    }

    fn packed(&self, bytes: &[u8]) -> (Packing, Vec<u8>) {
        if self.options.pack { packing::pack(bytes, self.engine.word_bytes()) } else { (Packing::Raw, bytes.into()) }
    }

    /// In one piece, or with each block's requantizers apart from its weights, which may then be narrow.
    fn store_weights(&mut self, bytes: &[u8], block_tiles: usize) -> Vec<Stored> {
        let word = self.engine.word_bytes();
        let tile = self.engine.tile_bytes();
        let pack = |bytes: &[u8]| {
            let (packing, beats) = self.packed(bytes);
            (packing, beats, bytes.len() / word)
        };
        let apart = bytes
            .chunks(block_tiles * tile)
            .flat_map(|block| <[_; 2]>::from(block.split_at(self.engine.lane_tiles() * tile)));
        let whole = pack(bytes);
        let apart: Vec<_> = apart.filter(|piece| !piece.is_empty()).map(pack).collect();
        let price: usize = apart.iter().map(|(_, beats, _)| beats.len() + COMMAND_PRICE * word).sum();
        let pays = apart.iter().any(|(packing, ..)| *packing == Packing::Nibbles) && price < whole.1.len();
        let pieces = if pays { apart } else { vec![whole] }.into_iter();
        pieces
            .map(|(packing, beats, words)| Stored {
                address: self.order.intern(&beats),
                bytes: beats.len(),
                packing,
                words,
            })
            .collect()
    }

    /// Loads them for so many instructions, unless they are still there. Returns their first tile.
    pub(super) fn hold_weights(&mut self, bytes: &[u8], block_tiles: usize, uses: usize) -> usize {
        let pieces = self.store_weights(bytes, block_tiles);
        let until = self.order.count() + uses;
        let (tile, wait) = self.weights.hold(&pieces, bytes.len() / self.engine.tile_bytes(), until);
        if let Some(wait) = wait {
            pieces.into_iter().fold(tile * self.engine.tile_words(), |place, piece| {
                self.order.fill(Transfer::Weights, piece, place, wait);
                place + piece.words
            });
        }
        tile
    }

    fn hold_table(&mut self, bytes: &[u8]) -> usize {
        let (packing, beats) = self.packed(bytes);
        let stored = Stored { address: self.order.intern(&beats), bytes: beats.len(), packing, words: TABLE_ENTRIES };
        let (slot, wait) = self.tables.hold(&[stored], 1, self.order.count() + 1);
        wait.into_iter().for_each(|wait| self.order.fill(Transfer::Table, stored, slot * TABLE_ENTRIES, wait));
        slot
    }
}

/// A pass takes as long as the array takes to drain. So short ones that share their tiles become turns of the outer loop,
/// if that is free.
fn in_one_pass(instruction: Instruction, engine: &Engine) -> Instruction {
    const OUTER: usize = LOOPS - 1;
    let columns = engine.columns as i64;
    let step = match Mode::of(instruction.mode) {
        Some(Mode::Dense) => 0,
        Some(Mode::Sum | Mode::Max | Mode::Add | Mode::Product) => columns,
        _ => return instruction,
    };
    let is_free = [instruction.weights_step, instruction.lasts[OUTER], instruction.pairs] == [0; 3];
    if !(engine.gathers() && is_free && instruction.last_block > 0 && instruction.steps() < engine.drain_cycles) {
        return instruction;
    }
    let [lasts, jumps] = instruction.levels();
    let covered = lasts.iter().zip(jumps).fold(0, |inner, (last, jump)| (last + 1) * inner + last * jump);
    let mut own = instruction;
    own.lasts[OUTER] = std::mem::take(&mut own.last_block);
    (own.jumps[OUTER], own.strides[0], own.target_steps[2]) = (step - covered, 0, columns);
    own
}

/// The table that takes 128 from an unsigned byte.
fn flipping(word: usize) -> Vec<u8> {
    (0..=u8::MAX).flat_map(|code| std::iter::repeat_n(code ^ 128, word)).collect()
}
