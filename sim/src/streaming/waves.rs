//! The ports' and the stages' signals over time.

use crate::streaming::accesses::patterns;
use crate::streaming::ring::CREDIT_DELAY;
use crate::streaming::timing;
use crate::streaming::values::{Machine, Streams};
use crate::waves::{NUMBER_BITS, Wave, digits};
use hwgen_compiler::Result;
use hwgen_compiler::streaming::design::{Design, Kernel, Layout, Port};
use hwgen_compiler::target::Stalls;
use itertools::{Itertools, izip};
use std::ops::Range;

/// A count from each cycle on, given what is added from which cycle.
fn running(start: i64, changes: impl Iterator<Item = (u64, i64)>) -> Vec<(u64, i64)> {
    let mut counts = vec![(0, start)];
    for (cycle, change) in changes.sorted_by_key(|(cycle, _)| *cycle) {
        let count = counts[counts.len() - 1].1 + change;
        counts.pop_if(|(last, _)| *last == cycle);
        counts.push((cycle, count));
    }
    counts
}

/// One frame's beats. `unused` stands in the lanes that hold no element.
fn beats(layout: Layout, elements: &[i64], [pitch, width]: [usize; 2], unused: char) -> Vec<String> {
    let lane = |beat, lane| {
        layout.element(beat, lane).map_or(unused.to_string().repeat(pitch), |at| digits(elements[at], pitch))
    };
    let beat = |beat| format!("{:0>width$}", (0..layout.lanes).rev().map(|index| lane(beat, index)).join(""));
    (0..layout.beats()).map(beat).collect()
}

/// What a port's source drives, given the cycles for which each beat is offered.
fn offered(port: &Port, frames: impl Iterator<Item = Vec<i64>>, offers: &[Range<u64>]) -> Vec<Wave> {
    let data = frames.flat_map(|codes| beats(port.layout, &codes, [port.lane_bits(), port.width()], '0'));
    let each = || offers.iter().cloned();
    let count = port.layout.beats();
    let by_beat = |name: &str, bits: usize, value: &dyn Fn(usize) -> i64| {
        let values = (0..count).cycle().map(|beat| digits(value(beat), bits));
        Wave::new(&format!("{}_{name}", port.name), bits, 'x', each().zip(values))
    };
    let keep = port.bus_width.map(|width| by_beat("tkeep", width / 8, &|beat| port.keep(beat).into()));
    let always = [
        Wave::flag(&format!("{}_tvalid", port.name), each()),
        Wave::new(&format!("{}_tdata", port.name), port.width(), 'x', each().zip(data)),
        by_beat("tlast", 1, &|beat| (beat + 1 == count).into()),
    ];
    always.into_iter().chain(keep).collect()
}

