//! A scanning stage's results: for each position of its walk, gathers the operands and reduces them.

use super::kernels::{self, BLOCK, Word};
use hwgen_compiler::Range;
use hwgen_compiler::design::{Role, Scan, ScanOp, Walk};
use itertools::{Itertools, iproduct};
use std::collections::HashMap;
use std::num::Wrapping;

pub enum Scanner {
    Narrow(Plan<Wrapping<i32>>),
    Wide(Plan<Wrapping<i64>>),
}

impl Scanner {
    pub fn new(scan: &Scan, range: Range) -> Self {
        if range.bits() < 32 { Self::Narrow(Plan::new(scan)) } else { Self::Wide(Plan::new(scan)) }
    }

    pub fn run(&self, input: &[i64], output: &mut Vec<i64>) {
        match self {
            Self::Narrow(plan) => plan.run(input, output),
            Self::Wide(plan) => plan.run(input, output),
        }
    }
}

/// What the loops of one role add up to at one of their steps.
#[derive(Clone)]
struct Point {
    offset: i64,
    coordinates: Vec<i64>,
    word: usize,
}

/// Visits the steps of the loops that have this role, in order.
fn for_each_point(walk: &Walk, role: Role, mut visit: impl FnMut(&Point)) {
    let (mut levels, mut words) = (Vec::new(), 1);
    for each in walk.loops.iter().rev() {
        if each.role == role {
            let along = each.coordinate.as_ref().map(|(axis, along)| (*axis, along.values()));
            levels.insert(0, Level { offsets: each.offset.values(), along, words });
        }
        words *= if each.role == Role::Position { 1 } else { each.count() };
    }
    descend(&levels, &mut Point { offset: 0, coordinates: vec![0; walk.bounds.len()], word: 0 }, &mut visit);
}

struct Level {
    offsets: Vec<i64>,
    along: Option<(usize, Vec<i64>)>,
    words: usize,
}

fn descend(levels: &[Level], point: &mut Point, visit: &mut impl FnMut(&Point)) {
    let Some((level, inner)) = levels.split_first() else { return visit(point) };
    let (offset, word) = (point.offset, point.word);
    for index in 0..level.offsets.len() {
        (point.offset, point.word) = (offset + level.offsets[index], word + index * level.words);
        level.along.iter().for_each(|(axis, along)| point.coordinates[*axis] += along[index]);
        descend(inner, point, visit);
        level.along.iter().for_each(|(axis, along)| point.coordinates[*axis] -= along[index]);
    }
}

fn points(walk: &Walk, role: Role) -> Vec<Point> {
    let mut points = Vec::new();
    for_each_point(walk, role, |point| points.push(point.clone()));
    points
}

/// Operands that lie side by side in the input, from this lane on, or that are padding.
#[derive(Clone, Copy)]
struct Span {
    from: Option<i64>,
    length: usize,
}

/// How the gathered operands become results.
enum Reducer<W> {
    Copy,
    /// Every result takes all the operands.
    Matrix(Vec<[W; BLOCK]>),
    /// Every result takes one lane.
    LaneProducts(Vec<W>),
    LaneMaxima,
    /// Every result takes its group's lanes, with weights in the order of the operands. No weights: their maximum.
    Grouped(Option<Vec<W>>),
}

/// The results that share their operands.
struct Pass<W> {
    offset: i64,
    results: usize,
    reducer: Reducer<W>,
}

pub struct Plan<W> {
    /// Each position's first lane, and its index into `gathers`. Positions clear of the padding share one.
    positions: Vec<(i64, usize)>,
    gathers: Vec<Vec<Span>>,
    passes: Vec<Pass<W>>,
    /// Groups, their lanes, and their results.
    shape: [usize; 3],
    fill: W,
    bipolar: bool,
}

