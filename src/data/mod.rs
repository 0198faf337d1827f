//! Users' data files, checked against the model's inputs and outputs.

mod numpy;
mod reader;
mod writer;

pub use numpy::read as read_all;
pub use reader::Reader;
pub use writer::Writer;

use hwgen_compiler::model::Signature;
use hwgen_compiler::tensor::{Tensor, top_class};
use hwgen_compiler::{Error, Result};
use itertools::Itertools;
use std::path::Path;

/// For each frame, each tensor's values in the model's own layout.
pub type Frames = Vec<Vec<Vec<f64>>>;

pub fn read(path: &Path, signatures: &[Signature]) -> Result<Frames> {
    let reader = Reader::open(path, signatures)?;
    reader.read(0..reader.frames)
}

/// The names of a file's arrays. That of a `.npy` file is empty.
pub fn keys(path: &Path) -> Result<Vec<String>> {
    Ok(numpy::open(path)?.into_iter().map(|(key, _)| key).collect())
}

/// The one array of a file, whatever its shape.
pub fn read_array(path: &Path) -> Result<Tensor> {
    let refused = |cause: &str| Error::new(format!("{} {cause}", path.display()), "give one array of finite numbers");
    let (_, array) =
        numpy::read(path)?.into_iter().exactly_one().map_err(|_| refused("does not hold exactly one array"))?;
    if array.values.is_empty() || !array.values.iter().all(|value| value.is_finite()) {
        return Err(refused("is empty, or holds NaN or infinity"));
    }
    Ok(array)
}

/// One class for each frame, from indices or one-hot rows.
pub fn read_labels(path: &Path, frames: usize, output: &Signature) -> Result<Vec<usize>> {
    let classes = if output.elements() > 1 { output.elements() as f64 } else { f64::MAX };
    let arrays = numpy::read(path)?;
    let found = arrays.iter().find(|(name, _)| name == "labels" || arrays.len() == 1).map(|(_, array)| array);
    let labels = found
        .filter(|array| array.shape.first().copied().unwrap_or(1) == frames && !array.values.is_empty())
        .and_then(|array| {
            let label = |row: &[f64]| match row {
                [index] => ((0.0..classes).contains(index) && index.fract() == 0.0).then_some(*index as usize),
                _ => Some(top_class(row)),
            };
            array.values.chunks(array.values.len() / frames).map(label).collect()
        });
    labels.ok_or_else(|| {
        Error::new(
            format!("{} does not hold one class of the model for each of the {frames} frames", path.display()),
            "give indices from 0 into the model's first output, or one-hot rows",
        )
    })
}

/// Refuses a name that cannot hold these tensors, before the work of computing them.
pub fn check_destination(path: &Path, signatures: &[Signature]) -> Result<()> {
    if !is_archive(path) && path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("npy")) {
        return Err(Error::new(
            format!("outputs are NumPy files, which {} is not", path.display()),
            "give a name that ends in .npy or .npz",
        ));
    }
    if signatures.len() > 1 && !is_archive(path) {
        return Err(Error::new(
            format!("the model has {} outputs, which {} cannot hold", signatures.len(), path.display()),
            "give a name that ends in .npz",
        ));
    }
    Ok(())
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
}

pub fn write(path: &Path, signatures: &[Signature], frames: &Frames) -> Result<()> {
    let mut writer = Writer::new(path, signatures, frames.len())?;
    writer.push(frames)?;
    writer.finish()
}
