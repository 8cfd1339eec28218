//! A program written against the five public modules of the release 0.1.0. If it stops compiling, so do users' programs.
//!
//! It names each public item with its signature, fields, variants and traits. A struct that users can write out is built
//! from all its fields, and such an enum is matched without `_`, so that an addition which would break them fails too.
//! Add to this file, and change nothing in it.

// Most of it is checked by being compiled, and signatures are spelt out in full.
#![allow(dead_code, clippy::type_complexity)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Requires that each of the types has the traits.
macro_rules! implement {
    ([$($type:ty),+]: $($traits:tt)+) => {
        const _: () = {
            const fn has_traits<T: $($traits)+>() {}
            $(has_traits::<$type>();)+
        };
    };
}

/// Requires that a struct has exactly these public fields.
macro_rules! all_fields {
    ($name:ident { $($field:ident: $type:ty),+ }) => {
        const _: fn($($type),+) -> $name = |$($field),+| $name { $($field),+ };
    };
}

/// Requires that a `#[non_exhaustive]` struct has these public fields.
macro_rules! some_fields {
    ($name:ident { $($field:ident: $type:ty),+ }) => {
        $(const _: fn($name) -> $type = |value| value.$field;)+
    };
}

/// Requires that an enum has exactly these variants.
macro_rules! all_variants {
    ($name:ident { $($variant:ident),+ }) => {
        const _: fn($name) = |value| match value {
            $($name::$variant)|+ => {}
        };
    };
}

mod bundle {
    use trueup_core::bundle::{
        API_VERSION, BundleSpec, BundleStatus, CRD_NAME, Changes, Condition, Counts, DEFAULT_ACCOUNT, DeletionPolicy,
        Dependency, FINALIZER, GROUP, GroupKind, HEALTHY, HealthReason, HealthRule, Hold, Ignore, JobRecord, KIND,
        MANAGER, ManualAdditions, Mode, ObjectRef, ObjectStatus, Options, PLURAL, PRUNE, Packed, READY, RECREATE,
        Repair, Repairs, Revision, SYNCED, SyncReason, TRACE, VERSION, WAVE, definition,
    };

    use super::*;

