//! What a training engine does in one update.

use crate::target::energy::Activity;
use crate::target::{Memory, Purpose};
use crate::training::engine::{Dock, Engine, Instruction, Left, Move, Right, banked_memory};
use crate::training::program::{A, B, Kernel, Loop, PORT, SideEffect, WIDE, WORD};

pub fn activity(engine: &Engine) -> Activity {
    of_words(engine, |_| true)
}

/// The update unit's share: its steps, and the moves of their records.
pub fn updater_activity(engine: &Engine) -> Activity {
    of_words(engine, |word| {
        let moves_records = engine.move_of(word).is_some_and(|moved| matches!(moved.dock, Dock::Field(_)));
        moves_records || engine.instructions[word].as_ref().is_some_and(Instruction::updates)
    })
}

fn of_words(engine: &Engine, counts: impl Fn(usize) -> bool) -> Activity {
    let mut times = vec![0; engine.instructions.len()];
    engine.route(true).filter(|visit| visit.runs).for_each(|visit| times[visit.word] += 1);
    let each = (0..times.len()).filter(|&word| counts(word)).filter_map(|word| {
        let computed = engine.instructions[word].as_ref().map(|each| of_instruction(engine, each));
        let once = computed.or_else(|| Some(of_move(engine, engine.move_of(word)?)))?;
        Some(once.map(|count| count * times[word]))
    });
    each.sum()
}

/// A word comes from one bank.
fn of_memory(engine: &Engine, count: u64, memory: usize) -> Activity {
    let bank = banked_memory(memory, engine.sizes[memory], engine.array.columns, engine.technology.family);
    Activity::on_chip(count * bank.width, bank, engine.technology.family)
}

fn of_move(engine: &Engine, moved: Move) -> Activity {
    let family = engine.technology.family;
    let bits = (8 * moved.ranges() * moved.beats * engine.external.map_or(0, |external| external.beat_bytes)) as u64;
    let on_chip = match moved.dock {
        Dock::Memories(held) => {
            let memories =
                (0..held.len()).filter(|&memory| held[memory]).take(if moved.stores { 1 } else { held.len() });
            memories.map(|memory| of_memory(engine, bits / u64::from(WORD.bits()), memory)).sum()
        }
        Dock::Field(field) => {
            let width = engine.stored_fields()[field].1.bits() as usize;
            let bank = Memory::new(Purpose::Fifo, width, engine.records_on_chip() / engine.array.update_lanes, family);
            Activity::on_chip(bits / 32 * bank.width, bank, family)
        }
    };
    on_chip + Activity::dram(bits)
}

fn of_instruction(engine: &Engine, instruction: &Instruction) -> Activity {
    let program = &engine.program;
    let family = engine.technology.family;
    let [outer, rows, columns, terms] = [
        Loop::product(&instruction.outer),
        instruction.rows.count * instruction.inner_rows.count,
        instruction.columns.count,
        instruction.terms(),
    ]
    .map(|count| count as u64);
    let [row_tiles, column_tiles] = instruction.tile_loops().map(|tiles| tiles.count as u64);
    let word = WORD.bits();
    let access = |count: u64, bits: u32, depth: usize| {
        Activity::on_chip(
            count * u64::from(bits),
            Memory::new(Purpose::LineBuffer, bits as usize, depth, family),
            family,
        )
    };
    let words = |count: u64, memory: usize| of_memory(engine, count, memory);
    let replay = access(1, PORT.bits(), program.replay.words_on_chip());
    let kernel = match instruction.kernel {
        Kernel::Product => Activity::multiplies(terms, word, word) + Activity::adds(terms + 1, 2 * word),
        // Two results come of each maximum.
        Kernel::Max { .. } => Activity::adds(terms.div_ceil(2), word),
        Kernel::Curve(_) => program.curves.activity(1, family),
        Kernel::Recall { .. } => replay,
        Kernel::Step { .. } | Kernel::Publish { .. } => {
            let rows = engine.records_on_chip() / engine.array.update_lanes;
            let target = u64::from(program.moves_targets());
            let own = match instruction.kernel {
                Kernel::Step { .. } => program.rule.activity(rows, family) + Activity::multiplies(target, word, word),
                _ => access(1, program.rule.fields[0].range.bits(), rows),
            };
            own + access(2 * target, WIDE.bits(), rows)
        }
    };
    let written = (0..4)
        .filter(|&memory| instruction.writes[memory] || instruction.target_writes[memory])
        .map(|memory| words(1, memory));
    let remembered = matches!(instruction.side_effect, Some(SideEffect::Remember { .. })).then_some(replay);
    let each = kernel + written.chain(remembered).chain(instruction.addend.map(|addend| words(1, addend.memory))).sum();
    // A row shares its left operand, and a column its right one.
    let left = u64::from(instruction.left == Left::Memory) * if rows > 1 { rows * column_tiles } else { columns };
    let right = u64::from(instruction.right == Right::Memory) * columns * row_tiles;
    each.map(|count| count * outer * rows * columns)
        + words(left * outer * terms, instruction.sources[A])
        + words(right * outer * terms, instruction.sources[B])
}
