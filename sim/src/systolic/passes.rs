//! The array and the vector unit.

use super::chip::Chip;
use super::requantizer::{Requantizer, Total};
use super::walk::{Step, walk};
use hwgen_compiler::systolic::engine::{TABLE_ENTRIES, WAYS};
use hwgen_compiler::systolic::isa::{FACTORS, Instruction, MAX_WORDS, MOST_PARTS, Mode};
use itertools::iproduct;
use multiversion::multiversion;
use std::array::from_fn;
use std::hint::black_box;

type Lanes<const LANES: usize> = [i16; LANES];

/// Steps whose words are kept, and what stands for those before a pass.
const KEPT_STEPS: usize = 128;
const UNKNOWN: i16 = -91;

pub fn run(chip: &mut Chip, instruction: &Instruction, mode: Mode) {
    hwgen_compiler::interrupt::check();
    let pass = match chip.engine.columns {
        _ if mode == Mode::Stage => {
            return (0..=instruction.last_block).for_each(|block| stage(chip, instruction, block));
        }
        4 => pass::<4>,
        8 => pass::<8>,
        16 => pass::<16>,
        32 => pass::<32>,
        _ => pass::<64>,
    };
    (0..=instruction.last_block).for_each(|block| pass(chip, instruction, mode, block));
}

fn stage(chip: &mut Chip, instruction: &Instruction, block: i64) {
    let columns = chip.engine.columns;
    let first_row = (instruction.weights + block * instruction.weights_step) as usize * chip.engine.rows;
    walk(instruction, |Step { address, inside, tile, .. }| {
        for word in 0..WAYS {
            let from = instruction.source + block * columns as i64 + address + word as i64 * instruction.gather;
            let from = chip.aligned(from, columns);
            let start = (first_row + tile as usize * WAYS + word) * columns % chip.weights.len();
            let row = &mut chip.weights[start..start + columns];
            if inside >> word & 1 == 1 { row.copy_from_slice(&chip.scratchpad[from]) } else { row.fill(0) }
        }
    });
}

#[inline(always)]
fn add_products<const LANES: usize>(sums: &mut [i32; LANES], operands: Lanes<LANES>, weights: &Lanes<LANES>) {
    *sums = from_fn(|lane| sums[lane].wrapping_add(operands[lane].wrapping_mul(weights[lane]).into()));
}

/// A sparse tile as a dense one. Its upper half has two weights for each four channels, and its lower their places.
fn spread<const LANES: usize>(tile: &[Lanes<LANES>]) -> Vec<Lanes<LANES>> {
    let half = tile.len() / 2;
    let mut dense = vec![[0; LANES]; tile.len()];
    for (row, lane) in iproduct!(0..half, 0..LANES) {
        let place = tile[half + row / 4 * 4][lane] >> (2 * (row % 4)) & 3;
        dense[row / 2 * 4 + place as usize][lane] += tile[row][lane];
    }
    dense
}

/// For each place in a column's half that has any: its weights for a pair's first result, and for its second.
fn by_place<const LANES: usize>(tile: &[Lanes<LANES>]) -> Vec<(usize, [Lanes<LANES>; 2])> {
    let half = tile.len() / 2;
    let weights = |place: usize| [0, 1].map(|side| from_fn(|lane| tile[lane % 2 * half + place][lane ^ side]));
    (0..half).map(|place| (place, weights(place))).filter(|(_, weights)| *weights != [[0; LANES]; 2]).collect()
}

