//! Convolutions and pools in floats, a line of operands at a time.

use super::matrix::{Matrix, Real};
use super::node::Reduction;
use super::slide::Slide;
use crate::ir::tensor::Tensor;
use std::ops::{Deref, Range};

/// Operands are lined up for about so many positions at once, which stay in the cache.
const POSITIONS: usize = 384;

/// Output positions of one row at which a tap is not in the padding.
pub struct Line {
    /// Of the kernel, row after row.
    pub tap: usize,
    /// Counted from the first row that was asked for.
    pub outputs: Range<usize>,
    /// The operand of the first, within a plane. Those of the others follow at the columns' stride.
    pub source: usize,
}

/// For these rows of the output, tap after tap.
pub fn lines([rows, columns]: [Slide; 2], output_rows: Range<usize>) -> Vec<Line> {
    let mut lines = Vec::new();
    for (ky, kx) in itertools::iproduct!(0..rows.kernel, 0..columns.kernel) {
        let inside = columns.inside(kx);
        let Some(x) = columns.source(inside.start, kx).filter(|_| !inside.is_empty()) else { continue };
        for (row, y) in output_rows.clone().enumerate().filter_map(|(row, oy)| Some((row, rows.source(oy, ky)?))) {
            let outputs = row * columns.outputs + inside.start..row * columns.outputs + inside.end;
            lines.push(Line { tap: ky * columns.kernel + kx, outputs, source: y * columns.size + x });
        }
    }
    lines
}

/// One row for each weight of a filter over these planes, with its operand at every output position.
pub fn patches(planes: &[f64], slides: [Slide; 2]) -> Vec<f64> {
    let mut band = Band::new(slides, 0..slides[0].outputs, planes.len());
    band.line_up(planes);
    band.patches
}

/// The same for some rows of the output. The padding stays zero from one set of planes to the next.
struct Band<T> {
    slides: [Slide; 2],
    lines: Vec<Line>,
    positions: usize,
    patches: Vec<T>,
}

impl<T: Real> Band<T> {
    fn new(slides @ [rows, columns]: [Slide; 2], output_rows: Range<usize>, values: usize) -> Self {
        let positions = output_rows.len() * columns.outputs;
        let length = values / (rows.size * columns.size) * rows.kernel * columns.kernel;
        Self { slides, lines: lines(slides, output_rows), positions, patches: vec![T::default(); length * positions] }
    }

    fn line_up(&mut self, planes: &[T]) {
        let [rows, columns] = self.slides;
        let of_planes = self.patches.chunks_mut(rows.kernel * columns.kernel * self.positions);
        for (plane, patches) in planes.chunks(rows.size * columns.size).zip(of_planes) {
            for Line { tap, outputs, source } in &self.lines {
                let operands = &mut patches[tap * self.positions..][outputs.clone()];
                match columns.stride {
                    1 => operands.copy_from_slice(&plane[*source..][..outputs.len()]),
                    stride => {
                        operands.iter_mut().zip(plane[*source..].chunks(stride)).for_each(|(to, from)| *to = from[0])
                    }
                }
            }
        }
    }
}

/// A convolution's weights, as a matrix for each group.
#[derive(Clone, Debug)]
pub struct Filters<Values> {
    values: Values,
    pub groups: usize,
    /// In each group.
    pub count: usize,
    /// The weights of each.
    pub length: usize,
    /// Filters side by side are much quicker to pack for a product.
    are_columns: bool,
}

impl<'a> Filters<&'a [f64]> {
    pub fn of(weights: &'a Tensor, groups: usize) -> Self {
        let (count, length) = (weights.shape[0] / groups, weights.values.len() / weights.shape[0]);
        Self { values: &weights.values, groups, count, length, are_columns: false }
    }
}

impl Filters<Vec<f32>> {
    pub fn in_float32(weights: &Tensor, groups: usize) -> Self {
        /// Filters that are read together, to fill a line of the cache.
        const ABREAST: usize = 16;
        let Filters { count, length, .. } = Filters::of(weights, groups);
        let mut values = vec![0.0; weights.values.len()];
        for (columns, rows) in values.chunks_mut(count * length).zip(weights.values.chunks(count * length)) {
            for (first, rows) in (0..).step_by(ABREAST).zip(rows.chunks(ABREAST * length)) {
                for (place, columns) in columns.chunks_mut(count).enumerate() {
                    let weights = rows[place..].iter().step_by(length);
                    columns[first..].iter_mut().zip(weights).for_each(|(own, &weight)| *own = weight as f32);
                }
            }
        }
        Self { values, groups, count, length, are_columns: true }
    }
}

impl<T: Real, Values: Deref<Target = [T]>> Filters<Values> {
    /// Each has a row for each filter. They go round, for one image after another.
    pub fn matrices<'a>(&'a self) -> impl Iterator<Item = Matrix<'a, T>>
    where
        T: 'a,
    {
        self.values.chunks(self.count * self.length).cycle().map(|values| match self.are_columns {
            true => Matrix::new(values, self.count).transposed(),
            false => Matrix::new(values, self.length),
        })
    }
}

pub fn convolve<T: Real>(
    x: &[T],
    images: usize,
    filters: &Filters<impl Deref<Target = [T]>>,
    slides @ [rows, columns]: [Slide; 2],
) -> Vec<T> {
    let planes = x.len() / images / filters.groups;
    let positions = rows.outputs * columns.outputs;
    let mut sums = vec![T::default(); images * filters.groups * filters.count * positions];
    let parts = || x.chunks(planes).zip(filters.matrices());
    if slides.iter().all(|&slide| slide == Slide::pointwise(slide.size)) {
        for ((planes, weights), sums) in parts().zip(sums.chunks_mut(filters.count * positions)) {
            weights.write_product(Matrix::new(planes, positions), sums, positions);
        }
        return sums;
    }
    let height = rows.outputs.div_ceil(positions.div_ceil(POSITIONS));
    for first in (0..rows.outputs).step_by(height) {
        let mut band = Band::new(slides, first..rows.outputs.min(first + height), planes);
        for ((planes, weights), sums) in parts().zip(sums.chunks_mut(filters.count * positions)) {
            band.line_up(planes);
            let patches = Matrix::new(&band.patches, band.positions);
            weights.write_product(patches, &mut sums[first * columns.outputs..], positions);
        }
    }
    sums
}

pub fn pool(x: &Tensor, slides @ [rows, columns]: [Slide; 2], reduction: Reduction) -> Vec<f64> {
    let planes = x.values.chunks(rows.size * columns.size);
    let positions = rows.outputs * columns.outputs;
    let mut totals = vec![reduction.start(); planes.len() * positions];
    let lines = lines(slides, 0..rows.outputs);
    for (plane, totals) in planes.zip(totals.chunks_mut(positions)) {
        for Line { outputs, source, .. } in &lines {
            let pairs = totals[outputs.clone()].iter_mut().zip(plane[*source..].chunks(columns.stride));
            pairs.for_each(|(total, from)| *total = reduction.join(*total, from[0]));
        }
    }
    totals
}
