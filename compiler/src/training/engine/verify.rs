//! The training engine's invariants:
//!
//! - The array's columns and update lanes are powers of two, and the rule and the curves are formulas.
//! - Every tensor lies inside the memories that hold it, apart from all that are in use at the same time.
//! - A word has an instruction exactly if it has an operation, and the program never runs past its end.
//! - Every site, tensor, parameter and register that an operation names exists.
//! - An operation's loops stay inside its tensors, and its instruction's inside the memories.
//! - A move stays inside its memories, on the chip and outside it.
//! - No word runs beside a job that needs one of its ports or words.

use super::allocate::lives;
use super::instruction::{Instruction, Left, Right};
use super::{Dock, Engine, MEMORIES, Move};
use crate::Violation;
use crate::invariant::{Check, holds};
use crate::training::program::{A, B, Cargo, EXTRA, Flag, Kernel, Loop, OUT, Operation, Replay, Source};
use itertools::Itertools;

/// Whether the addresses that loops reach on one port, from the first, are all below `words`.
fn stay_inside<'a>(loops: impl IntoIterator<Item = &'a Loop>, port: usize, first: i64, words: usize) -> bool {
    let spans = loops.into_iter().map(|each| (each.count as i128 - 1) * i128::from(each.strides[port]));
    let [low, high] = spans.fold([i128::from(first); 2], |[low, high], span| [low + span.min(0), high + span.max(0)]);
    low >= 0 && high < words as i128
}

impl Engine {
    pub fn verify(&self) -> Result<(), Violation> {
        let program = &self.program;
        self.check_whole().map_err(Violation::of("the training engine"))?;
        for (index, word) in program.words.iter().enumerate() {
            self.check_word(index).map_err(|invariant| {
                match word.operation.as_ref().and_then(|operation| program.sites.get(operation.site)) {
                    Some(site) => Violation::at(format!("word {index} of {site:?}"), site, invariant),
                    None => Violation::of(&format!("word {index}"))(invariant),
                }
            })?;
        }
        let lives = lives(program);
        (0..program.tensors.len())
            .try_for_each(|id| self.check_tensor(id, &lives).map_err(Violation::of(&format!("tensor {id}"))))?;
        let mut needed = self.waits.clone();
        if !needed.is_empty() {
            self.mark_waits(&mut needed);
        }
        holds(needed == self.waits, "a word waits for the job that it clashes with")
            .map_err(Violation::of("the training engine"))
    }

    fn check_move(&self, cargo: Cargo, moved: Option<Move>) -> Check {
        let Some((moved, external)) = moved.zip(self.external) else { return Err("a transfer has a move") };
        let (words, room) = match (cargo, moved.dock) {
            (Cargo::Tensor { tensor, .. } | Cargo::Entries { tensor, .. }, Dock::Memories(held))
                if tensor < self.program.tensors.len() =>
            {
                let room = (0..MEMORIES.len()).filter(|&memory| held[memory]).map(|memory| self.sizes[memory]).min();
                (moved.ranges() * (moved.beats * 8 / 9) * external.group_words(), room)
            }
            (Cargo::Records { .. }, Dock::Field(field)) if field < self.stored_fields().len() => {
                (moved.beats * external.records_in_a_beat(), external.staged)
            }
            _ => return Err("all that a transfer names exists"),
        };
        let slots = if let Cargo::Entries { tensor, slots } = cargo { Some((tensor, slots)) } else { None };
        let are_whole = slots.is_none_or(|(tensor, slots)| {
            let Replay { entries, entry_words, slot_words } = self.program.replay;
            let fit = |slot: usize| entry_words <= slot && slots.count() * slot == words;
            entries > 1 && slot_words.is_some_and(fit) && words <= self.program.tensors[tensor].extent
        });
        holds(are_whole && moved.slots == slots.map(|(_, slots)| slots), "a move of entries takes whole slots")?;
        let outside = match slots {
            Some(_) => external.bytes(self.program.parts) / external.beat_bytes,
            None => external.replay_address(self.program.parts.min(2)),
        };
        let inside = moved.beats > 0 && room.is_some_and(|room| moved.first + words <= room);
        holds(inside && moved.address + moved.beats <= outside, "a move stays inside the memories")
    }

