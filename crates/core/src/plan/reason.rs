//! Why an object or a Bundle is, or is not, as declared. Every decision's reason is worded here.
//!
//! Some quote a text from where a fault was found: the server, the reader of declarations, or the check of a CRD.

use std::fmt;

use jiff::Timestamp;

use super::prune::Protection;
use crate::bundle::{HealthReason, PRUNE, RECREATE, SyncReason};
use crate::diff::Path;
use crate::kubernetes::object::ObjectKey;
use crate::model::bundle_id::BundleId;
use crate::protocol::message::Occupant;
use crate::text::some_of;

/// A `String` in a variant is the API server's own message, unless the variant says otherwise.
#[derive(Debug, Clone, PartialEq)]
pub enum Reason {
    InSync,
    Suspended,
    Held(Timestamp),

    // Work that is under way.
    Checking,
    AboutToWrite,
    Writing,
    ContainersFirst,
    AdmissionLast,
    AwaitingCrd,
    RequestFailed(String),
    WriteOvertaken(String),
    ChangedMeanwhile,
    KindNotWatched(String),
    /// With the Bundle that also declares the object.
    CheckingClaim(String),

    // What a declaration waits for.
    AwaitingRollout,
    /// With how the source stands.
    AwaitingSource(String),
    AwaitingDependencies(Vec<String>),
    AwaitingLowerWaves(i64),
    /// With the name of the namespace.
    AwaitingNamespace(String),
    /// With the object's finalizers.
    AwaitingRecreation(Vec<String>),

    // What is wrong with a declaration.
    /// With the flaw that reading the declaration found.
    Flawed(String),
    DeclarationUnreadable(String),
    /// With the kind and its version.
    KindUnknown(String),
    KindUnwatchable(String),
    Refused(String),
    ChangeRefused(String),
    Immutable(String, NotRecreated),
    /// The CRD prunes declared fields. With the CRD's explanation, which has the fix.
    FieldsPruned(String),
    FieldsDropped(Vec<Path>),
    UnknownField(Box<UnknownField>),

    // What is wrong in the cluster.
    ObjectUnreadable(String),
    ReplyUnreadable,
    Forbidden(String),
    LacksPermission(Box<LackingPermission>),
    /// With the Bundle that has the object.
    OwnedElsewhere(String),
    Contested(Box<Contest>),
    TrackingRestored,
    VersionsNotMigrated,
    /// With the kind and name of the declared owner.
    OwnerGone(String),

    // Differences that are only reported.
    Drifted(Difference),
    HeldDifference(Difference),

    // Objects that are no longer declared.
    WouldBePruned,
    Kept,
    KeptSincePruneIsOff,
    LeftAsOrphan,
    PruneAwaitsReadable,
    /// With how the Bundle stands that may declare it.
    PruneAwaitsSources(String),
    PruneAwaitsApplied,
    PruneAwaitsEarlierDeletes,
    PruneAwaitsOthers,
    /// With the workload whose old pods may need it.
    KeptForPods(Box<ObjectKey>),
    KeptForSuccessors,
    KeptWithOthers,
    Protected(Box<Protection>),
    /// With the Bundle that takes it over.
    HandedOver(String),
    Contains(Box<ObjectKey>),
    ContainsOthers(Box<Occupant>),
    /// With the Bundle that may declare it.
    InDoubt(String),
    /// With the object's finalizers.
    AwaitingDeletion(Vec<String>),
    DeleteRefused(String),

    // The Bundle as a whole.
    HealthRuleInvalid(Box<InvalidRule>),
    ReportInvalid(String),
    KindNotListed(Box<UnlistedKind>),
    /// With the Bundles on the way, and last this one.
    DependencyCycle(Vec<String>),
    /// With the Bundle in another namespace.
    DependencyForbidden(String),
}

