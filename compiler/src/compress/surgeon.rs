//! Chooses a pattern's weights by what the others can make up for, and not by their size alone.
//!
//! The weights of a filter are settled in order. Dropping one moves those that are still open, as far as their operands
//! go with its own, and in each block those go whose loss is then least. One factor of the operands' covariance serves
//! all filters.

use crate::ir::model::matrix::{Matrix, dot};
use itertools::Itertools;

/// A longer filter would take too long to factor.
const LONGEST: usize = 1536;
/// The share of the mean variance that is added to each operand's, so that few samples mislead less.
const DAMPING: f64 = 0.02;

/// The places of a filter's weights block by block, and how many of each block go.
pub type Blocks = Vec<(Vec<usize>, usize)>;

/// The rows of `U`, which is upper triangular, and `UᵀU` is the inverse of the matrix.
fn factor_of_inverse(mut rows: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let size = rows.len();
    // First the upper triangular `R` whose `RRᵀ` is the matrix, in its place.
    for column in (0..size).rev() {
        let later = rows[column][column + 1..].to_vec();
        let pivot = (rows[column][column] - dot(&later, &later)).max(f64::MIN_POSITIVE).sqrt();
        rows[column][column] = pivot;
        for row in &mut rows[..column] {
            row[column] = (row[column] - dot(&row[column + 1..], &later)) / pivot;
        }
    }
    for index in (0..size).rev() {
        let mut inverse = vec![0.0; size];
        inverse[index] = 1.0;
        for later in index + 1..size {
            let share = rows[index][later];
            inverse[later..].iter_mut().zip(&rows[later][later..]).for_each(|(own, other)| *own -= share * other);
        }
        let pivot = rows[index][index];
        rows[index] = inverse.into_iter().map(|own| own / pivot).collect();
    }
    rows
}

/// Which weights of these filters stay. `operands` has the centred samples of each place in a filter.
pub fn choose(weights: &[f64], operands: &[Vec<f64>], blocks: &Blocks) -> Option<Vec<bool>> {
    let length = Some(operands.len()).filter(|&length| length <= LONGEST)?;
    let order = blocks.iter().flat_map(|(places, _)| places).copied().collect_vec();
    let samples = order.iter().flat_map(|&place| &operands[place]).copied().collect_vec();
    let samples = Matrix::new(&samples, operands[0].len());
    let mut rows = samples.times(samples.transposed()).chunks(length).map(<[f64]>::to_vec).collect_vec();
    let mean = (0..length).map(|index| rows[index][index]).sum::<f64>() / length as f64;
    mean.is_normal().then_some(())?;
    (0..length).for_each(|index| rows[index][index] += DAMPING * mean);
    let factor = factor_of_inverse(rows);
    let mut kept = vec![true; weights.len()];
    for (filter, kept) in weights.chunks(length).zip(kept.chunks_mut(length)) {
        let mut open = order.iter().map(|&place| filter[place]).collect_vec();
        let mut first = 0;
        for (places, dropped) in blocks {
            // A weight that is zero already stays so.
            let loss = |at: usize| if filter[order[at]] == 0.0 { -1.0 } else { (open[at] / factor[at][at]).abs() };
            let least = (first..first + places.len()).sorted_by(|&a, &b| loss(a).total_cmp(&loss(b)));
            for at in least.take(*dropped).sorted() {
                let share = open[at] / factor[at][at];
                open[at..].iter_mut().zip(&factor[at][at..]).for_each(|(own, other)| *own -= share * other);
                kept[order[at]] = false;
            }
            first += places.len();
        }
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    use super::choose;

    #[test]
    fn a_large_weight_goes_if_a_later_one_can_stand_in_for_it() {
        let [a, b] = [[1.0, -1.0, 1.0, -1.0], [1.0, 1.0, -1.0, -1.0]].map(Vec::from);
        let blocks = vec![(vec![0, 1], 1), (vec![2], 0)];
        assert_eq!(choose(&[2.0, 1.0, 1.0], &[a.clone(), b, a], &blocks), Some(vec![false, true, true]));
    }
}