    const _: fn() -> Value = definition;
    const _: fn(&Options) -> bool = Options::writes;
    const _: for<'a> fn(&'a BundleStatus, &str) -> Option<&'a Condition> = BundleStatus::condition;
    const _: fn(&BundleStatus, &str, i64) -> bool = BundleStatus::is;
    const _: fn(&Packed) -> Vec<&Revision> = |packed| packed.revisions().collect();
    const _: fn(&GroupKind) -> String = |kind| kind.in_any_version().to_string();
    const _: &[SyncReason] = SyncReason::ALL;
    const _: fn(SyncReason) -> &'static str = SyncReason::name;
    const _: fn(&str) -> Option<SyncReason> = SyncReason::named;
    const _: fn(SyncReason) -> bool = SyncReason::is_problem;
    const _: &[HealthReason] = HealthReason::ALL;
    const _: fn(HealthReason) -> &'static str = HealthReason::name;
    const _: fn(&str) -> Option<HealthReason> = HealthReason::named;
    const _: fn(HealthReason) -> bool = HealthReason::is_problem;

    some_fields!(BundleSpec { resources: Option<Vec<Value>>, packed: Option<Packed>, options: Options });
    some_fields!(Options {
        mode: Mode,
        suspend: bool,
        holds: Vec<Hold>,
        prune: bool,
        deletion_policy: DeletionPolicy,
        manual_additions: ManualAdditions,
        ignore: Vec<Ignore>,
        health: Vec<HealthRule>,
        depends_on: Vec<Dependency>,
        service_account_name: String
    });
    all_fields!(Hold { kind: String, name: String, namespace: Option<String>, until: Timestamp });
    all_fields!(Ignore { kind: String, name: Option<String>, paths: Vec<String> });
    all_fields!(HealthRule { kind: String, healthy: String, degraded: Option<String> });
    all_fields!(Dependency { name: String });
    all_fields!(Packed { current: Revision, earlier: Vec<Revision> });
    all_fields!(Revision {
        revision: u64,
        secrets: Vec<String>,
        digest: String,
        objects: usize,
        created_at: Timestamp,
        restores: Option<u64>
    });
    some_fields!(BundleStatus {
        observed_generation: i64,
        conditions: Vec<Condition>,
        counts: Counts,
        changes: Changes,
        objects: Vec<ObjectStatus>,
        repairs: Repairs,
        kinds: Vec<GroupKind>,
        jobs: Vec<JobRecord>
    });
    all_fields!(Condition {
        name: String,
        status: String,
        reason: String,
        message: String,
        observed_generation: i64,
        last_transition_time: Timestamp
    });
    all_fields!(Counts { objects: usize, synced: usize, healthy: usize });
    all_fields!(Changes { created: usize, changed: usize, adopted: usize, pruned: usize, adopted_from: Vec<String> });
    all_fields!(GroupKind { group: String, kind: String });
    all_fields!(ObjectRef { group: String, kind: String, namespace: String, name: String });
    some_fields!(ObjectStatus {
        object: ObjectRef,
        sync: SyncReason,
        health: Option<HealthReason>,
        phase: Option<String>,
        message: String,
        drifted: Vec<String>,
        yielded: Vec<String>,
        added: Vec<String>
    });
    all_fields!(Repairs { count: u64, recent: Vec<Repair> });
    some_fields!(Repair {
        time: Timestamp,
        object: ObjectRef,
        paths: Vec<String>,
        manager: String,
        duration_ms: Option<u64>,
        trace_id: Option<String>
    });
    all_fields!(JobRecord { object: ObjectRef, digest: String, health: HealthReason, expires_at: Option<Timestamp> });

    all_variants!(Mode { Enforce, Observe });
    all_variants!(DeletionPolicy { Delete, Orphan });
    all_variants!(ManualAdditions { Keep, Remove });
    all_variants!(HealthReason { Degraded, StatusPruned, NoStatusYet, Progressing, Healthy });
    all_variants!(SyncReason {
        Suspended,
        Invalid,
        Forbidden,
        KindUnknown,
        FieldsDropped,
        Immutable,
        OwnedElsewhere,
        Contested,
        Progressing,
        Waiting,
        Held,
        Drifted,
        InSync
    });

    implement!([
        BundleSpec, Options, Mode, DeletionPolicy, ManualAdditions, Hold, Ignore, HealthRule, Dependency, Packed, Revision,
        BundleStatus, Condition, Counts, Changes, GroupKind, ObjectRef, ObjectStatus, Repairs, Repair, JobRecord
    ]: Debug + Clone + PartialEq + Serialize + DeserializeOwned + JsonSchema + Send + Sync + Unpin);
    implement!([BundleSpec, Options, BundleStatus, Counts, Changes, Repairs, GroupKind]: Default);
    implement!([Mode, DeletionPolicy, ManualAdditions]: Copy + Eq);
    implement!([Counts]: Copy);
    implement!([GroupKind]: Ord + Hash);
    implement!([ObjectRef]: Display);
    implement!([SyncReason, HealthReason]: Debug + Display + Copy + Ord + Hash + Serialize + DeserializeOwned + Send + Sync);

    #[test]
    fn the_constants_keep_their_values() {
        let table: [(&'static str, &str); 16] = [
            (GROUP, "trueup.dev"),
            (VERSION, "v1alpha1"),
            (API_VERSION, "trueup.dev/v1alpha1"),
            (KIND, "Bundle"),
            (PLURAL, "bundles"),
            (CRD_NAME, "bundles.trueup.dev"),
            (FINALIZER, "trueup.dev/objects"),
            (MANAGER, "trueup"),
            (WAVE, "trueup.dev/wave"),
            (PRUNE, "trueup.dev/prune"),
            (RECREATE, "trueup.dev/recreate"),
            (TRACE, "trueup.dev/trace"),
            (DEFAULT_ACCOUNT, "trueup"),
            (READY, "Ready"),
            (SYNCED, "Synced"),
            (HEALTHY, "Healthy"),
        ];
        for (constant, released) in table {
            assert_eq!(constant, released);
        }
    }

    #[test]
    fn the_reasons_keep_their_names_and_their_order() {
        let sync = "Suspended Invalid Forbidden KindUnknown FieldsDropped Immutable OwnedElsewhere Contested \
                    Progressing Waiting Held Drifted InSync";
        assert!(sync.split(' ').map(|name| SyncReason::named(name).unwrap()).is_sorted());
        let health = "Degraded StatusPruned NoStatusYet Progressing Healthy";
        assert!(health.split(' ').map(|name| HealthReason::named(name).unwrap()).is_sorted());
    }
}

mod crd {
    use trueup_core::crd::{Crd, Finding, Pruned, Rule, Schema, Severity, Version};
    use trueup_core::diff::Path;

    use super::*;

