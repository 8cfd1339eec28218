//! Finds the ciphertext that SOPS puts in the place of values.

use serde_json::Value;

use crate::kubernetes::kinds;
use crate::kubernetes::object::{ObjectKey, text};
use crate::text::line;

const PREFIX: &str = "ENC[AES256_GCM,";
/// What kustomize or Helm makes of it, when it generates a Secret from a file that is still encrypted.
const PREFIX_IN_BASE64: &str = "RU5DW0FFUzI1Nl9HQ00s";

/// Refuses a document in which SOPS has encrypted a value. The `sops` key does not matter, as it may have been removed.
///
/// A whole encrypted file inside a string passes, since the program that gets it may decrypt it.
pub fn check_decrypted(document: &Value) -> Result<(), String> {
    match find_ciphertext(document) {
        Some(path) => Err(format!(
            "is encrypted with SOPS, at {}; decrypt the original file first, with `sops --decrypt FILE`",
            line(&path, 200)
        )),
        None => Ok(()),
    }
}

/// Whether it is unknown which object this is.
pub(super) fn has_encrypted_identity(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let identity = [&object["apiVersion"], &object["kind"], &metadata["name"], &metadata["namespace"]];
    identity.into_iter().map(text).any(is_ciphertext)
}

fn is_ciphertext(value: &str) -> bool {
    value.starts_with(PREFIX) && value.trim_end().ends_with(']')
}

/// The path of the first encrypted value.
fn find_ciphertext(value: &Value) -> Option<String> {
    match value {
        Value::String(value) if is_ciphertext(value) => Some(String::new()),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find_ciphertext(item).map(|path| format!("/{index}{path}"))),
        Value::Object(_) if is_decrypted_in_cluster(value) => None,
        Value::Object(fields) => {
            let found =
                fields.iter().find_map(|(name, field)| find_ciphertext(field).map(|path| format!("/{name}{path}")));
            found.or_else(|| find_encoded_ciphertext(value))
        }
        _ => None,
    }
}

fn find_encoded_ciphertext(object: &Value) -> Option<String> {
    let (name, _) = object["data"].as_object()?.iter().find(|(_, value)| text(value).starts_with(PREFIX_IN_BASE64))?;
    kinds::is_secret(&ObjectKey::of(object)).then(|| format!("/data/{name}"))
}

/// Operators that hold the key define a `SopsSecret`, which is meant to reach the cluster encrypted.
fn is_decrypted_in_cluster(object: &Value) -> bool {
    text(&object["kind"]).ends_with("SopsSecret")
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde_json::json;

    use super::*;
    use crate::kubernetes::object::Document;
    use crate::model::declaration::Content;

    const CIPHERTEXT: &str = "ENC[AES256_GCM,data:AAAA,iv:BBBB,tag:CCCC,type:str]";

    #[test]
    fn only_a_value_that_is_ciphertext_counts() {
        let encoded = STANDARD.encode(CIPHERTEXT);
        let table = [
            (json!({"spec": {"env": [{}, {"value": CIPHERTEXT}]}}), Some("/spec/env/1/value")),
            (json!({"data": {"a": "plain"}, "sops": {"mac": CIPHERTEXT}}), Some("/sops/mac")),
            (json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": encoded}}), Some("/data/a")),
            (json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": encoded}}), None),
            (json!({"data": {"secrets.yaml": format!("password: {CIPHERTEXT}")}}), None),
            (json!({"sops": {"enabled": true}}), None),
            (json!({"items": [{"kind": "SopsSecret", "spec": {"a": CIPHERTEXT}}]}), None),
        ];
        for (document, path) in table {
            assert_eq!(find_ciphertext(&document).as_deref(), path, "{document}");
        }
    }

    #[test]
    fn an_encrypted_object_is_flawed_and_one_with_an_encrypted_name_flaws_the_content() {
        let secret = |name: &str| {
            let object =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": {"a": CIPHERTEXT}});
            Document::new(&object)
        };
        let content = Content::read(&[secret("db"), secret(CIPHERTEXT)], "shop", None);
        let [declaration] = &content.declarations[..] else { panic!("{content:?}") };
        assert!(declaration.flaw.as_ref().is_some_and(|flaw| flaw.contains("decrypt")), "{content:?}");
        assert!(content.flaws[0].starts_with("resources[1] is encrypted"), "{content:?}");
    }
}
