//! The verdicts that allow a delete, as tables.

use jiff::Timestamp;
use serde_json::{Value, json};
use trueup_core::bundle::{HealthReason, JobRecord, Keep, Options};
use trueup_core::kubernetes::api_error::ApiError;
use trueup_core::kubernetes::kinds;
use trueup_core::kubernetes::object::{Document, Gvk, ObjectKey};
use trueup_core::model::bundle_id::BundleId;
use trueup_core::model::declaration::{Content, Declaration};
use trueup_core::model::live::Live;
use trueup_core::plan::apply::{History, Plan};
use trueup_core::plan::job::{self, Sighting};
use trueup_core::plan::order::DeleteStage;
use trueup_core::plan::prune::{self, Leftover, Occasion, Verdict};
use trueup_core::plan::reason::{NotRecreated, Reason};
use trueup_core::plan::recreate::{self, Refused};

fn bundle(name: &str) -> BundleId {
    BundleId { namespace: "ns".into(), name: name.into(), uid: name.into() }
}

fn object(kind: &str, mut metadata: Value) -> Value {
    metadata["name"] = "x".into();
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

fn annotated(kind: &str, name: &str, value: &str) -> Value {
    object(kind, json!({"annotations": {name: value}}))
}

fn declare(object: &Value) -> Declaration {
    Content::read(&[Document::new(object)], "ns", None).declarations.remove(0)
}

/// Asks for the verdict on an object, after `adjust` has had its way with the circumstances.
fn prune_verdict(object: &Value, adjust: impl FnOnce(&mut Leftover<'_>)) -> Verdict {
    let mut leftover = Leftover {
        key: &ObjectKey::of(object),
        live: &Live::new(object.clone()),
        bundle: &bundle("app"),
        options: &Options::default(),
        occasion: Occasion::Dropped,
        declared_keep: None,
        claimants: &[],
        unreadable: &[],
        denied: &[],
        occupant: None,
    };
    adjust(&mut leftover);
    prune::verdict(&leftover, |_| None)
}

#[test]
fn each_mark_protects_on_its_own_occasions() {
    let argo = |options| annotated("Secret", "argocd.argoproj.io/sync-options", options);
    let owned =
        |uid, controller| object("Secret", json!({"ownerReferences": [{"uid": uid, "controller": controller}]}));
    // Whether it is deleted when dropped, and when its Bundle is deleted.
    let table = [
        (object("Secret", json!({})), true, true),
        (annotated("Secret", "trueup.dev/prune", "false"), false, false),
        (annotated("Secret", "helm.sh/resource-policy", " Keep"), false, false),
        (annotated("Secret", "helm.sh/resource-policy", "delete"), true, true),
        (annotated("Secret", "kustomize.toolkit.fluxcd.io/prune", "enabled"), true, true),
        (object("Secret", json!({"labels": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}})), false, false),
        (argo("Validate=false, Prune=false"), false, true),
        (argo("Delete=confirm"), true, false),
        (argo("PruneLast=false,Prune=true"), true, true),
        (object("PersistentVolumeClaim", json!({})), false, false),
        (annotated("PersistentVolumeClaim", "trueup.dev/prune", "true"), true, true),
        (owned("other", true), false, false),
        (owned("other", false), true, true),
        (owned("app", true), true, true),
    ];
    for (object, when_dropped, with_bundle) in table {
        let is_deleted = |occasion| prune_verdict(&object, |leftover| leftover.occasion = occasion) == Verdict::Delete;
        assert_eq!(
            [Occasion::Dropped, Occasion::BundleDeleted].map(is_deleted),
            [when_dropped, with_bundle],
            "{object}"
        );
        assert!(!is_deleted(Occasion::BundleOrphaning));
    }
    let unmarked = prune_verdict(&object("Secret", json!({})), |leftover| leftover.declared_keep = Some(Keep::OnPrune));
    assert!(matches!(unmarked, Verdict::Orphan(_)));
}

#[test]
fn another_bundle_counts_unless_its_service_account_is_denied() {
    let other: &'static [BundleId] = vec![bundle("other")].leak();
    let table = [
        (other, &[][..], &[][..], Verdict::HandOver(bundle("other"))),
        (&[], other, &[], Verdict::InDoubt(bundle("other"))),
        (other, other, other, Verdict::Delete),
    ];
    for (claimants, unreadable, denied, expected) in table {
        let verdict = prune_verdict(&object("Secret", json!({})), |leftover| {
            *leftover = Leftover { claimants, unreadable, denied, ..*leftover };
        });
        assert_eq!(verdict, expected);
    }
}

#[test]
fn only_a_new_declaration_of_an_unprotected_object_is_recreated() {
    let invalid =
        |field: &str| (422, json!({"details": {"causes": [{"field": field, "reason": "FieldValueInvalid"}]}}));
    let denied = |policy: &str, text: &str| {
        (
            422,
            json!({"message": format!("ValidatingAdmissionPolicy '{policy}' with binding 'b' denied request: {text}")}),
        )
    };
    let asks = |kind| object(kind, json!({"annotations": {"trueup.dev/recreate": "true", "trueup.dev/prune": "true"}}));
    let mut kept = asks("Secret");
    kept["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
    let table = [
        (asks("Secret"), invalid("data"), true, "recreate"),
        (asks("Secret"), invalid(""), true, "recreate"),
        (asks("Secret"), denied("p", "the type is Immutable"), true, "recreate"),
        (asks("Secret"), invalid("data"), false, "drift"),
        (asks("Secret"), invalid("status.storedVersions[0]"), true, "invalid"),
        (asks("Secret"), invalid("patch"), true, "invalid"),
        (asks("Secret"), denied("immutable-things", "there is a change freeze"), true, "invalid"),
        (asks("Namespace"), invalid("metadata.labels"), true, "container"),
        (kept, invalid("data"), true, "marked"),
        (object("Secret", json!({})), invalid("data"), true, "not asked"),
    ];
    for (object, (code, status), is_new_declaration, expected) in table {
        let verdict = recreate::verdict(Refused {
            declaration: &declare(&object),
            live: &Live::new(object.clone()),
            bundle_uid: "app",
            error: &ApiError::from_status(code, &status, false),
            is_new_declaration,
        });
        let found = match verdict {
            recreate::Verdict::Recreate => "recreate",
            recreate::Verdict::Refuse(Reason::Immutable(_, NotRecreated::Drift)) => "drift",
            recreate::Verdict::Refuse(Reason::Immutable(_, NotRecreated::Container)) => "container",
            recreate::Verdict::Refuse(Reason::Immutable(_, NotRecreated::Marked(_))) => "marked",
            recreate::Verdict::Refuse(Reason::Immutable(_, NotRecreated::NotAsked)) => "not asked",
            recreate::Verdict::Refuse(Reason::ChangeRefused(_)) => "invalid",
            other => panic!("{other:?}"),
        };
        assert_eq!(found, expected, "{object} {status}");
    }
}

#[test]
fn a_quota_is_no_obstacle_only_if_the_new_object_fits_in_the_old_ones_place() {
    let claim = |size: &str| {
        let mut claim = object("PersistentVolumeClaim", json!({}));
        claim["spec"] = json!({"resources": {"requests": {"storage": size}}});
        claim
    };
    let table = [
        ("9Gi", "persistentvolumeclaims", "2", "2", true),
        ("1Gi", "persistentvolumeclaims", "3", "2", false),
        ("1Gi", "count/persistentvolumeclaims", "0", "0", false),
        ("1024Mi", "requests.storage", "5Gi", "5Gi", true),
        ("2Gi", "requests.storage", "5Gi", "5Gi", false),
    ];
    let live = Live::new(claim("1Gi"));
    for (size, resource, used, limit, fits) in table {
        let amounts = format!("requested: {resource}=1, used: {resource}={used}, limited: {resource}={limit}");
        let status = json!({"message": format!("x is forbidden: exceeded quota: q, {amounts}")});
        let declaration = declare(&claim(size));
        let plan = Plan::new(&declaration, &bundle("app"), &Options::default(), None, Some(&live), History::default());
        assert_eq!(
            recreate::is_valid(&ApiError::from_status(403, &status, true), &plan.unwrap(), &live),
            fits,
            "{size} {amounts}"
        );
    }
}

#[test]
fn a_missing_job_has_run_unless_it_was_deleted_before_its_time() {
    let declaration = declare(&object("Job", json!({})));
    let at = |second| Timestamp::from_second(second).unwrap();
    let digest = declaration.digest.as_str();
    let table =
        [(digest, Some(at(100)), true), (digest, None, true), (digest, Some(at(200)), false), ("older", None, false)];
    for (digest, expires_at, has_run) in table {
        let record = JobRecord {
            object: (&declaration.key).into(),
            digest: digest.into(),
            health: HealthReason::Healthy,
            expires_at,
        };
        let verdict =
            job::verdict(&declaration, "app", Some(&record), Sighting::Missing, |_| HealthReason::Healthy, at(100));
        assert_eq!(matches!(verdict, job::Verdict::HasRun(_)), has_run, "{record:?}");
    }
}

#[test]
fn a_kind_is_named_with_or_without_its_group() {
    let table = [
        ("ingress", "networking.k8s.io", true),
        ("Ingress.networking.k8s.io", "networking.k8s.io", true),
        ("Ingress.v1.networking.k8s.io", "networking.k8s.io", true),
        ("Ingress.k8s.io", "networking.k8s.io", false),
        ("Ingress.networking.k8s.io", "k8s.io", false),
        ("Ingress.", "", true),
        ("Ingress.", "networking.k8s.io", false),
    ];
    for (name, group, is_named) in table {
        assert_eq!(kinds::is_named(name, group, "Ingress"), is_named, "{name} in {group:?}");
    }
}

#[test]
fn deletion_goes_by_wave_and_then_by_step_and_the_bundles_own_permissions_last() {
    // Each is an apiVersion, a kind, a wave, whether it has a CRD, and whether it is the Bundle's own permission.
    let in_order = [
        ("v1", "ServiceAccount", 1, false, false),
        ("projectcalico.org/v3", "IPPool", 0, false, false),
        ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", 0, false, false),
        ("networking.k8s.io/v1", "Ingress", 0, false, false),
        ("v1", "Namespace", 0, false, false),
        ("rbac.authorization.k8s.io/v1", "Role", 0, false, false),
        ("gateway.networking.k8s.io/v1", "Gateway", -1, true, false),
        ("rbac.authorization.k8s.io/v1", "RoleBinding", 5, false, true),
        ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", 6, false, true),
        ("rbac.authorization.k8s.io/v1", "ClusterRole", 7, false, true),
    ];
    let stages = in_order.map(|(api_version, kind, wave, is_custom, is_own)| {
        DeleteStage::new(&Gvk::new(api_version, kind).key("ns", "x"), wave, is_custom, is_own)
    });
    assert!(stages.is_sorted_by(|earlier, later| earlier < later), "{stages:#?}");
}
