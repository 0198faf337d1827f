//! Finds the pace that meets a goal of cycles or of multipliers.

use super::planner::Planner;
use super::units::Unit;
use super::{assemble, choose, fuse};
use crate::ir::integer::{Id, Node, Op, Step};
use crate::streaming::design::{Design, Pins};
use crate::target::DEFAULT_MULTIPLIERS;
use crate::{Error, Result, Violation, limits};
use rayon::prelude::*;

/// With no goal, the copies of a unit's tables, one for each lane, stay within so many bits.
const DEFAULT_TABLE_BITS: u64 = 1 << 17;

impl Planner<'_> {
    pub fn for_goal(&self) -> Result<Design> {
        let limit = self.check_goal()?;
        match (self.goal.cycles, self.goal.multipliers) {
            (Some(cycles), _) => self.design(cycles, limit),
            (None, Some(_)) => self.fastest(limit),
            (None, None) => self.by_default(self.least_multipliers()),
        }
    }

    /// Refuses goals that no folding meets. Returns the most multipliers that a design may have.
    pub fn check_goal(&self) -> Result<u64> {
        let least = self.least_multipliers();
        let limit = self.goal.multipliers.unwrap_or(limits::MULTIPLIERS).min(limits::MULTIPLIERS);
        if limit < least {
            let why = if self.is_pinned() {
                "as the configuration folds it"
            } else {
                "one for each layer with weights and each matrix product"
            };
            let least = least * self.copies();
            let each = if self.copies() > 1 { " on each part" } else { "" };
            let cause = format!("the model needs at least {least} multipliers, {why}{each}");
            return Err(Error::goal_unmet(cause, format!("use --multipliers {least} or more")));
        }
        let Some(cycles) = self.goal.cycles else { return Ok(limit) };
        match self.multipliers_for(cycles) {
            Some(needed) if needed <= limit => Ok(limit),
            needed => {
                let pace = self.fewest_cycles(limit, 1);
                let (cycles, possible) = (self.as_asked(cycles), self.as_asked(pace));
                let limit = limit * self.copies();
                let cause = match needed.map(|needed| needed * self.copies()) {
                    Some(needed) => format!(
                        "{cycles} cycles per frame needs at least {needed} multipliers; the limit of {limit} gives {possible} cycles"
                    ),
                    None => {
                        let bus = if pace == self.least_cycles && self.goal.bus_width.is_some() {
                            " on this bus"
                        } else {
                            ""
                        };
                        format!(
                            "{cycles} cycles per frame is out of reach: the model needs at least {possible} cycles{bus}"
                        )
                    }
                };
                let pinned = if self.is_pinned() { ", or loosen the configuration's folding" } else { "" };
                let fps = (self.goal.technology.clock_mhz * 1e6 / possible as f64).floor();
                Err(Error::goal_unmet(
                    cause,
                    format!("use --cycles {possible} or more, which at this clock is --fps {fps} or less{pinned}"),
                ))
            }
        }
    }

    fn is_pinned(&self) -> bool {
        self.units.iter().any(|unit| unit.pins != Pins::default())
    }

    pub fn least_multipliers(&self) -> u64 {
        self.multipliers_for(u64::MAX).unwrap_or(0)
    }

    /// The fewest multipliers that reach so many cycles per frame, if any number does.
    fn multipliers_for(&self, cycles: u64) -> Option<u64> {
        let each = self.units.par_iter().map(|unit| self.multipliers_of(unit, cycles));
        (cycles >= self.least_cycles).then(|| each.sum())?
    }

    /// The fewest busy cycles that the stages can have, within any limit on multipliers.
    pub fn fastest_pace(&self) -> u64 {
        let limit = self.goal.multipliers.unwrap_or(limits::MULTIPLIERS).min(limits::MULTIPLIERS);
        self.fewest_cycles(limit.max(self.least_multipliers()), 1)
    }

    fn fewest_cycles(&self, multipliers: u64, at_least: u64) -> u64 {
        let mut ends = [at_least.max(self.least_cycles) - 1, 1 << 52];
        // What each unit needs with too few cycles, and with enough. Where the two agree, it needs the same between them.
        let mut needs = [(); 2].map(|()| vec![None; self.units.len()]);
        while ends[1] - ends[0] > 1 {
            let cycles = ((ends[0] as f64 * ends[1] as f64).sqrt() as u64).clamp(ends[0] + 1, ends[1] - 1);
            let of_unit = |(unit, more, fewer): (&Unit, &Option<u64>, &Option<u64>)| {
                more.filter(|_| more == fewer).or_else(|| self.multipliers_of(unit, cycles))
            };
            let own: Vec<Option<u64>> = (self.units, &needs[0], &needs[1]).into_par_iter().map(of_unit).collect();
            let side =
                usize::from(own.iter().copied().sum::<Option<u64>>().is_some_and(|needed| needed <= multipliers));
            (ends[side], needs[side]) = (cycles, own);
        }
        ends[1]
    }

    pub fn fastest(&self, multipliers: u64) -> Result<Design> {
        self.design(self.pace(multipliers), multipliers)
    }

    /// As fast as [`Self::fastest`], if the cheapest such design has more multipliers.
    pub fn cheapest_at_the_pace_of(&self, multipliers: u64) -> Option<Design> {
        let cheapest = self.design(self.pace(multipliers), limits::MULTIPLIERS);
        cheapest.ok().filter(|design| design.multipliers() > multipliers)
    }

    /// Using the very last multiplier can take far more logic, so this weighs a few paces by area times cycles.
    fn by_default(&self, least: u64) -> Result<Design> {
        let limit = least.max(DEFAULT_MULTIPLIERS);
        let merit = |cycles: u64| {
            let area = choose::choose(self, cycles, limit)
                .map_or(f64::INFINITY, |choices| choose::area(self, &choices, cycles));
            (area * cycles as f64) as u64
        };
        let nodes = &self.network.graph.nodes;
        let for_tables = |unit: &Unit| {
            let lanes = DEFAULT_TABLE_BITS / unit.maps.iter().map(|&id| lane_table_bits(nodes, id)).sum::<u64>().max(1);
            (nodes[unit.result()].elements as u64).div_ceil(lanes.max(1))
        };
        let tables = self.units.iter().map(for_tables).max().unwrap_or(1);
        let paces = [8, 7, 6].into_par_iter().map(|eighths| self.pace(least.max(limit * eighths / 8)).max(tables));
        let weighed: Vec<(u64, u64)> = paces.map(|cycles| (merit(cycles), cycles)).collect();
        self.design(weighed.into_iter().min().map_or(tables, |(_, cycles)| cycles), limit)
    }

    fn pace(&self, multipliers: u64) -> u64 {
        // Without this, a model with few products would get ports and streams as wide as its tensors.
        let largest = self.network.graph.nodes.iter().map(|node| node.elements as u64).max().unwrap_or(1);
        self.fewest_cycles(multipliers, largest.div_ceil(multipliers.max(DEFAULT_MULTIPLIERS)))
    }

    /// The cheapest design within both limits, which must be possible.
    fn design(&self, cycles: u64, multipliers: u64) -> Result<Design> {
        let choices = choose::choose(self, cycles, multipliers)?;
        let steps = choices.iter().fold(0u64, |steps, choice| steps.saturating_add(choice.cycles));
        if steps > limits::STEPS {
            let cause =
                format!("the stages would be busy for {steps} cycles per frame in all; the limit is {}", limits::STEPS);
            return Err(Error::too_large(cause, "allow more multipliers, or use a smaller input size"));
        }
        let mut design = assemble::assemble(self, &choices, cycles)?;
        fuse::fuse(&mut design);
        assemble::start_feedbacks(&mut design);
        let beats: u64 = design.stages.iter().map(|stage| stage.layout.beats() as u64).sum();
        if beats > limits::BEATS {
            let cause = format!("the stages would give {beats} beats per frame in all; the limit is {}", limits::BEATS);
            return Err(Error::too_large(cause, "allow more multipliers, or use a smaller input size"));
        }
        design.verify().map_err(Violation::internal)?;
        Ok(design)
    }
}

/// What a lane of a map stores, however few of the classes it serves. Writable ones are planned without their values.
fn lane_table_bits(nodes: &[Node], id: Id) -> u64 {
    let node = &nodes[id];
    let (Op::Map(map), None) = (&node.op, node.capacity) else { return 0 };
    let [operand, result] = [&nodes[node.inputs[0]], node].map(|node| node.range.bits() as usize);
    let bits = match &map.step {
        Step::Table { tables, .. } => tables[0].len() * result,
        Step::Thresholds { thresholds, .. } => thresholds[0].len() * operand,
        Step::Linear(linear) => (linear.pieces[0].len() - 1) * (operand + 2 * result),
        Step::LowBits(_) => 0,
    };
    bits as u64
}
