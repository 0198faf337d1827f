//! The timing contract in `hwgen_compiler::engine`, with the ports' pauses.

use hwgen_compiler::design::Stalls;
use hwgen_compiler::engine::{Instruction, Right, Timing};

const INPUT: usize = 0;
const OUTPUT: usize = 1;

pub struct Clock<'a> {
    stalls: &'a Stalls,
    /// The cycle after the one in which the next word is decoded.
    ready: u64,
    /// The cycle from which the next input beat is offered.
    offered: u64,
    first_taken: Option<u64>,
    given: Vec<u64>,
}

impl<'a> Clock<'a> {
    pub fn new(stalls: &'a Stalls) -> Self {
        Self { stalls, ready: 0, offered: stalls.next_free(INPUT, 0), first_taken: None, given: Vec::new() }
    }

    fn done(&mut self, cycle: u64) {
        self.ready = cycle + 3;
    }

    pub fn wake(&mut self) {
        self.done(self.ready.max(self.offered));
    }

    pub fn pass(&mut self) {
        self.done(self.ready - 1);
    }

    pub fn run(&mut self, instruction: &Instruction, latency: u64) {
        let mut last_row = self.ready + instruction.busy_cycles() - 1;
        if instruction.right == Right::Stream {
            let mut free = self.ready;
            for _ in 0..instruction.tiles() {
                last_row = free.max(self.offered);
                self.first_taken.get_or_insert(last_row);
                (free, self.offered) = (last_row + 1, self.stalls.next_free(INPUT, last_row + 1));
            }
        }
        let mut done = last_row + latency;
        if instruction.sends() {
            let (leaves, mut free) = (done, 0);
            for later in (0..instruction.tiles()).rev() {
                let taken = self.stalls.next_free(OUTPUT, (leaves - later * instruction.period() + 2).max(free));
                self.given.push(taken);
                (free, done) = (taken + 1, taken + 1);
            }
        }
        self.done(done);
    }

    pub fn finish(self) -> Timing {
        Timing { first_taken: self.first_taken.unwrap_or(0), given: self.given, cycles: self.ready }
    }
}
