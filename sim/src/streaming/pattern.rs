//! What a stage does to its buffers in one frame, without the steps that only compute.
//!
//! Events count from the one before, so the rows of an image are alike, and are stored once.

use std::ops::Range;

/// Shorter stretches are not worth looking up.
const LEAST_STRETCH: usize = 64;

/// A step, which reads, then gives, then frees. One that uses several inputs is several events, in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Event {
    /// Steps since the event before. For the first, since the last event of the frame before.
    pub gap: u32,
    /// How far past the newest beat that the frame has read so far this one reads.
    pub reads: u32,
    /// The last of a frame may reach into the next.
    pub frees: u32,
    pub input: u16,
    pub gives: bool,
}

pub struct Pattern {
    stored: Vec<Event>,
    /// The frame's events, as ranges of those that are stored.
    stretches: Vec<Range<usize>>,
    /// Of events in a frame.
    pub count: usize,
    /// Beats that it gives in a frame.
    pub gives: usize,
    /// Whether some step is several events.
    pub shares_steps: bool,
    /// Beats of each input that are free from reset on.
    pub first_kept: u32,
}

impl Pattern {
    pub fn stretch(&self, index: usize) -> Option<&[Event]> {
        self.stretches.get(index).map(|range| &self.stored[range.clone()])
    }

    pub fn stretches(&self) -> impl DoubleEndedIterator<Item = &[Event]> {
        self.stretches.iter().map(|range| &self.stored[range.clone()])
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.stretches().flatten()
    }

    pub fn first(&self) -> &Event {
        &self.stored[0]
    }
}

/// Takes a stage's steps in order. Beats count from the start of the frame.
pub struct Recorder {
    pattern: Pattern,
    /// Where the events start that are in no stretch yet.
    open: usize,
    gap: u32,
    /// For each input, the beats that are known to have arrived, and those that are free.
    arrived: Vec<u32>,
    freed: Vec<u32>,
}

impl Recorder {
    pub fn new(inputs: usize, first_kept: u32) -> Self {
        let pattern =
            Pattern { stored: Vec::new(), stretches: Vec::new(), count: 0, gives: 0, shares_steps: false, first_kept };
        Self { pattern, open: 0, gap: 0, arrived: vec![0; inputs], freed: vec![first_kept; inputs] }
    }

    /// What follows belongs to the last of so many more steps.
    pub fn step(&mut self, steps: u32) {
        self.gap += steps;
    }

    /// The current step's last event if it `suits`, or else a new one.
    #[inline(always)]
    fn event(&mut self, suits: impl Fn(&Event) -> bool) -> &mut Event {
        let stored = &mut self.pattern.stored;
        if self.gap > 0 || !stored.last().is_some_and(suits) {
            stored.push(Event { gap: std::mem::take(&mut self.gap), ..Event::default() });
        }
        let last = stored.len() - 1;
        &mut stored[last]
    }

    #[inline]
    pub fn read(&mut self, input: u16, beat: u32) {
        let reads = (beat + 1).saturating_sub(self.arrived[input as usize]);
        if reads > 0 {
            self.arrived[input as usize] += reads;
            let event = self.event(|_| false);
            (event.input, event.reads) = (input, reads);
        }
    }

    #[inline]
    pub fn give(&mut self) {
        self.pattern.gives += 1;
        self.event(|last| !last.gives && last.frees == 0).gives = true;
    }

    /// All beats before `until`.
    #[inline]
    pub fn free(&mut self, input: u16, until: u32) {
        let frees = until - std::mem::replace(&mut self.freed[input as usize], until);
        let event = self.event(|last| last.frees == 0 && (last.reads == 0 || last.input == input));
        (event.input, event.frees) = (input, frees);
    }

    /// Says that what follows may repeat what came since the last such call. If that ends a stretch, returns whether it
    /// is like the one before.
    pub fn may_repeat(&mut self) -> Option<bool> {
        // The last event can still gain a free.
        let end = self.pattern.stored.len().saturating_sub(1);
        (end >= self.open + LEAST_STRETCH).then(|| self.close(end))
    }

    /// Records so many periods, of which all but the first are alike. Most are skipped, so `record` must count its
    /// beats itself.
    pub fn repeat(&mut self, mut periods: usize, mut record: impl FnMut(&mut Self)) {
        let mut at_last_stretch = (periods, self.pattern.gives);
        while periods > 0 {
            record(self);
            periods -= 1;
            let Some(repeats) = self.may_repeat() else { continue };
            if repeats {
                let Pattern { stretches, count, gives, .. } = &mut self.pattern;
                let (length, stretch) = (at_last_stretch.0 - periods, stretches[stretches.len() - 1].clone());
                let more = periods / length;
                *count += more * stretch.len();
                *gives += more * (*gives - at_last_stretch.1);
                stretches.extend(std::iter::repeat_n(stretch, more));
                periods %= length;
            }
            at_last_stretch = (periods, self.pattern.gives);
        }
    }

    fn close(&mut self, end: usize) -> bool {
        let Pattern { stored, stretches, count, .. } = &mut self.pattern;
        let own = self.open..end;
        *count += own.len();
        // The first stretch is never shared, since its first gap is not final.
        let before = stretches.last().filter(|before| before.start > 0).cloned();
        match before.filter(|before| stored[before.clone()] == stored[own.clone()]) {
            Some(before) => {
                stored.drain(own);
                stretches.push(before);
                true
            }
            None => {
                stretches.push(own);
                self.open = end;
                false
            }
        }
    }

    pub fn finish(mut self) -> Pattern {
        self.close(self.pattern.stored.len());
        self.pattern.stored[0].gap += self.gap;
        self.pattern.shares_steps = self.pattern.stored.iter().any(|event| event.gap == 0);
        self.pattern
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(repeats: bool) -> Pattern {
        let mut recorder = Recorder::new(2, 0);
        for beat in 0..5000 {
            recorder.step(if beat == 3000 { 7 } else { 2 });
            [0, 1].into_iter().for_each(|input| recorder.read(input, beat));
            recorder.give();
            if repeats {
                recorder.may_repeat();
            }
            [1, 0].into_iter().for_each(|input| recorder.free(input, beat + 1));
        }
        recorder.step(5);
        recorder.finish()
    }

    #[test]
    fn skipped_periods_leave_the_same_events() {
        for (periods, steps) in itertools::iproduct!([1, 2, 70, 1000], [1, 3, 100]) {
            let period = || {
                let mut beat = 0;
                move |recorder: &mut Recorder| {
                    for step in 1..=steps {
                        recorder.step(1);
                        recorder.read(0, beat);
                        recorder.give();
                        if step % 2 == 1 {
                            beat += 1;
                            recorder.free(0, beat);
                        }
                    }
                }
            };
            let [mut plain, mut skipping] = [(); 2].map(|()| Recorder::new(1, 0));
            let mut record = period();
            (0..periods).for_each(|_| record(&mut plain));
            skipping.repeat(periods, period());
            let [plain, skipping] = [plain, skipping].map(Recorder::finish);
            assert!(skipping.events().eq(plain.events()));
            assert_eq!([skipping.count, skipping.gives], [plain.count, periods * steps]);
        }
    }

    #[test]
    fn stretches_that_repeat_are_stored_once_and_read_as_they_were_recorded() {
        let [plain, shared] = [false, true].map(record);
        assert!(shared.events().eq(plain.events()));
        assert_eq!([plain.count, shared.count, plain.events().count()], [15_000; 3]);
        assert_eq!(shared.events().map(|event| event.gap).sum::<u32>(), 10_010);
        assert!(shared.stored.len() < 8 * LEAST_STRETCH);
    }
}
