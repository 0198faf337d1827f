//! What every stage gives, beat by beat, at the hardware's widths. Shares no arithmetic with the reference.

mod kernels;
mod maps;
mod scan;
mod sparse;

use hwgen_compiler::Range;
use hwgen_compiler::design::{Design, Kernel, Route, Scan, ScanOp, StageId, Use};
use hwgen_compiler::integer::{Combine, Join};
use maps::Mapper;
use rayon::prelude::*;
use scan::Scanner;

/// A design with its weights and tables unpacked for the processor.
pub struct Machine<'a> {
    design: &'a Design,
    stages: Vec<(Option<Scanner>, Vec<Mapper<'a>>)>,
}

impl<'a> Machine<'a> {
    pub fn new(design: &'a Design) -> Self {
        let stages = design.stages.par_iter().map(|stage| {
            let scanner = match &stage.kernel {
                Kernel::Scan(scan @ Scan { op: ScanOp::Sparse(sparse), .. }) => {
                    Some(Scanner::new(&sparse::expand(scan, sparse), stage.kernel_range))
                }
                Kernel::Scan(scan) => Some(Scanner::new(scan, stage.kernel_range)),
                _ => None,
            };
            let domains = [stage.kernel_range].into_iter().chain(stage.maps.iter().map(|map| map.step.range()));
            (scanner, stage.maps.iter().zip(domains).map(|(map, domain)| Mapper::new(map, domain)).collect())
        });
        Self { design, stages: stages.collect() }
    }

    /// Runs one frame, given the codes for each input port. Leaves in `streams` the lanes of every stage's beats.
    /// Passing the same `streams` again saves allocating them.
    pub fn run(&self, inputs: &[&[i64]], streams: &mut Vec<Vec<i64>>) {
        streams.resize(self.stages.len(), Vec::new());
        let mut ports = inputs.iter();
        for (id, (stage, (scanner, mappers))) in self.design.stages.iter().zip(&self.stages).enumerate() {
            let mut lanes = std::mem::take(&mut streams[id]);
            lanes.clear();
            let input = |index: usize| &streams[stage.inputs[index].source][..];
            match (&stage.kernel, scanner) {
                (_, Some(scanner)) => scanner.run(input(0), &mut lanes),
                (Kernel::Join(join), _) => combine(join, input(0), input(1), &mut lanes),
                (Kernel::Route(route), _) => {
                    let widths = stage.inputs.iter().map(|buffer| self.design.stages[buffer.source].layout.lanes);
                    let sources = widths.enumerate().map(|(index, lanes)| (input(index), lanes)).collect();
                    follow(route, sources, stage.layout.lanes, &mut lanes);
                }
                (Kernel::Input, _) => lanes = ports.next().map(|codes| stage.layout.deal(codes)).unwrap_or_default(),
                _ => lanes.extend(input(0)),
            }
            cut_to_width(&mut lanes, stage.kernel_range);
            mappers.iter().for_each(|mapper| mapper.apply(&mut lanes));
            streams[id] = lanes;
        }
    }

    /// The elements that a stage gave, without the unused lanes.
    pub fn elements(&self, streams: &[Vec<i64>], stage: StageId) -> Vec<i64> {
        self.design.stages[stage].layout.collect(&streams[stage])
    }
}

/// Wraps as a register of the range's width would, so that a range that is too small shows up as a mismatch.
fn cut_to_width(lanes: &mut [i64], range: Range) {
    let mask = (1u64 << range.bits()).wrapping_sub(1) as i64;
    kernels::wrap(lanes, mask, if range.signed() { mask / 2 + 1 } else { 0 });
}

fn combine(join: &Join, left: &[i64], right: &[i64], lanes: &mut Vec<i64>) {
    let operand = |side: usize, code: i64| code.wrapping_mul(join.gains[side]).wrapping_add(join.offsets[side]);
    let pairs = left.iter().zip(right).map(|(&a, &b)| (operand(0, a), operand(1, b)));
    match join.combine {
        Combine::Add => lanes.extend(pairs.map(|(a, b)| a.wrapping_add(b))),
        Combine::Mul => lanes.extend(pairs.map(|(a, b)| a.wrapping_mul(b))),
        Combine::Max => lanes.extend(pairs.map(|(a, b)| a.max(b))),
    }
}

/// Each source is the rest of an input's lanes, and the lanes of one beat.
fn follow(route: &Route, mut sources: Vec<(&[i64], usize)>, width: usize, lanes: &mut Vec<i64>) {
    let mut registers = vec![0; width];
    for _ in 0..route.periods {
        route.period().for_each(|step| {
            for load in &step.loads {
                registers[load.lane] =
                    load.from.map_or(route.fill, |(input, lane)| sources[input].0.get(lane).copied().unwrap_or(0));
            }
            for ((rest, width), _) in
                sources.iter_mut().zip(&step.inputs).filter(|(_, used)| **used == Use::ReadAndFree)
            {
                *rest = &rest[*width..];
            }
            if step.gives {
                lanes.extend(registers.iter().copied());
            }
        });
    }
}
