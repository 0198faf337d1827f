//! The engine's two kinds of record, and their encoding: fields in order from the lowest bit, padded to whole words.
//!
//! The mover fetches [`Command`]s from external memory, one at a time. One kind of command queues [`Instruction`]s for
//! the compute units. An instruction therefore starts after every earlier command has ended, and a command says how
//! many instructions must have ended before it starts.

use crate::Range;
use bitvec::prelude::*;
use std::sync::LazyLock;

/// The version of the encoding, and of what the fields mean. An engine runs programs of its own version only.
///
/// Version 2 adds fields at the end of an instruction, and has `Taps` in place of `Chain` and `Strip`.
pub const VERSION: u32 = 2;

/// Nested loops of an instruction.
pub const LOOPS: usize = 5;
/// Those, and the loop over a result's terms, which lies between the kernel's loops and the outputs'.
pub const LEVELS: usize = LOOPS + 1;
pub const MOST_TERMS: usize = 8;
pub const MOST_PARTS: usize = 4;
/// The largest [`Instruction::history`].
pub const LONGEST_HISTORY: usize = 25;
/// The words of a step among which `Max` chooses.
pub const MAX_WORDS: usize = 3;
/// The lowest bit of [`Command::address`], which a program may add to.
pub const ADDRESS_PLACE: u32 = 7;
/// Holds each result of a pair before its requantizer.
pub const PAIR_SUMS: Range = signed(25);
/// Holds an operand plus its offset.
pub const FACTORS: Range = signed(9);

const fn unsigned(bits: u32) -> Range {
    Range::of_type(bits, false)
}

const fn signed(bits: u32) -> Range {
    Range::of_type(bits, true)
}

const FLAG: Range = unsigned(1);
const ADDRESS: Range = signed(25);
const COUNT: Range = unsigned(20);
const POSITION: Range = signed(21);

/// A record whose fields are numbers to the compiler and the simulator, and signals to the hardware.
pub trait Record<T>: Sized {
    /// Asks for each field in turn, by its name and range.
    fn build(field: impl FnMut(&str, Range) -> T) -> Self;
    fn fields(&self) -> Vec<T>;

    fn layout() -> Vec<(String, Range)>
    where
        T: Default,
    {
        let mut layout = Vec::new();
        Self::build(|name, range| {
            layout.push((name.into(), range));
            T::default()
        });
        layout
    }
}

/// The first field that version 1 lacks. Those after it are new too.
const FIRST_NEW_FIELD: &str = "last_gathered";

/// The fields that a version stores. The others are zero.
fn stored<R: Record<i64>>(version: u32) -> impl Iterator<Item = (String, Range)> {
    R::layout().into_iter().take_while(move |(name, _)| version > 1 || name != FIRST_NEW_FIELD)
}

/// One field, or an array of them.
trait Fields<T> {
    fn build(name: &str, field: impl FnMut(&str) -> T) -> Self;
    fn all(&self) -> &[T];
}

impl<T> Fields<T> for T {
    fn build(name: &str, mut field: impl FnMut(&str) -> T) -> Self {
        field(name)
    }

    fn all(&self) -> &[T] {
        std::slice::from_ref(self)
    }
}

impl<T, const N: usize> Fields<T> for [T; N] {
    fn build(name: &str, mut field: impl FnMut(&str) -> T) -> Self {
        std::array::from_fn(|index| field(&format!("{name}_{index}")))
    }

    fn all(&self) -> &[T] {
        self
    }
}

macro_rules! record {
    ($(#[$about:meta])* $record:ident { $($(#[$doc:meta])* $name:ident: $type:ty = $range:expr,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $record<T = i64> { $($(#[$doc])* pub $name: $type,)* }

        impl<T: Copy> Record<T> for $record<T> {
            fn build(mut field: impl FnMut(&str, Range) -> T) -> Self {
                Self { $($name: Fields::<T>::build(stringify!($name), |name| field(name, $range)),)* }
            }

            fn fields(&self) -> Vec<T> {
                [$(Fields::<T>::all(&self.$name),)*].concat()
            }
        }
    };
}

macro_rules! codes {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            pub fn of(code: i64) -> Option<Self> {
                [$(Self::$variant),*].get(code as usize).copied()
            }
        }
    };
}

codes! {
    Transfer {
        Load,
        Store,
        Weights,
        Table,
        /// Appends instructions to the queue.
        Issue,
        End,
    }
}

codes! {
    /// The parts of external memory. Each has a register for its base.
    Region {
        Program,
        Input,
        Output,
        Work,
    }
}

codes! {
    Packing {
        Raw,
        Nibbles,
        Sparse,
    }
}

