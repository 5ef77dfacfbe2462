//! What fieldwarden stores on an object about its held fields, in two places.
//!
//! The *record* is an annotation with an entry for each held field. A field that is handed back also has a *seal* in
//! managedFields. The seal lives where the ownership lives, so the two are lost and restored together.

mod annotation;
pub mod digest;
pub mod request;
pub mod scale_note;
pub mod seal;

#[cfg(test)]
pub use annotation::tests::record_from_short;
pub use annotation::{
    Damage, HANDED_BACK_TEXT, Held, MAX_BYTES, NOT_KEPT, Record, edit, in_both, path, room_in, text_in,
};
