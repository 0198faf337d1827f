//! Builds the stages for the chosen folds.

use super::fold::{Choice, Fold};
use super::planner::Planner;
use super::units::Unit;
use super::{adapters, bus, movers, pixels, window_stages};
use crate::ir::integer::{Capacity, Map, Op, Reduce, Window};
use crate::ir::tensor::one_period;
use crate::streaming::design::{
    Buffer, Design, Feedback, Folding, Kernel, LaneMap, Layout, Loader, Route, Stage, StageId, Walk,
};
use crate::target::{design_name, identifier};
use crate::{Error, Range, Result};
use itertools::Itertools;
use std::collections::HashMap;

struct Assembler<'a> {
    planner: &'a Planner<'a>,
    cycles: u64,
    stages: Vec<Stage>,
    /// Width changes that exist, for readers that want the same one.
    adapted: HashMap<(StageId, Layout), StageId>,
}

pub fn assemble(planner: &Planner, choices: &[Choice], cycles: u64) -> Result<Design> {
    let mut assembler = Assembler { planner, cycles, stages: Vec::new(), adapted: HashMap::new() };
    let network = planner.network;
    let mut built = Vec::new();
    let mut stage_of = HashMap::new();
    for (unit, choice) in planner.units.iter().zip(choices) {
        let layer = &network.graph.nodes[unit.head].name;
        let inputs = unit
            .inputs
            .iter()
            .zip(&choice.inputs)
            .map(|(&input, &layout)| assembler.adapt(built[input], layout, layer));
        let inputs = inputs.try_collect()?;
        built.push(assembler.unit(unit, choice, inputs)?);
        stage_of.insert(unit.result(), assembler.stages.len() - 1);
    }
    for (unit, &stage) in planner.units.iter().zip(&built) {
        let node = &network.graph.nodes[unit.head];
        if let Some(source) = node.fed_back() {
            let source = assembler.adapt(stage_of[&source], assembler.stages[stage].layout, &node.name)?;
            let stage = &mut assembler.stages[stage];
            stage.inputs = vec![Buffer { depth: stage.initial_beats(Feedback::DATA), ..unsized_buffer(source) }];
        }
    }
    for (node, decoder) in network.graph.outputs.iter().zip(&network.host.decoders) {
        assembler.output(&decoder.output.name, stage_of[node])?;
    }
    let folds = planner.units.iter().zip(choices).filter_map(|(unit, choice)| match &choice.fold {
        Fold::Window(fold) => Some((unit.name.clone(), unit.pins.fixing(fold))),
        _ => None,
    });
    Ok(Design {
        name: design_name(network.name),
        top: None,
        technology: planner.goal.technology,
        device: planner.goal.device.map(|device| device.as_given()),
        stages: assembler.stages,
        loop_interval: None,
        partition: None,
        deadline: None,
        startup: 1,
        macs: network.macs,
        host: network.host.clone(),
        folding: Folding { cycles, layers: folds.collect() },
        bus_width: planner.goal.bus_width,
        loader: network.capacities.map(|capacities| Loader { capacities: capacities.clone(), ..Loader::default() }),
    })
}

fn unsized_buffer(source: StageId) -> Buffer {
    Buffer { source, depth: 2, most_freed: 1, lead: 0 }
}

/// Has the first input port start each feedback's frames. Any earlier, that would keep layers from being fused into it.
pub fn start_feedbacks(design: &mut Design) {
    let port = design.stages.iter().position(|stage| stage.kernel == Kernel::Input);
    for stage in design.stages.iter_mut().filter(|stage| matches!(stage.kernel, Kernel::Feedback(_))) {
        stage.inputs.extend(port.map(unsized_buffer));
    }
}

