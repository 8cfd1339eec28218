//! A kind that the cluster serves.

use std::sync::Arc;

use crate::crd::Version;
use crate::kubernetes::object::Resource;

#[derive(Debug, Clone, PartialEq)]
pub struct Kind {
    pub resource: Resource,
    /// Absent for a built-in kind.
    pub crd: Option<Arc<Version>>,
}
