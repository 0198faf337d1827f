//! Chooses the memory that holds each tensor.
//!
//! A memory has one port to read and one to write, so the operands of an instruction must lie in different ones, and a
//! job runs beside an instruction only if they need no port twice. A tensor gets a second copy where that is cheaper.

use super::access::{accesses, depend, is_job, waits_for_any_job};
use super::allocate::{allocate, lives, peak};
use super::array::{WIDE_MEMORY, banked_memory};
use super::mapping::Mapping;
use super::route::short_route;
use crate::target::Family;
use crate::training::program::{A, B, EXTRA, Kernel, Program, TensorId, Word};
use itertools::Itertools;
use std::cmp::Reverse;

/// A bit for each memory.
pub type Mask = u8;

const NARROW: Mask = 0b111;
const WIDE: Mask = 1 << WIDE_MEMORY;
/// Tensors up to this size take their places last, since a copy of one costs little.
const SMALL: usize = 256;
const TRIALS_PER_TENSOR: usize = 400;
/// Trials times the words of the program.
const MOST_WORK: usize = 1_500_000;
/// A search first draws one whole choice for so many of its trials, and starts from the best.
const TRIALS_PER_DRAW: usize = 4;
/// A trial may at first be so much worse than the best before it.
const TOLERANCE: f64 = 0.015;
/// LUTs in each bank for one more reader of a memory, and for one more writer.
const READER_LUTS: f64 = 12.0;
const WRITER_LUTS: f64 = 28.0;
/// LUTs for each word in use, which leads the search on where no block is saved yet.
const WORD_LUTS: f64 = 0.02;

pub fn held(masks: &[Mask]) -> Vec<[bool; 4]> {
    masks.iter().map(|mask| std::array::from_fn(|memory| mask >> memory & 1 == 1)).collect()
}

/// Two percent more area must buy one percent of speed.
pub fn demerit(cycles: f64, area: f64) -> f64 {
    2.0 * cycles.ln() + area.ln()
}

/// The tensors on the left, right and extra ports of a word, and those that it writes.
#[derive(Default)]
pub struct Operands {
    read: [Option<TensorId>; 3],
    /// The left and the right port read the same words in the same cycles.
    is_square: bool,
    /// A store takes the first memory that holds its tensor, and so an instruction the last.
    is_store: bool,
    written: [Option<TensorId>; 2],
}

#[derive(Clone, Copy, Default)]
pub struct Ports {
    /// The memory that the left, the right and the extra port read.
    pub sources: [usize; 3],
    reads: Mask,
    writes: Mask,
}

impl Operands {
    pub fn of(program: &Program, word: &Word, mapping: Option<&Mapping>) -> Self {
        let Some((operation, mapping)) = word.operation.as_ref().zip(mapping) else {
            let moved = |writes: bool| {
                accesses(program, word).into_iter().find(|each| each.writes == writes).map(|each| each.tensor)
            };
            return Self {
                read: [moved(false), None, None],
                is_square: false,
                is_store: true,
                written: [moved(true), None],
            };
        };
        let places = operation.places();
        let ports = if mapping.swapped { [B, A, EXTRA] } else { [A, B, EXTRA] };
        let same_words =
            places[A] == places[B] && operation.loops.iter().all(|each| each.strides[A] == each.strides[B]);
        let target = operation.parameter().and_then(|parameter| program.parameters[parameter].target_words);
        Self {
            read: ports.map(|port| places[port].map(|place| place.tensor)),
            is_square: same_words && places[A].is_some() && mapping.rows.count == 1,
            is_store: false,
            written: [Some(operation.out.tensor), target],
        }
    }

