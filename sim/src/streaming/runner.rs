//! One stage on its way through its events.

use super::pattern::{Event, Pattern};
use super::ring::Ring;

/// The rings of a stage.
pub trait Wiring {
    fn input(&mut self, index: u16) -> &mut Ring;
    fn try_each_output(&mut self, act: impl FnMut(&mut Ring) -> Option<()>) -> Option<()>;
}

/// What most stages have, and what runs twice as fast.
struct InLine<'a> {
    input: &'a mut Ring,
    output: &'a mut Ring,
}

impl Wiring for InLine<'_> {
    #[inline(always)]
    fn input(&mut self, _: u16) -> &mut Ring {
        self.input
    }

    #[inline(always)]
    fn try_each_output(&mut self, mut act: impl FnMut(&mut Ring) -> Option<()>) -> Option<()> {
        act(self.output)
    }
}

/// Places among all the rings.
pub struct Places {
    pub inputs: std::ops::Range<usize>,
    pub outputs: Vec<usize>,
}

impl Wiring for (&Places, &mut [Ring]) {
    #[inline(always)]
    fn input(&mut self, index: u16) -> &mut Ring {
        &mut self.1[self.0.inputs.start + usize::from(index)]
    }

    #[inline(always)]
    fn try_each_output(&mut self, mut act: impl FnMut(&mut Ring) -> Option<()>) -> Option<()> {
        for &output in &self.0.outputs {
            act(&mut self.1[output])?;
        }
        Some(())
    }
}

#[derive(Clone)]
pub struct Runner<'a> {
    pattern: &'a Pattern,
    /// What is left of the current stretch.
    events: &'a [Event],
    next_stretch: usize,
    /// From a give until the beat can be read.
    flight: i64,
    /// The cycle of the last event.
    pub now: i64,
    /// That of the current frame's first.
    pub began: Option<i64>,
    pub starved: u64,
    pub blocked: u64,
}

impl<'a> Runner<'a> {
    /// Its first event is possible in the cycle `first`.
    pub fn new(pattern: &'a Pattern, latency: u32, first: i64) -> Self {
        let (flight, now) = (i64::from(latency) + 1, first - i64::from(pattern.first().gap));
        Self { pattern, events: &[], next_stretch: 0, flight, now, began: None, starved: 0, blocked: 0 }
    }

    pub fn start_frame(&mut self) {
        (self.next_stretch, self.began) = (0, None);
        self.start_stretch();
    }

    fn start_stretch(&mut self) {
        self.events = self.pattern.stretch(self.next_stretch).unwrap_or_default();
        self.next_stretch += 1;
    }

    pub fn is_done(&self) -> bool {
        self.events.is_empty()
    }

    /// Takes the next event, no sooner than `offered`. `None` if it waits for a ring, or if the frame is done.
    #[inline(always)]
    pub fn step(&mut self, wiring: &mut impl Wiring, offered: i64) -> Option<&'a Event> {
        let (event, later) = self.events.split_first()?;
        let earliest = self.now + i64::from(event.gap);
        let arrival = if event.reads > 0 { wiring.input(event.input).arrival(event.reads)? } else { offered };
        let fed = earliest.max(arrival);
        let mut now = fed;
        if event.gives {
            wiring.try_each_output(|ring| ring.credit().map(|credit| now = now.max(credit)))?;
            wiring.try_each_output(
                #[inline(always)]
                |ring| {
                    ring.give(now + self.flight);
                    Some(())
                },
            );
        }
        if event.reads | event.frees > 0 {
            wiring.input(event.input).take(event.reads, event.frees, now);
        }
        self.starved += (fed - earliest) as u64;
        self.blocked += (now - fed) as u64;
        self.now = now;
        self.events = later;
        if later.is_empty() {
            self.start_stretch();
        }
        Some(event)
    }

    /// As far as it can go. A function of its own, so that the optimiser knows the three to be apart.
    #[inline(never)]
    pub fn run_in_line(&mut self, input: &mut Ring, output: &mut Ring) {
        let mut wiring = InLine { input, output };
        while self.step(&mut wiring, i64::MIN).is_some() {}
    }
}
