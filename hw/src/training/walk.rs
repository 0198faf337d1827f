//! An instruction's loops: the steps that feed the array, and the rows that drain from it.

use super::context::Context;
use crate::builder::{Module, Span, Valid, Value};
use hwgen_compiler::training::engine::{Instruction, Right};
use hwgen_compiler::training::program::{EXTRA, Kernel, Loop, OUT};
use itertools::Itertools;

pub const PORTS: [&str; 4] = ["left", "right", "extra", "out"];

pub struct Walk {
    /// The left and the right port's address.
    pub operands: [Value; 2],
    /// The step is the first of its tile.
    pub first: Value,
    /// The step uses up one random word, or one for each column.
    pub draws: [Value; 2],
    pub drain: Drain,
}

/// One row of a tile. Its stages count from the tile's last step, plus the row's number.
pub struct Drain {
    pub row: Value,
    pub extra: Value,
    pub out: Value,
    /// For each lane, whether it has an element.
    pub lanes: Vec<Value>,
    stage: u32,
    /// The row is there, and it is the last.
    tokens: [Valid; 2],
}

impl Drain {
    pub fn tokens(&mut self, m: &mut Module, stage: u32) -> [Value; 2] {
        self.tokens.each_mut().map(|token| token.at(m, stage - self.stage).in_stage(stage))
    }
}

/// The hardware's loops, from the innermost: so many that reduce, the columns, the rows, and so many around them.
#[derive(Clone, Copy)]
struct Nest {
    reducing: usize,
    outer: usize,
}

impl Nest {
    fn of(self, instruction: &Instruction) -> Vec<Loop> {
        let padded =
            |loops: &[Loop], count: usize| loops.iter().rev().copied().pad_using(count, |_| Loop::ONCE).collect_vec();
        let [rows, columns] = instruction.tile_loops();
        [padded(&instruction.reduce, self.reducing), vec![columns, rows], padded(&instruction.outer, self.outer)]
            .concat()
    }

    /// What a port's address gains when a level advances and those inside it start again.
    fn increment(self, instruction: &Instruction, level: usize, port: usize) -> Option<i128> {
        let loops = self.of(instruction);
        let rewound: i64 = loops[..level].iter().map(|each| (each.count as i64 - 1) * each.strides[port]).sum();
        (loops[level].count > 1).then(|| (loops[level].strides[port] - rewound).into())
    }
}