    /// `None` if two of them would need one port.
    pub fn ports(&self, masks: &[Mask]) -> Option<Ports> {
        let options = |port: usize, taken: Mask| {
            let free = self.read[port].map(|tensor| masks[tensor] & !taken);
            let order: [usize; 4] = if self.is_store { [0, 1, 2, 3] } else { [3, 2, 1, 0] };
            order.into_iter().filter(move |memory| free.map_or(*memory == 0, |free| free >> memory & 1 == 1))
        };
        let bit = |port: usize, memory: usize| Mask::from(self.read[port].is_some()) << memory;
        let [own, target] = self.written.map(|tensor| tensor.map_or(0, |tensor| masks[tensor]));
        for left in options(A, 0).filter(|_| own & target == 0) {
            for right in options(B, if self.is_square { !(1 << left) } else { bit(A, left) }) {
                let taken = bit(A, left) | bit(B, right);
                if let Some(extra) = options(EXTRA, taken).next() {
                    return Some(Ports {
                        sources: [left, right, extra],
                        reads: taken | bit(EXTRA, extra),
                        writes: own | target,
                    });
                }
            }
        }
        None
    }
}

/// What an engine costs whatever memory holds what.
pub struct Setting {
    pub banks: usize,
    pub family: Family,
    /// In LUTs.
    pub other_area: f64,
    pub spare_blocks: u64,
    /// Of the search.
    pub seed: u64,
}

struct Search<'a> {
    program: &'a Program,
    setting: Setting,
    operands: &'a [Operands],
    cycles: &'a [u64],
    jobs: Vec<bool>,
    lives: Vec<[usize; 2]>,
    /// Each tensor itself, or for a maximum's winners its result: one instruction writes both to the same memories.
    leaders: Vec<TensorId>,
    followers: Vec<TensorId>,
    /// The tensors that must lie apart from each.
    rivals: Vec<Vec<TensorId>>,
    /// The words that name each.
    users: Vec<Vec<usize>>,
    /// Each word, the times that it runs, and whether it waits for the job before it wherever tensors are.
    route: Vec<(usize, f64, bool)>,
}

