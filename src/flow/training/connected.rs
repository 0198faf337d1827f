//! A training engine on a board, behind its link.

use crate::link::{Address, Link};
use hwgen_compiler::Result;
use hwgen_compiler::training::Task;
use hwgen_compiler::training::Trainer;
use hwgen_compiler::training::engine::{Area, Chip, Engine, Exchange, Timing, Window};
use hwgen_compiler::training::program::{Machine, Register};

const WORD_BYTES: usize = 4;

pub struct Connected<'a> {
    trainer: &'a Trainer,
    link: Link,
    is_learning: bool,
}

impl<'a> Connected<'a> {
    /// In the state that it was built with. A reset leaves the memories as the last run did, so they are written anew.
    pub fn start(trainer: &'a Trainer, address: Address) -> Result<Self> {
        let engine: &Engine = &trainer.engine;
        let mut link = Link::open(address)?;
        link.patience = link.patience.max(4 * engine.iteration(true).cycles);
        link.settle()?;
        let mut board = Self { trainer, link, is_learning: true };
        let mut built = Machine::new(&engine.program);
        engine.areas().into_iter().try_for_each(|area| board.load(area, &built.dump(area)?))?;
        board.set(Register::Publish, 1).map(|()| board)
    }

    fn open(&mut self, area: Area) -> Result<Window> {
        let window = self.trainer.engine.window(area);
        self.set(Register::Space, window.space as u32)?;
        self.set(Register::Address, window.first as u32).map(|()| window)
    }
}

impl Chip for Connected<'_> {
    fn set(&mut self, register: Register, value: u32) -> Result<()> {
        if register == Register::Learning {
            self.is_learning = value != 0;
        }
        self.link.write(register as u8, &[value])
    }

    fn get(&mut self, register: Register) -> Result<u32> {
        Ok(self.link.read(register as u8, 1)?[0])
    }

    fn load(&mut self, area: Area, codes: &[i64]) -> Result<()> {
        self.open(area)?;
        self.link.write(Register::Data as u8, &codes.iter().map(|&code| code as u32).collect::<Vec<_>>())
    }

    fn dump(&mut self, area: Area) -> Result<Vec<i64>> {
        let window = self.open(area)?;
        let code = |word: u32| if window.codes.signed() { (word as i32).into() } else { word.into() };
        Ok(self.link.read(Register::Data as u8, window.words)?.into_iter().map(code).collect())
    }

    /// Its cycles are the board's, the link's time included.
    fn exchange(&mut self, frames: &[Vec<i64>]) -> Result<Exchange> {
        let lanes = self.trainer.engine.port_lanes();
        let words = frames.iter().flat_map(|frame| {
            (0..frame.len().next_multiple_of(lanes)).map(|index| frame.get(index).map_or(0, |&code| code as u16))
        });
        let answers = match &self.trainer.task {
            Task::Agent(host) => host.actions.len(),
            Task::Supervised(_) if self.is_learning => 1,
            Task::Supervised(host) => host.output_fractions().len(),
        };
        let start = self.link.cycles;
        let bytes = [words.flat_map(u16::to_le_bytes).collect()];
        let given = self.link.exchange(&bytes, &[WORD_BYTES * answers * frames.len()], &|_| ())?.concat();
        Ok(Exchange {
            codes: given.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word).into()).collect(),
            timing: Some(Timing { cycles: self.link.cycles - start, ..Timing::default() }),
        })
    }
}
