//! Reads the Secrets and ConfigMaps that a source names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use trueup_core::bundle::{Keys, Source, SourceReason};
use trueup_core::source::credentials::{Credentials, Data};
use trueup_core::source::renderer_api::{Location, Supplied, Values};
use trueup_core::source::signers::Signers;
use trueup_core::source::upstream::Upstream;
use trueup_core::source::{Problem, sops};
use trueup_runtime::cluster::{Cluster, Request, Url};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InputKind {
    Secret,
    ConfigMap,
}

/// An object in the Bundle's namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Input {
    pub kind: InputKind,
    pub name: String,
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {:?} {}", self.kind, self.name)
    }
}

impl Input {
    fn secret(name: &str) -> Self {
        Self { kind: InputKind::Secret, name: name.into() }
    }

    fn either(secret: &Option<String>, config_map: &Option<String>) -> Option<Self> {
        let config_map = config_map.clone().map(|name| Self { kind: InputKind::ConfigMap, name });
        secret.as_deref().map(Self::secret).or(config_map)
    }

    pub fn credentials_of(source: &Source) -> Option<Self> {
        source.secret_name().map(Self::secret)
    }

    fn variables_of(source: &Source) -> impl Iterator<Item = Self> {
        source.variables_from.iter().flatten().filter_map(|entry| Self::either(&entry.secret, &entry.config_map))
    }

    /// Each with its key.
    fn values_of(source: &Source) -> impl Iterator<Item = (Self, &str)> {
        let entries = source.helm.iter().flat_map(|helm| &helm.values_from);
        entries.filter_map(|entry| Some((Self::either(&entry.secret, &entry.config_map)?, entry.key())))
    }

    /// Those that it takes to render files which are at hand.
    pub fn to_render(source: &Source) -> BTreeSet<Self> {
        let keys = source.decrypt.as_ref().map(|keys| Self::secret(&keys.secret_name));
        Self::variables_of(source).chain(Self::values_of(source).map(|(input, _)| input)).chain(keys).collect()
    }

    pub fn all_of(source: &Source) -> BTreeSet<Self> {
        let signers = source.verify.as_ref().map(|keys| Self::secret(&keys.secret_name));
        Self::to_render(source).into_iter().chain(Self::credentials_of(source)).chain(signers).collect()
    }

    pub fn collection(&self, namespace: &str) -> Url {
        Url::new("v1", if self.kind == InputKind::Secret { "secrets" } else { "configmaps" }, namespace)
    }

    /// Reads it as `account`, if that is given. The inner error is why it cannot be had; the outer one may pass.
    pub async fn read(
        &self,
        cluster: &Cluster,
        namespace: &str,
        account: Option<&str>,
    ) -> anyhow::Result<Result<Data, String>> {
        let mut request = Request::get(self.collection(namespace).join(&self.name));
        if let Some(account) = account {
            request = request.as_account(namespace, account);
        }
        let reader = account.map_or("this user".into(), |account| format!("the ServiceAccount {account}"));
        match cluster.json(request).await {
            Ok(object) => Ok(Ok(Data::of(&object))),
            Err(error) => match error.code() {
                Some(404) => Ok(Err(format!("{self} does not exist in {namespace}; create it"))),
                Some(403) => Ok(Err(format!("{reader} may not get {self}; grant that with RBAC"))),
                _ => anyhow::bail!("cannot read {self}: {error}"),
            },
        }
    }
}

/// What has been read of each.
#[derive(Default)]
pub struct Inputs(pub BTreeMap<Input, Result<Data, String>>);

impl Inputs {
    fn get(&self, input: &Input, reason: SourceReason) -> Result<&Data, Problem> {
        let read = self.0.get(input).ok_or_else(|| Problem::new(reason, format!("{input} has not been read")))?;
        read.as_ref().map_err(|why| Problem::new(reason, why))
    }

    pub fn location(&self, source: &Source) -> Result<Location, Problem> {
        let Upstream { medium, url, .. } = Upstream::of(source)?;
        let named = Input::credentials_of(source);
        let secret = named.as_ref().map(|it| Ok((it.name.as_str(), self.get(it, SourceReason::Unauthorized)?)));
        let credentials = Credentials::of(&url, secret.transpose()?)?;
        let signers = source.verify.as_ref().map(|Keys { secret_name, .. }| {
            Signers::of(secret_name, self.get(&Input::secret(secret_name), SourceReason::Unverified)?, medium)
        });
        Ok(Location { medium, url: url.to_string(), credentials, signers: signers.transpose()? })
    }

    pub fn supplies(&self, source: &Source) -> Result<Supplies, Problem> {
        let mut supplies = Supplies::default();
        for input in Input::variables_of(source) {
            let data = self.get(&input, SourceReason::RenderFailed)?;
            supplies.variables.extend(data.values.clone());
            supplies.versions.push(data.digest(None));
        }
        for (input, key) in Input::values_of(source) {
            let data = self.get(&input, SourceReason::RenderFailed)?;
            let lacks =
                || Problem::render_failed(format!("{input} has no {key} in UTF-8; add that, or name another `key`"));
            let name = format!("{key} of {input}");
            let text = data.values.get(key).ok_or_else(lacks)?.clone();
            supplies.for_tools.values.push(Values { name, text, is_secret: input.kind == InputKind::Secret });
            supplies.versions.push(data.digest(Some(key)));
        }
        if let Some(Keys { secret_name, .. }) = &source.decrypt {
            let data = self.get(&Input::secret(secret_name), SourceReason::RenderFailed)?;
            supplies.for_tools.identities = Some(sops::identities(secret_name, data)?);
            supplies.versions.push(data.digest(None));
        }
        Ok(supplies)
    }
}

/// What goes into a rendering, of Secrets and ConfigMaps.
#[derive(Default)]
pub struct Supplies {
    /// Those of `variablesFrom`.
    pub variables: BTreeMap<String, String>,
    pub for_tools: Supplied,
    /// They change when any of that does, and tell nothing of it.
    pub versions: Vec<String>,
}
