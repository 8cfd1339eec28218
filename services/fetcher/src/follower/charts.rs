//! What a follower keeps for a chart.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use trueup_client::source::Session;
use trueup_core::kubernetes::object::Document;
use trueup_core::source::chart::cluster::Lookup;
use trueup_core::source::record::Content;

/// The rollout of the first render has the machine to itself for so long.
const HEAD_START: Duration = Duration::from_millis(500);

/// What the last render has looked up, if that was of a chart. Reading it beforehand saves a run of helm.
///
/// It outlasts a follower, since a change of values makes a new one.
#[derive(Clone, Default)]
pub struct Lookups(Arc<Mutex<Option<Vec<Lookup>>>>);

impl Lookups {
    pub fn get(&self) -> Option<Vec<Lookup>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, lookups: Option<Vec<Lookup>>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = lookups;
    }
}

/// Finds the unstable fields. It makes progress only while its follower has nothing else to do.
#[derive(Clone)]
pub struct SecondRender(Shared<BoxFuture<'static, Option<String>>>);

impl SecondRender {
    /// For a first revision this waits, so that whoever has just made the Bundle is shown the warning.
    pub async fn of(session: Session, objects: Vec<Document>, is_first_revision: bool) -> Self {
        let render = async move {
            if !is_first_revision {
                tokio::time::sleep(HEAD_START).await;
            }
            session.unstable_fields(objects).await
        };
        let render = render.boxed().shared();
        if is_first_revision {
            render.clone().await;
        }
        Self(render)
    }

    /// Its end, unless that is past.
    pub fn end(&self) -> Option<BoxFuture<'static, ()>> {
        self.0.peek().is_none().then(|| self.0.clone().map(drop).boxed())
    }

    pub fn warn(&self, content: &mut Content) {
        let warning = self.0.peek().cloned().flatten().filter(|warning| !content.warnings.contains(warning));
        content.warnings.extend(warning);
    }
}