/// Why an object that cannot be changed in place is not recreated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum NotRecreated {
    NotAsked,
    /// The object has changed, and the declaration has not.
    Drift,
    /// It is a Namespace or CRD.
    Container,
    Protected,
    /// With the name of another tool's label or annotation.
    Marked(&'static str),
    Controlled,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Difference {
    Missing,
    NamespaceMissing,
    At(Vec<Path>),
    /// With the server's message.
    NotUpdatable(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct UnknownField {
    pub kind: String,
    pub fields: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct LackingPermission {
    pub message: String,
    /// The Bundle's namespace, which is that of its ServiceAccount.
    pub namespace: String,
    pub service_account: String,
    pub is_outside_namespace: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Contest {
    /// The root stands for the object as a whole.
    pub path: Path,
    pub rival: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct InvalidRule {
    pub kind: String,
    pub error: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct UnlistedKind {
    pub kind: String,
    pub failure: Option<String>,
}

impl Reason {
    /// Why `bundle` does not delete a Namespace or CRD.
    pub fn containing(occupant: Occupant, bundle: &BundleId) -> Self {
        if occupant.bundle == *bundle {
            Self::Contains(Box::new(occupant.object))
        } else {
            Self::ContainsOthers(Box::new(occupant))
        }
    }

    /// The word under which the status shows it.
    pub fn sync(&self) -> SyncReason {
        use Reason::*;
        match self {
            InSync | Kept | KeptSincePruneIsOff | LeftAsOrphan | KeptForPods(_) | KeptForSuccessors
            | KeptWithOthers | Protected(_) | HandedOver(_) => SyncReason::InSync,
            Suspended => SyncReason::Suspended,
            Held(_) | HeldDifference(_) => SyncReason::Held,
            Checking | AboutToWrite | Writing | ContainersFirst | AdmissionLast | AwaitingCrd | RequestFailed(_)
            | WriteOvertaken(_) | ChangedMeanwhile | KindNotWatched(_) | CheckingClaim(_) | KindNotListed(_) => {
                SyncReason::Progressing
            }
            AwaitingRollout
            | AwaitingSource(_)
            | AwaitingDependencies(_)
            | AwaitingLowerWaves(_)
            | AwaitingNamespace(_)
            | AwaitingRecreation(_)
            | PruneAwaitsReadable
            | PruneAwaitsSources(_)
            | PruneAwaitsApplied
            | PruneAwaitsEarlierDeletes
            | PruneAwaitsOthers
            | ContainsOthers(_)
            | InDoubt(_)
            | Contains(_)
            | AwaitingDeletion(_) => SyncReason::Waiting,
            Flawed(_)
            | DeclarationUnreadable(_)
            | Refused(_)
            | ChangeRefused(_)
            | ObjectUnreadable(_)
            | ReplyUnreadable
            | TrackingRestored
            | VersionsNotMigrated
            | OwnerGone(_)
            | DeleteRefused(_)
            | ReportInvalid(_)
            | DependencyCycle(_)
            | HealthRuleInvalid(_) => SyncReason::Invalid,
            KindUnknown(_) | KindUnwatchable(_) => SyncReason::KindUnknown,
            Immutable(..) => SyncReason::Immutable,
            FieldsPruned(_) | FieldsDropped(_) | UnknownField(_) => SyncReason::FieldsDropped,
            Forbidden(_) | LacksPermission(_) | DependencyForbidden(_) => SyncReason::Forbidden,
            OwnedElsewhere(_) => SyncReason::OwnedElsewhere,
            Contested(_) => SyncReason::Contested,
            Drifted(_) | WouldBePruned => SyncReason::Drifted,
        }
    }

    /// What is the case, and the way out where one is needed.
    fn message(&self) -> String {
        use Reason::*;
        match self {
            InSync => String::new(),
            Suspended => "the Bundle is suspended; `trueup resume` lifts that".into(),
            Held(until) => format!("it is held until {until}; remove it from `holds` to end that sooner"),

            Checking => "it is being checked".into(),
            AboutToWrite => "it is about to be written".into(),
            Writing => "it is being written".into(),
            ContainersFirst => "Namespaces and CRDs go first".into(),
            AdmissionLast => "webhooks and policy bindings go last".into(),
            AwaitingCrd => "it waits until the cluster serves its kind, whose CRD the Bundle declares".into(),
            RequestFailed(message) => format!("a request failed, and is being retried: {message}"),
            WriteOvertaken(message) => format!("a write is being retried: {message}"),
            ChangedMeanwhile => "a write is being retried: the object has changed meanwhile".into(),
            KindNotWatched(message) => format!("its kind cannot be watched, and is being retried: {message}"),
            CheckingClaim(bundle) => format!("trueup is checking whether the Bundle {bundle} may take it over"),

            AwaitingRollout => "it stays as it was declared before, until the rollout comes to it".into(),
            AwaitingSource(state) => format!("it does not have the content of its source yet: {state}"),
            AwaitingDependencies(bundles) => {
                format!("it waits until these Bundles exist and are Ready: {}", some_of(bundles))
            }
            AwaitingLowerWaves(wave) => {
                format!("it is in wave {wave}, and waits until the lower waves are in sync and healthy")
            }
            AwaitingNamespace(name) => format!("the namespace {name} is missing or terminating; create or declare it"),
            AwaitingRecreation(finalizers) => {
                format!("it is terminating, and will be created again once it is gone{}", awaited(finalizers))
            }

            Flawed(flaw) => flaw.clone(),
            DeclarationUnreadable(error) => format!("it cannot be read: {error}"),
            KindUnwatchable(kind) => format!(
                "the cluster serves {kind} without the verb `watch`, which trueup needs to keep an object; \
                 remove it from the Bundle, and apply it by other means"
            ),
            KindUnknown(kind) => {
                format!("the cluster does not serve {kind}; install its CRD, or correct the apiVersion and kind")
            }
            Refused(message) => format!("the server refuses it: {message}; correct the declaration"),
            ChangeRefused(message) => format!("the server refuses the change: {message}; correct the declaration"),
            Immutable(message, why) => format!("it cannot be changed in place ({message}); {why}"),
            FieldsPruned(explanation) => explanation.clone(),
            FieldsDropped(paths) => format!(
                "the server drops {}; check that its feature is on and that admission keeps it, or remove it",
                some_of(paths)
            ),
            UnknownField(unknown) => {
                format!("a {} has no field {}; correct the spelling, or remove it", unknown.kind, unknown.fields)
            }

            ObjectUnreadable(error) => format!("it cannot be read ({error}); correct or delete it by hand"),
            ReplyUnreadable => "the server's reply cannot be read; it may be nested too deeply".into(),
            Forbidden(message) => message.clone(),
            LacksPermission(lacking) => lacking.to_string(),
            OwnedElsewhere(bundle) => {
                format!("it is already managed by Bundle {bundle}; remove it from one of the two Bundles")
            }
            Contested(contest) => contest.to_string(),
            OwnerGone(owner) => format!(
                "it is not created, since its declared owner {owner} is gone and the garbage collector would delete it; \
                 correct its ownerReferences, or stop declaring it"
            ),
            VersionsNotMigrated => {
                "its managedFields name a version that the server cannot convert to; remove those entries".into()
            }
            TrackingRestored => "admission puts its tracking annotation back; exempt that annotation".into(),

            Drifted(difference @ (Difference::Missing | Difference::At(_))) => {
                format!("{difference}; set `mode: Enforce` to repair that")
            }
            Drifted(difference) | HeldDifference(difference) => difference.to_string(),

            WouldBePruned => "it is no longer declared; set `mode: Enforce` to prune it".into(),
            Kept => "it is no longer declared, and is kept".into(),
            KeptSincePruneIsOff => "it is no longer declared, and is kept since `prune` is false".into(),
            LeftAsOrphan => "it is left as an orphan".into(),
            PruneAwaitsReadable => {
                "it seems no longer declared, and is kept until all of the declaration can be read".into()
            }
            PruneAwaitsSources(why) => {
                format!("it is no longer declared, and is kept while it may have moved to another Bundle: {why}")
            }
            PruneAwaitsApplied => "it is no longer declared, and is kept until every declared object is applied".into(),
            PruneAwaitsEarlierDeletes => {
                "it is no longer declared, and is deleted once what goes before it is gone".into()
            }
            PruneAwaitsOthers => "it gives the Bundle's ServiceAccount its permissions, and so is deleted last".into(),
            KeptForPods(workload) => {
                format!("it is no longer declared, and is kept while old pods of {workload} may need it")
            }
            KeptForSuccessors => "it is no longer declared, and is kept until what came in its place is healthy".into(),
            KeptWithOthers => "it is no longer declared, and is kept along with what old pods still need".into(),
            Protected(protection) => format!("it is not deleted, since {protection}"),
            HandedOver(bundle) => format!("it is handed over to the Bundle {bundle}, which declares it"),
            ContainsOthers(occupant) => format!(
                "it is no longer declared, but deleting it would delete {}, which belongs to the Bundle {}; \
                 remove that first, or declare this again",
                occupant.object, occupant.bundle
            ),
            InDoubt(bundle) => format!(
                "it is no longer declared here, and is kept while the Bundle {bundle}, which may declare it, \
                 cannot be read or is passing it on; its status says why, so correct or delete that Bundle"
            ),
            Contains(inner) => format!(
                "it is no longer declared, but deleting it would delete {inner}; drop that too, or declare it again"
            ),
            AwaitingDeletion(finalizers) => {
                format!("it is terminating, since it is no longer declared{}", awaited(finalizers))
            }
            DeleteRefused(message) => format!("the server refuses to delete it, which is being retried: {message}"),

            HealthRuleInvalid(rule) => format!("in the health rule for {}, {}; correct it", rule.kind, rule.error),
            ReportInvalid(error) => error.clone(),
            KindNotListed(unlisted) => unlisted.to_string(),
            DependencyCycle(bundles) => format!(
                "`dependsOn` has a cycle, so nothing new is written: it depends on {}; remove one of these dependencies",
                bundles.join(", which depends on ")
            ),
            DependencyForbidden(bundle) => format!(
                "it depends on the Bundle {bundle}, which its ServiceAccount may not get; \
                 grant it that RBAC permission, or remove the dependency"
            ),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())
    }
}

fn awaited(finalizers: &[String]) -> String {
    if finalizers.is_empty() { String::new() } else { format!("; it waits for the finalizers {}", some_of(finalizers)) }
}

impl fmt::Display for NotRecreated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAsked => {
                write!(
                    f,
                    "undo the change, or annotate it with {RECREATE}: \"true\" to have it deleted and created anew"
                )
            }
            Self::Drift => {
                write!(f, "the declaration has not changed, so declare what the object has, or delete it by hand")
            }
            Self::Container => write!(f, "undo the change, since deleting it would delete all that is in it"),
            Self::Marked(mark) => write!(f, "{mark} protects it from deletion, so remove that, or undo the change"),
            Self::Controlled => write!(f, "another object controls it, so it is not deleted; undo the change"),
            Self::Protected => {
                write!(f, "it is protected from deletion, so annotate it with {PRUNE}: \"true\" as well")
            }
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Orphaning => write!(f, "the Bundle leaves its objects as orphans"),
            Self::PruneOff => write!(f, "`prune` is false"),
            Self::Mark(name) => write!(f, "{name} protects it"),
            Self::Kind => write!(f, "objects of its kind are deleted only if declared with {PRUNE}: \"true\""),
            Self::LastDeclaration => write!(f, "its last declaration protects it"),
            Self::Hook => write!(f, "it is a hook"),
            Self::Controller(owner) => write!(f, "{owner} now controls it"),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => write!(f, "it does not exist"),
            Self::NamespaceMissing => write!(f, "neither it nor its namespace exists"),
            Self::At(paths) => write!(f, "it differs at {}", some_of(paths)),
            Self::NotUpdatable(message) => {
                write!(f, "it differs, and the server would refuse a plain update: {message}")
            }
        }
    }
}

impl fmt::Display for LackingPermission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message, namespace, service_account, is_outside_namespace } = self;
        let flag = if *is_outside_namespace { " --cluster" } else { "" };
        write!(f, "{message}; grant ServiceAccount {namespace}/{service_account} this RBAC permission, ")?;
        write!(f, "for example with `trueup grant -n {namespace}{flag}`")
    }
}

impl fmt::Display for Contest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rival = self.rival.as_deref().unwrap_or("someone who leaves no trace in managedFields");
        if self.path.steps().is_empty() {
            write!(f, "{rival} keeps deleting or replacing it, so repairs are backing off; ")?;
            write!(f, "stop that, or stop declaring the object")
        } else {
            write!(f, "{rival} keeps changing {}, so repairs of it are backing off; ", self.path)?;
            write!(f, "stop that, or add the path to `ignore`")
        }
    }
}

impl fmt::Display for UnlistedKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "there may be objects of the kind {} to prune", self.kind)?;
        match &self.failure {
            Some(failure) => write!(f, ", and listing them is being retried: {failure}"),
            None => Ok(()),
        }
    }
}

/// What to say of the health of a Job that has run and is gone.
pub fn expired_job(last_health: HealthReason) -> &'static str {
    match last_health {
        HealthReason::Healthy => "",
        HealthReason::Degraded => "it failed, and its time to live removed it; change its declaration to run it again",
        _ => "it was removed before its outcome was seen; change its declaration to run it again",
    }
}