impl<W: Word> Plan<W> {
    fn new(scan: &Scan) -> Self {
        let (walk, lanes) = (&scan.walk, scan.groups * scan.simd);
        let (filters, steps) = (points(walk, Role::Filter), points(walk, Role::Reduce));
        // Where each lane is its own group, all the channels of a pixel are taken at once.
        let by_lane = scan.op != ScanOp::Copy
            && (scan.simd, scan.pe) == (1, 1)
            && (0..).zip(&filters).all(|(index, filter)| filter.offset == index);
        let by_lane = by_lane && lanes * filters.len() > 1;
        let width = if by_lane { lanes * filters.len() } else { lanes };
        let reads = iproduct!(&steps, 0..walk.taps.len()).collect_vec();

        let stored = if let ScanOp::Dot(image) = &scan.op { Some((image.values(), image.fields)) } else { None };
        let weight = |filter: &Point, result: usize, (step, tap): (&Point, usize), lane: usize| {
            let field = (result * walk.taps.len() + tap) * scan.simd + lane;
            W::narrow(
                stored
                    .as_ref()
                    .map_or(1, |(weights, fields)| weights[(filter.word + step.word) * fields + field].into()),
            )
        };
        let pass = |filters: &[Point]| {
            let results = iproduct!(filters, 0..scan.groups * scan.pe).collect_vec();
            let reducer = match &scan.op {
                ScanOp::Copy => Reducer::Copy,
                ScanOp::Max if by_lane => Reducer::LaneMaxima,
                ScanOp::Max => Reducer::Grouped(None),
                _ if by_lane => Reducer::LaneProducts(
                    iproduct!(&reads, &results)
                        .map(|(&read, &(filter, result))| weight(filter, result, read, 0))
                        .collect(),
                ),
                _ if scan.groups == 1 => {
                    let rows = iproduct!(results.chunks(BLOCK), &reads, 0..scan.simd).map(|(block, &read, lane)| {
                        std::array::from_fn(|index| {
                            block
                                .get(index)
                                .map_or(W::default(), |&(filter, result)| weight(filter, result, read, lane))
                        })
                    });
                    Reducer::Matrix(rows.collect())
                }
                _ => Reducer::Grouped(Some(
                    iproduct!(&results, &reads, 0..scan.simd)
                        .map(|(&(filter, result), &read, lane)| weight(filter, result, read, lane))
                        .collect(),
                )),
            };
            Pass { offset: filters[0].offset * lanes as i64, results: results.len(), reducer }
        };
        let passes = filters.chunk_by(|a, b| by_lane || a.offset == b.offset).map(pass).collect();

        let coordinate =
            |(step, tap): (&Point, usize), axis: usize| step.coordinates[axis] + walk.taps[tap].coordinates[axis];
        let reaches = (0..walk.bounds.len())
            .map(|axis| Range::spanning(reads.iter().map(|&read| coordinate(read, axis))))
            .collect_vec();
        let (mut positions, mut gathers, mut known, mut key) = (Vec::new(), Vec::new(), HashMap::new(), Vec::new());
        for_each_point(walk, Role::Position, |position| {
            let inside =
                |axis: usize, moved: i64| (0..walk.bounds[axis]).contains(&(position.coordinates[axis] + moved));
            key.clear();
            key.extend(reaches.iter().enumerate().map(|(axis, reach)| {
                (!inside(axis, reach.low) || !inside(axis, reach.high)).then_some(position.coordinates[axis])
            }));
            if !known.contains_key(&key) {
                known.insert(key.clone(), gathers.len());
                let spans = reads.iter().map(|&(step, tap)| {
                    let real = (0..walk.bounds.len()).all(|axis| inside(axis, coordinate((step, tap), axis)));
                    Span { from: real.then_some((step.offset + walk.taps[tap].offset) * lanes as i64), length: width }
                });
                let joined = spans.coalesce(|a, b| {
                    if a.from.map(|from| from + a.length as i64) == b.from {
                        Ok(Span { length: a.length + b.length, ..a })
                    } else {
                        Err((a, b))
                    }
                });
                gathers.push(joined.collect());
            }
            positions.push(((walk.base + position.offset) * lanes as i64, known[&key]));
        });
        Self {
            positions,
            gathers,
            passes,
            shape: [scan.groups, scan.simd, scan.pe],
            fill: W::narrow(scan.fill),
            bipolar: scan.bipolar,
        }
    }

    fn run(&self, input: &[i64], output: &mut Vec<i64>) {
        let input: Vec<W> = if self.bipolar {
            input.iter().map(|&code| W::narrow(2 * code - 1)).collect()
        } else {
            input.iter().map(|&code| W::narrow(code)).collect()
        };
        let most_results = self.passes.iter().map(|pass| pass.results).max().unwrap_or(0);
        let (mut operands, mut sums) = (Vec::new(), vec![[W::default(); BLOCK]; most_results.div_ceil(BLOCK)]);
        for &(position, gather) in &self.positions {
            for pass in &self.passes {
                operands.clear();
                for span in &self.gathers[gather] {
                    match span
                        .from
                        .and_then(|from| input.get((position + pass.offset + from) as usize..)?.get(..span.length))
                    {
                        Some(lanes) => operands.extend_from_slice(lanes),
                        None => operands.resize(operands.len() + span.length, self.fill),
                    }
                }
                match &pass.reducer {
                    Reducer::Copy => {
                        output.extend(operands.iter().map(|operand| operand.widen()));
                        continue;
                    }
                    Reducer::Matrix(weights) => kernels::matrix_vector(weights, &operands, &mut sums),
                    Reducer::LaneProducts(weights) => {
                        kernels::lane_products(weights, &operands, &mut sums.as_flattened_mut()[..pass.results])
                    }
                    Reducer::LaneMaxima => {
                        kernels::lane_maxima(&operands, &mut sums.as_flattened_mut()[..pass.results])
                    }
                    Reducer::Grouped(weights) => {
                        self.reduce_groups(weights.as_deref(), &operands, &mut sums.as_flattened_mut()[..pass.results])
                    }
                }
                output.extend(sums.as_flattened()[..pass.results].iter().map(|sum| sum.widen()));
            }
        }
    }

    fn reduce_groups(&self, weights: Option<&[W]>, operands: &[W], results: &mut [W]) {
        let [groups, simd, pe] = self.shape;
        for (index, result) in results.iter_mut().enumerate() {
            let own = operands.chunks(simd).skip(index / pe % groups).step_by(groups).flatten().copied();
            *result = match weights {
                Some(weights) => own
                    .zip(&weights[index * (operands.len() / groups)..])
                    .fold(W::default(), |sum, (operand, &weight)| sum + operand * weight),
                None => own.max().unwrap_or_default(),
            };
        }
    }
}
