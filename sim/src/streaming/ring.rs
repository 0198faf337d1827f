//! When the beats of one buffer arrive, and when they are freed.

/// Cycles from the step that frees a beat until the writer has the credit.
pub const CREDIT_DELAY: i64 = 2;
/// What a stage needs that does not wait.
const NOTHING: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Slot {
    /// The first cycle in which the beat can be read.
    arrival: i64,
    /// The cycle of the step that frees it.
    free: i64,
}

/// Beats count from reset. The log holds the newest few.
#[derive(Clone)]
pub struct Ring {
    pub writer: usize,
    pub reader: usize,
    /// The most beats that it has held.
    pub peak: u64,
    frame_beats: u64,
    /// The first beat of the current frame.
    frame_start: u64,
    credit_delay: i64,
    depth: u64,
    given: u64,
    /// Up to the newest that the reader has read.
    read: u64,
    released: u64,
    /// The counts of given and of released beats at which a wait ends.
    reader_needs: u64,
    writer_needs: u64,
    log: Vec<Slot>,
}

/// What a ring is at reset.
pub struct Shape {
    pub writer: usize,
    pub reader: usize,
    pub depth: u32,
    /// The most beats that are freed before they are read.
    pub lead: u32,
    pub frame_beats: usize,
    pub credit_delay: i64,
    pub given: u32,
    pub released: u32,
}

impl Ring {
    pub fn new(Shape { writer, reader, depth, lead, frame_beats, credit_delay, given, released }: Shape) -> Self {
        let slots = (depth as usize + lead as usize + 1).next_power_of_two();
        Self {
            writer,
            reader,
            peak: 0,
            frame_beats: frame_beats as u64,
            frame_start: 0,
            credit_delay,
            depth: depth.into(),
            given: given.into(),
            read: 0,
            released: released.into(),
            reader_needs: NOTHING,
            writer_needs: NOTHING,
            log: vec![Slot { arrival: 0, free: -CREDIT_DELAY }; slots],
        }
    }

    #[inline(always)]
    fn slot(&self, beat: u64) -> usize {
        beat as usize & (self.log.len() - 1)
    }

    pub fn next_frame(&mut self) {
        self.frame_start += self.frame_beats;
        self.read = self.frame_start;
    }

    /// The arrival of the beat that is so far past the newest read. `None` starts a wait for it.
    #[inline(always)]
    pub fn arrival(&mut self, reads: u32) -> Option<i64> {
        let needed = self.read + u64::from(reads);
        if needed > self.given {
            self.reader_needs = needed;
            return None;
        }
        Some(self.log[self.slot(needed - 1)].arrival)
    }

    /// The first cycle with a credit for the next beat. `None` starts a wait for it.
    #[inline(always)]
    pub fn credit(&mut self) -> Option<i64> {
        let Some(oldest) = self.given.checked_sub(self.depth) else { return Some(0) };
        if oldest >= self.released {
            self.writer_needs = oldest + 1;
            return None;
        }
        Some(self.log[self.slot(oldest)].free + self.credit_delay)
    }

    /// The reader, if its wait ends now.
    #[inline(always)]
    pub fn wake_reader(&mut self) -> Option<usize> {
        (self.given >= self.reader_needs).then(|| {
            self.reader_needs = NOTHING;
            self.reader
        })
    }

    #[inline(always)]
    pub fn wake_writer(&mut self) -> Option<usize> {
        (self.released >= self.writer_needs).then(|| {
            self.writer_needs = NOTHING;
            self.writer
        })
    }

    /// Then no peak is looked for.
    pub fn count_as_full(&mut self) {
        self.peak = self.depth;
    }

    /// Counts the beats from `oldest` to `newest` towards the peak, if they were held together.
    #[inline(always)]
    fn overlaps(&mut self, oldest: u64, newest: u64) -> bool {
        let held =
            newest - oldest < self.depth && self.log[self.slot(oldest)].free >= self.log[self.slot(newest)].arrival;
        if held {
            self.peak = newest - oldest + 1;
        }
        held
    }

    #[inline(always)]
    pub fn give(&mut self, arrival: i64) {
        let beat = self.given;
        let slot = self.slot(beat);
        self.log[slot].arrival = arrival;
        self.given += 1;
        while self.peak < self.depth
            && beat >= self.peak
            && self.released > 0
            && self.overlaps((beat - self.peak).min(self.released - 1), beat)
        {}
    }

    #[inline(always)]
    pub fn take(&mut self, reads: u32, frees: u32, cycle: i64) {
        self.read += u64::from(reads);
        let mut beat = self.released;
        self.released += u64::from(frees);
        while beat < self.released {
            let slot = self.slot(beat);
            self.log[slot].free = cycle;
            while self.peak < self.depth && beat + self.peak < self.given && self.overlaps(beat, beat + self.peak) {}
            beat += 1;
        }
    }

    /// All its cycles that later frames depend on. `None` until it has been round once.
    pub fn state(&self) -> Option<impl Iterator<Item = i64>> {
        let frees = (self.given.checked_sub(self.depth)?..self.released).map(|beat| self.log[self.slot(beat)].free);
        // Only a stream that is fed back has beats waiting between frames.
        Some(frees.chain((self.released..self.given).map(|beat| self.log[self.slot(beat)].arrival)))
    }
}