codes! {
    Mode {
        /// Each row of the array takes one input channel.
        Dense,
        /// Each column takes one channel, and the rows hold every other one of the latest reads.
        Chain,
        /// The same with each of the latest reads, so that any step can complete a window.
        Strip,
        Sum,
        Max,
        /// Two steps for each result: the first operand times `gain`, and the second times the lane's multiplier.
        Add,
        /// Two steps for each result: the product of the operands, each plus its offset.
        Product,
        /// The same in one step, with the word at `gate` as the first operand throughout.
        Scale,
        /// One element in each step, through the scalar unit.
        Scalar,
        /// Each column takes one channel of the words that the step gathers, and of those from `history` steps before.
        Taps,
        /// A dense layer with at most two weights in each four. Each step takes a word for each result of a pair.
        Sparse,
        /// Copies the words of each step to four rows of the weight memory.
        Stage,
    }
}

codes! {
    /// What the scalar unit does to each element's 64-bit accumulator and its index, with one operand.
    Operation {
        Load,
        Add,
        Multiply,
        Max,
        Min,
        And,
        /// Right by `shift`. With `ties`, clears the result's lowest bit if no bit under the operand's mask was set.
        Shift,
        /// The index becomes the operand.
        Index,
        /// The index becomes the accumulator.
        Point,
        /// The index grows by `gain` if the accumulator is at least the operand.
        Search,
        /// Starts at a word's first element, and fills the rest of a word with the latest.
        Store,
    }
}

codes! {
    Operand {
        Immediate,
        Byte,
        /// Eight bytes.
        Wide,
    }
}

record! {
    Command {
        transfer: T = unsigned(3),
        packing: T = unsigned(2),
        region: T = unsigned(2),
        /// In words from the region's base.
        address: T = unsigned(29),
        last_beat: T = unsigned(21),
        /// The same as `last_beat`, unless the data is packed.
        last_word: T = unsigned(21),
        /// The first word on the chip.
        place: T = unsigned(21),
        /// Instructions that must have ended.
        wait: T = unsigned(24),
    }
}

record! {
    /// One pass over nested loops for each block of output channels. Scratchpad addresses count bytes.
    Instruction {
        mode: T = unsigned(4),
        last_block: T = unsigned(12),
        source: T = ADDRESS,
        gate: T = ADDRESS,
        target: T = ADDRESS,
        /// In tiles: the first block's requantizers, which its weights follow, and the distance to the next block's.
        weights: T = unsigned(12),
        weights_step: T = unsigned(12),
        /// From the innermost: input words, kernel rows, kernel columns, output columns and output rows.
        lasts: [T; LOOPS] = COUNT,
        /// What the address gains when a loop moves on, and those inside it start again.
        jumps: [T; LOOPS] = ADDRESS,
        /// By row and column: where the first read is, what a kernel loop and an output loop add, and the image's size.
        /// A read outside the image gives `fill`.
        corner: [T; 2] = POSITION,
        dilations: [T; 2] = unsigned(12),
        strides: [T; 2] = unsigned(12),
        sizes: [T; 2] = COUNT,
        fill: T = signed(8),
        /// Output columns at the start of a row that only fill the array.
        skip: T = unsigned(8),
        /// Steps of each result that only fill the array.
        lead: T = unsigned(12),
        /// In a strip, the kernel rows that complete a window.
        completes: T = unsigned(16),
        /// Between the results of a strip, of a row, and of two rows.
        target_steps: [T; 3] = ADDRESS,
        shift: T = unsigned(6),
        /// A sum with no bit set under the mask in `immediate` is a tie.
        ties: T = FLAG,
        /// The result is the byte at `shift`, with no clamp.
        digit: T = FLAG,
        looks_up: T = FLAG,
        table: T = unsigned(3),
        gain: T = signed(32),
        offsets: [T; 2] = signed(10),
        immediate: T = Range::new(i64::MIN, i64::MAX),
        operation: T = unsigned(4),
        operand: T = unsigned(2),
        /// The scalar unit adds each element's index to its address.
        indexed: T = FLAG,
        /// A step reads so many more words, each `gather` bytes on, in different ways of the scratchpad. A dense step
        /// that is not aligned reads the next word too.
        last_gathered: T = unsigned(2),
        gather: T = ADDRESS,
        /// Which of the two positions grows from word to word, and by how much.
        gather_axis: T = FLAG,
        gather_step: T = unsigned(12),
        history: T = unsigned(5),
        /// Each window gives two results, `target_steps[0]` apart. The last along the gather's axis may give one.
        pairs: T = FLAG,
        ends_single: T = FLAG,
        /// A result adds up terms, each a whole window. `rewind` leads from a window's last read back to its first.
        last_term: T = unsigned(3),
        rewind: T = ADDRESS,
        /// Two bits for each term pick its weights, `part_tiles` apart.
        parts: T = unsigned(16),
        part_tiles: T = unsigned(12),
        /// A bit for each term: it reads upper bytes, which lie `apart` and are padded with `upper_fill`.
        upper_terms: T = unsigned(8),
        apart: T = ADDRESS,
        upper_fill: T = signed(8),
        /// A bit for each term: the total so far first moves down by a byte.
        lowering_terms: T = unsigned(8),
        /// The result has 16 bits. Its lower byte less 128 goes to the target, and its upper `target_steps[0]` on.
        wide: T = FLAG,
        /// `Index` and `Point` count in cells of eight bytes.
        in_cells: T = FLAG,
    }
}

