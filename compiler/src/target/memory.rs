//! On-chip memories, and the choice of what each is made of.

use super::device::Family;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Weights,
    /// Requantizers' constants, thresholds, function tables and schedules.
    Tables,
    /// Inputs that are read more than once or out of order, and partial sums.
    LineBuffer,
    Fifo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    Logic,
    Block,
    /// UltraRAM, which has no contents at power-up. Where it cannot be used, it means block RAM.
    Ultra,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Logic {
        luts: u64,
    },
    /// The words are split into `banks`, among which logic chooses.
    Block {
        count: u64,
        banks: u64,
    },
    Ultra {
        count: u64,
        banks: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub purpose: Purpose,
    pub width: u64,
    pub depth: u64,
    pub storage: Storage,
}

/// One shape of a block, or of so many blocks that work as one.
#[derive(Clone, Copy)]
struct Shape {
    words: u64,
    bits: u64,
    blocks: u64,
    /// The bits that one write enable covers.
    byte: u64,
}

const ULTRA: [Shape; 2] =
    [Shape { words: 4096, bits: 72, blocks: 1, byte: 8 }, Shape { words: 4096, bits: 72, blocks: 1, byte: 9 }];

fn shapes(family: Family) -> impl Iterator<Item = Shape> {
    let single = family.block_shapes().iter().map(move |&(words, bits)| {
        let byte = if (family, bits) == (Family::Ice40, 16) { 1 } else { bits.min(9) };
        Shape { words, bits, blocks: 1, byte }
    });
    let paired = single.clone().map(|shape| Shape { words: 2 * shape.words, blocks: 2, ..shape });
    let paired = paired.chain([Shape { words: 512, bits: 72, blocks: 2, byte: 9 }]);
    let cascaded = (family == Family::Series7).then_some(Shape { words: 1 << 16, bits: 1, blocks: 4, byte: 1 });
    single.chain(paired.filter(move |_| family.lut_inputs() == 6)).chain(cascaded)
}

/// The blocks and banks that Yosys takes. Banks may lie side by side in a block's word, on byte boundaries if they are
/// written. It weighs a block against the logic that chooses among banks.
fn tile(shapes: impl Iterator<Item = Shape>, block_cost: u64, [width, depth]: [u64; 2], writable: bool) -> (u64, u64) {
    let options = shapes.map(|Shape { words, bits, blocks, byte }| {
        let banks = depth.div_ceil(words).max(1);
        let units = (banks * width.next_multiple_of(if writable { byte } else { 1 })).div_ceil(bits);
        let choosing = (banks - 1) * width + if writable && banks > 1 { banks } else { 0 };
        (2 * units * (block_cost * blocks + 1) + choosing, units * blocks, banks)
    });
    options.min().map_or((0, 0), |(_, count, banks)| (count, banks))
}

/// What Yosys makes of a ROM of random words, in LUTs of six inputs.
fn rom_luts(width: u64, depth: u64) -> u64 {
    let banks = depth.div_ceil(64);
    if banks == 1 {
        // Columns that are alike share a LUT.
        return width.min(1 << depth.min(32));
    }
    // Two LUTs join for free. Among more, or among hundreds of columns, synthesis loses its way.
    let each = if banks == 2 { 2.0 } else { 1.5 * banks.max(4) as f64 };
    let crowding = ((width as f64 - 150.0) / 250.0).clamp(1.0, 2.75);
    (width as f64 * each * crowding) as u64
}

impl Memory {
    /// Of whichever kind costs less.
    pub fn new(purpose: Purpose, width: usize, depth: usize, family: Family) -> Self {
        Self::of_kind(None, purpose, width, depth, family)
    }

