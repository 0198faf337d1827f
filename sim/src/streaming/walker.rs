//! The access pattern of a walk. Loops that only compute are passed in one jump.

use super::pattern::{Pattern, Recorder};
use hwgen_compiler::streaming::design::{Loop, Role, Walk};

pub fn record_walk(walk: &Walk) -> Pattern {
    let mut levels: Vec<Level> = Vec::new();
    for each in walk.loops.iter().rev() {
        let listed = walk.ends.as_ref().filter(|_| levels.is_empty());
        let ends = match listed {
            Some(ends) => ends.values().into_iter().map(|ends| ends != 0).collect(),
            None => (1..=each.count()).map(|count| each.role != Role::Reduce || count == each.count()).collect(),
        };
        levels.insert(0, Level::around(levels.first(), each, ends));
    }
    let first_kept = walk.first_kept();
    let mut walker = Walker {
        recorder: Recorder::new(1, first_kept as u32),
        walk,
        coordinates: vec![0; walk.bounds.len()],
        last_tap: walk.taps.last().map_or(0, |tap| tap.offset),
        last_beat: walk.beats as i64 - 1,
        kept: first_kept,
        arrived: -1,
    };
    walker.visit(&levels, Place { address: walk.base, keep: walk.base, open: 1, gives: true });
    walker.recorder.free(0, (walk.beats as i64 + first_kept) as u32);
    walker.recorder.finish()
}

struct Level {
    indices: Vec<Index>,
    axis: Option<usize>,
    /// Of each index, with the loops inside.
    steps: u32,
    /// With the loops inside, it ends one result, in its last step.
    gives_once: bool,
}

struct Index {
    offset: i64,
    coordinate: i64,
    keep: i64,
    opens: i64,
    /// Whether a result can end here.
    ends: bool,
    /// The most that this index and those after it add to the address and to the keep, with the loops inside.
    furthest: [i64; 2],
}

impl Level {
    fn around(inner: Option<&Self>, each: &Loop, ends: Vec<bool>) -> Self {
        let [inner_offset, inner_keep] = inner.map_or([0, 0], |inner| inner.indices[0].furthest);
        let [offsets, keeps, opens] = [&each.offset, &each.keep, &each.opens].map(|own| own.values());
        let along = each.coordinate.as_ref().map(|(_, along)| along.values());
        let mut furthest = [i64::MIN; 2];
        let index = |at: usize| {
            furthest[0] = furthest[0].max(offsets[at] + inner_offset);
            furthest[1] = furthest[1].max(keeps[at] + opens[at] * inner_keep);
            let coordinate = along.as_ref().map_or(0, |along| along[at]);
            Index { offset: offsets[at], coordinate, keep: keeps[at], opens: opens[at], ends: ends[at], furthest }
        };
        let mut indices: Vec<Index> = (0..offsets.len()).rev().map(index).collect();
        indices.reverse();
        Self {
            axis: each.coordinate.as_ref().map(|(axis, _)| *axis),
            steps: inner.map_or(1, |inner| inner.steps * inner.indices.len() as u32),
            gives_once: ends.iter().position(|&ends| ends) == Some(ends.len() - 1)
                && inner.is_none_or(|inner| inner.gives_once),
            indices,
        }
    }
}

/// What the loops around a level have added up.
#[derive(Clone, Copy)]
struct Place {
    address: i64,
    keep: i64,
    open: i64,
    gives: bool,
}

struct Walker<'a> {
    recorder: Recorder,
    walk: &'a Walk,
    coordinates: Vec<i64>,
    last_tap: i64,
    last_beat: i64,
    kept: i64,
    /// The newest beat that is known to have arrived.
    arrived: i64,
}

impl Walker<'_> {
    fn visit(&mut self, levels: &[Level], outer: Place) {
        let Some((level, inner)) = levels.split_first() else { return self.step(outer) };
        let can_jump = level.gives_once || !outer.gives;
        for (at, index) in level.indices.iter().enumerate() {
            if can_jump && self.is_quiet(outer, index.furthest) {
                self.recorder.step((level.indices.len() - at) as u32 * level.steps);
                if outer.gives {
                    self.recorder.give();
                }
                return;
            }
            let place = Place {
                address: outer.address + index.offset,
                keep: outer.keep + outer.open * index.keep,
                open: outer.open * index.opens,
                gives: outer.gives && index.ends,
            };
            level.axis.iter().for_each(|&axis| self.coordinates[axis] += index.coordinate);
            if inner.is_empty() {
                self.step(place)
            } else {
                self.visit(inner, place)
            }
            level.axis.iter().for_each(|&axis| self.coordinates[axis] -= index.coordinate);
            if levels.len() == self.walk.loops.len() {
                self.recorder.may_repeat();
            }
        }
    }

    /// Whether steps that go no further wait for no beat and free none.
    fn is_quiet(&self, outer: Place, [offset, keep]: [i64; 2]) -> bool {
        (outer.address + offset + self.last_tap).clamp(0, self.last_beat) <= self.arrived
            && (outer.keep + outer.open * keep).min(self.last_beat) <= self.kept
    }

    #[inline(always)]
    fn step(&mut self, place: Place) {
        let walk = self.walk;
        let keep = place.keep.min(self.last_beat).max(0);
        if keep > self.kept {
            // The step before this one is the last to need those beats.
            self.recorder.free(0, keep as u32);
            self.kept = keep;
        }
        self.recorder.step(1);
        let inside = |tap: &[i64]| {
            (0..tap.len()).all(|axis| (0..walk.bounds[axis]).contains(&(self.coordinates[axis] + tap[axis])))
        };
        let newer = walk.taps.iter().rev().take_while(|tap| place.address + tap.offset > self.arrived);
        let read = { newer }.find(|tap| inside(&tap.coordinates)).map(|tap| place.address + tap.offset);
        if let Some(beat) = read.or((self.arrived < 0).then_some(keep)) {
            self.recorder.read(0, beat as u32);
            self.arrived = beat;
        }
        if place.gives {
            self.recorder.give();
        }
    }
}
