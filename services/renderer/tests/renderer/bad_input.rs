//! What a repository may hold.

use trueup_core::bundle::SourceReason;
use trueup_renderer::Settings;

use super::*;

const LFS: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";

fn alias_bomb() -> String {
    let level = |n: usize| format!("  k{n}: &k{n} [{}]\n", vec![format!("*k{}", n - 1); 10].join(", "));
    format!("{}data:\n  k0: &k0 xxxxxxxxxx\n{}", map("bomb"), (1..12).map(level).collect::<String>())
}

#[tokio::test]
async fn each_bad_folder_fails_with_its_cause_and_nothing_outside_it_is_read_or_called() {
    let rig = Rig::new().await;
    let outside = trueup_sandbox::Folder::new().unwrap();
    let secret_file = outside.write("secret.yaml", map("hunter2")).unwrap().display().to_string();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a/b/x.yaml", listener.local_addr().unwrap());
    let climb = format!("../../../../../../../..{secret_file}");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}";
    let plugin =
        format!("{{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {{name: a}}, files: ['{secret_file}']}}");
    let kustomization = |text: String| vec![("kustomization.yaml", text)];
    let table = [
        (vec![("a.yaml", map("a") + "data: [\n")], "/a.yaml:"),
        (
            vec![("a.yaml", map("a")), ("b.yaml", map("a") + "data: {}")],
            "/b.yaml:1: ConfigMap a is declared differently at",
        ),
        (vec![("values.yaml", "replicas: 1".into())], "/values.yaml:1: this document has no apiVersion"),
        (vec![("a.yaml", format!("-> {secret_file}"))], "/a.yaml leads out of the repository"),
        (vec![("a", format!("-> {climb}"))], "/a leads out of the repository"),
        (vec![("a.yaml", "-> a.yaml".into())], "leads round in a circle"),
        (vec![("a.yaml", "-> gone.yaml".into())], "leads nowhere"),
        (vec![("a.yaml", LFS.into())], "/a.yaml is a Git LFS pointer"),
        (vec![("a.yaml", alias_bomb())], "/a.yaml:"),
        (vec![("a.yaml", " ".repeat(33 << 20))], "is larger than 32 MiB"),
        (vec![("Chart.yaml", "name: a".into())], "chart.metadata.version is required"),
        (kustomization("resources: [\n".into()), "/kustomization.yaml:"),
        (kustomization("resources: [gone.yaml]".into()), "/kustomization.yaml: gone.yaml does not exist"),
        (kustomization("resources: [.]".into()), "cycle"),
        (kustomization("resourcez: []".into()), "unknown field"),
        (kustomization(format!("resources: ['{climb}']")), "leads out of the repository"),
        (
            kustomization(format!("configMapGenerator: [{{name: a, files: ['{secret_file}']}}]")),
            "leads out of the repository",
        ),
        (kustomization(format!("generators: [\"{plugin}\"]")), "leads out of the repository"),
        (kustomization(format!("resources: ['{url}']")), "it names a URL"),
        (kustomization(format!("patches: [{{path: '{url}'}}]")), "it names a URL"),
        (kustomization("helmCharts: [{name: a}]".into()), "helmCharts"),
        ([kustomization("resources: [a.yaml]".into()), vec![("a.yaml", alias_bomb())]].concat(), "/a.yaml:"),
        (
            [
                kustomization("resources: [a.yaml]".into()),
                vec![("a.yaml", "kind: Secret\nstringData: {a: hunter2, ]".into())],
            ]
            .concat(),
            "/a.yaml:2",
        ),
        (
            [kustomization("configMapGenerator: [{name: a, files: [a]}]".into()), vec![("a", LFS.into())]].concat(),
            "LFS",
        ),
        (kustomization("secretGenerator: [{name: a, literals: [hunter2]}]".into()), "(hidden)"),
        (
            kustomization(format!(
                "patches: [{{patch: \"{secret}\"}}]\nsecretGenerator: [{{name: b, literals: [a=hunter2, a=hunter2]}}]"
            )),
            "kustomize has failed",
        ),
    ];
    for (number, (files, _)) in table.iter().enumerate() {
        files.iter().for_each(|(name, content)| rig.write(&[(&format!("{number}/{name}"), content)]));
    }
    let commit = rig.repository.push("Bad").unwrap();
    for (number, (_, expected)) in table.iter().enumerate() {
        let problem =
            objects(&rig.renderer.render(rig.request(&commit, json!({"path": number.to_string()}))).await).unwrap_err();
        let is_right = problem.reason == SourceReason::RenderFailed && problem.message.contains(expected);
        assert!(is_right && !problem.message.contains("hunter2"), "{number}: {problem}");
    }
    for (path, reason) in [("gone", SourceReason::NotFound), ("0/../../a", SourceReason::RenderFailed)] {
        let rendering = rig.renderer.render(rig.request(&commit, json!({"path": path}))).await;
        assert_eq!(objects(&rendering).unwrap_err().reason, reason);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "a URL has been called");
}

