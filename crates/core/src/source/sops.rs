//! Recognizes the files that SOPS has encrypted, and the keys for them.

use serde_json::Value;

use super::Problem;
use super::credentials::Data;
use crate::kubernetes::object::text;
use crate::manifest::{decode, first_document};

/// A file that sops is to decrypt.
#[derive(Debug, PartialEq)]
pub struct Encrypted {
    /// In the words of sops.
    pub format: &'static str,
    /// The file in UTF-8, with the line ends that sops wrote.
    pub text: String,
}

impl Encrypted {
    /// Goes by the content, since a file may have been renamed. A `SopsSecret` is for an operator to decrypt.
    pub fn of(name: &str, bytes: &[u8]) -> Option<Self> {
        let decoded = decode(bytes).ok().filter(|text| text.contains("ENC[AES256_GCM,"))?;
        let has_line = |start: &str| decoded.lines().any(|line| line.starts_with(start));
        let format = match serde_json::from_str::<Value>(&decoded) {
            Ok(json) if !json["sops"].is_object() => return None,
            Ok(json) if json["data"].is_string() && json.as_object()?.len() == 2 && !name.ends_with(".json") => {
                "binary"
            }
            Ok(_) => "json",
            Err(_) if has_line("sops_mac=") => "dotenv",
            Err(_) if has_line("[sops]") => "ini",
            Err(_) if has_line("sops:") => "yaml",
            Err(_) => return None,
        };
        let is_for_operator = first_document(bytes).is_ok_and(|first| text(&first["kind"]).ends_with("SopsSecret"));
        (!is_for_operator).then(|| Self { format, text: decoded.replace("\r\n", "\n") })
    }

    pub fn is_for_age(&self) -> bool {
        self.text.contains("BEGIN AGE ENCRYPTED FILE")
    }
}

/// The age keys of a Secret, one to a line. Nothing else gets through, so sops starts no plugin.
pub fn identities(secret: &str, data: &Data) -> Result<String, Problem> {
    let files = data.values.keys().filter(|name| name.ends_with(".agekey")).filter_map(|name| data.trimmed(name));
    let files: Vec<String> = files.collect();
    let keys = files.iter().flat_map(|file| file.lines()).map(str::trim).filter(|it| it.starts_with("AGE-SECRET-KEY-"));
    Some(keys.map(|key| format!("{key}\n")).collect::<String>()).filter(|keys| !keys.is_empty()).ok_or_else(|| {
        Problem::render_failed(format!(
            "the Secret {secret} has no age key in an entry that ends in .agekey; put there what `age-keygen` prints"
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_told_from_the_content() {
        let table = [
            ("a.yaml", "a: ENC[AES256_GCM,x]\r\nsops:\r\n  mac: x", Some("yaml")),
            ("a.yaml", r#"{"a": "ENC[AES256_GCM,x]", "sops": {}}"#, Some("json")),
            ("a.pem", r#"{"data": "ENC[AES256_GCM,x]", "sops": {}}"#, Some("binary")),
            ("a.json", r#"{"data": "ENC[AES256_GCM,x]", "sops": {}}"#, Some("json")),
            ("a.txt", "A=ENC[AES256_GCM,x]\nsops_mac=x", Some("dotenv")),
            ("a", "a = ENC[AES256_GCM,x]\n[sops]", Some("ini")),
            ("a.yaml", "data:\n  a: |\n    b: ENC[AES256_GCM,x]\n    sops: {}", None),
            ("a.yaml", "kind: SopsSecret\na: ENC[AES256_GCM,x]\nsops: {}", None),
            ("a.yaml", "sops:\n  enabled: true", None),
        ];
        for (name, text, expected) in table {
            assert_eq!(Encrypted::of(name, text.as_bytes()).map(|it| it.format), expected, "{text}");
        }
    }

    #[test]
    fn only_plain_age_keys_are_taken() {
        let file = "\u{feff}# created\r\nAGE-SECRET-KEY-1A\r\nAGE-PLUGIN-YUBIKEY-1B\r\n";
        let data = |name: &str| Data { values: [(name.into(), file.into())].into(), ..Data::default() };
        assert_eq!(identities("keys", &data("a.agekey")).unwrap(), "AGE-SECRET-KEY-1A\n");
        assert!(identities("keys", &data("keys.txt")).unwrap_err().message.contains(".agekey"));
    }
}