    const _: fn(&Value) -> serde_json::Result<Crd> = Crd::from_json;
    const _: fn(&[u8]) -> serde_json::Result<Crd> = Crd::from_slice;
    const _: for<'a> fn(&'a Crd, &str) -> Option<&'a Arc<Version>> = Crd::version;
    const _: fn(&Crd, &[Value]) -> Vec<Finding> = Crd::check;
    const _: fn(&Finding) -> String = Finding::command;
    const _: fn(&Schema, &Value) -> Vec<Pruned> = Schema::pruned;

    some_fields!(Crd {
        name: String,
        group: String,
        kind: String,
        plural: String,
        namespaced: bool,
        established: bool,
        versions: Vec<Arc<Version>>
    });
    some_fields!(Version {
        crd: String,
        generation: i64,
        name: String,
        index: usize,
        schema: Schema,
        status_subresource: bool,
        replicas: Option<String>,
        columns: Vec<String>,
        scale: Vec<String>
    });
    some_fields!(Finding {
        severity: Severity,
        rule: Rule,
        crd: String,
        version: String,
        field: String,
        message: String,
        lost: Vec<String>,
        patch: Vec<Value>,
        marker: String
    });
    some_fields!(Pruned { field: Path, schema: Path, bare: bool, wanted: Value });

    all_variants!(Severity { Error, Warning, Hint });
    const _: [Rule; 6] = [
        Rule::FieldsDropped,
        Rule::PathPruned,
        Rule::RequiredPruned,
        Rule::NoStatusSubresource,
        Rule::NoStatusSchema,
        Rule::BareObject,
    ];

    implement!([Crd, Version, Schema, Pruned, Finding, Rule, Severity]: Debug + Clone + PartialEq + Send + Sync + Unpin);
    implement!([Version, Schema]: Serialize + DeserializeOwned);
    implement!([Schema]: Default);
    implement!([Finding]: Serialize);
    implement!([Rule]: Copy + Eq + Serialize);
    implement!([Severity]: Copy + Ord + Serialize);
}

mod diff {
    use trueup_core::diff::{Change, Patch, Path, Settled, changes, patch};

    use super::*;

    const _: fn(Patch) -> json_patch::Patch = |patch| patch;
    const _: fn(&Value, &Value) -> Patch = patch;
    const _: fn(&Value, &Value) -> Vec<Change> = changes;
    const _: fn(&str) -> Path = Path::parse;
    const _: fn(&Path) -> &[String] = Path::steps;
    const _: for<'a> fn(&Path, &'a Value) -> Option<&'a Value> = Path::get;
    const _: fn(&Value, &Value) -> Settled = Settled::from_reply;
    const _: fn(&Settled, &Value) -> Patch = Settled::repair;

    all_fields!(Change { path: Path, actual: Option<Value>, desired: Option<Value> });

    implement!([Change, Path, Settled]: Debug + Clone + PartialEq + Send + Sync + Unpin);
    implement!([Change]: Serialize);
    implement!([Path]: Default + Ord + Hash + Display);
}

mod health {
    use trueup_core::crd::Version;
    use trueup_core::health::{Health, HealthReason, Rule, builtin, custom, custom_with_crd};

    use super::*;

    const _: fn(HealthReason) -> trueup_core::bundle::HealthReason = |reason| reason;
    const _: fn(&Value) -> Health = builtin;
    const _: fn(&Value) -> Health = custom;
    const _: fn(&Value, &Version) -> Health = custom_with_crd;
    const _: fn(&str, Option<&str>) -> Result<Rule, String> = Rule::compile;
    const _: fn(&Rule, &Value) -> Health = Rule::assess;

    some_fields!(Health { reason: HealthReason, phase: Option<String>, message: String });

    implement!([Health, Rule]: Debug + Clone + Send + Sync + Unpin);
    implement!([Health]: PartialEq);
}

mod manifest {
    use trueup_core::manifest::{Error, MAX_ALIAS_BYTES, MAX_DEPTH, MAX_VALUES, Reader};

    use super::*;

    const _: [usize; 3] = [MAX_DEPTH, MAX_VALUES, MAX_ALIAS_BYTES];
    const _: fn(usize) -> Reader = Reader::with_alias_limit;

    fn read(
        reader: &mut Reader,
        bytes: &[u8],
        each: impl FnMut(usize, Value) -> Result<(), String>,
    ) -> Result<(), Error> {
        reader.read(bytes, each)
    }

    all_fields!(Error { line: usize, cause: String });

    implement!([Error]: std::error::Error + Clone + PartialEq + Send + Sync + Unpin);
    implement!([Reader]: Debug + Default + Send + Sync + Unpin);
}
