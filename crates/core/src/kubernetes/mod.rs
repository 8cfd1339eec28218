//! Facts about the Kubernetes API: the identity of objects, what is special about some kinds, and the server's errors.

pub mod api_error;
pub mod backoff;
pub mod defaults;
pub mod kinds;
pub mod list;
pub mod object;
pub mod pods;
pub mod quantity;
pub mod warning;