    fn check_whole(&self) -> Check {
        let program = &self.program;
        let array = self.array;
        let lanes = array.columns.is_power_of_two()
            && array.update_lanes.is_power_of_two()
            && array.update_lanes <= array.columns;
        holds(lanes && array.rows > 0, "the array's columns and update lanes are powers of two")?;
        holds(self.part > 0 && program.parts > 0, "a batch has samples")?;
        let curves = program.curves.is_well_formed(2, program.curves.outputs.len());
        holds(program.rule.is_well_formed() && curves, "the rule and the curves are formulas")?;
        holds(self.placements.len() == program.tensors.len(), "every tensor has an address")?;
        holds(self.instructions.len() == program.words.len(), "every word has a place for an instruction")?;
        holds([0, program.words.len()].contains(&self.waits.len()), "every word says whether it waits")?;
        let mut published =
            program.parameters.iter().flat_map(|parameter| parameter.target.into_iter().chain([parameter.tensor]));
        holds(published.all(|tensor| tensor < program.tensors.len()), "every parameter's tensors exist")?;
        let last = program.words.last().and_then(|word| word.jump);
        holds(last.is_some_and(|jump| jump.flag == Flag::Always && jump.wanted), "the last word always jumps")
    }

    fn check_word(&self, index: usize) -> Check {
        let word = &self.program.words[index];
        holds(word.jump.is_none_or(|jump| jump.to < self.program.words.len()), "a jump goes to a word")?;
        word.transfer.iter().try_for_each(|transfer| self.check_move(transfer.cargo, self.move_of(index)))?;
        match (&word.operation, &self.instructions[index]) {
            (Some(operation), Some(instruction)) => {
                self.check_operation(operation).and_then(|()| self.check_instruction(instruction))
            }
            (None, None) => Ok(()),
            _ => Err("a word has an instruction exactly if it has an operation"),
        }
    }

    fn check_operation(&self, operation: &Operation) -> Check {
        let program = &self.program;
        let named = match operation.kernel {
            Kernel::Product | Kernel::Curve(_) => true,
            Kernel::Max { winners } => winners < program.tensors.len(),
            Kernel::Recall { .. } => program.replay.words_on_chip() > 0,
            Kernel::Step { parameter, .. } | Kernel::Publish { parameter } => parameter < program.parameters.len(),
        };
        let register = !matches!(operation.a, Source::Register(register) if program.setting(register).is_none());
        let tensors = operation.places().iter().flatten().all(|place| place.tensor < program.tensors.len());
        holds(
            named && register && tensors && operation.site < program.sites.len(),
            "all that an operation names exists",
        )?;
        let mut places = operation.places().into_iter().enumerate().filter_map(|(port, place)| Some((port, place?)));
        let inside = places.all(|(port, place)| {
            stay_inside(&operation.loops, port, place.offset, program.tensors[place.tensor].extent)
        });
        holds(inside, "an operation's loops stay inside its tensors")
    }

    fn check_instruction(&self, instruction: &Instruction) -> Check {
        let Instruction { outer, rows, inner_rows, columns, reduce, sources, .. } = instruction;
        let loops = || outer.iter().chain([rows, inner_rows, columns]).chain(reduce);
        let tiled =
            (1..=self.array.columns).contains(&instruction.lanes) && instruction.tile_rows >= instruction.slots();
        holds(tiled && loops().all(|each| each.count > 0), "a tile fits the array, and every loop runs")?;
        let left = (instruction.left == Left::Memory).then_some((A, sources[A]));
        let right = (instruction.right == Right::Memory).then_some((B, sources[B]));
        let extra = instruction.addend.map(|addend| (EXTRA, addend.memory));
        let written = (0..MEMORIES.len()).filter(|&memory| instruction.writes[memory]).map(|memory| (OUT, memory));
        let inside = |(port, memory): (usize, usize)| {
            self.sizes.get(memory).is_some_and(|&words| stay_inside(loops(), port, instruction.bases[port], words))
        };
        holds(
            [left, right, extra].into_iter().flatten().chain(written).all(inside),
            "an instruction's loops stay inside the memories",
        )
    }

    fn check_tensor(&self, id: usize, lives: &[[usize; 2]]) -> Check {
        let words =
            |id: usize| self.placements[id].0..self.placements[id].0.saturating_add(self.program.tensors[id].extent);
        let memories = self.placements[id].1.into_iter().positions(|held| held).collect_vec();
        let inside = memories.iter().all(|&memory| words(id).end <= self.sizes[memory]);
        holds(inside && self.program.tensors[id].start.len() <= words(id).len(), "a tensor lies inside its memories")?;
        let clashes = |other: usize| {
            memories.iter().any(|&memory| self.placements[other].1[memory])
                && lives[id][0].max(lives[other][0]) <= lives[id][1].min(lives[other][1])
                && words(id).start.max(words(other).start) < words(id).end.min(words(other).end)
        };
        holds(!(0..id).any(clashes), "tensors that are in use at the same time lie apart")
    }
}
