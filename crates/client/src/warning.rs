//! What a user should know about an operation that has succeeded.

use std::fmt;

use trueup_core::bundle::Options;
use trueup_core::bundle::orphan_policy;
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::model::declaration::Content;
use trueup_core::plan::warnings;
use trueup_core::text::{counted, some_of};

#[derive(Debug, Clone, PartialEq)]
pub enum Warning {
    /// The input declares one object in two ways. Each place is a file and a line.
    DeclaredTwice { object: ObjectKey, first: String, second: String },
    /// An option matches no declared object, or an annotation is unknown. The Bundle's status has the same text.
    NoEffect(String),
    /// The Bundle's ServiceAccount lacks the RBAC permission to write these objects.
    Forbidden { namespace: String, account: String, objects: Vec<ObjectKey> },
    /// The API server has warned of this in the dry runs of these objects.
    FromServer { text: String, objects: Vec<ObjectKey> },
    /// The new definition of a CRD loses or refuses something that the cluster's does not.
    CrdUpgrade { crd: String, text: String },
    /// Values of these Secrets, which Helm wrote, would change. Each is named with its keys.
    SecretsOverwritten(Vec<String>),
    /// The user may not read this Secret.
    SecretNotChecked(ObjectKey),
    /// The oldest revisions have made room for the new one in this ResourceQuota.
    RevisionsDropped { count: usize, quota: String },
    /// The Secrets of the new revision have no owner reference.
    SecretsNotOwned { cause: String },
    /// The Secrets of revisions that are no longer kept are still there.
    SecretsNotDeleted { cause: String },
    /// The admission policy for `--cascade=orphan` could not be written.
    OrphanPolicyNotInstalled { cause: String },
    /// That policy could not be deleted, if there is one.
    OrphanPolicyNotRemoved { cause: String },
}

impl Warning {
    /// What a Bundle in `namespace` with these options and objects says to no effect.
    pub fn without_effect(options: &Options, objects: &[Document], namespace: &str) -> Vec<Self> {
        let mut objects = objects.to_vec();
        if !warnings::names_objects(options) {
            // This spares parsing most objects of most Bundles.
            objects.retain(|object| {
                str::from_utf8(&object.0).is_ok_and(|text| text.contains(warnings::ANNOTATION_PREFIX))
            });
        }
        let content = Content::read(&objects, namespace, None);
        if !content.flaws.is_empty() {
            return Vec::new();
        }
        warnings::find(options, &content.declarations).into_iter().map(Self::NoEffect).collect()
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DeclaredTwice { object, first, second } => {
                write!(f, "{object} is declared at {first} and, differently, at {second}")
            }
            Self::NoEffect(text) => f.write_str(text),
            Self::Forbidden { namespace, account, objects } => write!(
                f,
                "the Bundle's ServiceAccount {namespace}/{account} may not write {}; see `trueup grant -n {namespace} --help`",
                some_of(objects)
            ),
            Self::FromServer { text, objects } => write!(f, "{}: {text}", some_of(objects)),
            Self::CrdUpgrade { crd, text } => write!(f, "upgrading the CRD {crd}: {text}"),
            Self::SecretsOverwritten(secrets) => write!(
                f,
                "adopting would overwrite values that Helm has written, perhaps a generated password, in {}. \
                 To keep them, render with `helm template --dry-run=server`, or pass --ignore Secret/NAME:/data. \
                 To replace them, pass --overwrite-secrets",
                some_of(secrets)
            ),
            Self::SecretNotChecked(secret) => {
                write!(
                    f,
                    "you may not read {secret}, so it is not known whether values that Helm wrote are overwritten"
                )
            }
            Self::RevisionsDropped { count, quota } => write!(
                f,
                "the quota {quota} allows no more Secrets, so the history has lost its oldest {}",
                counted(*count, "revision")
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
