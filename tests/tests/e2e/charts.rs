//! Charts as sources, beside the real Helm.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{as_map, items, text};
use trueup_e2e::sources::{Following, Registry, Site, Workbench, source};
use trueup_e2e::{Space, World, eventually, yaml};

const CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: KIND, plural: PLURAL}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
";

const FACTS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "common.name" . }}
data:
  release: "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.Service }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}"
  version: {{ .Capabilities.KubeVersion.Version }}
  kinds: "{{ range list "example.com/v1/Widget" "example.com/v1/Gadget" "trueup.dev/v1alpha1" "policy/v1beta1" "apps/v1/Deployment" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}"
  files: "{{ range $path, $_ := .Files.Glob "files/*" }}{{ $path }} {{ end }}"
  looked-up: "{{ (lookup "v1" "ConfigMap" .Release.Namespace (lookup "v1" "ConfigMap" .Release.Namespace "pointer").data.to).data.value }}"
  listed: "{{ len (lookup "v1" "ServiceAccount" .Release.Namespace "").items }}"
  values: {{ pick .Values "size" "labels" "large" | toJson | quote }}
  set: "{{ .Values.uid }} {{ kindOf .Values.uid }}"
  script: |
    {{- .Files.Get "files/run.sh" | nindent 4 }}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: widget}
spec: {size: {{ .Values.size }}}
"#;

const PASSWORD: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata: {name: password}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
"#;

const WORKER: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ include "common.name" . }}}
data: {queue: {{ .Values.queue }}, region: {{ .Values.global.region }}, version: {{ .Chart.Version }}, note: "{{ .Files.Get "note.md" }}"}
"#;

fn crd(kind: &str) -> String {
    CRD.replace("KIND", kind).replace("PLURAL", &format!("{}s", kind.to_lowercase()))
}

/// The chart `shop`, which depends on a library beside it, and on charts in a Helm repository and in a registry.
async fn write_shop(bench: &Workbench, site: &Site, registry: &Registry) -> Result<()> {
    let chart = |name: &str, rest: &str| format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{rest}");
    let dependencies = format!(
        "dependencies:
- {{name: common, version: 1.x, repository: 'file://../common'}}
- {{name: worker, alias: mailer, version: ^1, repository: '{0}', condition: mailer.enabled}}
- {{name: worker, alias: indexer, version: ^1, repository: '{0}', tags: [search]}}
- {{name: gadgets, version: 1.0.0+b7, repository: 'oci://{1}/charts'}}",
        site.url(),
        registry.address
    );
    bench.write(&[
        ("common/Chart.yaml", &chart("common", "type: library")),
        ("common/templates/_name.tpl", r#"{{ define "common.name" }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}"#),
        ("worker/Chart.yaml", &chart("worker", "")),
        ("worker/values.yaml", "queue: default"),
        ("worker/note.md", "kept"),
        ("worker/templates/map.yaml", WORKER),
        ("gadgets/Chart.yaml", &chart("gadgets", "")),
        ("gadgets/crds/gadget.yaml", &crd("Gadget")),
        ("gadgets/templates/gadget.yaml", "apiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: gadget}"),
        ("shop/Chart.yaml", &chart("shop", &dependencies)),
        ("shop/.helmignore", "*.md\n"),
        ("shop/values.yaml", "size: 1\nlarge: 12345678901\nlabels: {a: b, c: d}\nglobal: {region: north}\nmailer: {enabled: true, queue: mail}\ntags: {search: false}"),
        ("shop/values.schema.json", r#"{"properties": {"size": {"type": "integer", "maximum": 9}}}"#),
        ("shop/files/run.sh", "echo one\necho two\n"),
        ("shop/files/README.md", "left out"),
        ("shop/crds/widget.yaml", &crd("Widget")),
        ("shop/templates/facts.yaml", FACTS),
        ("shop/templates/password.yaml", PASSWORD),
        ("shop/templates/NOTES.txt", "Welcome: [{{ .Release.Name }}"),
    ])?;
    bench.release("worker", "1.0.0").await?;
    bench.run("helm package gadgets --version 1.0.0+b7").await?;
    bench.run(&format!("helm push --plain-http gadgets-1.0.0+b7.tgz oci://{}/charts", registry.address)).await.map(drop)
}

/// What a release consists of, without either tool's marks, and with the password apart.
async fn released(space: &Space) -> Result<(Value, String)> {
    let list = space.kubectl("get configmaps,widgets,gadgets -o json").ok().await?.stdout;
    let list: Value = serde_json::from_str(&list.replace(&space.namespace, "NAMESPACE"))?;
    let bare = |object: &Value| {
        let mut object = object.clone();
        let metadata = as_map(&mut object).remove("metadata").unwrap_or_default();
        (text(&metadata["name"]).to_owned(), object)
    };
    let objects =
        items(&list["items"]).iter().filter(|it| it["metadata"]["name"] != "kube-root-ca.crt").map(bare).collect();
    Ok((objects, text(&space.get("secret/password").await?["data"]["password"]).into()))
}

async fn space_with_lookups(world: &World, name: &str) -> Result<Space> {
    let space = world.space(name).await?;
    space.kubectl("create configmap pointer --from-literal to=target").ok().await?;
    space.kubectl("create configmap target --from-literal value=found").ok().await?;
    space.has("serviceaccount/default", "/kind", "ServiceAccount").await?;
    Ok(space)
}

#[tokio::test]
async fn a_chart_from_git_a_repository_or_a_registry_gives_what_helm_installs_and_upgrades() -> Result<()> {
    let following = Following::start().await?;
    let (world, bench, registry) = (&following.world, Workbench::new()?, Registry::start().await?);
    let site = Site::of(bench.path("site")).await?;
    write_shop(&bench, &site, &registry).await?;
    bench.run("helm dependency update --plain-http shop").await?;
    bench.release("shop", "1.0.0").await?;
    bench.run(&format!("helm push --plain-http site/shop-1.0.0.tgz oci://{}/charts", registry.address)).await?;
    // Git has the lock and not the archives, and the lock holds against a newer version.
    let repository = following.git.repository("charts")?;
    bench.run(&format!("cp -R shop common {}", repository.checkout.display())).await?;
    std::fs::remove_dir_all(repository.checkout.join("shop/charts"))?;
    repository.push("First")?;
    bench.release("worker", "1.1.0").await?;

    let sources = [
        ("from-git", format!("--git {} --path shop", repository.url)),
        ("from-index", format!("--chart {}/shop --version 1.x", site.url())),
        ("from-registry", format!("--chart oci://{}/charts/shop", registry.address)),
    ];
    let mut spaces = Vec::new();
    for (name, _) in &sources {
        spaces.push(space_with_lookups(world, name).await?);
    }
    let by_helm = space_with_lookups(world, "by-helm").await?;
    bench.write(&[("later.yaml", "\u{feff}size: 2\r\nmailer: {enabled: false}\r\nlabels: {a: null}\r\n")])?;
    let later = format!(
        "--values {} --set uid=1000660000,tags.search=true,indexer.queue=docs --set-string labels.e=007",
        bench.path("later.yaml").display()
    );
    let mut passwords = Vec::new();
    for (verb, values) in [("install", ""), ("upgrade", later.as_str())] {
        // trueup goes first, so that it meets a cluster that lacks the chart's CRDs.
        for (space, (_, source)) in spaces.iter().zip(&sources) {
            space
                .trueup(&format!("apply shop {source} {values} --wait=ready --timeout 60s"))
                .ok()
                .await?
                .hides(&["other values"])?;
        }
        let archive = bench.path("site/shop-1.0.0.tgz");
        world.helm(&format!("{verb} shop {} -n by-helm {values}", archive.display()))?.ok().await?;
        let (expected, _) = released(&by_helm).await?;
        ensure!(expected.get(if verb == "install" { "shop-mailer" } else { "shop-indexer" }).is_some(), "{expected:#}");
        for space in &spaces {
            let (objects, password) = released(space).await?;
            ensure!(objects == expected, "{} after {verb}: {objects:#}\nHelm has {expected:#}", space.namespace);
            passwords.push(password);
        }
    }
    ensure!(passwords[..3] == passwords[3..], "a password has been made again");

    bench.release("shop", "1.2.0").await?;
    bench.release("shop", "2.0.0").await?;
    spaces[1].trueup("sync shop").ok().await?.says(&["chart shop 1.2.0"])?;
    spaces[1]
        .trueup(&format!("apply shop {} --set size=10", sources[1].1))
        .exits(1)
        .await?
        .says(&["/size", "maximum"])?;
    spaces[2].trueup("status shop").ok().await?.says(&["left to the Bundle that has them", "widgets.example.com"])?;
    spaces[2].trueup("render shop").ok().await?.says(&["looked-up: found", &passwords[2]])?;
    Ok(())
}

const JOBS: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "password" }}
{{- $password := $old | dig "data" "password" "" | b64dec | default (randAlphaNum 16) }}
apiVersion: v1
kind: Secret
metadata: {name: password, annotations: {digest: {{ sha1sum $password | quote }}}}
stringData: {password: {{ quote $password }}}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: prepare-, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "prepare:1"}]}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: run-{{ randAlphaNum 5 | lower }}}
data: {step: "{{ .Values.step }}"}
"#;

#[tokio::test]
async fn a_password_is_made_once_while_a_hook_holds_the_rollout_of_a_patched_chart_with_made_up_names() -> Result<()> {
    let following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("charts")?);
    repository.write("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0")?;
    repository.write("templates/jobs.yaml", JOBS)?;
    repository.push("First")?;
    let mut spec = json!({"source": source(&repository.url, "")});
    let patch = "- {op: add, path: /spec/backoffLimit, value: 9}";
    spec["source"]["patches"] = json!([{"target": {"kind": "Job"}, "patch": patch}]);
    let mut passwords = Vec::new();
    for step in [1, 2] {
        spec["source"]["helm"] = json!({"values": {"step": step}});
        space.follow("app", spec.clone()).await?;
        space.has("bundle/app", "/spec/packed/revision", step).await?;
        let shown = space.trueup("show app").ok().await?.says(&["backoffLimit: 9"])?.hides(&["unnamed"])?;
        let secret = yaml(&shown.stdout)?.into_iter().find(|object| object["kind"] == "Secret");
        passwords.extend(secret.map(|secret| secret["metadata"]["annotations"]["digest"].clone()));
    }
    ensure!(space.find("secret/password").await?.is_none(), "the hook has not held the rollout");
    ensure!(text(&passwords[0]).len() == 40 && passwords[0] == passwords[1], "{passwords:?}");
    Ok(())
}

const RANDOM: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {token: {{ randAlpha 12 }}, values: "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Values.d }}", widgets: "{{ .Capabilities.APIVersions.Has "example.com/v1" }}"}
{{- if .Values.broken }}
---
apiVersion: v1
kind: Service
metadata: {name: broken}
spec: {type: LoadBalancer, ports: [{port: 80}]}
{{- end }}
"#;

#[tokio::test]
async fn a_chart_is_rendered_only_when_it_or_its_values_change_and_its_unstable_fields_are_named() -> Result<()> {
    let mut following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("charts")?);
    repository.write("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0")?;
    repository.write("app/.helmignore", "README.md")?;
    repository.write("app/templates/all.yaml", RANDOM)?;
    repository.write("env/prod.yaml", "{a: file, b: file, c: file, d: file}")?;
    repository.write("crds/widget.yaml", crd("Widget"))?;
    let commit = repository.push("First")?;
    space.put_secret("values", json!({"values.yaml": "{c: secret, d: secret}"})).await?;
    let mut spec = json!({"source": source(&repository.url, "app"), "dependsOn": [{"name": "crds"}]});
    spec["source"]["interval"] = "1s".into();
    spec["source"]["helm"] = json!({
        "valuesFiles": ["../env/prod.yaml"],
        "valuesFrom": [{"configMap": "values", "key": "mine"}, {"secret": "values"}],
        "values": {"d": "inline"},
    });
    spec["source"]["patches"] =
        json!([{"target": {"name": "settings"}, "patch": "- {op: add, path: /data/patched, value: 'yes'}"}]);
    space.follow("app", spec.clone()).await?;
    space.source_says("app", "RenderFailed", "the ConfigMap values does not exist").await?;
    space.kubectl("create configmap values --from-literal 'mine={b: map, c: map}'").ok().await?;
    space.source_says("app", "Fetching", "waits for the Bundle crds").await?;
    space.follow("crds", json!({"source": source(&repository.url, "crds")})).await?;
    space.is_at("app", &commit).await?;
    for (key, value) in [("values", "file map secret inline"), ("patched", "yes"), ("widgets", "true")] {
        space.has("configmap/settings", &format!("/data/{key}"), value).await?;
    }
    let is_named = async || {
        let status = space.trueup("status app").run().await?;
        status.says(&["other values at each render", "ConfigMap settings (/data/token)"]).map(drop)
    };
    is_named().await?;
    space.put_secret("values", json!({"values.yaml": "c: changed"})).await?;
    space.has("configmap/settings", "/data/values", "file map changed inline").await?;
    eventually(is_named).await?;
    space.comes_to_rest().await?;

    let polls_pass = async |following: &Following| {
        let polls = async || following.fetcher().metric(r#"trueup_source_polls_total{result="ok"}"#).await;
        let before = eventually(polls).await?;
        eventually(async || (polls().await? >= before + 3.0).then_some(()).context("it does not poll")).await
    };
    let runs = following.renderer().metric("trueup_helm_runs_total").await?;
    let mut audit = following.world.audit()?;
    polls_pass(&following).await?;
    audit.expect_none(|_| true).await?;
    repository.write("app/README.md", "words")?;
    following.push(&repository, "Describe").await?;
    space.put_secret("values", json!({"values.yaml": "c: changed", "other": "key"})).await?;
    polls_pass(&following).await?;
    following.world.services[4].server.restart()?;
    polls_pass(&following).await?;
    ensure!(following.renderer().metric("trueup_helm_runs_total").await? == runs, "helm has run again");
    is_named().await?;

    // What has been rolled back is not tried again, though each render of it differs.
    spec["rollout"] = json!({"onFailure": "Rollback", "timeout": "2s"});
    spec["source"]["helm"]["values"]["broken"] = true.into();
    space.follow("app", spec).await?;
    space.source_says("app", "Current", "is rolled back").await?;
    polls_pass(&following).await?;
    space.has("bundle/app", "/spec/packed/revision", 4).await
}
