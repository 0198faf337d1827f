//! The hardware's parameters, which no model changes, and how they follow from the part.

use super::isa::{self, Command, lane, words_of};
use crate::target::{Device, Memory, MemoryKind, Purpose, Resources, Technology};
use crate::{Code, Error, Result};

/// Tables in block RAM, and in logic.
const TABLE_SLOTS: [usize; 2] = [8, 2];
pub const TABLE_ENTRIES: usize = 256;
/// Elements that the scalar unit holds.
pub const SCALAR_DEPTH: usize = 512;
pub const QUEUE_WORDS: usize = 512;
/// The weights that the weight memory holds for each column. Those of a wide engine have two bytes.
const COLUMN_WEIGHTS: usize = 8192;
/// The memories of a bank, which hold its words in turn. A step can read one word from each.
pub const WAYS: usize = 4;
const MOST_BANKS: usize = 32;
/// A scratchpad has at least so many banks, and unless it is UltraRAM, the second number.
const LEAST_BANKS: [usize; 2] = [4, 6];
/// From so many rows on, depthwise layers would wait for one set of requantizers.
const TWIN_ROWS: usize = 32;
const DEFAULT_SCRATCHPAD: usize = 512 << 10;
const MOST_SCRATCHPAD: usize = 16 << 20;
const LEAST_BANK_WORDS: usize = 32 * WAYS;
const ULTRA_WORDS: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct Engine {
    /// The top module, if the user named it.
    pub top: Option<String>,
    /// The version of the instruction set.
    pub version: u32,
    /// Input channels and output channels that the array takes at once.
    pub rows: usize,
    pub columns: usize,
    pub banks: usize,
    pub bank_words: usize,
    /// The scratchpad is UltraRAM.
    pub ultra: bool,
    /// In tiles of one weight for each multiplier.
    pub weight_tiles: usize,
    /// It skips the zeros of 2:4 weights.
    pub sparse: bool,
    /// It takes tensors and weights of 16 bits.
    pub wide: bool,
    /// Each column has a requantizer for each result of a pair.
    pub twin: bool,
    /// The part has no block RAM left for the tables, so there are fewer.
    pub tables_in_logic: bool,
    pub technology: Technology,
    pub device: Option<String>,
    /// The DSP blocks that may be used. The array multiplies in logic where they run out.
    pub dsps: u64,
    /// From a pass's last step to its last write. Filled in by the hardware back end, as are the resources.
    pub drain_cycles: u64,
    pub resources: Resources,
}

#[derive(Clone, Copy)]
pub struct EngineRequest {
    pub array: [usize; 2],
    pub device: Option<Device>,
    pub technology: Technology,
    pub use_dsp: bool,
    pub scratchpad_bytes: Option<usize>,
    pub sparse: bool,
    pub wide: bool,
}

/// The largest power of two that is no more, or one.
fn power_below(count: usize) -> usize {
    1 << count.max(1).ilog2()
}

impl Engine {
    /// Starts every module's name. The Verilog depends on the engine alone, so no model's name is in it.
    pub fn name(&self) -> &str {
        self.top.as_deref().unwrap_or("systolic")
    }

    pub fn top(&self) -> String {
        self.top.clone().unwrap_or_else(|| "systolic_top".into())
    }

    pub fn is_side(side: usize) -> bool {
        side.is_power_of_two() && (4..=64).contains(&side)
    }

    /// Not yet measured. Unless a size is asked for, the scratchpad takes the part's UltraRAM, or else the block RAM
    /// that `blocks_elsewhere` leaves.
    pub fn new(
        request: &EngineRequest,
        tables_in_logic: bool,
        blocks_elsewhere: impl FnOnce(&Self) -> u64,
    ) -> Result<Self> {
        let EngineRequest { array: [rows, columns], device, technology, sparse, wide, .. } = *request;
        let mut engine = Self {
            top: None,
            version: isa::VERSION,
            rows,
            columns,
            banks: 0,
            bank_words: 0,
            ultra: false,
            weight_tiles: ((COLUMN_WEIGHTS << usize::from(wide)) / rows).max(512),
            sparse,
            wide,
            twin: rows >= TWIN_ROWS,
            tables_in_logic,
            technology,
            device: device.map(|device| device.as_given()),
            dsps: if request.use_dsp { device.map_or(u32::MAX.into(), |device| device.dsp) } else { 0 },
            drain_cycles: 0,
            resources: Resources::default(),
        };
        let word = engine.word_bytes();
        let parts = (engine.word_bytes() / columns) as u64;
        let part =
            |kind, words| Memory::of_kind(Some(kind), Purpose::LineBuffer, 8 * columns, words, technology.family);
        let bank_urams = part(MemoryKind::Ultra, ULTRA_WORDS).urams();
        let kiloword_blocks = part(MemoryKind::Block, 1024).blocks();
        let ultra_banks = device.and_then(|device| device.uram.checked_div(parts * bank_urams));
        let ultra_words = ultra_banks.unwrap_or(0) as usize * ULTRA_WORDS;
        let words = match (request.scratchpad_bytes, device) {
            (Some(bytes), _) => bytes / word,
            (None, None) => DEFAULT_SCRATCHPAD / word,
            (None, Some(_)) if ultra_words >= LEAST_BANKS[0] * WAYS * ULTRA_WORDS => ultra_words,
            (None, Some(device)) => {
                let spare = device.blocks.saturating_sub(blocks_elsewhere(&Self {
                    banks: 1,
                    bank_words: 2 * WAYS,
                    ..engine.clone()
                }));
                (spare / (parts * kiloword_blocks)) as usize * 1024
            }
        };
        let words = words.min(MOST_SCRATCHPAD / word);
        let usual = power_below(words / LEAST_BANKS[1]).max(LEAST_BANK_WORDS);
        let deep = power_below(words / LEAST_BANKS[0]).min(WAYS * ULTRA_WORDS).max(usual);
        engine.ultra = words >= 4 * ULTRA_WORDS && words / deep * deep.max(WAYS * ULTRA_WORDS) <= ultra_words;
        // Shallower memories than 512 words would leave block RAM unused.
        let full = power_below(words / LEAST_BANKS[0]).min(WAYS * 512).max(usual);
        engine.bank_words = if engine.ultra {
            deep
        } else if device.is_some() {
            full
        } else {
            usual
        };
        engine.banks = words / engine.bank_words;
        if engine.banks < LEAST_BANKS[0] {
            let cause = format!(
                "a {rows}x{columns} array is left with only {} bytes of memory for its scratchpad",
                words * word
            );
            let code = if request.scratchpad_bytes.is_some() { Code::BadSetting } else { Code::GoalUnmet };
            return Err(Error::new(code, cause, "use a smaller --array, a larger --device or a larger --scratchpad"));
        }
        Ok(engine)
    }

