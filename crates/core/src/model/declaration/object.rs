//! The declaration of one object.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::annotations::{check_annotations, keep_of, wave_of};
use super::encryption::{check_decrypted, has_encrypted_identity};
use super::hook::Dialect;
use super::identity::{check_identity, key_of};
use super::secret::fold_string_data;
use crate::bundle::{Keep, RECREATE};
use crate::kubernetes::kinds;
use crate::kubernetes::object::{Document, Gvk, ObjectKey, annotation, as_map, map_at};
use crate::model::live::LAST_APPLIED;
use crate::model::seal::SealingKey;
use crate::model::tracking;

/// What the server sets, and an export from `kubectl get` therefore carries.
const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "managedFields",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
];

/// One object as it should be.
#[derive(Debug, Clone, PartialEq)]
pub struct Declaration {
    pub key: ObjectKey,
    pub version: String,
    /// Normalized and sealed. It has no namespace, since that depends on the scope of its kind.
    pub body: Document,
    pub digest: String,
    pub wave: i64,
    /// Whether nothing in it protects the object.
    pub deletable: bool,
    pub recreate: bool,
    /// Whether it is annotated as a hook. [`super::Hook::of`] reads the rest.
    pub is_hook: bool,
    /// Why it cannot be applied.
    pub flaw: Option<String>,
}

impl Declaration {
    pub fn gvk(&self) -> Gvk {
        self.key.at_version(&self.version)
    }

    /// How it protects the object.
    pub fn keep(&self) -> Option<Keep> {
        if self.deletable {
            return None;
        }
        let marked = self.body.parse().ok().and_then(|body| keep_of(&self.key, &body));
        marked.or(Some(Keep::Always))
    }

    /// Whether the text of the declaration holds a word. This spares parsing the many that cannot be of interest.
    pub fn mentions(&self, word: &str) -> bool {
        str::from_utf8(&self.body.0).is_ok_and(|body| body.contains(word))
    }

    pub(super) fn read(mut object: Value, namespace: &str, sealing: Option<&SealingKey>) -> Result<Self, String> {
        let encrypted = match check_decrypted(&object) {
            Err(why) if has_encrypted_identity(&object) => return Err(why),
            checked => checked.err().map(|why| format!("it {why}")),
        };
        check_identity(&object)?;
        let mut key = key_of(&object);
        if key.namespace.is_empty() {
            key.namespace = namespace.into();
        }
        let wave = wave_of(&object).unwrap_or_default();
        let mut flaw = check_annotations(&object).err();
        strip(&mut object);
        if kinds::is_secret(&key)
            && let Err(why) = fold_string_data(&mut object)
        {
            flaw = Some(why);
        }
        if let Some(sealing) = sealing {
            sealing.seal(&key, &mut object);
        }
        let body = Document::new(&object);
        Ok(Self {
            version: Gvk::of(&object).version,
            digest: digest(&body),
            wave,
            deletable: keep_of(&key, &object).is_none(),
            recreate: annotation(&object, RECREATE) == Some("true"),
            is_hook: Dialect::of(&object).is_some(),
            key,
            body,
            flaw: encrypted.or(flaw),
        })
    }
}

pub fn digest(body: &Document) -> String {
    hex::encode(&Sha256::digest(&body.0)[..16])
}

/// Removes what a declaration cannot set: the status, the server's metadata, and kubectl's and trueup's annotations.
fn strip(object: &mut Value) {
    as_map(object).remove("status");
    let metadata = map_at(object, &["metadata"]);
    metadata
        .retain(|field, value| field != "namespace" && !SERVER_METADATA.contains(&field.as_str()) && !value.is_null());
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(LAST_APPLIED);
        annotations.remove(tracking::ANNOTATION);
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}
