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
        let (notes, _) = self.live_marks(self.translation.inventory.clone()).await?;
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
        let (marks, live) = self.live_marks(declared).await?;
        self.live = live;
        notes.extend(marks.into_iter().chain(self.obstacles().await?));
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

    /// Why the other tool could not be detached for good.
    async fn obstacles(&self) -> anyhow::Result<Vec<Note>> {
        let cluster = &self.handle.cluster;
        let key = &self.translation.original;
        let mut notes = Vec::from_iter(self.unfinished_release().await?.map(Note::blocks));
        match find(cluster, key).await? {
            Some((_, original)) => {
                notes.extend(detach::obstacles(&original));
                if let Some(parent) = detach::parent(&original) {
                    notes.extend(find(cluster, &parent).await?.map(|(_, parent)| detach::of_parent(&parent)));
                }
            }
            None if cluster.discover(&key.at_version("")).await?.is_some() => notes.push(Note::blocks(
                "it is not in the cluster, so it cannot be detached; give its namespace with -n, or if it is gone for good, enforce its Bundle yourself",
            )),
            None => {}
        }
        Ok(notes)
    }

    fn note(&mut self, notes: Vec<Note>) {
        for note in notes {
            if !self.translation.notes.contains(&note) {
                self.translation.notes.push(note);
            }
        }
    }

    /// With the objects that exist.
    async fn live_marks(&self, keys: Vec<ObjectKey>) -> Result<(Vec<Note>, BTreeSet<ObjectKey>), Error> {
        let read = async |key: ObjectKey| match find(&self.handle.cluster, &key).await {
            Err(error) if error.code() == Some(403) => {
                Ok((vec![Note::blocks(format!("cannot look at the marks of {key}: {error}"))], None))
            }
            // The mark by which an import has detached a child of Flux is not the user's.
            found => found.map(|found| {
                let Some(object) = found.map(|(_, object)| detach::restored(object)) else { return Default::default() };
                (marks::unhonoured(&object), Some(ObjectKey::of(&object)))
            }),
        };
        let (notes, live): (Vec<_>, Vec<_>) = stream::iter(keys).map(read).buffered(AT_ONCE).try_collect().await?;
        Ok((notes.concat(), live.into_iter().flatten().collect()))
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

/// An object has one Bundle, and a preview does not see the others of a batch, which only observe.
pub fn check_overlaps(imports: &mut [Import]) {
    for index in 1..imports.len() {
        let (earlier, [import, ..]) = imports.split_at_mut(index) else { continue };
        for other in earlier {
            let shared: Vec<&ObjectKey> = import.live.intersection(&other.live).collect();
            if !shared.is_empty() {
                import.note(vec![Note::blocks(format!(
                    "{} declares {} too; declare each in one place, or for a chart's crds/, import one after the other",
                    other.handle,
                    some_of(&shared)
                ))]);
            }
        }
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
