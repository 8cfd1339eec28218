//! The renderer gives what kustomize gives on a whole checkout, and skips no commit that changes that.

use trueup_core::manifest::Reader;

use super::*;

const DEPLOYMENT: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, labels: {mark: MARK}}\nspec:\n  \
    template:\n    spec:\n      containers: [{name: web, image: web, envFrom: [{configMapRef: {name: settings}}]}]\n";
const OVERLAY: &str = "
namePrefix: prod-
resources: [../../current, ../../shared/thing.yaml, linked.yaml]
components: [../../components/extra]
configurations: [../../shared/references.yaml]
patches: [{path: ../../shared/patch.yaml}, {target: {kind: Thing}, patch: '- {op: add, path: /inline, value: MARK}'}]
patchesStrategicMerge: [old-style.yaml]
PatchesJson6902: [{target: {version: v1, kind: Thing, name: thing}, path: operations.json}]
replacements: [{path: replacement.yaml}]
secretGenerator: [{name: login, envs: [../../shared/login.env]}]
transformers: [../../plugins]
generators:
  - |
    {apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: inline}, files: [inline.txt]}
";

/// `MARK` is what a change of a file changes.
const FILES: &[(&str, &str)] = &[
    (
        "base/v1/kustomization.yaml",
        "resources: [web.yaml]\nconfigMapGenerator: [{name: settings, files: [key=../settings.ini]}] # MARK",
    ),
    ("base/v1/web.yaml", DEPLOYMENT),
    ("base/v1/unused.yaml", "MARK"),
    ("base/v2/Kustomization", "resources: [../v1]\ncommonAnnotations: {second: MARK}"),
    ("base/settings.ini", "colour = MARK\r\n"),
    ("current", "-> base/v1"),
    (
        "shared/thing.yaml",
        "{apiVersion: v1, kind: Thing, metadata: {name: thing}, secret: login, mark: &a MARK, again: *a}",
    ),
    ("shared/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: linked}, data: {mark: MARK}}"),
    ("shared/references.yaml", "nameReference: [{kind: Secret, fieldSpecs: [{kind: Thing, path: secret}]}] # MARK"),
    ("shared/patch.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {patched: MARK}}}"),
    ("shared/login.env", "PASSWORD=MARK"),
    (
        "components/extra/kustomization.yml",
        "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nimages: [{name: web, newTag: MARK}]",
    ),
    ("plugins/kustomization.yaml", "resources: [patcher.yaml] # MARK"),
    (
        "plugins/patcher.yaml",
        "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: MARK}, path: by-plugin.yaml}",
    ),
    ("overlays/prod/kustomization.yaml", OVERLAY),
    ("overlays/prod/linked.yaml", "-> ../../shared/map.yaml"),
    (
        "overlays/prod/by-plugin.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {plugin: MARK}}}",
    ),
    (
        "overlays/prod/old-style.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {old: MARK}}}",
    ),
    ("overlays/prod/operations.json", r#"[{"op": "add", "path": "/added", "value": "MARK"}]"#),
    (
        "overlays/prod/replacement.yaml",
        "{source: {kind: Thing, fieldPath: mark}, targets: [{select: {kind: Deployment}, fieldPaths: [spec.MARK], options: {create: true}}]}",
    ),
    ("overlays/prod/inline.txt", "MARK"),
    ("overlays/prod/README.md", "MARK"),
    ("overlays/staging/kustomization.yaml", "resources: [../../base/v2] # MARK"),
    (".gitattributes", "* export-ignore\n# MARK"),
];

/// Changes that no mark can make.
const UPHEAVALS: &[(&str, &str)] = &[
    ("current", "-> base/v2"),
    ("overlays/prod/linked.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: unlinked}}"),
    ("overlays/prod/kustomization.yml", "namePrefix: second-"),
    ("shared", "now a file"),
];

fn write_all(rig: &Rig, mark: &str) {
    let _ = rig.repository.remove("overlays/prod/kustomization.yml");
    if rig.repository.checkout.join("shared").is_file() {
        rig.repository.remove("shared").unwrap();
    }
    FILES.iter().for_each(|(path, content)| rig.write(&[(path, &content.replace("MARK", mark))]));
}

/// What kustomize itself gives, if it succeeds.
fn by_hand(folder: &std::path::Path) -> Option<Vec<Value>> {
    let mut kustomize = std::process::Command::new(trueup_sandbox::tool("kustomize").unwrap());
    let output = kustomize.args(["build", "--load-restrictor=LoadRestrictionsNone"]).arg(folder).output().unwrap();
    let mut objects = Vec::new();
    let each = |_, object| {
        objects.push(object);
        Ok(())
    };
    Reader::default().read(&output.stdout, each).unwrap();
    output.status.success().then_some(objects)
}

#[tokio::test]
async fn each_commit_gives_what_kustomize_gives_and_is_skipped_only_if_that_is_the_same() {
    let (rig, mut random) = (Rig::new().await, fastrand::Rng::with_seed(1));
    let (source, folder) = (json!({"path": "overlays/prod"}), rig.repository.checkout.join("overlays/prod"));
    write_all(&rig, "first");
    let mut rendering = rig.render(source.clone()).await;
    assert_eq!(objects(&rendering).unwrap().len(), 6);
    let checkout =
        rig.renderer.render_checkout(&rig.repository.checkout, rig.request("", source.clone()).recipe, None).await;
    assert_eq!(objects(&checkout), objects(&rendering));

    let (mut last, mut skipped, mut changed) = (rig.head(None).await.commit.resolved, 0, 0);
    for step in 0..FILES.len() + 40 {
        let (mark, (path, content)) =
            (format!("m{step}"), FILES.get(step).unwrap_or(&FILES[random.usize(..FILES.len())]));
        match if step < FILES.len() { 0 } else { random.u8(..4) } {
            _ if objects(&rendering).is_err() => write_all(&rig, &mark),
            0 => rig.write(&[(path, &content.replace("MARK", &mark))]),
            1 => drop(rig.repository.remove(path)),
            _ => rig.write(&[UPHEAVALS[random.usize(..UPHEAVALS.len())]]),
        }
        let commit = rig.repository.push("Change").unwrap();
        let before = objects(&rendering).ok();
        if rig.head(Some(last.clone())).await.may_change(&last, &rendering.consulted) {
            let known = if let Outcome::Objects { key, .. } = &rendering.outcome { Some(key.clone()) } else { None };
            let mut request = rig.request(&commit, source.clone());
            request.recipe.known = known;
            match rig.renderer.render(request).await {
                Rendering { consulted, outcome: Outcome::Unchanged } => rendering.consulted = consulted,
                new => rendering = new,
            }
        } else {
            skipped += 1;
        }
        // With its kustomization gone, the folder is a plain one.
        if folder.join("kustomization.yaml").exists() {
            assert_eq!(objects(&rendering).ok(), by_hand(&folder), "step {step}: {:?}", objects(&rendering).err());
        }
        changed += usize::from(objects(&rendering).ok() != before);
        last = commit;
    }
    assert!(skipped >= 5 && changed >= 30, "{skipped} commits were skipped, and {changed} changed the output");
}

#[tokio::test]
async fn a_remote_base_is_fetched_beforehand_and_followed_unless_it_is_fixed() {
    let rig = Rig::new().await;
    let base = rig.server.repository("base").unwrap();
    base.write("app/kustomization.yaml", "resources: [../map.yaml]").unwrap();
    base.write("map.yaml", map("one")).unwrap();
    let first = base.push("One").unwrap();
    base.git(&["tag", "-a", "v1", "-m", "One"]).unwrap();
    base.git(&["push", "--quiet", "origin", "v1"]).unwrap();
    base.write("map.yaml", map("two")).unwrap();
    base.push("Two").unwrap();
    for (query, name, is_open) in
        [("", "a-two", true), ("?ref=v1", "a-one", true), (&format!("?ref={first}"), "a-one", false)]
    {
        rig.write(&[(
            "deep/app/kustomization.yaml",
            &format!("namePrefix: a-\nresources: ['{}//app{query}']", base.url),
        )]);
        let rendering = rig.render(json!({"path": "deep/app"})).await;
        assert_eq!((names(&rendering), rendering.consulted.is_open), (vec![name.to_owned()], is_open));
    }
    let request = rig.request(&rig.head(None).await.commit.resolved, json!({"path": "deep/app"}));
    let limited = rig
        .renderer
        .render(RenderRequest {
            recipe: Recipe { allowed: Some(vec![rig.repository.url.clone()]), ..request.recipe },
            ..request
        })
        .await;
    assert!(objects(&limited).unwrap_err().message.contains("TRUEUP_ALLOWED_URLS"));
}

#[tokio::test]
async fn a_plain_folder_is_read_as_it_is_saved_less_what_is_left_out() {
    let rig = Rig::new().await;
    let wide: Vec<u8> = format!("\u{feff}{}", map("wide")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    rig.repository.write("app/wide.YML", wide).unwrap();
    rig.write(&[
        (".gitattributes", "app/** export-ignore"),
        (".sourceignore", "\u{feff}*.draft.yaml\r\n/app/top/\r\n"),
        ("app/a b é.yaml", &map("spaced").replace('\n', "\r\n")),
        ("app/.hidden/x.yaml", "["),
        ("app/x.draft.yaml", "["),
        ("app/top/x.yaml", "["),
        ("app/deep/top/x.yaml", &map("deep")),
        ("app/deep/.sourceignore", "!kept.draft.yaml"),
        ("app/deep/kept.draft.yaml", &map("kept")),
        ("app/deep/excluded.yaml", "["),
        ("app/deep/loop", "-> .."),
        ("app/linked", "-> ../shared"),
        ("app/out.yaml", "-> /etc/hostname"),
        ("app/notes.txt", "["),
        ("shared/x.json", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "linked"}}"#),
    ]);
    let rendering = rig.render(json!({"path": "/app/", "exclude": ["excluded.*", "./out.yaml"]})).await;
    assert_eq!(names(&rendering), ["spaced", "kept", "deep", "linked", "wide"]);
}