/// The ports, what each stage gives, and how full its buffers are. Each frame holds the codes of its ports.
pub fn waves(design: &Design, [inputs, outputs]: [&[Vec<Vec<i64>>]; 2], stalls: &Stalls) -> Result<Vec<Wave>> {
    let (timing, steps) = timing::steps(design, inputs.len(), stalls)?;
    let patterns = patterns(design);
    // Frames go to a stage's copies in turn.
    let steps = |id: usize, copy: usize| {
        steps[id].chunks(patterns[id].count).skip(copy).step_by(design.copies_of(id)).flatten()
    };
    let gives = |id, copy| steps(id, copy).filter(|(_, event)| event.gives).map(|(cycle, _)| *cycle);
    // The cycle of each step that frees beats of a buffer, and how many it frees.
    let frees = |id: usize, copy: usize, index: usize| {
        let freeing = steps(id, copy).filter(move |(_, event)| event.frees > 0 && usize::from(event.input) == index);
        freeing.map(|(cycle, event)| (*cycle, i64::from(event.frees)))
    };
    let mut waves = Vec::new();
    let readers = design.readers();
    let end = timing.handshakes.concat().into_iter().max().unwrap_or(0);

    for (index, (port, taken)) in design.input_ports().iter().zip(&timing.handshakes).enumerate() {
        let starts =
            [0].into_iter().chain(taken.iter().map(|cycle| cycle + 1)).map(|cycle| stalls.next_free(index, cycle));
        let offers = starts.zip(taken).map(|(start, taken)| start..taken + 1).collect_vec();
        waves.extend(offered(port, inputs.iter().map(|frame| frame[index].clone()), &offers));
        let full = readers[port.stage].iter().flat_map(|&(reader, input)| {
            let initial = design.stages[reader].inputs[input].depth + patterns[reader].first_kept
                - design.stages[reader].initial_beats(input);
            let returned = frees(reader, 0, input).map(|(cycle, beats)| (cycle + CREDIT_DELAY as u64, beats));
            let credits = running(initial.into(), returned.chain(gives(port.stage, 0).map(|cycle| (cycle + 1, -1))));
            let changes = credits.into_iter().tuple_windows();
            changes.map(|((_, before), (cycle, after))| (cycle, i64::from(after == 0) - i64::from(before == 0)))
        });
        let hindrances = running(1, full.chain([(design.startup.into(), -1)]));
        let ready = hindrances.into_iter().map(|(cycle, count)| (cycle, digits((count == 0).into(), 1)));
        waves.push(Wave::of_changes(&format!("{}_tready", port.name), 1, ready));
    }
    for (index, port) in design.output_ports().iter().enumerate() {
        let number = design.input_ports().len() + index;
        let offers =
            izip!(frees(port.stage, 0, 0), &timing.handshakes[number]).map(|((step, _), taken)| step + 1..taken + 1);
        waves.extend(offered(port, outputs.iter().map(|frame| frame[index].clone()), &offers.collect_vec()));
        let free = (0..=end).filter(|&cycle| stalls.next_free(number, cycle) == cycle);
        waves.push(Wave::flag(&format!("{}_tready", port.name), free.map(|cycle| cycle..cycle + 1)));
    }

    // An update unit's values depend on the frames before, so they are known at its ports alone.
    let machine = design.unit().is_none().then(|| Machine::new(design));
    let mut streams = Streams::default();
    let given = machine.iter().cartesian_product(inputs).map(|(machine, frame)| {
        machine.run(&frame.iter().map(Vec::as_slice).collect_vec(), &mut streams);
        (0..design.stages.len()).map(|id| machine.elements(&streams, id)).collect_vec()
    });
    let given = given.collect_vec();
    let instances = (0..design.stages.len()).flat_map(|id| (0..design.copies_of(id)).map(move |copy| (id, copy)));
    for (id, copy) in instances.sorted_by_key(|&(id, copy)| (design.home(id), copy)) {
        let (stage, scope) = (&design.stages[id], design.path_of(id, copy));
        let on_wire = |id: usize| gives(id, copy).map(move |cycle| cycle + u64::from(design.stages[id].latency));
        for (index, buffer) in stage.inputs.iter().enumerate().filter(|_| !stage.receives()) {
            let freed = frees(id, copy, index).map(|(cycle, beats)| (cycle + 1, -beats));
            let levels = running(
                i64::from(stage.initial_beats(index)) - i64::from(patterns[id].first_kept),
                freed.chain(on_wire(buffer.source).map(|cycle| (cycle + 1, 1))),
            );
            let levels = levels.into_iter().map(|(cycle, level)| (cycle, digits(level, NUMBER_BITS)));
            waves.push(Wave::of_changes(&format!("in{index}_level"), NUMBER_BITS, levels).within(&scope));
        }
        if !matches!(stage.kernel, Kernel::Output | Kernel::Send) {
            let valid = || on_wire(id).map(|cycle| cycle..cycle + 1);
            let widths = [stage.range().bits() as usize, stage.beat_bits()];
            let frames = given.iter().skip(copy).step_by(design.copies_of(id));
            let data = frames.flat_map(|frame| beats(stage.layout, &frame[id], widths, 'x'));
            waves.push(Wave::flag("out_valid", valid()).within(&scope));
            waves.push(Wave::new("out_data", stage.beat_bits(), 'x', valid().zip(data)).within(&scope));
        }
    }
    Ok(waves)
}
