//! What the previews of all of a Bundle's objects share.

use std::collections::HashMap;

use jiff::Timestamp;
use trueup_core::bundle::{BundleStatus, Options};
use trueup_core::kubernetes::object::ObjectKey;
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::{Content, Declaration};
use trueup_core::plan::preview::Past;
use trueup_core::plan::scalers::Scalers;

use super::dry_runs::DryRuns;
use super::kinds::Kinds;
use super::others::Others;
use super::reader::Reader;
use super::report::Loss;
use crate::publish::OptionChanges;
use crate::{Bundle, Handle, revisions};

pub struct Context<'a> {
    pub reader: Reader<'a>,
    pub dry_runs: DryRuns<'a>,
    pub bundle: Option<&'a Bundle>,
    /// Its uid is empty if the Bundle does not exist yet.
    pub id: BundleId,
    /// With the requested changes.
    pub options: Options,
    pub status: BundleStatus,
    /// What the Bundle would declare.
    pub declarations: Vec<Declaration>,
    /// What it declares now, unless that cannot be read.
    pub current: Option<HashMap<ObjectKey, Declaration>>,
    pub scalers: Scalers,
    pub kinds: Kinds,
    pub others: Others,
    pub is_rollback: bool,
    pub now: Timestamp,
}

impl<'a> Context<'a> {
    pub async fn gather(
        handle: &'a Handle,
        bundle: Option<&'a Bundle>,
        content: &Content,
        changes: &OptionChanges,
    ) -> anyhow::Result<Self> {
        let reader = Reader::new(&handle.cluster);
        let id = handle.id(bundle);
        let options = changes.applied_to(bundle)?;
        let status = bundle.map(|bundle| bundle.status.clone()).unwrap_or_default();
        let (kinds, others, dry_runs, current) = futures::try_join!(
            Kinds::find(&reader, &content.declarations, &status.kinds),
            Others::list(&reader, &id),
            DryRuns::new(&handle.cluster, &id.namespace, &options.service_account_name),
            async { Ok(read_current(&reader, handle, bundle).await) },
        )?;
        let scoped = |content: &Content| content.scoped(|gvk| kinds.is_cluster_scoped(gvk)).declarations;
        let declarations = scoped(content);
        let current = current.map(|current| scoped(&current).into_iter().map(|it| (it.key.clone(), it)).collect());
        let scalers = Scalers::of(&declarations);
        let now = Timestamp::now();
        Ok(Self {
            reader,
            dry_runs,
            bundle,
            id,
            options,
            status,
            declarations,
            current,
            scalers,
            kinds,
            others,
            is_rollback: false,
            now,
        })
    }

    pub fn current(&self, key: &ObjectKey) -> Option<&Declaration> {
        self.current.as_ref()?.get(key)
    }

    pub fn has_preflight(&self) -> bool {
        self.bundle.is_some() && self.options.rollout.has_preflight()
    }

    /// Whether a hook or a lower wave may go before a declaration.
    pub fn has_earlier_work(&self, declaration: &Declaration) -> bool {
        self.declarations.iter().any(|other| other.is_hook || other.wave < declaration.wave)
    }

    pub fn past(&self, key: &ObjectKey) -> Past {
        Past::new(key, self.current(key), &self.status)
    }

    /// The note for an object that is held.
    pub fn hold(&self, key: &ObjectKey) -> Option<String> {
        let until = self.options.held_until(key, self.now)?;
        Some(format!("it is held, and is not written until {until}"))
    }
}

async fn read_current(reader: &Reader<'_>, handle: &Handle, bundle: Option<&Bundle>) -> Option<Content> {
    let Some(bundle) = bundle else { return Some(Content::default()) };
    let content = match revisions::read_current(handle, bundle).await {
        Ok(Ok(objects)) => Content::read(&objects, &handle.namespace, None),
        Ok(Err(why)) => Content::unreadable(why),
        Err(error) => Content::unreadable(format!("{error:#}")),
    };
    let Some(flaw) = content.flaws.first() else { return Some(content) };
    reader.missed(Loss::Certainty, format_args!("what {handle} declares now"), flaw);
    None
}
