//! The order in which a pass reads its input, and the tiles of weights that go with it.

mod chain;
mod gather;
mod lattice;
mod pitches;

pub use lattice::{Lattice, cover};
pub use pitches::spread_over_ways;

use super::Engine;
use super::isa::{Instruction, Mode};
use super::network::{Block, Passes};
use chain::Chain;
use gather::Gather;
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Sweep {
    Chain(Chain),
    Gather(Gather),
}

/// The sweeps that can take a layer.
pub struct Sweeps<'a> {
    passes: &'a Passes,
    engine: &'a Engine,
    gathers: Vec<Gather>,
}

impl<'a> Sweeps<'a> {
    pub fn new(passes: &'a Passes, engine: &'a Engine) -> Self {
        Self { passes, engine, gathers: if engine.gathers() { gather::options(passes, engine) } else { Vec::new() } }
    }

    /// The fastest for a band of so many rows.
    pub fn best(&self, rows: usize) -> Sweep {
        let options = self.gathers.iter().map(|&gather| Sweep::Gather(gather));
        let best =
            options.min_by_key(|sweep| (self.steps(sweep, rows), self.tile_count(sweep, &self.passes.blocks[0])));
        best.unwrap_or_else(|| Sweep::Chain(self.passes.chain(rows, self.engine)))
    }

    pub fn is_sparse(&self) -> bool {
        self.gathers.iter().any(|gather| gather.mode == Mode::Sparse)
    }

    /// Of a pass that takes one step for each read.
    pub fn steps(&self, sweep: &Sweep, rows: usize) -> usize {
        match sweep {
            Sweep::Chain(chain) => self.passes.chain_steps(chain, rows),
            Sweep::Gather(gather) => gather.steps(self.passes, rows),
        }
    }

    pub fn tile_count(&self, sweep: &Sweep, block: &Block) -> usize {
        let weights = match sweep {
            _ if self.passes.mode != Mode::Chain => block.weights.len() / self.engine.tile_bytes(),
            Sweep::Chain(chain) => chain.active,
            Sweep::Gather(gather) => gather.reads() * self.passes.parts(),
        };
        self.engine.lane_tiles() + weights
    }

    /// A block's requantizers and weights, as the weight memory holds them.
    pub fn tiles(&self, sweep: &Sweep, block: &Block) -> Vec<u8> {
        let weights = match sweep {
            Sweep::Gather(gather) => gather.tiles(self.passes, block, self.engine),
            Sweep::Chain(chain) if self.passes.mode == Mode::Chain => {
                self.passes.chain_tiles(chain, block, self.engine)
            }
            Sweep::Chain(_) => block.weights.clone(),
        };
        [&block.requantizers[..], &weights].concat()
    }

    /// For a band of rows, with addresses that count from the start of the whole input and the whole output. `between`
    /// is the distance between the reads of one tap.
    pub fn instruction(&self, sweep: &Sweep, band: &Range<usize>, block: &Block, between: i64) -> Instruction {
        let instruction = match sweep {
            Sweep::Chain(chain) => self.passes.chain_instruction(chain, band, block, between),
            Sweep::Gather(gather) => gather.instruction(self.passes, self.engine, band, block, between),
        };
        Instruction { shift: block.shift.into(), ..instruction }
    }
}
