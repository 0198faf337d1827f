//! What an engine keeps in external memory, and the moves that reach it.
//!
//! First come the records: for each field, a 32-bit word for each. Then come the tensors that each part of the batch
//! saves, as 18-bit words with no bits between them. Last come the slots of the replay buffer, each like a tensor.

use super::array::MOST_COLUMNS;
use crate::target::bus::Bus;
use crate::training::program::{Cargo, Program, Slots, WORD};

const RECORD_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct External {
    pub bus: Bus,
    /// Of a beat. A power of two.
    pub beat_bytes: usize,
    /// How many records are on the chip at a time, unless all are.
    pub staged: Option<usize>,
    /// In beats: all the records, what one part of the batch saves, and the replay buffer.
    pub record_beats: usize,
    pub part_beats: usize,
    pub replay_beats: usize,
}

/// The end of a move that is on the chip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dock {
    /// A store reads the first of them.
    Memories([bool; 4]),
    Field(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    pub stores: bool,
    pub dock: Dock,
    /// The first word on the chip.
    pub first: usize,
    /// The first beat in external memory. That of a tensor is for the first part of the batch.
    pub address: usize,
    pub beats: usize,
    /// If it reaches the replay buffer. Its address is then the first slot's, and its beats are those of one.
    pub slots: Option<Slots>,
}

/// Bytes that one update reads from external memory and writes there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub activations: u64,
    pub weights: u64,
    pub moments: u64,
    pub targets: u64,
    pub replay: u64,
}

impl Move {
    /// The ranges of beats that it moves.
    pub fn ranges(self) -> usize {
        self.slots.map_or(1, Slots::count)
    }
}

impl Traffic {
    pub fn total(self) -> u64 {
        self.activations + self.weights + self.moments + self.targets + self.replay
    }
}

impl External {
    /// As wide as the bandwidth, if the banks and the update lanes can take that.
    pub(super) fn new(bus: Bus, array: super::Array, staged: Option<usize>) -> Self {
        let most = (2 * array.columns).min(staged.map_or(usize::MAX, |_| RECORD_BYTES * array.update_lanes));
        let beat_bytes = (bus.bytes_per_cycle as usize).next_power_of_two().min(most).max(RECORD_BYTES);
        Self { bus, beat_bytes, staged, record_beats: 0, part_beats: 0, replay_beats: 0 }
    }

    /// On any array, [`Self::group_words`] divide this.
    pub(super) fn most_group_words(bus: Bus) -> usize {
        (bus.bytes_per_cycle as usize).next_power_of_two().clamp(RECORD_BYTES, 2 * MOST_COLUMNS) / 2
    }

    /// So many words of a tensor move together. Eight such groups fill nine beats.
    pub fn group_words(self) -> usize {
        self.beat_bytes / 2
    }

    pub fn records_in_a_beat(self) -> usize {
        self.beat_bytes / RECORD_BYTES
    }

    fn beats_of_words(self, words: usize) -> usize {
        (words.next_multiple_of(self.group_words()) * WORD.bits() as usize).div_ceil(8 * self.beat_bytes)
    }

    /// Of one slot of the replay buffer, or 0 if that is on the chip.
    pub fn slot_beats(self, program: &Program) -> usize {
        self.beats_of_words(program.replay.slot_words.unwrap_or(0))
    }

    pub(super) fn beats(self, program: &Program, cargo: Cargo) -> usize {
        match cargo {
            Cargo::Records { count, .. } => count.div_ceil(self.records_in_a_beat()),
            Cargo::Tensor { tensor, .. } => self.beats_of_words(program.tensors[tensor].extent),
            Cargo::Entries { .. } => self.slot_beats(program),
        }
    }

    /// What a move takes beyond the engine's own latency: the memory's, and the cycles from its first beat to its last.
    pub fn cycles(self, beats: usize) -> u64 {
        self.bus.latency + ((beats - 1) * self.beat_bytes) as u64 / self.bus.usable(self.beat_bytes)
    }

    /// The replay buffer's first beat, for a batch of so many parts.
    pub fn replay_address(self, parts: usize) -> usize {
        self.record_beats + parts * self.part_beats
    }

    pub fn bytes(self, parts: usize) -> usize {
        (self.replay_address(parts) + self.replay_beats) * self.beat_bytes
    }
}