impl Assembler<'_> {
    fn push(
        &mut self,
        layer: &str,
        role: &str,
        sources: &[StageId],
        kernel: Kernel,
        kernel_range: Range,
        layout: Layout,
    ) -> StageId {
        // The number keeps names unique, and clear of every keyword.
        let name = [&format!("s{:02}", self.stages.len()), &identifier(layer), role]
            .into_iter()
            .filter(|part| !part.is_empty())
            .join("_");
        let inputs = sources.iter().copied().map(unsized_buffer).collect();
        self.stages.push(Stage {
            layer: layer.into(),
            use_dsp: self.planner.goal.use_dsp,
            ..Stage::plain(&name, inputs, kernel, kernel_range, layout)
        });
        self.stages.len() - 1
    }

    fn change_width(&mut self, layer: &str, source: StageId, (route, to): (Route, Layout)) -> StageId {
        let stage = self.push(layer, "width", &[source], Kernel::Route(route), self.stages[source].range(), to);
        self.stages[stage].node = self.stages[source].node;
        stage
    }

    /// The port's layout, which is its stage's own unless there is a bus.
    fn port_layout(&self, own: Layout, range: Range) -> Layout {
        self.planner.goal.bus_width.map_or(own, |width| bus::layout(width, own.elements, range))
    }

    /// The kernel that gives an input in this layout, and what it reads.
    fn input(&mut self, id: usize, layout: Layout) -> Result<(Kernel, Vec<StageId>)> {
        let node = &self.planner.network.graph.nodes[id];
        let packed = self.port_layout(layout, node.range);
        let mut hops = bus::hops(packed, layout, self.cycles)?;
        let Some((last, _)) = hops.pop() else { return Ok((Kernel::Input, Vec::new())) };
        let port = self.push(&node.name, "in", &[], Kernel::Input, node.range, packed);
        self.stages[port].node = Some(id);
        Ok((
            Kernel::Route(last),
            vec![hops.into_iter().fold(port, |from, hop| self.change_width(&node.name, from, hop))],
        ))
    }

    fn output(&mut self, name: &str, source: StageId) -> Result<()> {
        let own = self.stages[source].layout;
        let range = self.stages[source].range();
        let packed = self.port_layout(own, range);
        let hops = bus::hops(own, packed, self.cycles)?.into_iter();
        let source = hops.fold(source, |from, hop| self.change_width(name, from, hop));
        self.push(name, "out", &[source], Kernel::Output, range, packed);
        Ok(())
    }

    fn adapt(&mut self, source: StageId, layout: Layout, layer: &str) -> Result<StageId> {
        let impossible = || Error::internal("a width change has no route");
        adapters::path(self.stages[source].layout, layout, self.cycles).ok_or_else(impossible)?.try_fold(
            source,
            |source, to| {
                if let Some(&known) = self.adapted.get(&(source, to)) {
                    return Ok(known);
                }
                let route = adapters::route(self.stages[source].layout, to).ok_or_else(impossible)?;
                let stage = self.change_width(layer, source, (route, to));
                self.adapted.insert((source, to), stage);
                Ok(stage)
            },
        )
    }

    fn unit(&mut self, unit: &Unit, choice: &Choice, mut inputs: Vec<StageId>) -> Result<StageId> {
        let graph = self.planner.network.graph;
        let node = &graph.nodes[unit.head];
        let mut range = node.range;
        let first = self.stages.len();
        let kernel = match (&node.op, choice.fold) {
            (Op::Input, _) => {
                let kernel;
                (kernel, inputs) = self.input(unit.head, choice.output)?;
                kernel
            }
            (Op::Feedback(feedback), _) => {
                let one_time_step = Layout { elements: feedback.first.len(), ..choice.output };
                Kernel::Feedback(Feedback { first: one_time_step.deal(&feedback.first) })
            }
            (Op::Join(join), _) => Kernel::Join(*join),
            (Op::Map(_), _) => {
                range = self.stages[inputs[0]].range();
                Kernel::Scan(movers::copier(Walk::sequential(choice.output.beats()), choice.output, 0))
            }
            (Op::Window(window @ Window { reduce: Reduce::Dot(weights), .. }), Fold::Window(fold))
                if fold.copy_lanes.is_some() =>
            {
                let lanes = fold.copy_lanes.unwrap_or(1);
                let (copy, dense, dense_fold) = window_stages::copy_then_dense(window, &fold, lanes, weights);
                let copied_range = self.stages[inputs[0]].range().including(window.fill);
                let copy = self.push(
                    &node.name,
                    "window",
                    &inputs,
                    Kernel::Scan(copy),
                    copied_range,
                    fold.copied(window, lanes),
                );
                inputs = vec![self.adapt(copy, dense_fold.input(&dense), &node.name)?];
                Kernel::Scan(window_stages::scan(&dense, &dense_fold, node.capacity))
            }
            (Op::Window(window @ Window { reduce: Reduce::Dot(weights), .. }), Fold::Window(fold))
                if fold.pixels > 1 =>
            {
                let wide =
                    pixels::widened(window, fold.pixels).ok_or_else(|| Error::internal("pixels do not divide"))?;
                let reduce = Reduce::Dot(pixels::spread(window, weights, &wide));
                Kernel::Scan(window_stages::scan(&Window { reduce, ..wide }, &fold, None))
            }
            (Op::Window(window), Fold::Window(fold)) => Kernel::Scan(window_stages::scan(window, &fold, node.capacity)),
            (Op::Gather { sources, fill }, Fold::Walk { run }) => {
                Kernel::Scan(movers::walker(sources, *fill, run, choice.inputs[0]))
            }
            (_, Fold::Route { periods }) => {
                let route = movers::router(node, periods)(&choice.inputs, choice.output);
                Kernel::Route(route.ok_or_else(|| Error::internal("a chosen route is impossible"))?)
            }
            _ => return Err(Error::internal("a fold does not suit its node")),
        };
        let stage = self.push(&node.name, "", &inputs, kernel, range, choice.output);
        let maps = unit.maps.iter().map(|&id| &graph.nodes[id]).filter_map(|node| match &node.op {
            Op::Map(map) => Some(lane_map(map, node.capacity, choice.output)),
            _ => None,
        });
        self.stages[stage].maps = maps.collect();
        self.stages[stage].capacity = node.capacity.filter(|capacity| matches!(capacity, Capacity::Join { .. }));
        // The padding holds a zero point. A maximum's is the least code of its type.
        self.stages[first].writable_fill = self.planner.network.capacities.is_some()
            && match &node.op {
                Op::Window(window) => window.padded() && window.reduce != Reduce::Max,
                Op::Gather { sources, .. } => sources.loops.iter().flatten().any(Option::is_none),
                _ => false,
            };
        self.stages[stage].matrix_product = unit.matrix_product;
        self.stages[stage].node = Some(unit.result());
        self.stages[stage].layer_weights = unit.weights.map_or(0, |weights| weights.count);
        self.stages[stage].weight_memory = unit.pins.weight_memory;
        self.stages[first].buffer_memory = unit.pins.buffer_memory;
        Ok(stage)
    }
}

fn lane_map(map: &Map, capacity: Option<Capacity>, layout: Layout) -> LaneMap {
    let beats = num_integer::lcm(map.classes.len(), layout.row) / layout.row * layout.row_beats();
    // An unused lane keeps its class from the beat before, which adds nothing to its table.
    let class = |beat: usize, lane: usize| {
        let element = layout.element(beat, lane).or_else(|| layout.element(beat - 1, lane));
        map.classes[element.unwrap_or(0) % map.classes.len()]
    };
    let rows =
        one_period((0..beats).map(|beat| (0..layout.lanes).map(|lane| class(beat, lane)).collect_vec()).collect());
    let (repeats, rows) = rows.into_iter().dedup_with_count().map(|(repeats, row)| (repeats as u32, row)).unzip();
    LaneMap { step: map.step.clone(), rows, repeats, capacity }
}
