//! Who a caller is, what they may read, and how the cluster is reached as them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tonic::Status;
use trueup_core::bundle::{GROUP, PLURAL};
use trueup_core::kubernetes::object::text;
use trueup_core::text::some_of;
use trueup_runtime::cluster::{Callers, Cluster};

use crate::reviews::{AT_ONCE, Reviews};

/// How long a revoked token or RBAC permission may still work.
pub const REMEMBERED_FOR: Duration = Duration::from_secs(3);
/// Among more namespaces than this, one that a caller could never read is asked about only so often.
const FEW_NAMESPACES: usize = 20;
const SELDOM: Duration = Duration::from_secs(60);

pub enum Access {
    ByReviews(Box<Reviews>, Box<Callers>),
    /// There is one user, who has a secret. The gateway has that user's credentials, and so sees only what they may.
    BySecret(Cluster, String, User),
}

/// The `status` of a TokenReview that has accepted a token.
#[derive(Clone)]
pub struct User(Arc<Value>);

impl User {
    pub fn name(&self) -> &str {
        text(&self.0["user"]["username"])
    }
}

/// The Bundles that a call is about. An empty part stands for all.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct Scope {
    pub namespace: String,
    pub name: String,
}

impl Scope {
    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        (self.namespace.is_empty() || self.namespace == namespace) && (self.name.is_empty() || self.name == name)
    }
}

/// With no namespaces, it is about all of them.
pub fn missing_right(user: &User, verb: &str, namespaces: &[&str]) -> Status {
    let place = match namespaces {
        [] => "any namespace that has one".into(),
        [one] => format!("the namespace {one}"),
        several => format!("the namespaces {}", some_of(several)),
    };
    let user = user.name();
    Status::permission_denied(format!(
        "{user} may not {verb} {PLURAL}.{GROUP} in {place}; ask for a role with that RBAC permission"
    ))
}

impl Access {
    pub fn by_reviews(cluster: Cluster) -> anyhow::Result<Self> {
        let callers = Box::new(cluster.for_callers()?);
        Ok(Self::ByReviews(Box::new(Reviews::new(cluster)), callers))
    }

    pub fn by_secret(cluster: Cluster, secret: String, user: String) -> Self {
        Self::BySecret(cluster, secret, User(Arc::new(json!({"user": {"username": user}}))))
    }

    pub async fn identify(&self, token: &str) -> Result<User, Status> {
        match self {
            Self::BySecret(_, secret, user) if token.as_bytes().ct_eq(secret.as_bytes()).into() => Ok(user.clone()),
            Self::BySecret(..) => Err(Status::unauthenticated("use the link that `trueup open` has printed")),
            Self::ByReviews(reviews, _) => match reviews.of_token(token, REMEMBERED_FOR).await? {
                status if status["authenticated"] == true => Ok(User(status)),
                _ => Err(Status::unauthenticated(
                    "the cluster does not accept this token; it may have expired, and `kubectl create token` makes another",
                )),
            },
        }
    }

    /// `token` has been identified.
    pub fn cluster_of(&self, token: &str) -> Result<Cluster, Status> {
        match self {
            Self::BySecret(cluster, ..) => Ok(cluster.clone()),
            Self::ByReviews(_, callers) => {
                callers.with_token(token).map_err(|_| Status::unauthenticated("that is not a token"))
            }
        }
    }

    /// Fails unless the user may read the namespace or the Bundle that `scope` names, if it names one.
    pub async fn check(&self, user: &User, Scope { namespace, name }: &Scope) -> Result<(), Status> {
        if namespace.len().max(name.len()) > 253 || (namespace.is_empty() && !name.is_empty()) {
            return Err(Status::invalid_argument(
                "a Bundle needs a namespace and a name, each of at most 253 characters",
            ));
        }
        if namespace.is_empty() || self.may_read(user, namespace, name, REMEMBERED_FOR).await? {
            return Ok(());
        }
        Err(missing_right(user, read_verb(name), &[namespace]))
    }

    pub async fn may_read_all(&self, user: &User) -> Result<bool, Status> {
        self.may_read(user, "", "", REMEMBERED_FOR).await
    }

    /// Those of `namespaces` in which the user may read what `scope` covers.
    pub async fn readable(
        &self,
        user: &User,
        scope: &Scope,
        namespaces: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Status> {
        self.readable_again(user, scope, namespaces, &BTreeSet::new()).await
    }

    /// The same. `had` are those whose return is to be noticed at once.
    pub async fn readable_again(
        &self,
        user: &User,
        scope: &Scope,
        namespaces: BTreeSet<String>,
        had: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Status> {
        self.check(user, scope).await?;
        if !scope.namespace.is_empty() || namespaces.is_empty() || self.may_read_all(user).await? {
            return Ok(namespaces);
        }
        let are_few = namespaces.len() <= FEW_NAMESPACES;
        let ask = |namespace: String| async move {
            let is_worth_asking =
                are_few || had.contains(&namespace) || self.may_read(user, &namespace, "", SELDOM).await?;
            let is_allowed = is_worth_asking && self.may_read(user, &namespace, "", REMEMBERED_FOR).await?;
            Ok::<_, Status>(is_allowed.then_some(namespace))
        };
        let answers: Vec<_> = stream::iter(namespaces).map(ask).buffer_unordered(AT_ONCE).try_collect().await?;
        Ok(answers.into_iter().flatten().collect())
    }

    async fn may_read(&self, User(status): &User, namespace: &str, name: &str, age: Duration) -> Result<bool, Status> {
        let Self::ByReviews(reviews, _) = self else { return Ok(true) };
        let attributes =
            json!({"verb": read_verb(name), "group": GROUP, "resource": PLURAL, "namespace": namespace, "name": name});
        reviews.allow(&status["user"], attributes, age).await
    }
}

/// The RBAC verb for reading the Bundle of that name, or all Bundles for an empty name.
fn read_verb(name: &str) -> &'static str {
    if name.is_empty() { "list" } else { "get" }
}
