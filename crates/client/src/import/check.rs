//! Finds out whether the Bundle of an import would change anything.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use trueup_core::bundle::Mode;
use trueup_core::import::{Note, detach, marks};
use trueup_core::kubernetes::object::{Document, ObjectKey};
use trueup_core::model::declaration::Content;
use trueup_core::text::some_of;
use trueup_runtime::cluster::Error;

use super::Import;
use super::gather::find;
use crate::preview::{self, Effect, Loss, Previewed};
use crate::publish::OptionChanges;
use crate::{Handle, revisions};

const AT_ONCE: usize = 16;

impl Import {
    /// Notes the marks on the objects that the other tool lists as its own.
    pub async fn check_inventory(&mut self) -> anyhow::Result<()> {
        let notes = self.live_marks(self.translation.inventory.clone()).await?;
        self.note(notes);
        Ok(())
    }

    /// Notes all that stands in the way of enforcing. `batch` has the Bundles that are imported along with it.
    pub async fn check(&mut self, batch: &[String]) -> anyhow::Result<()> {
        let Some(bundle) = self.handle.find().await?.filter(|bundle| bundle.revision().is_some()) else {
            return Ok(());
        };
        let objects = revisions::objects_of(&self.handle, &bundle, None).await?;
        let content = Content::read(&objects, &self.handle.namespace, None);
        let mut notes: Vec<Note> = content.flaws.iter().map(Note::blocks).collect();
        for object in objects.iter().flat_map(Document::parse) {
            notes.extend(marks::unhonoured(&object).into_iter().chain(marks::undoes_detaching(&object)));
        }
        let declared: Vec<ObjectKey> =
            content.declarations.iter().filter(|it| !it.is_hook).map(|it| it.key.clone()).collect();
        notes.extend(self.undeclared(&declared));
        notes.extend(self.live_marks(declared).await?);
        if let Some((_, original)) = find(&self.handle.cluster, &self.translation.original).await? {
            notes.extend(detach::obstacles(&original));
        }
        for dependency in &bundle.spec.options.depends_on {
            let (namespace, name) = dependency.target(&self.handle.namespace);
            let other = Handle { namespace: namespace.into(), name: name.into(), ..self.handle.clone() };
            if !batch.contains(&other.to_string()) && other.find().await?.is_none() {
                notes.push(Note::blocks(format!(
                    "it depends on {other}, which is no Bundle yet; import that first, or along with it"
                )));
            }
        }

        let enforcing = OptionChanges { mode: Some(Mode::Enforce), suspend: Some(false), ..OptionChanges::default() };
        let previews = preview::preview(&self.handle, Some(&bundle), &content, &enforcing, false).await?;
        notes.extend(previews.objects.iter().filter_map(describe));
        let unseen = previews.unseen.iter().filter(|unseen| unseen.loss != Loss::Explanation);
        notes.extend(unseen.map(|unseen| Note::blocks(unseen.to_string())));
        self.note(notes);
        self.checked = bundle.revision().map(|current| current.digest.clone());
        Ok(())
    }

    fn note(&mut self, notes: Vec<Note>) {
        for note in notes {
            if !self.translation.notes.contains(&note) {
                self.translation.notes.push(note);
            }
        }
    }

    async fn live_marks(&self, keys: Vec<ObjectKey>) -> Result<Vec<Note>, Error> {
        let read = async |key: ObjectKey| match find(&self.handle.cluster, &key).await {
            Err(error) if error.code() == Some(403) => {
                Ok(vec![Note::blocks(format!("cannot look at the marks of {key}: {error}"))])
            }
            // The mark by which an import has detached a child of Flux is not the user's.
            found => Ok(found?.map(|(_, object)| marks::unhonoured(&detach::restored(object))).unwrap_or_default()),
        };
        stream::iter(keys).map(read).buffered(AT_ONCE).try_concat().await
    }

    /// A cluster-scoped object is declared with a namespace, and listed with none.
    fn undeclared(&self, declared: &[ObjectKey]) -> Option<Note> {
        let anywhere = declared.iter().map(|key| ObjectKey { namespace: String::new(), ..key.clone() });
        let declared: BTreeSet<ObjectKey> = declared.iter().cloned().chain(anywhere).collect();
        let left: Vec<&ObjectKey> = self.translation.inventory.iter().filter(|key| !declared.contains(key)).collect();
        (!left.is_empty()).then(|| {
            Note::differs(format!("its Bundle does not declare {}, which nothing will look after", some_of(&left)))
        })
    }
}

/// No value is given, so none of a Secret is.
fn describe(Previewed { object, effect, hook, changes, note, .. }: &Previewed) -> Option<Note> {
    let paths: Vec<String> = changes.iter().map(|change| change.path.to_string()).collect();
    let what = match (effect, hook) {
        (_, Some(_)) => format!("run the hook {object}"),
        (Effect::None, None) => return None,
        (Effect::Create, _) => format!("create {object}"),
        (Effect::Change, _) => format!("change {object} at {}", some_of(&paths)),
        (Effect::Recreate, _) => format!("delete {object} and create it anew"),
        (Effect::Delete, _) => format!("delete {object}"),
        (Effect::Blocked, _) => format!("fail at {object}: {}", note.as_deref().unwrap_or_default()),
    };
    Some(Note::blocks(format!("its Bundle would {what}")))
}
