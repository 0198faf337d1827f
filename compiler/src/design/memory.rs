//! On-chip memories, and the choice of what each is made of.

use crate::device::Family;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Weights,
    /// Requantizers' constants, thresholds, function tables and schedules.
    Tables,
    /// Inputs that are read more than once or out of order, and partial sums.
    LineBuffer,
    Fifo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    Logic,
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Logic { luts: u64 },
    Block { count: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    pub purpose: Purpose,
    pub width: u64,
    pub depth: u64,
    pub storage: Storage,
}

impl Memory {
    /// Of whichever kind costs less.
    pub fn new(purpose: Purpose, width: usize, depth: usize, family: Family) -> Self {
        Self::of_kind(None, purpose, width, depth, family)
    }

    pub fn of_kind(kind: Option<MemoryKind>, purpose: Purpose, width: usize, depth: usize, family: Family) -> Self {
        let (width, depth) = (width as u64, depth as u64);
        let shapes = family.block_shapes().iter().map(|&(words, bits)| depth.div_ceil(words) * width.div_ceil(bits));
        let count = shapes.min().unwrap_or(0);
        let (banks, narrow_banks) = (depth.div_ceil(64), depth.div_ceil(16));
        let luts = match (purpose, family) {
            _ if depth == 1 => 0,
            (Purpose::Weights | Purpose::Tables, Family::Ecp5 | Family::Ice40) => width * (2 * narrow_banks - 1),
            (Purpose::Weights | Purpose::Tables, _) => width * (banks + banks / 5),
            (_, Family::Ice40) => width * depth,
            (_, Family::Ecp5) => width.div_ceil(4) * 6 * narrow_banks + width * (narrow_banks - 1),
            _ if depth <= 32 => width.div_ceil(6) * 4,
            _ => width.div_ceil(3) * 4 * banks + width * (banks + 1).div_euclid(3),
        };
        let storage = if kind.map_or(luts > count * Self::luts_per_block(family), |kind| kind == MemoryKind::Block) {
            Storage::Block { count }
        } else {
            Storage::Logic { luts }
        };
        Self { purpose, width, depth, storage }
    }

    /// About the ratio in which parts offer the two.
    fn luts_per_block(family: Family) -> u64 {
        if family == Family::Ecp5 { 300 } else { 150 }
    }

    /// In LUTs, whatever it is made of.
    pub fn cost(&self, family: Family) -> f64 {
        (self.luts() + self.blocks() * Self::luts_per_block(family)) as f64
    }

    pub fn bits(&self) -> u64 {
        self.width * self.depth
    }

    pub fn blocks(&self) -> u64 {
        if let Storage::Block { count } = self.storage { count } else { 0 }
    }

    pub fn luts(&self) -> u64 {
        if let Storage::Logic { luts } = self.storage { luts } else { 0 }
    }
}