#[inline(always)]
fn store<const LANES: usize>(chip: &mut Chip, instruction: &Instruction, address: i64, mut codes: [u8; LANES]) {
    if instruction.looks_up == 1 {
        let first = instruction.table as usize % chip.engine.table_slots() * TABLE_ENTRIES;
        codes = from_fn(|lane| chip.tables[(first + usize::from(codes[lane])) * chip.engine.word_bytes() + lane]);
    }
    let place = chip.aligned(address, LANES);
    chip.scratchpad[place].copy_from_slice(&codes);
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2"))]
fn pass<const LANES: usize>(chip: &mut Chip, instruction: &Instruction, mode: Mode, block: i64) {
    let engine = chip.engine;
    let rows = chip.engine.rows;
    let lanes_before = block * LANES as i64;
    let taps =
        instruction.lasts[..3].iter().map(|&last| last as usize + 1).product::<usize>().min(engine.weight_tiles << 4);
    let part_of = |term: i64| (instruction.parts >> (2 * term)) as usize % MOST_PARTS * instruction.part_tiles as usize;
    let tiles = match mode {
        Mode::Dense | Mode::Chain | Mode::Taps | Mode::Sparse => {
            taps.saturating_sub(instruction.lead as usize) + (0..=instruction.last_term).map(part_of).max().unwrap_or(0)
        }
        _ => usize::from(mode == Mode::Strip),
    };
    let first_row = (instruction.weights + block * instruction.weights_step) as usize * rows;
    let memory = chip.weights.as_chunks::<LANES>().0;
    let row = |index: usize| memory[(first_row + index) % memory.len()].map(|weight| i16::from(weight as i8));
    let requantizers: [Requantizer; LANES] = from_fn(|lane| Requantizer::read(engine, |index| row(index)[lane]));
    let mut weights: Vec<Lanes<LANES>> =
        (0..tiles * rows).map(|index| row(engine.lane_tiles() * rows + index)).collect();
    if mode == Mode::Sparse {
        weights = weights.chunks(rows).flat_map(spread).collect();
    }
    let placed: Vec<_> = weights.chunks(rows).filter(|_| mode == Mode::Taps).map(by_place).collect();

    let word = |chip: &Chip, address: i64| -> Lanes<LANES> {
        let bytes = &chip.scratchpad[chip.aligned(address, LANES)];
        from_fn(|lane| (bytes[lane] as i8).into())
    };
    let source = instruction.source + if matches!(mode, Mode::Dense | Mode::Sparse) { 0 } else { lanes_before };
    let words = (instruction.last_gathered as usize + 1).min(rows / 2);
    let spare_bits = if engine.gathers() { i32::BITS - FACTORS.bits() } else { 0 };
    let factor =
        |byte: i16, side: usize| (i32::from(byte) + instruction.offsets[side] as i32) << spare_bits >> spare_bits;
    let gain = if mode == Mode::Add { instruction.gain } else { 0 };
    let mut sums = [[0i32; LANES]; 2];
    let mut totals = [[Total::default(); LANES]; 2];
    let mut held = [word(chip, instruction.gate + lanes_before); 2];
    // The latest reads, as a ring.
    let kept = if matches!(mode, Mode::Chain | Mode::Strip | Mode::Taps) { KEPT_STEPS } else { 0 };
    let mut latest = vec![[[UNKNOWN; LANES]; WAYS]; kept];
    let mut reads = 0usize;
    walk(
        instruction,
        #[inline(always)]
        |Step { address, inside, tile, term, ends_term, leads, target, has_second }| {
            let index = usize::try_from(tile).ok().map(|tile| tile + part_of(term));
            let own = index.and_then(|tile| weights.get(tile * rows..(tile + 1) * rows)).unwrap_or(&[]);
            let fill =
                if instruction.upper_terms >> term & 1 == 1 { instruction.upper_fill } else { instruction.fill } as i16;
            let address = |word: usize| source + address + word as i64 * instruction.gather;
            let operands =
                |index: usize| if inside >> index & 1 == 1 { word(chip, address(index)) } else { [fill; LANES] };
            if tile == 0 && (term == 0 || engine.wide) {
                sums = [[if mode == Mode::Max { i32::MIN } else { 0 }; LANES], [0; LANES]];
            }
            let [first, second] = &mut sums;
            match mode {
                Mode::Dense | Mode::Sparse => {
                    for (index, sums) in
                        [first, second].into_iter().enumerate().take(1 + usize::from(mode == Mode::Sparse))
                    {
                        let mut local = *sums;
                        let is_inside = inside >> index & 1 == 1;
                        let start = chip.aligned(address(index), if engine.gathers() { 1 } else { rows }).start;
                        // Bytes of a word that the step did not read are whatever that way last gave.
                        let read = engine.word_bytes() * (1 + usize::from(instruction.last_gathered > 0));
                        let end = (start / engine.word_bytes() * engine.word_bytes() + read).min(chip.scratchpad.len());
                        let bytes = &chip.scratchpad[start..end];
                        for (row, weights) in own.iter().enumerate() {
                            let byte = bytes.get(row).map_or(UNKNOWN, |&byte| (byte as i8).into());
                            // Left to see the rows together, the optimiser makes vectors across them, at a fifth of the speed.
                            add_products(&mut local, [if is_inside { byte } else { fill }; LANES], black_box(weights));
                        }
                        *sums = local;
                    }
                }
                Mode::Taps => {
                    reads += 1;
                    latest[reads % KEPT_STEPS] = from_fn(operands);
                    for (place, weights) in index.and_then(|tile| placed.get(tile)).into_iter().flatten() {
                        let operands = match place / WAYS {
                            0 => latest[reads % KEPT_STEPS][*place],
                            earlier if earlier > engine.histories() || instruction.history == 0 => [fill; LANES],
                            earlier => {
                                latest[(reads + 1).wrapping_sub(instruction.history as usize + earlier) % KEPT_STEPS]
                                    [place % WAYS]
                            }
                        };
                        add_products(first, operands, &weights[0]);
                        add_products(second, operands, &weights[1]);
                    }
                }
                Mode::Chain | Mode::Strip => {
                    reads += 1;
                    latest[reads % KEPT_STEPS][0] = operands(0);
                    let spacing = if mode == Mode::Chain { 2 } else { 1 };
                    for (age, weights) in
                        own.iter().rev().enumerate().filter(|_| mode == Mode::Chain || target.is_some())
                    {
                        add_products(first, latest[reads.wrapping_sub(age * spacing) % KEPT_STEPS][0], weights);
                    }
                }
                Mode::Sum => (0..words).for_each(|index| add_products(first, operands(index), &[1; LANES])),
                Mode::Max | Mode::Add | Mode::Product if leads => held = from_fn(operands),
                Mode::Max if instruction.lasts[0] == 1 => {
                    let upper = operands(0);
                    *first =
                        from_fn(|lane| first[lane].max(256 * i32::from(upper[lane]) + i32::from(held[0][lane]) + 128));
                }
                Mode::Max => {
                    for operands in (0..words.min(MAX_WORDS)).map(operands) {
                        *first = from_fn(|lane| first[lane].max(operands[lane].into()));
                    }
                }
                Mode::Add => [*first, *second] = from_fn(|index| operands(index).map(i32::from)),
                _ => {
                    let operands = operands(0);
                    *first = from_fn(|lane| factor(held[0][lane], 0) * factor(operands[lane], 1));
                }
            }
            let results = 1 + usize::from(has_second);
            if engine.wide && ends_term {
                for (side, lane) in iproduct!(0..results, 0..LANES) {
                    let product = i64::from(sums[side][lane]) * requantizers[lane].multiplier
                        + gain * i64::from(held[side][lane]);
                    requantizers[lane].add(&mut totals[side][lane], instruction, term, product, engine.total_bits());
                }
            }
            let Some(target) = target else { return };
            let targets =
                [0, instruction.target_steps[0]].map(|step| instruction.target + lanes_before + target + step);
            for side in 0..results {
                if engine.wide {
                    let codes: Lanes<LANES> =
                        from_fn(|lane| requantizers[lane].finish(instruction, totals[side][lane]));
                    store(
                        chip,
                        instruction,
                        targets[side],
                        codes.map(|code| code as u8 ^ (instruction.wide as u8) << 7),
                    );
                    if instruction.wide == 1 {
                        store(chip, instruction, targets[1], codes.map(|code| (code >> 8) as u8));
                    }
                } else {
                    let code = |lane: usize| {
                        requantizers[lane].apply(instruction, sums[side][lane], gain * i64::from(held[side][lane]))
                    };
                    store::<LANES>(chip, instruction, targets[side], from_fn(code));
                }
            }
        },
    );
}
