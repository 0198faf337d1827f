//! Parts that several kinds of stage use.

pub mod counter;
pub mod formula;
pub mod maps;
pub mod random;
pub mod ring;
pub mod shifts;
pub mod sum;
pub mod walker;
