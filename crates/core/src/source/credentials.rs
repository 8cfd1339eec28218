//! The Secrets and ConfigMaps that a source names, and the credentials in them.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Problem;
use super::git_url::{GitUrl, Scheme};
use crate::kubernetes::object::text;

/// What a Secret or a ConfigMap holds.
#[derive(Clone, Default, PartialEq)]
pub struct Data {
    /// It changes with any value, and tells nothing of them.
    pub version: String,
    pub values: BTreeMap<String, String>,
}

impl Data {
    pub fn of(object: &Value) -> Self {
        let decoded = |value: &Value| match text(&object["kind"]) {
            "Secret" => String::from_utf8(STANDARD.decode(text(value)).ok()?).ok(),
            _ => Some(text(value).into()),
        };
        let entries = object["data"].as_object().into_iter().flatten();
        Self {
            version: text(&object["metadata"]["resourceVersion"]).into(),
            values: entries.filter_map(|(key, value)| Some((key.clone(), decoded(value)?))).collect(),
        }
    }

    /// A value without what an editor or `echo` adds to a file.
    pub fn trimmed(&self, key: &str) -> Option<String> {
        let value = self.values.get(key)?.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        Some(value).filter(|value| !value.is_empty())
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Credentials {
    /// The value of the header `Authorization`.
    pub authorization: Option<String>,
    pub certificate_authority: Option<String>,
    pub identity: Option<String>,
    pub known_hosts: Option<String>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials")
    }
}

impl Credentials {
    /// What a URL needs of a Secret, which is given with its name.
    pub fn of(url: &GitUrl, secret: Option<(&str, &Data)>) -> Result<Self, Problem> {
        let Some((name, data)) = secret else {
            let why = "SSH needs a Secret with the keys identity and known_hosts; name one in secretName";
            return if url.scheme == Scheme::Ssh { Err(Problem::unauthorized(why)) } else { Ok(Self::default()) };
        };
        let lacks = |what: &str| Problem::unauthorized(format!("the Secret {name} has no {what}"));
        let as_file = |key: &str| data.trimmed(key).map(|text| text + "\n");
        if url.scheme == Scheme::Ssh {
            let identity = as_file("identity").or_else(|| as_file("ssh-privatekey"));
            let identity = identity.ok_or_else(|| lacks("identity; put the private key there"))?;
            let known_hosts = as_file("known_hosts");
            let known_hosts = known_hosts.ok_or_else(|| lacks("known_hosts; put there what `ssh-keyscan` prints"))?;
            return Ok(Self { identity: Some(identity), known_hosts: Some(known_hosts), ..Self::default() });
        }
        let username = data.trimmed("username");
        let authorization = match (data.trimmed("bearerToken"), data.trimmed("password")) {
            (Some(token), _) if token.contains(char::is_control) => return Err(lacks("bearerToken of one line")),
            (Some(token), _) => Some(format!("Bearer {token}")),
            (None, None) if username.is_none() => None,
            (None, password) => {
                let user = username.or(url.user.clone()).unwrap_or("git".into());
                Some(format!("Basic {}", STANDARD.encode(format!("{user}:{}", password.unwrap_or_default()))))
            }
        };
        let certificate_authority = as_file("ca.crt").or_else(|| as_file("caFile"));
        if authorization.is_none() && certificate_authority.is_none() {
            return Err(lacks("password, bearerToken or ca.crt, which are what an HTTP URL can use"));
        }
        Ok(Self { authorization, certificate_authority, ..Self::default() })
    }

    /// Every text that must not be repeated, should a server echo it.
    pub fn secret_texts(&self) -> Vec<String> {
        let token = self.authorization.as_ref().and_then(|header| Some(header.split_once(' ')?.1));
        let login = token.and_then(|token| String::from_utf8(STANDARD.decode(token).ok()?).ok());
        let password = login.as_ref().and_then(|login| login.split_once(':'));
        let password = password.map(|(user, password)| if password.is_empty() { user } else { password });
        token.into_iter().chain(password).map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credentials(url: &str, values: &[(&str, &str)]) -> Result<Credentials, Problem> {
        let values = values.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        Credentials::of(&GitUrl::parse(url).unwrap(), Some(("login", &Data { version: "1".into(), values })))
    }

    #[test]
    fn values_as_users_save_them_give_the_same_credentials() {
        let clean = credentials("https://git.test/a", &[("username", "me"), ("password", "hunter2")]).unwrap();
        assert_eq!(clean.authorization.as_deref(), Some("Basic bWU6aHVudGVyMg=="));
        assert_eq!(clean.secret_texts(), ["bWU6aHVudGVyMg==", "hunter2"]);
        assert_eq!(credentials("https://me@git.test/a", &[("password", "\u{feff}hunter2\r\n")]), Ok(clean));
        let ssh = credentials("git@git.test:a", &[("identity", "A\r\nB"), ("known_hosts", "h\n\n")]).unwrap();
        assert_eq!((ssh.identity.as_deref(), ssh.known_hosts.as_deref()), (Some("A\nB\n"), Some("h\n")));
    }

    #[test]
    fn a_secret_of_no_use_says_what_it_lacks() {
        let table = [
            ("https://git.test/a", ("token", "t"), "no password"),
            ("https://git.test/a", ("bearerToken", "t\nHost: other"), "one line"),
            ("git@git.test:a", ("identity", "k"), "no known_hosts"),
            ("git@git.test:a", ("password", "p"), "no identity"),
        ];
        for (url, value, expected) in table {
            assert!(credentials(url, &[value]).unwrap_err().message.contains(expected), "{expected}");
        }
    }
}
