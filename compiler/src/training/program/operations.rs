//! The program: tensors, operations on them as nested loops, and jumps.

use super::registers::{Register, Setting};
use super::words::{WIDE, WORD};
use crate::Range;
use crate::ir::formula::Formula;
use crate::optimizer::Rule;

/// Indices into a loop's strides.
pub const A: usize = 0;
pub const B: usize = 1;
pub const EXTRA: usize = 2;
pub const OUT: usize = 3;

pub type TensorId = usize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// What saturations are counted under.
    pub sites: Vec<String>,
    pub tensors: Vec<Tensor>,
    pub parameters: Vec<Parameter>,
    pub statistics: Vec<Statistic>,
    /// The first waits until input is offered, or the host asks to publish.
    pub words: Vec<Word>,
    /// How many times [`Flag::MoreParts`] is tested before it is clear.
    pub parts: usize,
    pub replay: Replay,
    pub settings: Vec<Setting>,
    /// From a table's number and a code to a code.
    pub curves: Formula,
    pub rule: Rule,
    /// Products of one inference that the model has and the program leaves out, since no output depends on them.
    pub spared_macs: u64,
}

/// Words with gaps between them, which make strides odd.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub extent: usize,
    pub wide: bool,
    /// It keeps its values from one sample to the next.
    pub lasting: bool,
    /// A value is its code over two to this power.
    pub fraction: i32,
    /// The codes at power-up, if they matter.
    pub start: Vec<i64>,
}

/// A trained tensor. The optimizer keeps it at full width, and publishes it as words.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub shape: Vec<usize>,
    /// For each element in row-major order, its place in the tensor.
    pub places: crate::ir::index_map::IndexMap,
    pub tensor: TensorId,
    pub fraction: i32,
    pub start: Vec<i64>,
    /// The target network's copy, at full width.
    pub target: Option<TensorId>,
    /// The same as words, if each step moves the target by `tau` of its way to the parameter, and publishes both.
    pub target_words: Option<TensorId>,
}

/// A running mean or variance of a BatchNorm, in a wide tensor that lasts.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistic {
    pub name: String,
    pub tensor: TensorId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Replay {
    pub entries: usize,
    pub entry_words: usize,
    /// If it is in external memory: the words of an entry's slot there.
    pub slot_words: Option<usize>,
}

/// The operation runs, the event happens, and the jump is taken if its flag is as wanted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub operation: Option<Operation>,
    pub event: Option<Event>,
    pub jump: Option<Jump>,
    /// In place of an operation.
    pub transfer: Option<Transfer>,
    /// The word does nothing unless the part is the last of its batch, or unless it is not.
    pub if_last_part: Option<bool>,
}

/// To external memory, or from there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub stores: bool,
    pub cargo: Cargo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cargo {
    /// What the tensor `saved` held in this part of the batch, or in the next one.
    Tensor { tensor: TensorId, saved: TensorId, ahead: bool },
    /// One field of some records. The field after the rule's is the target. No value depends on where they are.
    Records { parameter: usize, field: usize, first: usize, count: usize },
    /// Slots of the replay buffer, side by side in a tensor. A store writes the newest.
    Entries { tensor: TensorId, slots: Slots },
}

/// For each sample, an entry is drawn, and so many are taken from there on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slots {
    pub samples: usize,
    pub each: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jump {
    pub flag: Flag,
    pub wanted: bool,
    pub to: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Always,
    Publishing,
    Learning,
    MoreParts,
    /// There have been fewer observations than random steps.
    Exploring,
    /// There have been more, and at least two.
    Experienced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Published,
    Updated,
    Observed,
}

/// One that does not move the output is reduced over. Those run innermost, in the order given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loop {
    pub count: usize,
    pub strides: [i64; 4],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub tensor: TensorId,
    pub offset: i64,
}

/// Only `a` can be a register or a constant but 1, and only `b` random or the stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Tensor(Place),
    /// Its mantissa fits a word.
    Constant(f64),
    Register(Register),
    Random,
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// The sum of `a * b`.
    Product,
    /// The largest `b` above the floor. `winners` takes its number from 1, or 0 if there is none.
    Max {
        winners: TensorId,
    },
    /// A function of `b`, from the table with this number.
    Curve(usize),
    /// Words of the replay buffer, from this word on of an entry that is drawn for each run of the last loop.
    Recall {
        first: usize,
    },
    /// Updates the words of a parameter that `out` covers with the gradient in `extra`, and publishes them there.
    Step {
        parameter: usize,
        rate: Register,
    },
    Publish {
        parameter: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extra {
    Add(Place),
    /// The result is zero where this is not above zero.
    Gate(Place),
}

/// Where results go besides their tensor, in the order of the loops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SideEffect {
    /// TLAST marks each beat, or only the last.
    Send { each_ends: bool },
    /// To the newest entry of the replay buffer, from this word on.
    Remember { first: usize },
}

