//! Reads the Secrets and ConfigMaps that a source names.

use std::collections::BTreeMap;
use std::fmt;

use trueup_core::bundle::{Source, SourceReason};
use trueup_core::source::Problem;
use trueup_core::source::credentials::{Credentials, Data};
use trueup_core::source::git_url::GitUrl;
use trueup_core::source::renderer_api::Location;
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
    pub fn credentials_of(source: &Source) -> Option<Self> {
        Some(Self { kind: InputKind::Secret, name: source.git.as_ref()?.secret_name.clone()? })
    }

    pub fn variables_of(source: &Source) -> Vec<Self> {
        let entries = source.variables_from.iter().flatten();
        let named = entries.flat_map(|it| [(InputKind::Secret, &it.secret), (InputKind::ConfigMap, &it.config_map)]);
        named.filter_map(|(kind, name)| Some(Self { kind, name: name.clone()? })).collect()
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
        let url = GitUrl::parse(&source.supported().map_err(Problem::render_failed)?.url)?;
        let named = Input::credentials_of(source);
        let secret = named.as_ref().map(|it| Ok((it.name.as_str(), self.get(it, SourceReason::Unauthorized)?)));
        Ok(Location { url: url.to_string(), credentials: Credentials::of(&url, secret.transpose()?)? })
    }

    /// Those of `variablesFrom`, in order.
    pub fn variables(&self, source: &Source) -> Result<Vec<Data>, Problem> {
        Input::variables_of(source).iter().map(|input| self.get(input, SourceReason::RenderFailed).cloned()).collect()
    }
}
