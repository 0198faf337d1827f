//! Users' data files, checked against the model's inputs and outputs.

mod numpy;

use crate::atomic;
use hwgen_compiler::model::Signature;
use hwgen_compiler::tensor::{Tensor, top_class};
use hwgen_compiler::{Context, Error, Result};
use itertools::Itertools;
use std::path::Path;

/// For each frame, each tensor's values in the model's own layout.
pub type Frames = Vec<Vec<Vec<f64>>>;

pub fn read(path: &Path, signatures: &[Signature]) -> Result<Frames> {
    let arrays = numpy::read(path)?;
    let gather = || {
        let tensors = signatures.iter().map(|signature| {
            let array = find(&arrays, signature, signatures)?;
            check(array, signature).map(|()| array.values.chunks(signature.elements()))
        });
        let mut tensors = tensors.collect::<Result<Vec<_>>>()?;
        let counts = tensors.iter().map(|frames| frames.len()).collect_vec();
        if !counts.iter().all_equal() {
            return Err(Error::new(
                format!("its tensors hold different numbers of frames: {counts:?}"),
                "give every tensor the same frames",
            ));
        }
        Ok((0..counts[0])
            .map(|_| tensors.iter_mut().filter_map(|frames| frames.next()).map(<[f64]>::to_vec).collect())
            .collect())
    };
    gather().within(|| path.display())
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

fn find<'a>(arrays: &'a [(String, Tensor)], signature: &Signature, all: &[Signature]) -> Result<&'a Tensor> {
    let named = |wanted: &str| arrays.iter().find(|(name, _)| name == wanted);
    let only = || if arrays.len() == 1 { arrays.first() } else { named("inputs") }.filter(|_| all.len() == 1);
    named(&signature.name).or_else(only).map(|(_, array)| array).ok_or_else(|| {
        let names = all.iter().map(|signature| &signature.name).collect_vec();
        Error::new(
            format!("it holds no tensor {:?}", signature.name),
            format!("give a .npz file with the keys {names:?}"),
        )
    })
}

fn check(array: &Tensor, signature: &Signature) -> Result<()> {
    let significant = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect_vec();
    let (wanted, frame) = (significant(&signature.shape), significant(array.shape.get(1..).unwrap_or_default()));
    let name = &signature.name;
    if frame != wanted && significant(&array.shape) != wanted {
        let cure = match frame.iter().sorted().eq(wanted.iter().sorted()) {
            true => "the axes are in another order, such as NHWC for NCHW: transpose the data",
            false => "stack frames of the model's own shape on axis 0",
        };
        return Err(Error::new(
            format!("{name:?} has shape {:?}, but the model takes frames of shape {:?}", array.shape, signature.shape),
            cure,
        ));
    }
    if array.values.is_empty() {
        return Err(Error::new(format!("{name:?} holds no frames"), "give at least one frame"));
    }
    let codes = signature.dtype.codes();
    let invalid = |value: &&f64| {
        value.is_nan() || codes.is_some_and(|codes| value.fract() != 0.0 || !codes.contains(**value as i64))
    };
    let Some((index, value)) = array.values.iter().find_position(invalid) else { return Ok(()) };
    let cure = codes.map_or("remove or replace the frames with NaN".into(), |codes| {
        format!("the model takes whole numbers in {codes}: quantize the data first")
    });
    Err(Error::new(
        format!(
            "{name:?} holds {value} in frame {}, element {}",
            index / signature.elements(),
            index % signature.elements()
        ),
        cure,
    ))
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
    check_destination(path, signatures)?;
    let arrays = signatures.iter().enumerate().map(|(index, signature)| {
        let shape = [frames.len()].into_iter().chain(signature.shape.iter().copied()).collect_vec();
        Ok((
            signature.name.as_str(),
            numpy::to_npy(&shape, signature.dtype, frames.iter().flat_map(|frame| frame[index].iter().copied()))?,
        ))
    });
    let bytes = arrays
        .collect::<std::io::Result<Vec<_>>>()
        .and_then(|mut arrays| if is_archive(path) { numpy::to_npz(&arrays) } else { Ok(arrays.remove(0).1) });
    atomic::write_file(path, &bytes.map_err(|error| Error::io("write", path, error))?)
}