impl Walk {
    pub fn new(m: &mut Module, context: &Context, offered: Value) -> Self {
        m.comment("The loops. A step is one term of every sum in a tile.");
        let sequencer = &context.sequencer;
        let most = |count: fn(&Instruction) -> usize| sequencer.instructions().map(count).max().unwrap_or(0);
        let nest = Nest { reducing: most(|each| each.reduce.len()), outer: most(|each| each.outer.len()) };
        let start = sequencer.starting();
        let levels = nest.reducing + 2 + nest.outer;

        let gap = sequencer.field(m, "tile_gap", |each| Some(i128::from(each.period()) - each.terms() as i128));
        let running = m.state("running", Span::BIT, Some(0));
        let pause = m.state("pause", Span::new(0, gap.span.high), Some(0));
        let receives = sequencer.flag(m, "receives", |each| each.right == Right::Stream);
        let rested = m.equals("rested", pause.value, 0);
        let taking = m.all("taking_beats", &[running.value, receives]);
        m.output("s_axis_tready", taking, 1);
        let fed = m.mux("fed", receives, offered, Value::ONE);
        let step = m.all("step", &[running.value, rested, fed]);

        // `carries[i]` is a step in which the levels inside level `i` all end.
        let mut carries = vec![step];
        let mut lasts = Vec::new();
        for level in 0..levels {
            let top =
                sequencer.field(m, &format!("loop{level}_top"), |each| Some(nest.of(each)[level].count as i128 - 1));
            let remaining = m.state(&format!("loop{level}"), Span::new(0, top.span.high), None);
            let is_last = m.equals("loop_ends", remaining.value, 0);
            let fewer = m.subtract("loop_less", remaining.value, Value::ONE);
            let reloads = m.any("loop_reloads", &[start, is_last]);
            let moves = m.any("loop_moves", &[start, carries[level]]);
            let next = m.mux("loop_next", reloads, top, fewer);
            m.update(remaining, moves, next);
            lasts.push(is_last);
            carries.push(m.all("loop_carries", &[&[step], &lasts[..]].concat()));
        }
        let has_work = sequencer.has_work(m);
        let changes = m.any("running_changes", &[start, carries[levels]]);
        let begins = m.all("begins", &[start, has_work]);
        m.update(running, changes, begins);
        let tile_ends = carries[nest.reducing];
        let resting = m.not("resting", rested);
        let shorter = m.subtract("pause_less", pause.value, Value::ONE);
        let pauses = m.any("pause_moves", &[tile_ends, resting]);
        let next = m.mux("next_pause", rested, gap, shorter);
        m.update(pause, pauses, next);

        // One more than the level that advanced to reach this step, or 0 for the first.
        let entered = m.state("entered", Span::new(0, levels as i128), None);
        let advancing = lasts.iter().enumerate().rev().fold(Value::ZERO, |outer, (level, &is_last)| {
            m.mux("advancing", is_last, outer, Value::constant(level as i128 + 1))
        });
        let moves = m.any("entered_moves", &[start, step]);
        let next = m.mux("next_entered", start, Value::ZERO, advancing);
        m.update(entered, moves, next);
        let addresses = addresses(m, context, nest, entered.value, step);
        let starts_tile = (0..=levels).map(|entered| i128::from(entered == 0 || entered > nest.reducing)).collect_vec();

        let [each_step, each_lane] = [("draws_each_step", false), ("draws_each_lane", true)].map(|(name, is_wide)| {
            sequencer.flag(m, name, |each| each.right == Right::Random && (each.lanes > 1) == is_wide)
        });
        let each_entry = sequencer.flag(m, "draws_each_entry", |each| matches!(each.kernel, Kernel::Recall { .. }));
        let draws = [
            m.all("draws_operand", &[step, each_step]),
            m.all("draws_entry", &[carries[nest.reducing + 1], each_entry]),
        ];
        let edges = [lasts[nest.reducing], lasts[nest.reducing + 1], carries[levels]];
        Self {
            operands: [addresses[0], addresses[1]],
            first: m.select_constant("starts_tile", entered.value, &starts_tile),
            draws: [m.any("draws", &draws), m.all("draws_a_row", &[step, each_lane])],
            drain: drain(m, context, addresses, tile_ends, edges),
        }
    }
}

fn addresses(m: &mut Module, context: &Context, nest: Nest, entered: Value, step: Value) -> [Value; 4] {
    m.comment("Each port's address.");
    let wrapped = |value: i128| value.rem_euclid(context.addresses.high + 1);
    let increments = [0, 1, 2, 3].map(|port| {
        let name = PORTS[port];
        let base = context.sequencer.field(m, &format!("{name}_base"), |each| Some(wrapped(each.bases[port].into())));
        let levels = (0..entered.span.high as usize).map(|level| {
            (
                level + 1,
                context.sequencer.field(m, &format!("{name}_increment{level}"), |each| {
                    nest.increment(each, level, port).map(wrapped)
                }),
            )
        });
        let levels = levels.collect_vec();
        m.pipelined(Value::ONE, |m| m.select(&format!("{name}_increment"), entered, &levels, base))
    });
    let stage = m.registered_stage(&increments).max(1);
    let fresh = m.equals("fresh", entered, 0);
    let fresh = m.pipelined(Value::ONE, |m| m.at(fresh, stage));
    let enable = Valid::new("stepped", step).at(m, stage);
    [0, 1, 2, 3].map(|port| {
        let increment = increments[port];
        let address = m.state(&format!("{}_address", PORTS[port]), context.addresses, None);
        let increment = m.pipelined(Value::ONE, |m| m.at(increment, stage));
        let from = m.mux("address_so_far", fresh, Value::ZERO, address.value);
        let next = m.add("next_address", from, increment);
        m.update(address, enable, next);
        address.value.in_stage(stage + 1)
    })
}

