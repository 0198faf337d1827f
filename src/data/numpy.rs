//! NumPy's `.npy` and `.npz` files.

use half::f16;
use hwgen_compiler::tensor::{DataType, Tensor, transposed_indices};
use hwgen_compiler::{Error, Result};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar, WriterBuilder};
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

/// Each array with its key. That of a `.npy` file is empty.
pub fn read(path: &Path) -> Result<Vec<(String, Tensor)>> {
    let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
    let arrays = if bytes.starts_with(b"PK") {
        from_npz(&bytes)
    } else {
        from_npy(&bytes).map(|array| vec![(String::new(), array)])
    };
    arrays.map_err(|error| {
        Error::new(
            format!("{} is not a NumPy file of numbers: {error}", path.display()),
            "save the data with numpy.save or numpy.savez",
        )
    })
}

fn from_npz(bytes: &[u8]) -> io::Result<Vec<(String, Tensor)>> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    let names: Vec<String> =
        archive.file_names().map(|name| name.map(Into::into)).collect::<std::result::Result<_, _>>()?;
    let arrays = names.iter().filter_map(|name| Some((name, name.strip_suffix(".npy")?))).map(|(name, key)| {
        let mut contents = Vec::new();
        archive.by_name(name)?.read_to_end(&mut contents)?;
        Ok((key.into(), from_npy(&contents)?))
    });
    arrays.collect()
}

fn from_npy(mut bytes: &[u8]) -> io::Result<Tensor> {
    let header = NpyHeader::from_reader(&mut bytes)?;
    let DType::Plain(kind) = header.dtype() else { return Err(io::Error::other("it holds records")) };
    let (shape, order): (Vec<usize>, _) = (header.shape().iter().map(|&size| size as usize).collect(), header.order());
    let size = shape.iter().try_fold(kind.size_field() as usize, |size, &count| size.checked_mul(count));
    if size.is_none_or(|size| size > bytes.len()) {
        return Err(io::Error::other("it is truncated"));
    }
    fn values<T: Deserialize>(file: NpyFile<&[u8]>, real: impl Fn(T) -> f64) -> io::Result<Vec<f64>> {
        Ok(file.into_vec::<T>()?.into_iter().map(real).collect())
    }
    let file = NpyFile::with_header(header, bytes);
    let stored = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => values(file, f16::to_f64),
        (TypeChar::Float, 4) => values::<f32>(file, f64::from),
        (TypeChar::Float, 8) => values::<f64>(file, f64::from),
        (TypeChar::Int, 1) => values::<i8>(file, f64::from),
        (TypeChar::Int, 2) => values::<i16>(file, f64::from),
        (TypeChar::Int, 4) => values::<i32>(file, f64::from),
        (TypeChar::Int, 8) => values(file, |value: i64| value as f64),
        (TypeChar::Uint, 1) => values::<u8>(file, f64::from),
        (TypeChar::Uint, 2) => values::<u16>(file, f64::from),
        (TypeChar::Uint, 4) => values::<u32>(file, f64::from),
        (TypeChar::Uint, 8) => values(file, |value: u64| value as f64),
        (TypeChar::Bool, 1) => values::<bool>(file, f64::from),
        _ => Err(io::Error::other(format!("its type is {kind}"))),
    }?;
    if order == Order::C || stored.is_empty() {
        return Ok(Tensor::new(&shape, stored));
    }
    let (reversed, axes): (Vec<usize>, Vec<usize>) = shape.iter().copied().zip(0..shape.len()).rev().unzip();
    Ok(Tensor::new(
        &shape,
        transposed_indices(&reversed, &axes).into_iter().map(|index| stored[index as usize]).collect(),
    ))
}

pub fn to_npy(shape: &[usize], dtype: DataType, values: impl Iterator<Item = f64>) -> io::Result<Vec<u8>> {
    fn typed<T: AutoSerialize>(shape: &[usize], values: impl Iterator<Item = T>) -> io::Result<Vec<u8>> {
        let (mut bytes, shape): (_, Vec<u64>) = (Vec::new(), shape.iter().map(|&size| size as u64).collect());
        let mut writer = npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
        writer.extend(values)?;
        writer.finish()?;
        Ok(bytes)
    }
    macro_rules! whole {
        ($type:ty) => {
            typed(shape, values.map(|value| value.round() as $type))
        };
    }
    match dtype {
        DataType::Float { bits: 16 } => typed(shape, values.map(f16::from_f64)),
        DataType::Float { bits: 32 } => typed(shape, values.map(|value| value as f32)),
        DataType::Float { .. } => typed(shape, values),
        DataType::Bool => typed(shape, values.map(|value| value > 0.5)),
        DataType::Integer { bits: ..=8, signed: true } => whole!(i8),
        DataType::Integer { bits: ..=8, signed: false } => whole!(u8),
        DataType::Integer { bits: ..=16, signed: true } => whole!(i16),
        DataType::Integer { bits: ..=16, signed: false } => whole!(u16),
        DataType::Integer { bits: ..=32, signed: true } => whole!(i32),
        DataType::Integer { bits: ..=32, signed: false } => whole!(u32),
        DataType::Integer { signed: true, .. } => whole!(i64),
        DataType::Integer { signed: false, .. } => whole!(u64),
    }
}

pub fn to_npz(arrays: &[(&str, Vec<u8>)]) -> io::Result<Vec<u8>> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .large_file(bytes.len() >= u32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}