impl Search<'_> {
    /// Tensors that are not `settled` are in all memories for now, and cost nothing.
    fn cost(&self, masks: &[Mask], settled: &[bool]) -> f64 {
        self.cost_and_cycles(masks, settled)[0]
    }

    fn cost_and_cycles(&self, masks: &[Mask], settled: &[bool]) -> [f64; 2] {
        let Setting { banks, family, other_area, spare_blocks, .. } = self.setting;
        let mut clashes = 0.0;
        let mut wired = [0; 4];
        let ports = self.operands.iter().zip(&self.jobs).map(|(operands, &is_job)| {
            let mut ports = operands.ports(masks).unwrap_or_else(|| {
                clashes += 1.0;
                Ports::default()
            });
            if operands.written[0].is_some_and(|tensor| !settled[self.leaders[tensor]]) {
                ports.writes = 0;
            }
            for port in (0..3).filter(|&port| operands.read[port].is_some() && !is_job) {
                wired[port] |= 1u8 << ports.sources[port];
            }
            wired[3] |= if is_job { ports.writes } else { 0 };
            ports
        });
        let ports = ports.collect_vec();
        let [mut cycles, mut left] = [0.0; 2];
        let mut job = Ports::default();
        for &(word, times, must_wait) in &self.route {
            let own = self.cycles[word] as f64;
            if must_wait || ports[word].reads & job.reads | ports[word].writes & job.writes != 0 {
                cycles += times * std::mem::take(&mut left);
            }
            if self.jobs[word] {
                (job, left) = (ports[word], own);
            } else {
                cycles += times * own;
                left = (left - own).max(0.0);
            }
        }
        let wires = wired.iter().zip([READER_LUTS, READER_LUTS, READER_LUTS, WRITER_LUTS]);
        let mut area =
            other_area + wires.map(|(mask, luts)| f64::from(mask.count_ones()) * luts * banks as f64).sum::<f64>();
        let mut blocks = 0;
        for memory in 0..WIDE_MEMORY {
            let own =
                (0..masks.len()).filter(|&tensor| masks[tensor] >> memory & 1 == 1 && settled[self.leaders[tensor]]);
            let sized =
                own.map(|tensor| (self.lives[tensor], self.program.tensors[tensor].extent.next_multiple_of(banks)));
            let copies = sized.clone().count() as f64;
            let words = peak(self.jobs.len(), sized);
            let bank = banked_memory(memory, words + words / 64, banks, family);
            area += banks as f64 * bank.cost(family) + WORD_LUTS * words as f64 + copies;
            blocks += banks as u64 * bank.blocks();
        }
        let penalty = 10.0 * clashes + blocks.saturating_sub(spare_blocks) as f64 / banks as f64;
        [demerit(cycles + left, area) + penalty, if clashes > 0.0 { f64::INFINITY } else { cycles + left }]
    }

    /// Copies lie at one address in all their memories, which can leave holes. Drops those that only cost blocks.
    fn drop_costly_copies(&self, masks: &mut Vec<Mask>, settled: &[bool], tensors: &[TensorId]) {
        let Setting { banks, family, .. } = self.setting;
        let blocks = |masks: &[Mask]| -> u64 {
            let (_, sizes) = allocate(self.program, &held(masks), banks);
            (0..WIDE_MEMORY).map(|memory| banked_memory(memory, sizes[memory], banks, family).blocks()).sum()
        };
        let [_, cycles] = self.cost_and_cycles(masks, settled);
        let mut fewest = blocks(masks);
        for (&tensor, memory) in tensors.iter().cartesian_product(0..WIDE_MEMORY) {
            let mut fewer = masks.clone();
            self.set(&mut fewer, tensor, masks[tensor] & !(1 << memory));
            if fewer[tensor] != 0 && fewer != *masks && self.cost_and_cycles(&fewer, settled)[1] <= cycles {
                let own = blocks(&fewer);
                if own < fewest {
                    (fewest, *masks) = (own, fewer);
                }
            }
        }
    }

    fn set(&self, masks: &mut [Mask], leader: TensorId, mask: Mask) {
        masks[leader] = mask;
        masks[self.followers[leader]] = mask;
    }

    /// Exchanges two memories for a tensor, its rivals, and theirs.
    fn exchange(&self, masks: &mut [Mask], first: TensorId, pair: Mask) {
        let mut chain = vec![first];
        let mut next = 0;
        while let Some(&tensor) = chain.get(next) {
            next += 1;
            if (masks[tensor] & pair).count_ones() == 1 {
                self.set(masks, tensor, masks[tensor] ^ pair);
                let new = self.rivals[tensor].iter().filter(|rival| !chain.contains(rival)).collect_vec();
                chain.extend(new);
            }
        }
    }

    /// Gives each of the tensors in turn the memories that are best so far.
    fn settle(&self, masks: &mut [Mask], settled: &mut [bool], tensors: &[TensorId]) {
        for &tensor in tensors {
            settled[tensor] = true;
            let mut tried = |mask: Mask| {
                self.set(masks, tensor, mask);
                (self.cost(masks, settled), mask)
            };
            let best = (1..=NARROW).map(&mut tried).min_by(|a, b| a.0.total_cmp(&b.0));
            self.set(masks, tensor, best.map_or(NARROW, |(_, mask)| mask));
        }
    }

    /// Gives each of the tensors in turn a random memory that suits those before it, or more if none does.
    fn draw(&self, masks: &mut [Mask], tensors: &[TensorId], random: &mut fastrand::Rng) {
        tensors.iter().for_each(|&tensor| self.set(masks, tensor, NARROW));
        for &tensor in tensors {
            let first = random.u8(..3);
            let single = [0, 1, 2].map(|turn| 1 << ((first + turn) % 3));
            let clashes = |mask: &Mask| {
                self.set(masks, tensor, *mask);
                self.users[tensor].iter().filter(|&&word| self.operands[word].ports(masks).is_none()).count()
            };
            let best = single.into_iter().chain(single.map(|mask| NARROW ^ mask)).chain([NARROW]).min_by_key(clashes);
            self.set(masks, tensor, best.unwrap_or(NARROW));
        }
    }

    fn anneal(&self, masks: &mut Vec<Mask>, settled: &[bool], tensors: &[TensorId]) {
        let mut random = fastrand::Rng::with_seed(self.setting.seed);
        let mut best = self.cost(masks, settled);
        let trials = (TRIALS_PER_TENSOR * tensors.len()).min(MOST_WORK / self.jobs.len());
        let mut drawn = masks.clone();
        for _ in 0..trials / TRIALS_PER_DRAW {
            self.draw(&mut drawn, tensors, &mut random);
            let cost = self.cost(&drawn, settled);
            if cost < best {
                best = cost;
                masks.clone_from(&drawn);
            }
        }
        let mut current = (best, masks.clone());
        for trial in 0..trials {
            let mut changed = current.1.clone();
            for _ in 0..random.u32(1..=2) {
                let tensor = tensors[random.u32(..tensors.len() as u32) as usize];
                match random.u32(..4) {
                    0 => self.set(&mut changed, tensor, random.u8(1..=NARROW)),
                    1 => self.set(&mut changed, tensor, 1 << random.u8(..3)),
                    _ => self.exchange(&mut changed, tensor, NARROW ^ 1 << random.u8(..3)),
                }
            }
            let cost = self.cost(&changed, settled);
            if cost < best {
                best = cost;
                masks.clone_from(&changed);
            }
            if cost <= current.0.max(best + TOLERANCE * (1.0 - trial as f64 / trials as f64)) {
                current = (cost, changed);
            }
        }
    }
}

