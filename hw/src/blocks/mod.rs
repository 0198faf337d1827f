//! Parts that several kinds of stage use.

pub mod counter;
pub mod maps;
pub mod ring;
pub mod sum;
pub mod walker;
