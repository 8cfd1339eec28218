//! `trueup doctor` on projects as they lie. `harms.rs` checks its errors against a server.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{items, text};
use trueup_e2e::{Run, World, project, yaml};
use trueup_sandbox::Folder;

use crate::command_line::offline;

fn doctor(arguments: &str) -> Result<Run> {
    let mut run = offline(&format!("doctor {arguments}"))?;
    run.command.current_dir(project("tests/fixtures/doctor"));
    Ok(run)
}

#[tokio::test]
async fn each_fault_is_found_at_its_line_and_what_is_not_checked_is_said() -> Result<()> {
    let layout = "-f kubebuilder-layout/config/crd -f kubebuilder-layout/config/samples -f kubebuilder-layout/generate-name.yaml";
    let table: [(&str, &[&str], &str); 16] = [
        (layout, &[], "kustomization.yaml"),
        ("-f required-on-array", &[], "CEL rules"),
        ("-f dead-column", &["error PathPruned /status/status crd.yaml:2"], "it may mean .status.updateStatus"),
        (
            "-f embedded-metadata/crd.yaml",
            &["warning BareObject /spec/template/metadata crd.yaml:22"],
            "EmbeddedObjectMeta",
        ),
        ("-f embedded-metadata", &["error FieldsDropped /spec/template/metadata object.yaml:7"], ""),
        ("-f status-blind/crd.yaml", &["warning BareObject /status/providerConfig crd.yaml:23"], ""),
        ("-f status-blind/no-spec.yaml", &["warning BareObject /providerConfig no-spec.yaml:16"], ""),
        ("-f status-blind/bare-status.yaml", &["hint NoStatusSchema /status bare-status.yaml:20"], ""),
        (
            "-f status-blind/crd.yaml status-blind/object.yaml",
            &[
                "warning StatusDropped /status/providerConfig object.yaml:5",
                "warning StatusDropped /status/readyReplicas object.yaml:6",
            ],
            "",
        ),
        ("-f storage-version/crd.yaml", &["warning NotStored /spec/b crd.yaml:18"], "storage version v1"),
        ("-f storage-version", &["error NotStored /spec/b object.yaml:4"], ""),
        (
            "-f unchecked/crd.yaml unchecked/wrong-kind.yaml unchecked/wrong-type.yaml unchecked/wrong-version.yaml",
            &[
                "error NotServed /kind wrong-kind.yaml:2",
                "error ObjectRefused /spec/a wrong-type.yaml:4",
                "error NotServed /apiVersion wrong-version.yaml:1",
            ],
            "",
        ),
        (
            "-f unchecked/refused-crd.yaml",
            &["error CrdRefused /spec/a refused-crd.yaml:19", "error CrdRefused /spec/l refused-crd.yaml:20"],
            "",
        ),
        (
            "-f unchecked/misplaced-subresources.yaml",
            &["error UnknownCrdField /spec/subresources misplaced-subresources.yaml:24"],
            "",
        ),
        ("-f unchecked/crd.yaml upgrade/object.yaml", &[], "Up (example.com/v1), for want of its CRD"),
        (
            "-f upgrade/new.yaml --against upgrade/old.yaml",
            &["error SubresourceRemoved /status new.yaml:9", "error FieldRemoved /spec/zone new.yaml:16"],
            "",
        ),
    ];
    for (arguments, expected, words) in table {
        let fails = expected.iter().any(|finding| !finding.starts_with("hint"));
        let result = doctor(&format!("{arguments} -o json"))?.exits(fails.into()).await?.says(&[words])?.json()?;
        let describe = |finding: &Value| {
            let [severity, rule, field, file] = ["severity", "rule", "field", "file"].map(|name| text(&finding[name]));
            format!("{severity} {rule} {field} {}:{}", file.rsplit('/').next().unwrap_or_default(), finding["line"])
        };
        assert_eq!(items(&result["findings"]).iter().map(describe).collect::<Vec<_>>(), expected, "{arguments}");
    }
    Ok(())
}