impl Command {
    /// The words that it moves, from its region's base.
    pub fn external_words(&self) -> std::ops::Range<usize> {
        self.address as usize..(self.address + self.last_beat + 1) as usize
    }

    /// It writes the commands that follow it, which then load rows of a table.
    pub fn rewrites_commands(&self) -> bool {
        (self.transfer, self.region) == (Transfer::Store as i64, Region::Program as i64)
    }

    /// The words that those are on the chip.
    pub fn chip_words(&self) -> std::ops::Range<usize> {
        self.place as usize..(self.place + self.last_word + 1) as usize
    }
}

impl<T: Copy> Instruction<T> {
    /// The last count and the jump of each level, from the innermost.
    pub fn levels(&self) -> [[T; LEVELS]; 2] {
        [(self.lasts, self.last_term), (self.jumps, self.rewind)].map(|([a, b, c, d, e], term)| [a, b, c, term, d, e])
    }
}

impl Instruction {
    /// Sets the loops from their `[count, stride]`, innermost first.
    pub fn with_loops(mut self, loops: &[[i64; 2]]) -> Self {
        let mut covered = 0;
        for (level, [count, stride]) in loops.iter().enumerate() {
            self.lasts[level] = count - 1;
            self.jumps[level] = if *count > 1 { stride - covered } else { 0 };
            covered += (count - 1) * stride;
        }
        self
    }

    /// In each pass.
    pub fn steps(&self) -> u64 {
        self.levels()[0].iter().fold(1, |steps, &last| steps.saturating_mul(last as u64 + 1))
    }
}

fn bits_of<R: Record<i64>>(version: u32) -> usize {
    stored::<R>(version).map(|(_, range)| range.bits() as usize).sum()
}

pub fn words_of<R: Record<i64>>(version: u32, word_bytes: usize) -> usize {
    bits_of::<R>(version).div_ceil(8 * word_bytes)
}

/// The same for an instruction, which the scheduler asks about for every band that it prices.
pub fn instruction_words(version: u32, word_bytes: usize) -> usize {
    static BITS: LazyLock<[usize; VERSION as usize]> =
        LazyLock::new(|| std::array::from_fn(|earlier| bits_of::<Instruction<i64>>(earlier as u32 + 1)));
    BITS[version.clamp(1, VERSION) as usize - 1].div_ceil(8 * word_bytes)
}

/// Fails with the name of a field that is out of range.
pub fn encode<R: Record<i64>>(record: &R, version: u32, word_bytes: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0u8; words_of::<R>(version, word_bytes) * word_bytes];
    let mut fields = record.fields().into_iter();
    let mut low = 0;
    for ((name, range), value) in stored::<R>(version).zip(&mut fields) {
        if !range.contains(value) {
            return Err(name);
        }
        bytes.view_bits_mut::<Lsb0>()[low..][..range.bits() as usize].store_le(value);
        low += range.bits() as usize;
    }
    if fields.any(|value| value != 0) { Err(FIRST_NEW_FIELD.into()) } else { Ok(bytes) }
}

pub fn decode<R: Record<i64>>(bytes: &[u8], version: u32) -> R {
    let mut rest = bytes.view_bits::<Lsb0>();
    let mut is_stored = true;
    R::build(|name, range| {
        is_stored &= version > 1 || name != FIRST_NEW_FIELD;
        if !is_stored {
            return 0;
        }
        let field;
        (field, rest) = rest.split_at(range.bits() as usize);
        if range.signed() { field.load_le::<i64>() } else { field.load_le::<u64>() as i64 }
    })
}

/// The bytes of a lane's requantizer, which lie down its column in the tiles before its weights. Each field has its
/// bytes from the lowest. Only a wide engine has those from `BYTES` on.
pub mod lane {
    pub const MULTIPLIER: &[usize] = &[0, 1, 2, 3];
    pub const OFFSET: &[usize] = &[4, 5, 6, 7, 8, 9, 10, 11, 17];
    pub const LOW: &[usize] = &[12, 15];
    pub const HIGH: &[usize] = &[13, 16];
    /// Its lowest bit says that ties go to odd results.
    pub const ODD: &[usize] = &[14];
    pub const BYTES: usize = 15;
    pub const WIDE_BYTES: usize = 18;
}
