//! Where a host finds each part of an engine's state.

use super::Engine;
use crate::Range;
use crate::training::program::{Area, PORT, WIDE};

/// Where the registers `space` and `address` find an area.
pub struct Window {
    pub space: usize,
    pub first: usize,
    pub words: usize,
    pub codes: Range,
    /// If it is in external memory instead: its first 32-bit word there, from the base.
    pub outside: Option<usize>,
}

impl Window {
    /// The numbers are a promise to users.
    pub const SATURATIONS: usize = 0;
    pub const WIDE: usize = 1;
    pub const REPLAY: usize = 2;
    pub const FIELDS: usize = 3;
}

impl Engine {
    pub fn window(&self, area: Area) -> Window {
        let program = &self.program;
        let starts = self.record_starts();
        let record = |parameter: usize, field: usize, space: usize| Window {
            space,
            first: starts[parameter],
            words: program.parameters[parameter].start.len(),
            codes: self.stored_fields()[field].1,
            outside: self.has_records_outside().then(|| field * starts[starts.len() - 1] + starts[parameter]),
        };
        let (space, first, words, codes) = match area {
            Area::Field { parameter, field } => return record(parameter, field, Window::FIELDS + field),
            Area::Wide(tensor) => {
                let owner = program
                    .parameters
                    .iter()
                    .position(|each| each.target == Some(tensor) && each.target_words.is_some());
                if let Some(parameter) = owner {
                    return record(parameter, program.rule.fields.len(), Window::WIDE);
                }
                (Window::WIDE, self.placements[tensor].0, program.tensors[tensor].extent, WIDE)
            }
            Area::Replay => {
                let external = self.external.filter(|_| program.replay.slot_words.is_some());
                let outside = external.map(|own| own.replay_address(program.parts) * own.records_in_a_beat());
                return Window { space: Window::REPLAY, first: 0, words: program.replay.words(), codes: PORT, outside };
            }
            Area::Saturations => (Window::SATURATIONS, 0, program.sites.len(), Range::of_type(32, false)),
        };
        Window { space, first, words, codes, outside: None }
    }

    /// With the registers, these are the whole state between steps.
    pub fn areas(&self) -> Vec<Area> {
        let parameters = &self.program.parameters;
        let fields = 0..self.program.rule.fields.len();
        let records = itertools::iproduct!(0..parameters.len(), fields)
            .map(|(parameter, field)| Area::Field { parameter, field });
        let targets = parameters.iter().filter_map(|parameter| parameter.target).map(Area::Wide);
        records
            .chain(targets)
            .chain(self.program.statistics.iter().map(|statistic| Area::Wide(statistic.tensor)))
            .chain((self.program.replay.entries > 0).then_some(Area::Replay))
            .chain([Area::Saturations])
            .collect()
    }
}
