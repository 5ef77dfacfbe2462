//! Judges a write with no cluster, for `review` and `test`.

mod judgement;
mod writer;

pub use judgement::{Judgement, Outcome};
pub use writer::Writer;
