//! The order in which Bundles that share a repository take a commit.
//!
//! An object that a commit moves must be declared by the Bundle that gains it before the one that loses it prunes. And
//! a Bundle must not take a commit while one that it depends on is still Ready with the commit before.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::mentions::Mentions;
use super::reference::Reference;
use super::upstream::Upstream;
use crate::bundle::{ObjectRef, Source};
use crate::kubernetes::kinds;
use crate::kubernetes::object::{Document, ObjectKey};
use crate::model::declaration::key_of;

/// A record names no more.
const MOST_LOST: usize = 100;

/// Orders the starts and ends of polls among the other things that a fetcher sees.
pub type Moment = u64;
/// A Bundle's namespace and name.
pub type Name = (String, String);
pub type Named = BTreeSet<ObjectKey>;

/// The objects that have left a Bundle.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Lost {
    Named(Vec<ObjectRef>),
    /// Too many, or one that takes others with it.
    Anything,
}

impl Lost {
    /// What is lost when `after` replaces `before`, which is absent if it cannot be read. `earlier` is still held.
    pub fn between(before: Option<&Named>, after: &Named, earlier: Option<&Self>) -> Option<Self> {
        let (before, earlier) = match (before, earlier) {
            (None, _) | (_, Some(Self::Anything)) => return Some(Self::Anything),
            (Some(before), Some(Self::Named(earlier))) => (before, earlier.iter().map(Into::into).collect()),
            (Some(before), None) => (before, Named::new()),
        };
        let lost: Vec<&ObjectKey> = before.union(&earlier).filter(|key| !after.contains(key)).collect();
        let holds_others = lost.iter().any(|key| kinds::is_bundle(key) || kinds::traits(key).container);
        match lost.len() {
            0 => None,
            1..=MOST_LOST if !holds_others => Some(Self::Named(lost.into_iter().map(Into::into).collect())),
            _ => Some(Self::Anything),
        }
    }

    /// Namespaces do not count, as in `has_namesake`.
    pub fn may_include(&self, key: &ObjectKey) -> bool {
        self.has(|lost| lost.name == key.name && lost.kind == key.kind && lost.group == key.group)
    }

    fn has(&self, may_be_gained: impl Fn(&ObjectRef) -> bool) -> bool {
        match self {
            Self::Named(lost) => lost.iter().any(may_be_gained),
            Self::Anything => true,
        }
    }
}

/// Two Bundles give a cluster-scoped object different namespaces, so those do not count.
fn has_namesake(named: &Named, ObjectRef { group, kind, name, .. }: &ObjectRef) -> bool {
    let first = ObjectKey { group: group.clone(), kind: kind.clone(), namespace: String::new(), name: String::new() };
    named.range(first..).take_while(|key| key.group == *group && key.kind == *kind).any(|key| key.name == *name)
}

/// What ordering needs to know of a set of objects.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    pub named: Named,
    /// The Bundles among them that follow the same repository.
    pub children: Vec<(Name, Position)>,
}

/// What a Bundle follows of a repository.
#[derive(Debug, Clone, PartialEq)]
pub struct Position {
    pub reference: Reference,
    pub fingerprint: String,
}

impl Position {
    /// With the repository. A chart of a repository has none: releases of one chart do not trade objects.
    pub fn of(source: &Source) -> Option<(String, Self)> {
        if source.chart.is_some() {
            return None;
        }
        let Upstream { url, reference, .. } = Upstream::of(source).ok()?;
        Some((url.repository(), Self { reference, fingerprint: source.fingerprint() }))
    }
}

impl Summary {
    pub fn of(objects: &[Document], namespace: &str, repository: &str) -> Self {
        let mut summary = Self::default();
        for object in objects.iter().filter_map(|object| object.parse().ok()) {
            let mut key = key_of(&object);
            if key.namespace.is_empty() {
                key.namespace = namespace.into();
            }
            if kinds::is_bundle(&key)
                && let Ok(source) = Source::deserialize(&object["spec"]["source"])
                && let Some((its_repository, position)) = Position::of(&source)
                && its_repository == repository
            {
                summary.children.push(((key.namespace.clone(), key.name.clone()), position));
            }
            summary.named.insert(key);
        }
        summary
    }
}

/// How far one Bundle has come.
#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub position: Position,
    pub depends_on: Vec<Name>,
    /// The last poll that it has dealt with.
    pub poll: Option<Poll>,
    pub outlook: Outlook,
    pub children: Arc<[(Name, Position)]>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Poll {
    pub began: Moment,
    pub ended: Moment,
    pub commit: Option<String>,
}

/// What a Bundle may yet come to declare of that poll's commit.
#[derive(Debug, Clone, PartialEq)]
pub enum Outlook {
    /// Nothing: it has published all of it.
    Published,
    /// It is about to publish these, which it does not declare yet.
    Pending(Arc<Named>),
    /// The same, but it is pinned or rolled back.
    Withheld(Arc<Named>),
    /// Whatever its files mention, and it does not declare yet.
    Failed { mentions: Arc<Mentions>, declared: Arc<Named> },
    /// It cannot read the repository. So anything, if it is known to have a part in that.
    Unread { has_read: bool },
}

/// Why a Bundle has to wait for another.
#[derive(Debug, Clone, PartialEq)]
pub struct Obstacle {
    pub bundle: Name,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// It has not looked at the repository since the commit.
    Behind,
    Unpublished,
    Withheld,
    Failed,
    /// A Bundle declares it, and it is not there yet.
    Missing,
}