/// `out = clamp(round(kernel * 2^gain + extra))`. No two results go to one place.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub site: usize,
    pub kernel: Kernel,
    pub loops: Vec<Loop>,
    pub a: Source,
    pub b: Source,
    /// Replaces `b` by 1 where it lies between these, and by 0 elsewhere.
    pub test: Option<[f64; 2]>,
    pub extra: Option<Extra>,
    pub out: Place,
    pub gain: i32,
    /// Limits that are meant, and do not count as saturation.
    pub limits: [Option<f64>; 2],
    pub side_effect: Option<SideEffect>,
}

impl Loop {
    pub const ONCE: Self = Self { count: 1, strides: [0; 4] };

    pub fn reduces(&self) -> bool {
        self.strides[OUT] == 0 && self.count > 1
    }

    pub fn product<'a>(loops: impl IntoIterator<Item = &'a Self>) -> usize {
        loops.into_iter().fold(1, |steps, each| steps.saturating_mul(each.count))
    }

    /// The addresses of each step, with the last loop innermost.
    pub fn unroll(loops: &[Self], start: [i64; 4]) -> Vec<[i64; 4]> {
        loops.iter().fold(vec![start], |outer, each| {
            let moved = |base: [i64; 4], index: i64| std::array::from_fn(|at| base[at] + index * each.strides[at]);
            outer.into_iter().flat_map(|base| (0..each.count as i64).map(move |index| moved(base, index))).collect()
        })
    }
}

impl Replay {
    pub fn words(self) -> usize {
        self.entries * self.entry_words
    }

    pub fn words_on_chip(self) -> usize {
        if self.slot_words.is_some() { 0 } else { self.words() }
    }

    /// The words that so many observations have written.
    pub fn filled_words(self, observations: u32) -> usize {
        self.entries.min(observations as usize) * self.entry_words
    }

    /// The words that are part of the state. In external memory, those that were never written are unknown.
    pub fn known_words(self, observations: u32) -> usize {
        self.filled_words(observations).max(self.words_on_chip())
    }
}

impl Slots {
    pub fn count(self) -> usize {
        self.samples * self.each
    }
}

impl Cargo {
    pub fn tensor(self) -> Option<TensorId> {
        match self {
            Self::Tensor { tensor, .. } | Self::Entries { tensor, .. } => Some(tensor),
            Self::Records { .. } => None,
        }
    }
}

impl Source {
    pub const ONE: Self = Self::Constant(1.0);

    pub fn place(self) -> Option<Place> {
        if let Self::Tensor(place) = self { Some(place) } else { None }
    }
}

impl Extra {
    pub fn place(self) -> Place {
        let (Self::Add(place) | Self::Gate(place)) = self;
        place
    }
}

impl Operation {
    /// Sums of `a * b`, and nothing else.
    pub fn product(loops: Vec<Loop>, [a, b]: [Source; 2], out: Place) -> Self {
        let kernel = Kernel::Product;
        Self {
            site: 0,
            kernel,
            loops,
            a,
            b,
            test: None,
            extra: None,
            out,
            gain: 0,
            limits: [None; 2],
            side_effect: None,
        }
    }

    /// By the indices of a loop's strides.
    pub fn places(&self) -> [Option<Place>; 4] {
        [self.a.place(), self.b.place(), self.extra.map(Extra::place), Some(self.out)]
    }

    /// All the tensors that it names, to rename them.
    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut TensorId> {
        let sources = [&mut self.a, &mut self.b].into_iter().filter_map(|source| match source {
            Source::Tensor(place) => Some(&mut place.tensor),
            _ => None,
        });
        let extra = self.extra.iter_mut().map(|(Extra::Add(place) | Extra::Gate(place))| &mut place.tensor);
        let winners = if let Kernel::Max { winners } = &mut self.kernel { Some(winners) } else { None };
        sources.chain(extra).chain([&mut self.out.tensor]).chain(winners)
    }

    pub fn reads(&self) -> impl Iterator<Item = TensorId> + use<> {
        self.places().into_iter().take(OUT).flatten().map(|place| place.tensor)
    }

    pub fn writes(&self) -> impl Iterator<Item = TensorId> + use<> {
        let winners = if let Kernel::Max { winners } = self.kernel { Some(winners) } else { None };
        [self.out.tensor].into_iter().chain(winners)
    }

