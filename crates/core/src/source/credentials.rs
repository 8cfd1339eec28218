//! The Secrets and ConfigMaps that a source names, and the credentials in them.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Problem;
use super::oci::api_host;
use super::source_url::{Scheme, SourceUrl};
use crate::kubernetes::object::{Document, text};

const DOCKER_CONFIG: &str = ".dockerconfigjson";

/// What a Secret or a ConfigMap holds.
#[derive(Clone, Default, PartialEq)]
pub struct Data {
    pub uid: String,
    pub resource_version: String,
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
            uid: text(&object["metadata"]["uid"]).into(),
            resource_version: text(&object["metadata"]["resourceVersion"]).into(),
            values: entries.filter_map(|(key, value)| Some((key.clone(), decoded(value)?))).collect(),
        }
    }

    /// It changes with the value of `key`, or with any if none is given. It tells nothing of them.
    pub fn digest(&self, key: Option<&str>) -> String {
        let used: Vec<_> = self.values.iter().filter(|(name, _)| key.is_none_or(|key| key == *name)).collect();
        hex::encode(&Sha256::digest(Document::new(&(&self.uid, used)).0)[..8])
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
    /// The header for each host that a `.dockerconfigjson` names.
    pub registries: BTreeMap<String, String>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Credentials")
    }
}

impl Credentials {
    /// What a URL needs of a Secret, which is given with its name.
    pub fn of(url: &SourceUrl, secret: Option<(&str, &Data)>) -> Result<Self, Problem> {
        let Some((name, data)) = secret else {
            let why = "SSH needs a Secret with the keys identity and known_hosts; name one in secretName";
            return if url.scheme == Scheme::Ssh { Err(Problem::unauthorized(why)) } else { Ok(Self::default()) };
        };
        let lacks = |what: &str| Problem::unauthorized(format!("the Secret {name} has no {what}"));
        let as_file = |key: &str| data.trimmed(key).map(|text| text + "\n");
        let registries = match data.trimmed(DOCKER_CONFIG) {
            Some(config) => read_docker_config(&config).ok_or_else(|| lacks("JSON in its .dockerconfigjson"))?,
            None => BTreeMap::new(),
        };
        if url.scheme == Scheme::Ssh {
            let identity = as_file("identity").or_else(|| as_file("ssh-privatekey"));
            let identity = identity.ok_or_else(|| lacks("identity; put the private key there"))?;
            let known_hosts = as_file("known_hosts");
            let known_hosts = known_hosts.ok_or_else(|| lacks("known_hosts; put there what `ssh-keyscan` prints"))?;
            return Ok(Self {
                identity: Some(identity),
                known_hosts: Some(known_hosts),
                registries,
                ..Self::default()
            });
        }
        let username = data.trimmed("username");
        let authorization = match (data.trimmed("bearerToken"), data.trimmed("password")) {
            (Some(token), _) if token.contains(char::is_control) => return Err(lacks("bearerToken of one line")),
            (Some(token), _) => Some(format!("Bearer {token}")),
            (None, None) if username.is_none() => Self::login_for(&registries, url),
            (None, password) => {
                let user = username.or(url.user.clone()).unwrap_or("git".into());
                Some(format!("Basic {}", STANDARD.encode(format!("{user}:{}", password.unwrap_or_default()))))
            }
        };
        let certificate_authority = as_file("ca.crt").or_else(|| as_file("caFile"));
        if authorization.is_none() && certificate_authority.is_none() {
            let login = format!("login for {} in a .dockerconfigjson", url.authority());
            // A public repository may have a chart that depends on a private one.
            if registries.is_empty() || url.scheme == Scheme::Oci {
                return Err(lacks(&format!("password, bearerToken, ca.crt or {login}")));
            }
        }
        Ok(Self { authorization, certificate_authority, registries, ..Self::default() })
    }

    fn login_for(registries: &BTreeMap<String, String>, url: &SourceUrl) -> Option<String> {
        if url.scheme != Scheme::Oci {
            return None;
        }
        registries.get(api_host(&url.authority())).cloned()
    }

    /// What may go to `other`, of credentials that were given for `own`.
    pub fn lent_to(&self, own: &SourceUrl, other: &SourceUrl) -> Result<Self, Problem> {
        if own.has_origin_of(other) {
            return Ok(self.clone());
        }
        let Some(login) = Self::login_for(&self.registries, other) else { return Self::of(other, None) };
        let Self { certificate_authority, registries, .. } = self.clone();
        Ok(Self { authorization: Some(login), certificate_authority, registries, ..Self::default() })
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

/// The header for each host. A host may be written as a URL.
fn read_docker_config(config: &str) -> Option<BTreeMap<String, String>> {
    let config: Value = serde_json::from_str(config).ok()?;
    let logins = config["auths"].as_object().into_iter().flatten().filter_map(|(server, login)| {
        let host = server.rsplit("://").next()?.split('/').next()?.to_ascii_lowercase();
        let pair = match text(&login["password"]) {
            "" => STANDARD.decode(text(&login["auth"]).trim()).ok().filter(|pair| !pair.is_empty())?,
            password => format!("{}:{password}", text(&login["username"])).into_bytes(),
        };
        let header = format!("Basic {}", STANDARD.encode(pair.trim_ascii_end()));
        Some((api_host(host.trim_end_matches(":443")).to_owned(), header))
    });
    Some(logins.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credentials(url: &str, values: &[(&str, &str)]) -> Result<Credentials, Problem> {
        let values = values.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        Credentials::of(&SourceUrl::parse(url).unwrap(), Some(("login", &Data { values, ..Data::default() })))
    }

    #[test]
    fn a_docker_config_gives_each_registry_its_own_login_and_no_other() {
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "YTpi"}, "Reg.test:5000": {"username": "c", "password": "d"}}}"#;
        let own = credentials("oci://docker.io/acme/shop", &[(DOCKER_CONFIG, config)]).unwrap();
        let table = [
            ("oci://docker.io/other", Some("Basic YTpi")),
            ("oci://reg.test:5000/a", Some("Basic Yzpk")),
            ("oci://reg.test/a", None),
            ("http://reg.test:5000/a", None),
        ];
        for (other, expected) in table {
            let [url, other] = ["oci://docker.io/acme/shop", other].map(|url| SourceUrl::parse(url).unwrap());
            assert_eq!(own.lent_to(&url, &other).unwrap().authorization.as_deref(), expected, "{other}");
        }
        let lacking = credentials("oci://third.test/a", &[(DOCKER_CONFIG, config)]).unwrap_err();
        assert!(lacking.message.contains("login for third.test"), "{lacking}");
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
