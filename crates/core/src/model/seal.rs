//! Keeps the values of Secrets off the bus.
//!
//! AES-SIV is deterministic, so the differ can compare sealed values that it cannot read. Each is bound to its
//! namespace, name and key, so it shows no equality with another and cannot be moved to another Secret.

use std::convert::Infallible;

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::diff::Path;
use crate::kubernetes::kinds;
use crate::kubernetes::object::{ObjectKey, text};

/// Where `trueup install` puts the key: a namespace, a Secret and an entry of its data.
pub const NAMESPACE: &str = "trueup-system";
pub const SECRET: &str = "trueup-sealing-key";
pub const ENTRY: &str = "key";
pub const KEY_BYTES: usize = 64;

#[derive(Clone, PartialEq, Eq)]
pub struct SealingKey([u8; KEY_BYTES]);

#[derive(Debug, thiserror::Error)]
#[error("a value was sealed with another key")]
pub struct WrongKey;

impl SealingKey {
    pub fn new(bytes: [u8; KEY_BYTES]) -> Self {
        Self(bytes)
    }

    /// The key that a Secret holds, if it holds one.
    pub fn from_secret(secret: &Value) -> Option<Self> {
        STANDARD.decode(text(&secret["data"][ENTRY])).ok()?.try_into().ok().map(Self)
    }

    pub fn to_secret(&self) -> Value {
        serde_json::json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET, "namespace": NAMESPACE},
            "data": {ENTRY: STANDARD.encode(self.0)},
        })
    }

    /// Seals an object's values, if it is of a confidential kind.
    pub fn seal(&self, key: &ObjectKey, object: &mut Value) {
        let Ok(()) = visit::<Infallible>(object, "", kinds::traits(key).sealed, &mut |entry, value| {
            let sealed = self.cipher().encrypt([&key.namespace, &key.name, entry], value.to_string().as_bytes());
            *value = STANDARD.encode(sealed.unwrap_or_default()).into();
            Ok(())
        });
    }

    pub fn open(&self, key: &ObjectKey, object: &mut Value) -> Result<(), WrongKey> {
        self.open_at(key, &[], object)
    }

    /// Opens the sealed values in the operations of an RFC 6902 patch.
    pub fn open_patch(&self, key: &ObjectKey, patch: &mut Value) -> Result<(), WrongKey> {
        for operation in patch.as_array_mut().into_iter().flatten() {
            let path = Path::parse(text(&operation["path"]));
            if let Some(value) = operation.get_mut("value") {
                self.open_at(key, path.steps(), value)?;
            }
        }
        Ok(())
    }

    /// Opens what is sealed in the part of an object that is at `steps`.
    fn open_at(&self, key: &ObjectKey, steps: &[String], part: &mut Value) -> Result<(), WrongKey> {
        let pattern = kinds::traits(key).sealed;
        let leads_there = steps.iter().zip(pattern).all(|(step, wanted)| *wanted == "*" || step == wanted);
        if !leads_there {
            return Ok(());
        }
        let Some(rest) = pattern.get(steps.len()..) else { return Ok(()) };
        visit(part, steps.last().map_or("", String::as_str), rest, &mut |entry, value| {
            let sealed = STANDARD.decode(text(value)).map_err(|_| WrongKey)?;
            let plain = self.cipher().decrypt([&key.namespace, &key.name, entry], &sealed).map_err(|_| WrongKey)?;
            *value = serde_json::from_slice(&plain).map_err(|_| WrongKey)?;
            Ok(())
        })
    }

    fn cipher(&self) -> Aes256Siv {
        Aes256Siv::new(&self.0.into())
    }
}

/// Whether a sealed value is the empty string. Its length shows that: two quotes and the cipher's 16 bytes, in base64.
pub fn is_empty(sealed: &str) -> bool {
    sealed.len() == 24 && !sealed.ends_with('=')
}

/// Calls `act` with the name and value of each field below `value` that `pattern` leads to.
fn visit<E>(
    value: &mut Value,
    name: &str,
    pattern: &[&str],
    act: &mut dyn FnMut(&str, &mut Value) -> Result<(), E>,
) -> Result<(), E> {
    let Some((step, rest)) = pattern.split_first() else {
        // The root has no name, and is never sealed: an empty pattern stands for a kind with nothing to hide.
        return if name.is_empty() && !value.is_string() { Ok(()) } else { act(name, value) };
    };
    for (name, value) in value.as_object_mut().into_iter().flatten() {
        if *step == "*" || name == step {
            visit(value, name, rest, act)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(name: &str) -> (ObjectKey, Value) {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"a/b": "c2VjcmV0"}});
        (ObjectKey::of(&secret), secret)
    }

    #[test]
    fn a_sealed_value_opens_only_with_its_key_and_in_its_place() {
        let sealing = SealingKey::new([1; KEY_BYTES]);
        let (key, plain) = secret("one");
        let mut sealed = plain.clone();
        sealing.seal(&key, &mut sealed);
        assert!(!sealed.to_string().contains("c2VjcmV0"));
        assert!(SealingKey::new([2; KEY_BYTES]).open(&key, &mut sealed.clone()).is_err());
        assert!(sealing.open(&secret("two").0, &mut sealed.clone()).is_err());

        let mut patch = json!([
            {"op": "add", "path": "/data", "value": sealed["data"]},
            {"op": "replace", "path": "/data/a~1b", "value": sealed["data"]["a/b"]},
        ]);
        sealing.open_patch(&key, &mut patch).unwrap();
        assert_eq!((&patch[0]["value"], &patch[1]["value"]), (&plain["data"], &plain["data"]["a/b"]));

        sealing.open(&key, &mut sealed).unwrap();
        assert_eq!(sealed, plain);
    }
}