    pub fn of_kind(kind: Option<MemoryKind>, purpose: Purpose, width: usize, depth: usize, family: Family) -> Self {
        let width = width as u64;
        let depth = depth as u64;
        let writable = matches!(purpose, Purpose::LineBuffer | Purpose::Fifo);
        let banks = depth.div_ceil(64);
        let narrow_banks = depth.div_ceil(16);
        let luts = match (purpose, family) {
            _ if depth <= 1 => 0,
            (Purpose::Weights | Purpose::Tables, _) if family.lut_inputs() == 4 => width * (2 * narrow_banks - 1),
            (Purpose::Weights | Purpose::Tables, _) => rom_luts(width, depth),
            (_, Family::Ice40) => width * depth,
            (_, Family::Ecp5 | Family::Gw1n | Family::Gw2a) => {
                width.div_ceil(4) * 6 * narrow_banks + width * (narrow_banks - 1)
            }
            (_, Family::UltrascalePlus) if depth <= 32 => width.div_ceil(14) * 8,
            (_, Family::UltrascalePlus) => width.div_ceil(7) * 8 * banks + width * (banks + 1).div_euclid(3),
            _ if depth <= 32 => width.div_ceil(6) * 4,
            _ => width.div_ceil(3) * 4 * banks + width * (banks + 1).div_euclid(3),
        };
        let storage = match kind {
            Some(MemoryKind::Ultra) if writable && family == Family::UltrascalePlus => {
                let (count, banks) = tile(ULTRA.into_iter(), 1023, [width, depth], true);
                Storage::Ultra { count, banks }
            }
            Some(MemoryKind::Logic) => Storage::Logic { luts },
            None if luts <= Self::luts_per_block(family) => Storage::Logic { luts },
            _ => match tile(shapes(family), if family == Family::Ice40 { 63 } else { 128 }, [width, depth], writable) {
                (count, _) if kind.is_none() && luts <= count * Self::luts_per_block(family) => Storage::Logic { luts },
                (count, banks) => Storage::Block { count, banks },
            },
        };
        Self { purpose, width, depth, storage }
    }

    /// About the ratio in which parts offer the two.
    fn luts_per_block(family: Family) -> u64 {
        if matches!(family, Family::Ecp5 | Family::Gw1n | Family::Gw2a) { 300 } else { 150 }
    }

    /// In LUTs, whatever it is made of.
    pub fn cost(&self, family: Family) -> f64 {
        (self.luts() + self.blocks() * Self::luts_per_block(family)) as f64
    }

    pub fn bits(&self) -> u64 {
        self.width * self.depth
    }

    pub fn kind(&self) -> MemoryKind {
        match self.storage {
            Storage::Logic { .. } => MemoryKind::Logic,
            Storage::Block { .. } => MemoryKind::Block,
            Storage::Ultra { .. } => MemoryKind::Ultra,
        }
    }

    /// The size of what an access of 64 bits reaches into. Blocks count whole, and a wide memory as several side by side.
    pub fn reached_bits(&self, family: Family) -> u64 {
        let (count, each) = match self.storage {
            Storage::Logic { .. } => (self.bits(), 1),
            Storage::Block { count, .. } => (count, family.block_bits()),
            Storage::Ultra { count, .. } => (count, ULTRA[0].words * ULTRA[0].bits),
        };
        (count * each * 64 / self.width.max(64)).max(each)
    }

    /// Of block RAM or UltraRAM.
    pub fn is_block(&self) -> bool {
        !matches!(self.storage, Storage::Logic { .. })
    }

    pub fn blocks(&self) -> u64 {
        if let Storage::Block { count, .. } = self.storage { count } else { 0 }
    }

    pub fn urams(&self) -> u64 {
        if let Storage::Ultra { count, .. } = self.storage { count } else { 0 }
    }

    pub fn banks(&self) -> u64 {
        if let Storage::Block { banks, .. } | Storage::Ultra { banks, .. } = self.storage { banks } else { 1 }
    }

    pub fn luts(&self) -> u64 {
        if let Storage::Logic { luts } = self.storage { luts } else { self.width * (self.banks() - 1).div_ceil(3) }
    }
}
