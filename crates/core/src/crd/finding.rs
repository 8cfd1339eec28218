//! What `trueup doctor` finds.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bundle::DOCTOR_IGNORE;
use crate::diff::Path;
use crate::kubernetes::object::annotation;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Something is certainly lost or refused.
    Error,
    /// Something probably is.
    Warning,
    /// It may well be meant.
    Hint,
}

/// Users silence findings by these names, so none may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Rule {
    /// An object has fields that its CRD prunes.
    FieldsDropped,
    /// A printer column or the scale subresource reads a field that is pruned.
    PathPruned,
    /// A required field is pruned, so what must have it is never valid.
    RequiredPruned,
    /// Columns show a status, but there is no status subresource.
    NoStatusSubresource,
    /// There is a status subresource, but the schema has no status, or one with no fields.
    NoStatusSchema,
    /// An object in the schema keeps no fields.
    BareObject,
    /// The status of an object has fields that its CRD prunes.
    StatusDropped,
    /// A served version has a field that the storage version prunes, and no webhook converts it.
    NotStored,
    /// The API server refuses the CRD, or this change to it.
    CrdRefused,
    /// The CRD itself has a field that the API server does not know.
    UnknownCrdField,
    /// An object does not fit its schema.
    ObjectRefused,
    /// An object is in a version that its CRD does not serve, or has its kind in the wrong case.
    NotServed,
    /// An upgrade prunes a field that was stored.
    FieldRemoved,
    /// An upgrade stops serving a version.
    VersionRemoved,
    /// An upgrade drops the status or the scale subresource.
    SubresourceRemoved,
    /// An upgrade refuses values that were valid.
    ValidationTightened,
}

/// One way in which a CRD loses or refuses something, with its fix.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `RULE:CRD/VERSION:FIELD`. It stays the same for as long as the fault does.
    pub id: String,
    pub severity: Severity,
    pub rule: Rule,
    pub crd: String,
    /// Empty for a finding about the CRD as a whole.
    pub version: String,
    /// The field, as a JSON Pointer into an object, with `*` for any item or key. For the CRD's own, it points into that.
    pub field: String,
    pub message: String,
    /// Each field of the given objects that is lost in this way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// The RFC 6902 patch to the CRD that fixes it. It is empty where the message has the way out.
    pub patch: Vec<Value>,
    /// The same fix for a CRD that kubebuilder generates, if there is one.
    pub marker: String,
    /// Which of the given documents it is in. [`super::Crd::check`] has none for the CRD itself.
    #[serde(skip)]
    pub document: Option<usize>,
    /// Where in that document it is.
    #[serde(skip)]
    pub place: Path,
}

/// The CRD, or the version of it, that findings are about.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub crd: &'a str,
    pub version: &'a str,
}

impl Subject<'_> {
    pub fn finding(self, (severity, rule): (Severity, Rule), field: &Path, place: Path, message: String) -> Finding {
        let Self { crd, version } = self;
        let slash = if version.is_empty() { "" } else { "/" };
        Finding {
            id: format!("{rule:?}:{crd}{slash}{version}:{field}"),
            severity,
            rule,
            crd: crd.into(),
            version: version.into(),
            field: field.to_string(),
            message,
            lost: Vec::new(),
            patch: Vec::new(),
            marker: String::new(),
            document: None,
            place,
        }
    }
}

impl Finding {
    /// The kubectl command that applies the patch.
    pub fn command(&self) -> String {
        super::fix::command(&self.crd, &self.patch)
    }

    /// Whether the annotation `trueup.dev/doctor-ignore` of a CRD names it.
    pub fn is_silenced_by(&self, crd: &Value) -> bool {
        annotation(crd, DOCTOR_IGNORE)
            .is_some_and(|names| names.split([',', ' ', '\n']).any(|name| self.is_named(name)))
    }

    /// Whether `name` is its rule, its rule and field as `RULE:FIELD`, or its id.
    pub fn is_named(&self, name: &str) -> bool {
        let rule = format!("{:?}", self.rule);
        name == self.id || name == rule || name.split_once(':') == Some((&rule, &self.field))
    }
}