/// The walk over the files cannot see a path that kustomize itself puts together.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn kustomize_cannot_call_a_url_that_is_patched_into_a_plugin() {
    let rig = Rig::new().await;
    let patch = format!("- {{op: add, path: /path, value: '{}/patch.yaml'}}", rig.server.url);
    rig.write(&[
        ("kustomization.yaml", "transformers: [plugins]"),
        (
            "plugins/kustomization.yaml",
            &format!("resources: [a.yaml]\npatches: [{{target: {{name: a}}, patch: \"{patch}\"}}]"),
        ),
        ("plugins/a.yaml", "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}}"),
    ]);
    let problem = objects(&rig.render(json!({})).await).unwrap_err();
    assert!(problem.message.contains("socket: permission denied"), "{problem}");
}

#[tokio::test]
async fn a_submodule_and_a_tree_that_expands_without_end_are_refused() {
    let rig = Rig::new().await;
    rig.write(&[("app/a.yaml", &map("a"))]);
    let git = |arguments: &[&str]| rig.repository.git(arguments).unwrap();
    let first = rig.repository.push("First").unwrap();
    git(&["update-index", "--add", "--cacheinfo", &format!("160000,{first},app/vendor")]);
    git(&["commit", "--quiet", "-m", "Submodule"]);
    git(&["push", "--quiet", "origin", "HEAD"]);
    let commit = rig.head(None).await.commit.resolved;
    let refused = rig.renderer.render(rig.request(&commit, json!({"path": "app"}))).await;
    assert!(objects(&refused).unwrap_err().message.contains("app/vendor is a submodule"));
    assert_eq!(names(&rig.renderer.render(rig.request(&commit, json!({"exclude": ["vendor/"]}))).await), ["a"]);

    let mut tree = git(&["rev-parse", &format!("{first}:app")]);
    for _ in 0..10 {
        let entries: String = (0..10).map(|name| format!("040000 tree {tree}\t{name}\n")).collect();
        rig.repository.write("entries", entries).unwrap();
        tree = git(&["-c", "alias.make=!git mktree < entries", "make"]);
    }
    let bomb = git(&["commit-tree", &tree, "-m", "Bomb"]);
    git(&["push", "--quiet", "--force", "origin", &format!("{bomb}:refs/heads/main")]);
    rig.head(Some(commit)).await;
    let refused = rig.renderer.render(rig.request(&bomb, json!({}))).await;
    assert!(objects(&refused).unwrap_err().message.contains("split it over several Bundles"));
}

#[tokio::test]
async fn a_commit_that_is_too_large_is_fetched_once_and_the_next_is_followed() {
    let rig = Rig::with(Renderer::new(Settings { fetch_mib: 1, ..Default::default() }).unwrap()).await;
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect();
    rig.repository.write("noise", noise).unwrap();
    rig.repository.push("Large").unwrap();
    let poll = async || rig.poll(public(&rig.repository.url), Reference::DefaultBranch, None).await;
    assert!(poll().await.unwrap_err().message.contains("over 1 MiB"), "{:?}", poll().await);
    let before = rig.server.requests();
    assert_eq!((poll().await.unwrap_err().reason, rig.server.requests()), (SourceReason::RenderFailed, before + 1));
    rig.repository.remove("noise").unwrap();
    rig.write(&[("a.yaml", &map("a"))]);
    assert_eq!(names(&rig.render(json!({})).await), ["a"]);
}
