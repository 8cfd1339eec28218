//! Charts, archives and indexes that are broken or hostile.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use axum::Router;
use flate2::write::GzEncoder;
use serde_json::json;
use trueup_e2e::collector::Collector;
use trueup_e2e::sources::{Following, Site, Workbench, map, source};

const CHART: &str = "apiVersion: v2\nname: app\nversion: 1.0.0\n";

#[tokio::test]
async fn a_broken_or_hostile_chart_says_why_shows_no_secret_and_leaves_the_last_revision() -> Result<()> {
    let collector = Collector::start().await?;
    let following = Following::start_with(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)]).await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("charts")?);
    let bench = Workbench::new()?;
    let (key, recipient) = bench.age_key("key").await?;
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let count = async move || counted.fetch_add(1, Ordering::SeqCst).to_string().replace(char::is_numeric, "{}");
    let outside = Site::start(Router::new().fallback(count)).await?;
    bench.write(&[("schema.json", r#"{"required": ["file-canary"]}"#)])?;
    space.put_secret("keys", json!({"a.agekey": key})).await?;
    space.put_secret("values", json!({"values.yaml": "password: it's-a-value-canary\npin: 7654321"})).await?;
    space.put_secret("other", json!({"token": "lookup-canary"})).await?;
    repository.write("Chart.yaml", CHART)?;
    repository.write("secrets.yaml", bench.encrypt(&recipient, "secrets.yaml", "token: sops-canary", "").await?)?;
    repository.write("templates/a.yaml", map("a", "one"))?;
    let good = repository.push("First")?;
    let mut source = source(&repository.url, "");
    source["helm"] = json!({"valuesFiles": ["secrets.yaml"], "valuesFrom": [{"secret": "values"}]});
    source["decrypt"] = json!({"secretName": "keys"});
    space.follow("app", json!({"source": source})).await?;
    space.is_at("app", &good).await?;
    let uid = space.uid("configmap/a").await?;
    following.world.trueup("grant -n confined").ok().await?;

    let reference = |url: String| json!({"$ref": url}).to_string();
    let dependency =
        |repository: &str| format!("{CHART}dependencies: [{{name: db, version: 1.0.0, repository: '{repository}'}}]");
    let table = [
        (
            "templates/b.yaml",
            r#"{{ fail (printf "no: %s %s" (toJson .Values) (b64enc .Values.token)) }}"#.into(),
            "templates/b.yaml:1",
        ),
        ("templates/b.yaml", r#"{{ fail (lookup "v1" "Secret" "shop" "other" | toJson) }}"#.into(), "(hidden)"),
        ("templates/b.yaml", r#"# {{ lookup "v1" "Secret" "shop" (randAlpha 9 | lower) }}"#.into(), "keeps looking up"),
        ("templates/b.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {{ .Values.token }}".into(), "b.yaml"),
        (
            "templates/b.yaml",
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ .Values.token }}/%".into(),
            "(hidden)",
        ),
        (
            "templates/b.yaml",
            r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#.into(),
            "helm has failed",
        ),
        (
            "templates/b.yaml",
            r#"{{ $a := "a" }}{{ range until 40 }}{{ $a = repeat 9 $a }}{{ end }}"#.into(),
            "GiB of memory",
        ),
        ("templates/b.yaml", "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}".into(), "does not serve"),
        ("templates/b.yaml", "a: *{{ trimPrefix \"sops-\" .Values.token }}".into(), "unknown anchor (hidden)"),
        ("templates/b.yaml", "-> /etc/passwd".into(), "leads out of the repository"),
        ("templates/loop", "-> ..".into(), "in a circle"),
        (
            "values.schema.json",
            r#"{"properties": {"password": {"pattern": "^x"}, "pin": {"maximum": 9}}}"#.into(),
            "'/password'",
        ),
        ("values.schema.json", reference(outside.url()), "skipSchemaValidation"),
        (
            "values.schema.json",
            reference(format!("file://{}", bench.path("schema.json").display())),
            "skipSchemaValidation",
        ),
        ("secrets.yaml", "a: [b".into(), "secrets.yaml:"),
        ("Chart.yaml", dependency("file://../.."), "leads out of the repository"),
        ("Chart.yaml", dependency("file://."), "in a circle"),
        ("Chart.yaml", dependency("@stable"), "write the URL"),
        ("Chart.yaml", String::new(), "has no Chart.yaml"),
    ];
    let mut shown = String::new();
    for (path, content, words) in table {
        repository.git(&["reset", "--hard", &good])?;
        match content.strip_prefix("-> ") {
            Some(target) => std::os::unix::fs::symlink(target, repository.checkout.join(path))?,
            None if content.is_empty() => repository.remove(path)?,
            None => repository.write(path, &content)?,
        }
        let commit = following.push(&repository, words).await?;
        space.source_says("app", "RenderFailed", &commit[..12]).await?;
        let bundle = space.get("bundle/app").await?.to_string();
        let said = &space.trueup("status app").run().await?;
        ensure!(bundle.contains(words), "{content} should give {words:?}: {}", said.stdout);
        shown += &(bundle + &said.stdout);
    }
    repository.git(&["reset", "--hard", &good])?;
    repository.write("spy/Chart.yaml", CHART)?;
    repository.write("spy/templates/a.yaml", r#"{{ fail (lookup "v1" "Secret" "shop" "other").data.token }}"#)?;
    following.push(&repository, "Mend").await?;
    let confined = following.world.existing_space("confined");
    confined.follow("spy", json!({"source": {"git": {"url": repository.url}, "path": "spy"}})).await?;
    confined.source_says("spy", "RenderFailed", "system:serviceaccount:confined:trueup").await?;
    space.put_secret("values", json!({"values.yaml": "password: [value-canary"})).await?;
    space.source_says("app", "RenderFailed", "values.yaml of the Secret values:").await?;
    shown += &space.get("bundle/app").await?.to_string();

    ensure!(calls.load(Ordering::SeqCst) == 0, "helm has reached another port");
    ensure!(space.uid("configmap/a").await? == uid);
    space.has("bundle/app", "/spec/packed/revision", 1).await?;
    let events = space.kubectl("get events -o json").ok().await?.stdout;
    let metrics =
        [following.fetcher().probe("/metrics").await?, following.renderer().probe("/metrics").await?].concat();
    let everything = [shown, events, metrics, following.world.logs(), collector.transcript()].concat();
    // In base64, the last two are "sops-canary" and "lookup-canary".
    for secret in ["canary", "7654321", "654,321", "AGE-SECRET", "c29wcy1jYW5hcnk", "bG9va3VwLWNhbmFyeQ"] {
        ensure!(
            !everything.contains(secret),
            "{secret} is shown: {}",
            &everything[everything.find(secret).unwrap_or(0).saturating_sub(300)..][..400]
        );
    }
    Ok(())
}

/// A chart's archive with one more file, whose name is not checked. A file's content is so many zeros.
fn archive(name: &str, zeros: u64) -> Result<Vec<u8>> {
    let mut builder = tar::Builder::new(Vec::new());
    let mut add = |name: &str, size: u64, content: &[u8]| {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(size);
        header.set_cksum();
        builder.append(&header, content)
    };
    for (name, content) in [("app/Chart.yaml", CHART), ("app/templates/a.yaml", &map("a", "one"))] {
        add(name, content.len() as u64, content.as_bytes())?;
    }
    add(name, zeros, b"")?;
    let compress = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish())
    };
    Ok([compress(&builder.into_inner()?)?, compress(&vec![0; 1 << 20])?.repeat((zeros >> 20) as usize)].concat())
}

#[tokio::test]
async fn a_hostile_archive_or_a_huge_index_is_dealt_with_in_little_memory() -> Result<()> {
    let following = Following::start().await?;
    let (space, bench) = (following.world.space("shop").await?, Workbench::new()?);
    let site = Site::of(bench.path("")).await?;
    let sound = archive("app/README", 0)?;
    let table = [
        (archive("app/../../escaped", 0)?, "leads out of it"),
        (archive("/escaped", 0)?, "leads out of it"),
        (archive("app/templates", 0)?, "both as a folder and as a file"),
        (archive("app/endless", 4 << 30)?, "expands to over 128 MiB"),
        (sound[..sound.len() - 6].to_vec(), "damaged"),
        (b"<html>".to_vec(), "damaged"),
    ];
    let entry = |number: usize| format!("  - version: {number}.0.0\n    urls:\n    - {number}.tgz\n");
    let index = format!("apiVersion: v1\nentries:\n  app:\n{}", (0..20).map(entry).collect::<String>());
    let wrong_digest = format!("  - version: 21.0.0\n    urls: [10.tgz]\n    digest: {}\n", "a".repeat(64));
    bench.write(&[("index.yaml", &(index.clone() + &wrong_digest))])?;
    std::fs::write(bench.path("10.tgz"), &sound)?;
    let apply = |version: usize| {
        space.trueup(&format!("apply app --chart {}/app --version {version}.0.0 --interval 1h", site.url()))
    };
    apply(10).ok().await?;
    for (number, (bytes, words)) in table.into_iter().enumerate() {
        std::fs::write(bench.path(&format!("{number}.tgz")), bytes)?;
        apply(number).exits(1).await?.says(&["RenderFailed", words])?;
    }
    apply(19).exits(1).await?.says(&["NotFound", "the server does not have it"])?;
    apply(20).exits(1).await?.says(&["NotFound", "no chart app 20.0.0"])?;
    apply(21).exits(1).await?.says(&["another digest"])?;
    space.has("bundle/app", "/spec/packed/revision", 1).await?;

    let filler = format!("  - version: 1.0.0\n    description: {}\n", "words ".repeat(160)).repeat(110_000);
    bench.write(&[("index.yaml", &index.replace("  app:\n", &format!("  other:\n{filler}  app:\n")))])?;
    ensure!(filler.len() > 100 << 20);
    apply(10).ok().await?;
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", following.renderer().server.pid().unwrap_or_default()))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<usize>().ok());
    ensure!(peak.is_some_and(|peak| peak << 10 < filler.len()), "the renderer has held the index: {peak:?} KiB");
    Ok(())
}