impl Obstacle {
    /// A Bundle of another namespace is not named.
    pub fn describe(&self, own_namespace: &str) -> String {
        let (namespace, name) = &self.bundle;
        let bundle = if namespace == own_namespace {
            format!("the Bundle {name}")
        } else {
            "a Bundle of another namespace".into()
        };
        let state = match self.cause {
            Cause::Behind | Cause::Unpublished => "has not taken this commit yet",
            Cause::Withheld => "is pinned or rolled back",
            Cause::Failed => "cannot read its source",
            Cause::Missing => "is declared, and has not been applied yet",
        };
        format!("{bundle} follows the same repository, and {state}")
    }
}

/// The Bundles that follow one repository.
pub type Board = BTreeMap<Name, Standing>;

impl Standing {
    /// Whether it has dealt with the repository as it was at `poll`, or later.
    fn has_seen(&self, poll: &Poll) -> bool {
        self.poll.as_ref().is_some_and(|own| {
            own.began == poll.began || own.began > poll.ended || (own.commit.is_some() && own.commit == poll.commit)
        })
    }

    /// Whether a push that gives `own` the commit of `poll` may bring this one a commit too.
    fn moves_with(&self, own: &Self, poll: &Poll) -> bool {
        use Reference::{Branch, DefaultBranch};
        let commit = self.poll.as_ref().and_then(|its| its.commit.as_ref());
        match (&self.position.reference, &own.position.reference) {
            (its, own) if its == own => true,
            (DefaultBranch, Branch(_)) | (Branch(_), DefaultBranch) if commit.is_none() || !self.has_seen(poll) => true,
            _ => commit.is_some() && commit == poll.commit.as_ref(),
        }
    }
}

/// A Bundle that may be about to declare what `loser` has lost at `poll`. Those that pass by themselves come first.
pub fn may_gain(board: &Board, loser: &Name, lost: &Lost, poll: &Poll) -> Option<Obstacle> {
    let own = board.get(loser)?;
    let children: Vec<&(Name, Position)> = board.values().flat_map(|standing| standing.children.iter()).collect();
    let missing =
        children.iter().filter(|(child, position)| board.get(child).is_none_or(|it| it.position != *position));
    let mut obstacles: Vec<_> =
        missing.map(|(child, _)| Obstacle { bundle: child.clone(), cause: Cause::Missing }).collect();
    let children: BTreeSet<&Name> = children.into_iter().map(|(child, _)| child).collect();
    for (name, other) in board.iter().filter(|(name, _)| *name != loser) {
        let is_child = children.contains(name);
        let is_gained = |gains: &Named| !gains.is_empty() && lost.has(|object| has_namesake(gains, object));
        // The same name in a Bundle for another namespace is no sign of a move.
        let is_mentioned = |mentions: &Mentions, declared: &Named, object: &ObjectRef| {
            let is_for_namespace = object.namespace == name.0 || mentions.include(&object.namespace);
            mentions.include(&object.name) && (is_for_namespace || !has_namesake(declared, object))
        };
        let cause = match &other.outlook {
            _ if !other.has_seen(poll) => Cause::Behind,
            Outlook::Pending(gains) if is_gained(gains) => Cause::Unpublished,
            // The commit can change what a declared Bundle follows.
            _ if !is_child && !other.moves_with(own, poll) => continue,
            Outlook::Withheld(gains) if is_gained(gains) => Cause::Withheld,
            Outlook::Unread { has_read } if *has_read || is_child => Cause::Failed,
            Outlook::Failed { mentions, .. } if **mentions == Mentions::nothing() => continue,
            // It may come to declare a new Bundle.
            Outlook::Failed { declared, .. } if declared.iter().any(kinds::is_bundle) => Cause::Failed,
            Outlook::Failed { mentions, declared } if lost.has(|it| is_mentioned(mentions, declared, it)) => {
                Cause::Failed
            }
            _ => continue,
        };
        obstacles.push(Obstacle { bundle: name.clone(), cause });
    }
    obstacles.into_iter().min_by_key(|obstacle| obstacle.cause)
}

/// A Bundle that `dependent` depends on at any remove, and that must take the commit of `poll` first.
pub fn must_go_first(board: &Board, dependent: &Name, poll: &Poll) -> Option<Obstacle> {
    let own = board.get(dependent)?;
    let dependencies = dependencies_of(board, dependent);
    // The differ reports a cycle.
    if dependencies.contains(dependent) {
        return None;
    }
    dependencies.into_iter().find_map(|name| {
        let other = board.get(name)?;
        let cause = match other.outlook {
            _ if !other.moves_with(own, poll) => return None,
            _ if !other.has_seen(poll) => Cause::Behind,
            Outlook::Pending(_) => Cause::Unpublished,
            Outlook::Failed { .. } | Outlook::Unread { .. } => Cause::Failed,
            Outlook::Published | Outlook::Withheld(_) => return None,
        };
        Some(Obstacle { bundle: name.clone(), cause })
    })
}

fn dependencies_of<'a>(board: &'a Board, start: &'a Name) -> BTreeSet<&'a Name> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(name) = pending.pop() {
        let next = board.get(name).into_iter().flat_map(|standing| &standing.depends_on);
        pending.extend(next.filter(|next| reached.insert(*next)));
    }
    reached
}
