//! What a user should know about an operation that has succeeded.

use std::fmt;

use trueup_core::bundle::PRUNE;
use trueup_core::bundle::orphan_policy;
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
    /// The admission policy for `--cascade=orphan` could not be written.
    OrphanPolicyNotInstalled { cause: String },
    /// That policy could not be deleted, if there is one.
    OrphanPolicyNotRemoved { cause: String },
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
            Self::OrphanPolicyNotInstalled { cause } => write!(
                f,
                "the ValidatingAdmissionPolicy {} was not installed: {cause}. Without it, `kubectl delete --cascade=orphan` \
                 keeps a Bundle's objects only while the services run; `trueup delete --orphan` always does",
                orphan_policy::NAME
            ),
            Self::OrphanPolicyNotRemoved { cause } => write!(
                f,
                "the ValidatingAdmissionPolicy {} and its binding stay, if they exist, and have no effect: {cause}",
                orphan_policy::NAME
            ),
        }
    }
}
