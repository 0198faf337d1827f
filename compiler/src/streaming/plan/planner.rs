//! The units of one model, and the folds that each has at a pace.

use super::fold::Choice;
use super::units::Unit;
use super::{Network, window_choices};
use crate::ir::integer::{Id, Op};
use crate::target::Goal;
use itertools::Itertools;
use std::collections::HashMap;

#[derive(Clone)]
pub struct Planner<'a> {
    pub network: &'a Network<'a>,
    /// The user's.
    pub asked: Goal,
    /// The same for one copy of the pipeline, where frames are dealt to several.
    pub goal: Goal,
    /// Whether a refusal is worth the time that it takes to find what can be had.
    pub advises: bool,
    pub units: &'a [Unit],
    /// What the ports need.
    pub least_cycles: u64,
    /// For a goal of latency, the only folds that each window may take, by its node.
    pub folds: HashMap<Id, Vec<Choice>>,
}

impl<'a> Planner<'a> {
    pub fn new(network: &'a Network<'a>, asked: Goal, units: &'a [Unit], least_cycles: u64) -> Self {
        let mut planner =
            Self { network, asked, goal: asked, advises: true, units, least_cycles, folds: HashMap::new() };
        planner.goal.cycles = asked.cycles.map(|cycles| cycles.saturating_mul(planner.sharers()));
        planner.goal.multipliers = asked.multipliers.map(|multipliers| multipliers / planner.copies());
        planner
    }

    pub fn copies(&self) -> u64 {
        self.asked.parts.map_or(1, |parts| parts.copies() as u64)
    }

    /// What a pace is divided by, to give cycles as the user counts them.
    fn sharers(&self) -> u64 {
        if self.network.cycles_are_of_stages { 1 } else { self.copies() }
    }

    pub fn as_asked(&self, pace: u64) -> u64 {
        pace.div_ceil(self.sharers())
    }

    /// The parts that one copy of the pipeline has.
    pub fn spread(&self) -> usize {
        self.asked.parts.map_or(1, |parts| parts.count / parts.copies())
    }

    /// The ways to fold a unit to at most so many cycles per frame.
    pub fn choices(&self, unit: &Unit, cycles: u64) -> Vec<Choice> {
        self.folds(unit, cycles, true)
    }

    /// The fewest with which a unit reaches so many cycles per frame, if any number does.
    pub fn multipliers_of(&self, unit: &Unit, cycles: u64) -> Option<u64> {
        self.folds(unit, cycles, false).iter().map(|choice| choice.multipliers).min()
    }

    fn folds(&self, unit: &Unit, cycles: u64, prices_memories: bool) -> Vec<Choice> {
        crate::interrupt::check();
        if let Some(folds) = self.folds.get(&unit.head) {
            return folds.iter().filter(|choice| choice.cycles <= cycles).cloned().collect();
        }
        let graph = self.network.graph;
        match &graph.nodes[unit.head].op {
            Op::Window(window) => {
                let mut choices =
                    window_choices::choices(graph, unit, window, self.goal.technology.family, cycles, prices_memories);
                choices.retain(|choice| unit.keeps_time_steps_apart(choice));
                choices
            }
            _ => {
                let fast_enough = unit.fixed.iter().filter(|choice| choice.cycles <= cycles).cloned();
                // The pace alone then fixes a matrix product's multipliers, so that planning again needs no budget.
                fast_enough.min_set_by_key(|choice| choice.multipliers)
            }
        }
    }
}
