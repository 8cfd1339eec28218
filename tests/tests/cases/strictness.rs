//! Tests of the runner itself: what it must refuse, and the near misses that it must not.

use anyhow::{Result, bail, ensure};
use libtest_mimic::Trial;
use trueup_e2e::cases::{Case, Restarts};

use crate::CaseTest;

pub fn expect_failure(outcome: Result<()>, words: &str) -> Result<()> {
    let Err(error) = outcome else { bail!("it should fail with {words:?}, and passes") };
    let error = format!("{error:#}");
    ensure!(error.contains(words), "it should fail with {words:?}, and fails with: {error}");
    Ok(())
}

/// Cases that cannot even be read.
pub fn format_tests() -> Vec<Trial> {
    let table = [
        ("a_misspelt_key", "{live: configmap/a, absnet: true}", "unknown field `absnet`"),
        ("a_misspelt_step", "{lives: configmap/a}", "a step needs one of"),
        ("a_key_of_another_step", "{quiet: true, mentions: [a]}", "unknown field `mentions`"),
        ("an_option_outside_options", "{declare: [], prune: false}", "unknown field `prune`"),
        ("two_steps_in_one", "{kubectl: version, quiet: true}", "unknown field `quiet`"),
        ("an_object_that_is_not_in_a_list", "{given: {kind: ConfigMap}}", "expected a sequence"),
        ("a_text_that_is_not_in_a_list", "{reports: {Synced: InSync}, hides: a}", "expected a sequence"),
        ("a_report_of_nothing", "{reports: {}}", "needs a condition"),
        ("two_expectations", "{live: configmap/a, at: /data, is: 1, absent: true}", "only one of"),
        ("a_value_without_a_field", "{live: configmap/a, is: 1}", "need `at`"),
        ("a_field_that_is_no_pointer", "{live: configmap/a, at: data.a, absent: true}", "starts with /"),
        ("a_false_expectation", "{live: configmap/a, at: /data, unchanged: false}", "can only be true"),
        ("a_command_that_never_runs", "{kubectl: version, times: 0}", "nonzero"),
        ("a_step_outside_steps", "{quiet: true}\nlive: configmap/a", "unknown field `live`"),
    ];
    let trial = |(name, step, words): (&str, &str, &'static str)| {
        let text = format!("title: A case\nsteps:\n- {step}");
        Trial::test(format!("cases::runner::refuses_{name}"), move || {
            let read = Case::read(&text, "case").map(|_| ());
            Ok(expect_failure(read, words)?)
        })
    };
    table.into_iter().map(trial).collect()
}

const DECLARE: &str = "declare: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]";
const DECLARE_CRD: &str = "declare: [{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
    metadata: {name: urns.$NS.example.com, annotations: {trueup.dev/prune: 'true'}}, \
    spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Urn, plural: urns}, \
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}]";

/// Cases that are played, each with what its error must say if it is to fail.
pub fn cases() -> Vec<CaseTest> {
    let table: [(&str, &[&str], Option<&str>); 8] = [
        ("fails_absent_for_a_misspelt_kind", &["{live: confgmap/a, absent: true}"], Some("does not serve the kind")),
        (
            "passes_absent_for_a_kind_whose_crd_is_gone",
            &[
                DECLARE_CRD,
                "declare: []",
                "{live: crd/urns.$NS.example.com, absent: true}",
                "{live: urns.$NS.example.com/a, absent: true}",
            ],
            None,
        ),
        (
            "fails_an_absent_field_of_a_missing_object",
            &["{live: configmap/a, at: /data, absent: true}"],
            Some("configmap/a does not exist"),
        ),
        (
            "fails_an_unchanged_field_that_is_missing",
            &[DECLARE, "{live: configmap/a, at: /dtaa, unchanged: true}"],
            Some("/dtaa is absent"),
        ),
        ("fails_a_misspelt_option", &["{declare: [], options: {prnue: false}}"], Some("prnue")),
        (
            "fails_an_object_that_is_made_again_unnoticed",
            &[DECLARE, "declare: []", DECLARE, "live: configmap/a"],
            Some("has deleted configmaps/a and made it again"),
        ),
        (
            "passes_an_object_that_was_seen_absent",
            &[DECLARE, "declare: []", "{live: configmap/a, absent: true}", DECLARE, "live: configmap/a"],
            None,
        ),
        (
            "passes_an_object_that_the_case_deleted",
            &[DECLARE, "kubectl: delete configmap/a --wait=false", "live: configmap/a"],
            None,
        ),
    ];
    let test = |(name, steps, must_fail_with): (&str, &[&str], _)| CaseTest {
        name: format!("cases::runner::{name}"),
        text: format!("title: A case\nsteps:\n- {}", steps.join("\n- ")),
        restarts: Restarts::AtEachQuietStep,
        must_fail_with,
    };
    table.into_iter().map(test).collect()
}
