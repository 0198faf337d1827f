//! The registers' values, and the flags and events that a program has through them.

use super::operations::{Event, Flag, Program, Word};
use super::registers::Register;
use super::words::{PICK_BITS, Pick};
use crate::optimizer::{STEPS, next_random};

#[derive(Clone)]
pub struct Registers {
    values: [u32; Register::COUNT],
    part: usize,
    parts: usize,
    entries: u32,
}

impl std::ops::Index<Register> for Registers {
    type Output = u32;

    fn index(&self, register: Register) -> &u32 {
        &self.values[register as usize]
    }
}

impl std::ops::IndexMut<Register> for Registers {
    fn index_mut(&mut self, register: Register) -> &mut u32 {
        &mut self.values[register as usize]
    }
}

impl Registers {
    pub fn at_reset(program: &Program) -> Self {
        let mut registers =
            Self { values: [0; _], part: 0, parts: program.parts, entries: program.replay.entries as u32 };
        program.settings.iter().for_each(|setting| registers[setting.register] = setting.reset);
        registers
    }

    /// Of the batch, from 0.
    pub fn part(&self) -> usize {
        self.part
    }

    pub fn lets_run(&self, word: &Word) -> bool {
        word.if_last_part.is_none_or(|wanted| wanted == (self.part + 1 == self.parts))
    }

    /// The word that follows the one at `counter`, whose operation has run.
    pub fn finish_word(&mut self, program: &Program, counter: usize) -> usize {
        let word = &program.words[counter];
        let next = word.jump.filter(|jump| self.test(jump.flag) == jump.wanted).map_or(counter + 1, |jump| jump.to);
        match word.event {
            Some(Event::Published) => self[Register::Publish] = 0,
            Some(Event::Updated) => {
                self[Register::Updates] = self[Register::Updates].saturating_add(1);
                self.draw();
            }
            Some(Event::Observed) => {
                self[Register::Observations] = self[Register::Observations].saturating_add(1);
                self[Register::Head] = (self[Register::Head] + 1) % self.entries;
            }
            None => {}
        }
        next
    }

    fn test(&mut self, flag: Flag) -> bool {
        let seen = self[Register::Observations];
        let random_steps = self[Register::RandomSteps];
        match flag {
            Flag::Always => true,
            Flag::Publishing => self[Register::Publish] != 0,
            Flag::Learning => self[Register::Learning] != 0,
            Flag::Exploring => seen < random_steps,
            Flag::Experienced => seen > random_steps.max(1),
            Flag::MoreParts => {
                self.part = (self.part + 1) % self.parts;
                self.part > 0
            }
        }
    }

    pub fn draw(&mut self) -> u32 {
        let next = next_random(self[Register::Random]);
        std::mem::replace(&mut self[Register::Random], next)
    }

    /// One of the replay buffer's entries that another follows.
    pub fn draw_entry(&mut self) -> usize {
        let choices = u64::from(self[Register::Observations].clamp(1, self.entries) - 1);
        let share = Pick::from_bits((self.draw() >> (32 - PICK_BITS)).into());
        let back = 2 + (share * choices).to_num::<u32>();
        ((self[Register::Head] + self.entries - back) % self.entries) as usize
    }

    /// The rule's first three inputs.
    pub fn step_inputs(&self, rate: Register) -> [i64; 3] {
        [STEPS.clamp(i64::from(self[Register::Updates]) + 1), self[Register::Random].into(), self[rate].into()]
    }
}