#[tokio::test]
async fn patches_templates_copies_and_the_samples_of_a_cluster_service_version_are_told_apart() -> Result<()> {
    let read = |name: &str| std::fs::read_to_string(project(&format!("tests/fixtures/doctor/storage-version/{name}")));
    let sample =
        json!([{"apiVersion": "example.com/v1", "kind": "Two", "metadata": {"name": "sdk"}, "spec": {"typo": 1}}]);
    let version = json!({
        "apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion",
        "metadata": {"name": "two.v1", "annotations": {"alm-examples": sample.to_string()}},
    });
    let patch = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "twos.example.com"}, "spec": {"conversion": {"strategy": "Webhook"}},
    });
    let folder = Folder::new()?;
    let write = |name: &str, content: String| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
        std::fs::write(path, content)
    };
    write("config/crd/bases/two.yaml", read("crd.yaml")?)?;
    write("config/crd/patches/webhook.yaml", patch.to_string())?;
    write("config/default/patch.yaml", "- {op: add, path: /spec, value: 1}".into())?;
    write("config/samples/two.yaml", read("object.yaml")?)?;
    write("bundle/crd.yaml", read("crd.yaml")?.replace('\n', "\r\n"))?;
    write("chart/templates/crd.yaml", "{{- if .Values.crd }}\nkind: x\n{{- end }}".into())?;
    let run = || doctor(&format!("-f {}", folder.path().display()));
    run()?.ok().await?.says(&[
        "1 CRD and 1 custom object",
        "patches for twos",
        "helm template",
        "default/patch.yaml",
    ])?;

    write("bundle/version.yaml", version.to_string())?;
    run()?.exits(1).await?.says(&["Two sdk: /spec/typo", "version.yaml:1"])?;
    write("config/crd/bases/broken.yaml", "kind: [".into())?;
    run()?.exits(2).await?.says(&["broken.yaml:"]).map(drop)
}

#[tokio::test]
async fn findings_can_be_silenced_and_printed_for_ci() -> Result<()> {
    let crd = "-f embedded-metadata/crd.yaml";
    let id = "BareObject:tpls.example.com/v1:/spec/template/metadata";
    for name in ["BareObject", "BareObject:/spec/template/metadata", id] {
        doctor(&format!("{crd} --ignore {name}"))?.ok().await?.says(&["1 silenced"])?;
    }
    doctor(&format!("{crd} --ignore BareObject:/spec"))?.exits(1).await?.says(&[id])?;
    doctor(&format!("{crd} --ignore BareObjects"))?.exits(2).await?.says(&["unknown rule"])?;
    let mut annotated = yaml(&std::fs::read_to_string(project("tests/fixtures/doctor/embedded-metadata/crd.yaml"))?)?;
    annotated[0]["metadata"]["annotations"] = json!({"trueup.dev/doctor-ignore": "NotStored, BareObject"});
    doctor("-f -")?.objects(&annotated).ok().await?.says(&["1 silenced"])?;

    let github = doctor(&format!("{crd} --format github"))?.exits(1).await?.stdout;
    ensure!(
        github.starts_with("::warning file=embedded-metadata/crd.yaml,line=22,title=BareObject%3Atpls"),
        "{github}"
    );
    let result = doctor(&format!("{crd} --format sarif"))?.exits(1).await?.json()?["runs"][0]["results"][0].take();
    assert_eq!(
        (&result["ruleId"], &result["locations"][0]["physicalLocation"]),
        (
            &json!("BareObject"),
            &json!({"artifactLocation": {"uri": "embedded-metadata/crd.yaml"}, "region": {"startLine": 22}})
        )
    );
    Ok(())
}

#[tokio::test]
async fn doctor_diff_and_apply_name_what_an_upgrade_of_the_clusters_crd_loses() -> Result<()> {
    let world = World::start().await?;
    let space = world.space("ops").await?;
    let [old, new] = ["old", "new"].map(|name| project(&format!("tests/fixtures/doctor/upgrade/{name}.yaml")));
    space.trueup(&format!("apply crds -f {old}")).ok().await?;
    space.trueup(&format!("doctor --against cluster -f {old}")).ok().await?.says(&["0 errors, 0 warnings"])?;
    for (command, code) in [("doctor --against cluster", 1), ("diff crds", 1), ("apply crds", 0)] {
        let ran = space.trueup(&format!("{command} -f {new}")).exits(code).await?;
        ran.says(&["ups.example.com", "/spec/zone has left the schema", "status subresource is gone"])?;
    }
    let again = space.trueup(&format!("apply crds -f {new}")).ok().await?;
    ensure!(!again.stderr.contains("upgrading"), "{again:?}");
    Ok(())
}