    /// The same with `a`, `b` and `out` further on, by the indices of a loop's strides.
    pub fn moved(&self, offsets: [i64; 4]) -> Self {
        let mut moved = self.clone();
        for (source, offset) in [&mut moved.a, &mut moved.b].into_iter().zip(offsets) {
            if let Source::Tensor(place) = source {
                place.offset += offset;
            }
        }
        moved.out.offset += offsets[OUT];
        moved
    }

    /// The parameter that it steps or publishes.
    pub fn parameter(&self) -> Option<usize> {
        match self.kernel {
            Kernel::Step { parameter, .. } | Kernel::Publish { parameter } => Some(parameter),
            _ => None,
        }
    }

    /// The words of its parameter that a step or a publish covers.
    pub fn covered(&self) -> std::ops::Range<usize> {
        self.out.offset as usize..self.out.offset as usize + Loop::product(&self.loops)
    }

    /// The same step or publish, of these words alone.
    pub fn covering(&self, words: std::ops::Range<usize>) -> Self {
        let at = |place: Place| Place { offset: words.start as i64, ..place };
        Self {
            loops: vec![Loop { count: words.len(), ..self.loops[0] }],
            out: at(self.out),
            extra: self.extra.map(|extra| Extra::Add(at(extra.place()))),
            ..self.clone()
        }
    }

    /// Products of two tensors. Copies, sums and scaling do not count.
    pub fn macs(&self) -> u64 {
        let multiplies = self.a.place().is_some() && self.b.place().is_some() && self.test.is_none();
        if multiplies { Loop::product(&self.loops) as u64 } else { 0 }
    }
}

impl From<Operation> for Word {
    fn from(operation: Operation) -> Self {
        Self { operation: Some(operation), ..Self::default() }
    }
}

impl Word {
    pub fn moving(stores: bool, cargo: Cargo) -> Self {
        Self { transfer: Some(Transfer { stores, cargo }), ..Self::default() }
    }

    /// Joins what takes each word's place. Jumps name the old words, and come to name the first of their new ones.
    pub fn relink(replacements: Vec<Vec<Self>>) -> Vec<Self> {
        let starts = replacements.iter().scan(0, |next, words| Some(std::mem::replace(next, *next + words.len())));
        let starts: Vec<usize> = starts.collect();
        let relinked = |word: Self| Self { jump: word.jump.map(|jump| Jump { to: starts[jump.to], ..jump }), ..word };
        replacements.into_iter().flatten().map(relinked).collect()
    }
}

impl Tensor {
    pub fn codes(&self) -> Range {
        if self.wide { WIDE } else { WORD }
    }
}

impl Program {
    /// The codes that an operation's results are clamped to.
    pub fn limit(&self, operation: &Operation) -> Range {
        let out = &self.tensors[operation.out.tensor];
        let code = |limit: f64| out.codes().clamp(libm::ldexp(limit, out.fraction).round() as i64);
        let [low, high] = operation.limits;
        Range::new(low.map_or(out.codes().low, code), high.map_or(out.codes().high, code))
    }

    pub fn setting(&self, register: Register) -> Option<&Setting> {
        self.settings.iter().find(|setting| setting.register == register)
    }

    /// The first and the last word of each loop over the parts of a batch.
    pub fn loops(&self) -> Vec<[usize; 2]> {
        let jumps = self.words.iter().enumerate().filter_map(|(at, word)| Some((at, word.jump?)));
        jumps.filter(|(_, jump)| jump.flag == Flag::MoreParts).map(|(at, jump)| [jump.to, at]).collect()
    }

    /// A new tensor with another's size and format, which does not last.
    pub fn add_twin(&mut self, tensor: TensorId) -> TensorId {
        self.tensors.push(Tensor { lasting: false, start: Vec::new(), ..self.tensors[tensor] });
        self.tensors.len() - 1
    }

    /// Whether steps move the target networks too.
    pub fn moves_targets(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.target_words.is_some())
    }

    /// The bits that `tau` times a word has below a step of the wide target.
    pub fn target_shift(&self) -> u32 {
        let fraction = self.setting(Register::Tau).and_then(|tau| tau.fraction).unwrap_or(0);
        (fraction - (WIDE.bits() - WORD.bits()) as i32).clamp(1, 40) as u32
    }

    /// The bits that publishing drops from a parameter. Negative if it is narrower than a word.
    pub fn dropped_bits(&self) -> i32 {
        self.rule.fields[0].range.bits() as i32 - WORD.bits() as i32
    }
}
