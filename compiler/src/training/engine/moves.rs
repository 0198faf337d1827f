//! An engine's moves to and from external memory, and what that holds.

use super::Engine;
use super::external::{Dock, Move, Traffic};
use crate::training::program::{Cargo, Transfer, WORD};
use bitvec::prelude::*;
use itertools::Itertools;
use std::collections::HashMap;

impl Engine {
    /// Gives everything its place in external memory, and each transfer its move.
    pub(super) fn lay_out_moves(&mut self) {
        let Some(mut external) = self.external else { return };
        let program = &self.program;
        let starts = self.record_starts();
        let plane = external.staged.map_or(0, |_| starts[starts.len() - 1] / external.records_in_a_beat());
        external.record_beats = plane * self.stored_fields().len();
        let mut addresses = HashMap::new();
        for transfer in program.words.iter().filter_map(|word| word.transfer).filter(|transfer| transfer.stores) {
            if let Cargo::Tensor { saved, .. } = transfer.cargo {
                addresses.insert(saved, external.record_beats + external.part_beats);
                external.part_beats += external.beats(program, transfer.cargo);
            }
        }
        external.replay_beats = program.replay.entries * external.slot_beats(program);
        let moved = |Transfer { stores, cargo }: Transfer| {
            let mut slots = None;
            let (dock, first, address) = match cargo {
                Cargo::Tensor { tensor, saved, ahead } => {
                    let (first, held) = self.placements[tensor];
                    (Dock::Memories(held), first, addresses[&saved] + usize::from(ahead) * external.part_beats)
                }
                Cargo::Entries { tensor, slots: own } => {
                    let (first, held) = self.placements[tensor];
                    slots = Some(own);
                    (Dock::Memories(held), first, external.replay_address(program.parts))
                }
                Cargo::Records { parameter, field, first, .. } => {
                    (Dock::Field(field), 0, field * plane + (starts[parameter] + first) / external.records_in_a_beat())
                }
            };
            Move { stores, dock, first, address, beats: external.beats(program, cargo), slots }
        };
        self.moves = program.words.iter().map(|word| word.transfer.map(moved)).collect();
        self.external = Some(external);
    }

    /// What external memory must hold from its base on, before the first publish.
    pub fn external_image(&self) -> Vec<i64> {
        let fields = if self.has_records_outside() { self.stored_fields().len() } else { 0 };
        (0..fields).map(|field| self.record_image(field)).concat()
    }

    /// The 32-bit words of one slot of a replay buffer in external memory.
    pub fn slot_size(&self) -> usize {
        self.external.map_or(0, |external| external.slot_beats(&self.program) * external.records_in_a_beat())
    }

    /// Entries as external memory holds them.
    pub fn pack_entries(&self, codes: &[i64]) -> Vec<u32> {
        let slots = codes.chunks(self.program.replay.entry_words).map(|entry| {
            let mut slot = vec![0u32; self.slot_size()];
            let words = slot.view_bits_mut::<Lsb0>().chunks_mut(WORD.bits() as usize);
            words.zip(entry).for_each(|(bits, &code)| bits.store_le(code as i32));
            slot
        });
        slots.flatten().collect()
    }

    pub fn unpack_entries(&self, words: &[u32]) -> Vec<i64> {
        let entries = words.chunks(self.slot_size()).flat_map(|slot| {
            slot.view_bits::<Lsb0>().chunks(WORD.bits() as usize).take(self.program.replay.entry_words)
        });
        entries.map(|bits| bits.load_le::<i32>().into()).collect()
    }

    pub fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        let beat_bytes = self.external.map_or(0, |external| external.beat_bytes);
        for moved in self.route(true).filter(|visit| visit.runs).filter_map(|visit| self.move_of(visit.word)) {
            let kind = match moved.dock {
                Dock::Memories(_) if moved.slots.is_some() => &mut traffic.replay,
                Dock::Memories(_) => &mut traffic.activations,
                Dock::Field(0) => &mut traffic.weights,
                Dock::Field(field) if field < self.program.rule.fields.len() => &mut traffic.moments,
                Dock::Field(_) => &mut traffic.targets,
            };
            *kind += (moved.ranges() * moved.beats * beat_bytes) as u64;
        }
        traffic
    }
}
