//! The public keys of which one must have signed what is rendered.

use serde::{Deserialize, Serialize};

use super::Problem;
use super::credentials::Data;
use super::upstream::Medium;
use crate::bundle::SourceReason;

const MOST_COSIGN_KEYS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signers {
    /// The lines of an SSH file of allowed signers.
    pub ssh: String,
    /// Armored keys, one after another.
    pub pgp: String,
    pub cosign: Vec<String>,
}

pub fn unverified(why: impl AsRef<str>) -> Problem {
    Problem::new(SourceReason::Unverified, why)
}

impl Signers {
    /// Tells the entries of a Secret apart by what they hold.
    pub fn of(secret: &str, data: &Data, medium: Medium) -> Result<Self, Problem> {
        let mut signers = Self::default();
        for (name, text) in data.values.keys().filter_map(|name| Some((name, data.trimmed(name)? + "\n"))) {
            if text.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----") {
                signers.pgp += &text;
            } else if name.ends_with(".pub") && text.starts_with("-----BEGIN PUBLIC KEY-----") {
                signers.cosign.push(text);
            } else if name == "allowed_signers" || name.ends_with(".pub") {
                signers.ssh.extend(text.lines().map(with_principal));
            }
        }
        let lacks = match medium {
            Medium::Index => {
                return Err(unverified(
                    "the charts of a Helm repository cannot be verified; use one in an OCI registry, signed with cosign",
                ));
            }
            Medium::Git if signers.ssh.is_empty() && signers.pgp.is_empty() => {
                "no allowed_signers, and no PGP key as `gpg --export --armor` prints it".into()
            }
            Medium::Git => return Ok(signers),
            _ if signers.cosign.is_empty() => "no public key of cosign in an entry that ends in .pub".into(),
            _ if signers.cosign.len() > MOST_COSIGN_KEYS => format!("over {MOST_COSIGN_KEYS} keys; remove some"),
            _ => return Ok(signers),
        };
        Err(unverified(format!("the Secret {secret} has {lacks}")))
    }
}

/// A line of `id_ed25519.pub` lacks the name with which one of `allowed_signers` starts.
fn with_principal(line: &str) -> String {
    let is_bare = line.split_whitespace().nth(1).is_some_and(|second| second.starts_with("AAAA"));
    format!("{}{line}\n", if is_bare { "signer " } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_apart_and_a_secret_with_none_of_use_verifies_nothing() {
        let data = |entries: &[(&str, &str)]| Data {
            values: entries.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect(),
            ..Data::default()
        };
        let git = data(&[
            ("allowed_signers", "\u{feff}a@b.test ssh-ed25519 AAAA1\r\n"),
            ("id.pub", "ssh-rsa AAAA2 comment"),
            ("team.asc", "-----BEGIN PGP PUBLIC KEY BLOCK-----"),
        ]);
        let signers = Signers::of("keys", &git, Medium::Git).unwrap();
        assert_eq!(signers.ssh, "a@b.test ssh-ed25519 AAAA1\nsigner ssh-rsa AAAA2 comment\n");
        let cosign = data(&[("cosign.pub", "-----BEGIN PUBLIC KEY-----")]);
        assert_eq!(Signers::of("keys", &cosign, Medium::Registry).unwrap().cosign.len(), 1);
        for (data, medium) in [(&git, Medium::Registry), (&cosign, Medium::Git), (&cosign, Medium::Index)] {
            assert_eq!(Signers::of("keys", data, medium).unwrap_err().reason, SourceReason::Unverified);
        }
    }
}