    pub fn is_well_formed(&self) -> bool {
        [self.rows, self.columns].into_iter().all(Self::is_side)
            && (1..=MOST_BANKS).contains(&self.banks)
            && self.bank_words.is_power_of_two()
            && self.bank_words <= MOST_SCRATCHPAD / self.word_bytes() / self.banks
            && self.weight_tiles.is_power_of_two()
            && (512..=4096).contains(&self.weight_tiles)
            && self.drain_cycles < 1 << 16
            && (self.gathers() || !(self.sparse || self.wide || self.twin || self.tables_in_logic))
    }

    /// A step can read several words, and passes overlap. Engines of version 1 can do neither.
    pub fn gathers(&self) -> bool {
        self.version > 1
    }

    /// How many words in a row, so many bytes apart, lie in different ways.
    pub fn ways_apart(&self, bytes: usize) -> usize {
        match bytes / self.word_bytes() % WAYS {
            _ if !bytes.is_multiple_of(self.word_bytes()) => 1,
            0 => 1,
            2 => 2,
            _ => WAYS,
        }
    }

    /// The earlier steps whose words the array holds beside a step's own. The second is one step before the first.
    pub fn histories(&self) -> usize {
        (self.rows / 2 / WAYS).saturating_sub(1).min(1 + usize::from(self.twin))
    }

    pub fn table_slots(&self) -> usize {
        TABLE_SLOTS[usize::from(self.tables_in_logic)]
    }

    pub fn lane_bytes(&self) -> usize {
        if self.wide { lane::WIDE_BYTES } else { lane::BYTES }
    }

    /// Of a sum times its multiplier, plus its offset.
    pub fn total_bits(&self) -> u32 {
        if self.wide { 72 } else { 64 }
    }

    /// Of the scratchpad and of the AXI4 port.
    pub fn word_bytes(&self) -> usize {
        self.rows.max(self.columns).max(8)
    }

    pub fn bank_bytes(&self) -> usize {
        self.bank_words * self.word_bytes()
    }

    pub fn scratchpad_bytes(&self) -> usize {
        self.banks * self.bank_bytes()
    }

    /// Of any engine with this array.
    pub fn least_scratchpad_bytes(&self) -> usize {
        LEAST_BANKS[0] * LEAST_BANK_WORDS * self.word_bytes()
    }

    pub fn tile_bytes(&self) -> usize {
        self.rows * self.columns
    }

    pub fn tile_words(&self) -> usize {
        self.tile_bytes() / self.word_bytes()
    }

    /// The tiles that hold a block's requantizers.
    pub fn lane_tiles(&self) -> usize {
        self.lane_bytes().div_ceil(self.rows)
    }

    pub fn command_words(&self) -> usize {
        words_of::<Command>(self.version, self.word_bytes())
    }

    pub fn command_bytes(&self) -> usize {
        self.command_words() * self.word_bytes()
    }

    /// About what an instruction takes beside its steps.
    pub fn instruction_cycles(&self) -> usize {
        self.instruction_words() + self.pass_cycles(0) as usize
    }

    pub fn instruction_words(&self) -> usize {
        isa::instruction_words(self.version, self.word_bytes())
    }

    /// A pass reads its requantizers, takes its steps, and waits until all its results are written.
    pub fn pass_cycles(&self, steps: u64) -> u64 {
        steps.saturating_add(self.lane_tiles() as u64 + self.drain_cycles + 1)
    }

    /// The same for a pass that another of its instruction follows. That one opens as soon as this one's steps are
    /// taken and its requantizers are in place.
    pub fn overlapped_cycles(&self, steps: u64) -> u64 {
        let drained = self.pass_cycles(steps);
        if self.gathers() { (drained - self.drain_cycles).max(self.drain_cycles) } else { drained }
    }

    /// What the `ENGINE` register holds: an image runs on any engine with the same signature.
    pub fn signature(&self) -> u32 {
        let fields = [self.rows.ilog2(), self.columns.ilog2(), self.weight_tiles.ilog2()];
        let shape = fields.iter().fold(self.version, |word, field| word << 4 | field);
        let flag = |is_set: bool, bit: u32| u32::from(is_set) << bit;
        let abilities =
            flag(self.sparse, 15) | flag(self.wide, 14) | flag(self.twin, 13) | flag(self.tables_in_logic, 7);
        (shape << 8 | self.bank_words.ilog2()) << 8 | self.banks as u32 | abilities
    }
}
