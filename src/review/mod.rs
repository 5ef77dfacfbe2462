//! The AdmissionReview protocol: the write that comes in and the answer that goes out.

mod request;
mod response;

pub use response::{Denial, Response, join_warnings};
