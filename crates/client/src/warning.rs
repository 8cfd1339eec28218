//! What a user should know about an operation that has succeeded.

use std::fmt;

use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::text::some_of;

#[derive(Debug, Clone, PartialEq)]
pub enum Warning {
    /// The Bundle's ServiceAccount lacks the RBAC permission to write these objects.
    Forbidden { namespace: String, account: String, objects: Vec<ObjectKey> },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forbidden { namespace, account, objects } => write!(
                f,
                "the Bundle's account {namespace}/{account} may not write {}; see `trueup grant -n {namespace} --help`",
                some_of(objects)
            ),
        }
    }
}
