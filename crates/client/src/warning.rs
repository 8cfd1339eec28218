//! What a user should know about an operation that has succeeded.

use std::fmt;

use trueup_core::bundle::PRUNE;
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::text::some_of;

#[derive(Debug, Clone, PartialEq)]
pub enum Warning {
    /// The input declares one object in two ways. Each place is a file and a line.
    DeclaredTwice { object: ObjectKey, first: String, second: String },
    /// Another tool's annotation keeps these objects from being pruned, and trueup's does not.
    ForeignKeepAnnotation { objects: Vec<ObjectKey> },
    /// The Bundle's ServiceAccount lacks the RBAC permission to write these objects.
    Forbidden { namespace: String, account: String, objects: Vec<ObjectKey> },
    /// The Secrets of the new revision have no owner reference.
    SecretsNotOwned { cause: String },
    /// The Secrets of revisions that are no longer kept are still there.
    SecretsNotDeleted { cause: String },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeclaredTwice { object, first, second } => {
                write!(f, "{object} is declared at {first} and, differently, at {second}")
            }
            Self::ForeignKeepAnnotation { objects } => write!(
                f,
                "trueup does not honour another tool's annotation to keep {}, and would prune that; add {PRUNE}: \"false\"",
                some_of(objects)
            ),
            Self::Forbidden { namespace, account, objects } => write!(
                f,
                "the Bundle's ServiceAccount {namespace}/{account} may not write {}; see `trueup grant -n {namespace} --help`",
                some_of(objects)
            ),
            Self::SecretsNotOwned { cause } => {
                write!(f, "the Secrets of this revision will not be deleted along with the Bundle: {cause}")
            }
            Self::SecretsNotDeleted { cause } => write!(f, "the Secrets of old revisions were not cleaned up: {cause}"),
        }
    }
}
