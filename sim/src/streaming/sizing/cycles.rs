//! The cycles of a stage's events in a schedule, in half the memory.

use crate::streaming::pattern::Pattern;

/// They lie within an interval of each other, which is at most 2^30 cycles, so their low bits tell them apart.
#[derive(Clone)]
pub struct Cycles {
    events: Vec<u32>,
    /// Those of the events that give.
    gives: Vec<u32>,
    /// Any cycle within an interval of them all.
    near: i64,
}

/// Which event of a step has the step's cycle.
#[derive(Clone, Copy, PartialEq)]
pub enum Decides {
    First,
    Last,
}

impl Cycles {
    /// From the low bits of each event's cycle.
    pub fn new(pattern: &Pattern, mut events: Vec<u32>, near: i64, decides: Decides) -> Self {
        if pattern.shares_steps {
            let joined: Vec<bool> = pattern.events().map(|event| event.gap == 0).collect();
            let later = (1..events.len()).filter(|&index| joined[index]);
            match decides {
                Decides::First => later.for_each(|index| events[index] = events[index - 1]),
                Decides::Last => later.rev().for_each(|index| events[index - 1] = events[index]),
            }
        }
        let mut gives = vec![0; pattern.gives + 1];
        let (mut rest, mut given) = (&events[..], 0);
        for stretch in pattern.stretches() {
            for (event, &cycle) in stretch.iter().zip(rest) {
                gives[given] = cycle;
                given += usize::from(event.gives);
            }
            rest = &rest[stretch.len()..];
        }
        gives.pop();
        Self { events, gives, near }
    }

    #[inline(always)]
    fn whole(&self, low_bits: u32) -> i64 {
        self.near + i64::from(low_bits.wrapping_sub(self.near as u32) as i32)
    }

    #[inline(always)]
    pub fn at(&self, event: usize) -> i64 {
        self.whole(self.events[event])
    }

    #[inline(always)]
    pub fn give(&self, beat: usize) -> i64 {
        self.whole(self.gives[beat])
    }

    pub fn gives(&self) -> usize {
        self.gives.len()
    }

    pub fn ends(&self) -> [i64; 2] {
        [self.at(0), self.at(self.events.len() - 1)]
    }
}

impl PartialEq for Cycles {
    fn eq(&self, other: &Self) -> bool {
        self.at(0) == other.at(0) && self.events == other.events
    }
}