/// For each tensor, the memories that hold it. `cycles` are those of each word, or of its job.
pub fn choose_memories(program: &Program, operands: &[Operands], cycles: &[u64], setting: Setting) -> Vec<Mask> {
    let count = program.tensors.len();
    let mut leaders = (0..count).collect_vec();
    let mut followers = leaders.clone();
    for operation in program.words.iter().flat_map(|word| &word.operation) {
        if let Kernel::Max { winners } = operation.kernel {
            leaders[winners] = operation.out.tensor;
            followers[operation.out.tensor] = winners;
        }
    }
    let jobs = program.words.iter().map(is_job).collect_vec();
    let mut masks = vec![0; count];
    let mut rivals = vec![Vec::new(); count];
    let mut is_moved = vec![false; count];
    let mut users = vec![Vec::new(); count];
    for (word, (own, &is_job)) in operands.iter().zip(&jobs).enumerate() {
        let read = own.read.iter().flatten().map(|&tensor| leaders[tensor]).collect_vec();
        read.iter().for_each(|&tensor| masks[tensor] = if program.tensors[tensor].wide { WIDE } else { NARROW });
        let written = own.written.iter().flatten().map(|&tensor| leaders[tensor]).collect_vec();
        read.iter().chain(&written).for_each(|&tensor| is_moved[tensor] |= is_job);
        read.iter().chain(&written).for_each(|&tensor| users[tensor].push(word));
        for (&a, &b) in read.iter().tuple_combinations().chain(written.iter().tuple_combinations()) {
            rivals[a].push(b);
            rivals[b].push(a);
        }
    }
    let mut masks = leaders.iter().map(|&leader| masks[leader]).collect_vec();
    let touched = program.words.iter().map(|word| accesses(program, word)).collect_vec();
    let route = short_route(program).into_iter().scan(0, |job, (word, times)| {
        let must_wait = waits_for_any_job(&program.words[word]) || depend(&touched[*job], &touched[word]);
        *job = if jobs[word] { word } else { *job };
        Some((word, times, must_wait))
    });
    let route = route.collect();

    let free = (0..count).filter(|&tensor| masks[tensor] == NARROW && leaders[tensor] == tensor);
    let free = free.sorted_by_key(|&tensor| Reverse(program.tensors[tensor].extent));
    let (large, small): (Vec<_>, Vec<_>) =
        free.partition(|&tensor| program.tensors[tensor].extent > SMALL || is_moved[tensor]);
    let mut settled = masks.iter().map(|&mask| mask != NARROW).collect_vec();
    let rivals = rivals.into_iter().map(|own| own.into_iter().unique().collect()).collect();
    let search = Search {
        program,
        setting,
        operands,
        cycles,
        jobs,
        lives: lives(program),
        leaders,
        followers,
        rivals,
        users,
        route,
    };
    search.settle(&mut masks, &mut settled, &large);
    search.anneal(&mut masks, &settled, &large);
    search.settle(&mut masks, &mut settled, &[&large[..], &small].concat());
    search.drop_costly_copies(&mut masks, &settled, &large);
    masks
}
