//! What an update or a move does to the memories. Nothing that runs beside a job touches its words, so it is done at once.

use super::Board;
use crate::formula::scale;
use hwgen_compiler::training::engine::{Dock, External, Instruction, Move};
use hwgen_compiler::training::program::{A, B, EXTRA, Kernel, OUT, Register, TERM, WIDE, WORD};

/// Of a tensor's words, so many groups fill one more beat than that.
const GROUPS: usize = 8;

fn word_of(code: i64, dropped: i32) -> i64 {
    WORD.clamp((scale(code, 1 - i64::from(dropped), TERM) + 1) >> 1)
}

fn publish(memories: &mut [Vec<i32>; 4], chosen: [bool; 4], first: i64, words: &[i64]) {
    for (memory, _) in memories.iter_mut().zip(chosen).filter(|(_, is_chosen)| *is_chosen) {
        memory[first as usize..].iter_mut().zip(words).for_each(|(own, &word)| *own = word as i32);
    }
}

impl Board<'_> {
    pub(super) fn update(&mut self, instruction: &Instruction) {
        let program = &self.engine.program;
        let Instruction { bases, columns, .. } = instruction;
        let mut fields: Vec<_> =
            self.records.iter_mut().map(|field| &mut field[bases[A] as usize..][..columns.count]).collect();
        let (fields, targets) = fields.split_at_mut(program.rule.fields.len());
        let mut tau = 0;
        if let (Kernel::Step { rate, .. }, Some(addend)) = (instruction.kernel, instruction.addend) {
            let gradients = self.memories[addend.memory][bases[EXTRA] as usize..][..columns.count].iter();
            let gradients: Vec<i64> = gradients.map(|&code| code.into()).collect();
            self.rule.share(&[&self.registers.step_inputs(rate)[..], &instruction.fractions].concat());
            self.saturations[instruction.site] += self.rule.update(&gradients, fields) as i64;
            tau = self.registers[Register::Tau].into();
        }
        let mut words: Vec<i64> = fields[0].iter().map(|&code| word_of(code, program.dropped_bits())).collect();
        publish(&mut self.memories, instruction.writes, bases[OUT], &words);
        if let [targets] = targets {
            let spare = (WIDE.bits() - WORD.bits()) as i32;
            let shift = program.target_shift();
            for (target, word) in targets.iter_mut().zip(&mut words) {
                let change: i64 = tau * (*word - word_of(*target, spare));
                *target = WIDE.clamp(*target + ((change + (1 << (shift - 1))) >> shift));
                *word = word_of(*target, spare);
            }
            publish(&mut self.memories, instruction.target_writes, bases[B], &words);
        }
    }

    /// The rest of a slot holds nothing that is read.
    fn carry_entries(&mut self, stores: bool, held: [bool; 4], starts: impl Iterator<Item = usize>, each: usize) {
        let replay = self.engine.program.replay;
        let mut entry = self.registers[Register::Head] as usize;
        for (slot, start) in starts.enumerate() {
            if !stores {
                entry = if slot % each == 0 { self.registers.draw_entry() } else { (entry + 1) % replay.entries };
            }
            let outside = &mut self.replay[entry * replay.entry_words..][..replay.entry_words];
            for (memory, _) in self.memories.iter_mut().zip(held).filter(|(_, is_held)| *is_held) {
                let inside = &mut memory[start..][..replay.entry_words];
                if stores { outside.copy_from_slice(inside) } else { inside.copy_from_slice(outside) }
            }
        }
    }

    pub(super) fn carry(&mut self, external: External, Move { stores, dock, first, address, beats, slots }: Move) {
        match dock {
            Dock::Field(field) => {
                let each = external.records_in_a_beat();
                let outside = &mut self.outside[address * each..][..beats * each];
                let inside = &mut self.records[field][first..][..beats * each];
                if stores { outside.copy_from_slice(inside) } else { inside.copy_from_slice(outside) }
            }
            Dock::Memories(held) => {
                let words = beats * GROUPS / (GROUPS + 1) * external.group_words();
                if let Some(slots) = slots {
                    let starts = (0..slots.count()).map(|slot| first + slot * words);
                    return self.carry_entries(stores, held, starts, slots.each);
                }
                let saved = self.saved.entry(address + self.registers.part() * external.part_beats).or_default();
                let mut memories = self
                    .memories
                    .iter_mut()
                    .zip(held)
                    .filter(|(_, is_held)| *is_held)
                    .map(|(memory, _)| &mut memory[first..][..words]);
                if stores {
                    *saved = memories.next().map(|words| words.to_vec()).unwrap_or_default();
                } else {
                    memories.for_each(|words| words.iter_mut().zip(&*saved).for_each(|(word, saved)| *word = *saved));
                }
            }
        }
    }
}