/// Whether a row is the last of its step of the rows' loop, and whether the inner loop reaches it.
fn slots(m: &mut Module, context: &Context, row: Value) -> [Value; 2] {
    let sequencer = &context.sequencer;
    if sequencer.instructions().all(|each| each.slots() == 1) {
        return [Value::ONE; 2];
    }
    let mask = sequencer.field(m, "slot_mask", |each| Some(each.slots() as i128 - 1));
    let count = sequencer.field(m, "live_slots", |each| Some(each.inner_rows.count as i128));
    let span = Span::of_width(row.span.bits(), false);
    let [row, mask] =
        [("drain_row_bits", row), ("slot_mask_bits", mask)].map(|(name, value)| m.wire(name, value, span));
    let slot = m.and("slot", row, mask);
    let left = m.xor("slots_left", slot, mask);
    [m.equals("is_last_slot", left, 0), m.less("slot_is_live", slot, count)]
}

/// `edges` say that the tile is the last of its columns, of its rows, and of all.
fn drain(m: &mut Module, context: &Context, addresses: [Value; 4], tile_ends: Value, edges: [Value; 3]) -> Drain {
    m.comment("A tile's rows leave the array one after another.");
    let sequencer = &context.sequencer;
    let stage = addresses[OUT].stage;
    let loads = Valid::new("tile_ended", tile_ends).at(m, stage);
    let [last_column, last_row, last_tile] = edges.map(|edge| {
        let edge = m.pipelined(Value::ONE, |m| m.at(edge, stage));
        m.pipelined(loads, |m| m.at(edge, stage + 1))
    });
    let mut extent = |name: &str, is_last: Value, of: fn(&Instruction) -> [usize; 2]| {
        let whole = sequencer.field(m, &format!("tile_{name}"), |each| Some(of(each)[1] as i128));
        let rest = sequencer
            .field(m, &format!("last_tile_{name}"), |each| Some(((of(each)[0] - 1) % of(each)[1] + 1) as i128));
        m.mux(&format!("live_{name}"), is_last, rest, whole)
    };
    let live_lanes = extent("lanes", last_column, |each| [each.columns.count, each.lanes]);
    let live_rows = extent("rows", last_row, |each| [each.rows.count * each.slots(), each.tile_rows]);
    let top = sequencer.field(m, "top_row", |each| Some(each.tile_rows as i128 - 1));
    let row = m.state("drain_row", Span::new(0, top.span.high), None);
    let active = m.state("draining", Span::BIT, Some(0));
    let more = m.less("more_rows", row.value, top);
    let below = m.add("row_below", row.value, Value::ONE);
    let next = m.mux("next_row", loads, Value::ZERO, below);
    let goes_on = m.all("drain_goes_on", &[active.value, more]);
    let next_active = m.any("next_draining", &[loads, goes_on]);
    m.update(row, Value::ONE, next);
    m.update(active, Value::ONE, next_active);
    let [is_last_slot, has_slot] = slots(m, context, row.value);
    let [extra, out] = [EXTRA, OUT].map(|port| {
        let wrapped = |stride: i64| i128::from(stride).rem_euclid(context.addresses.high + 1);
        let across = sequencer.field(m, &format!("{}_row_stride", PORTS[port]), |each| {
            let rewound = (each.slots() as i64 - 1) * each.inner_rows.strides[port];
            (each.tile_rows > 1).then(|| wrapped(each.rows.strides[port] - rewound))
        });
        let within = sequencer.field(m, &format!("{}_slot_stride", PORTS[port]), |each| {
            (each.slots() > 1).then(|| wrapped(each.inner_rows.strides[port]))
        });
        let stride = m.mux("row_stride", is_last_slot, across, within);
        let address = m.state(&format!("{}_row_address", PORTS[port]), context.addresses, None);
        let below = m.add("address_below", address.value, stride);
        let next = m.mux("next_row_address", loads, addresses[port], below);
        m.update(address, Value::ONE, next);
        address.value.in_stage(stage + 1)
    });

    let is_live = m.less("row_is_live", row.value, live_rows);
    let is_bottom = m.not("bottom_row", more);
    let tokens = [("computed", [is_live, has_slot]), ("computed_all", [is_bottom, last_tile])]
        .map(|(name, [first, second])| Valid::new(name, m.all(name, &[active.value, first, second])));
    let lane = |lane: usize| {
        m.pipelined(Value::ONE, |m| {
            m.less("lane_is_live", Value::constant(lane as i128), live_lanes.in_stage(stage + 1))
        })
    };
    Drain {
        row: row.value.in_stage(stage + 1),
        extra,
        out,
        lanes: (0..context.engine.array.columns).map(lane).collect(),
        stage: stage + 1,
        tokens,
    }
}
