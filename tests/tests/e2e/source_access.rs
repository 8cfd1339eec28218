//! Private repositories, real Git servers, and the hook.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::text;
use trueup_e2e::certificates::{Authority, Sort};
use trueup_e2e::collector::Collector;
use trueup_e2e::https::Https;
use trueup_e2e::sources::{Following, Gitea, HOOK_TOKEN, Sshd, hook_url, map};
use trueup_e2e::{eventually, http};

fn private(url: &str, secret: &str) -> Value {
    json!({"source": {"git": {"url": url, "secretName": secret}, "interval": "1h"}})
}

/// The arguments of every process that is running.
fn argument_lists() -> String {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let lists = processes.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    let of_git =
        lists.map(|list| String::from_utf8_lossy(&list).into_owned()).filter(|list| list.contains("private.git"));
    of_git.collect()
}

#[tokio::test]
async fn https_and_ssh_take_a_changed_secret_at_once_and_no_credential_shows_anywhere() -> Result<()> {
    let collector = Collector::start().await?;
    let following = Following::start_with(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url)]).await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("private")?);
    repository.write("a.yaml", map("a", "one"))?;
    let commit = repository.push("First")?;
    let login = STANDARD.encode("me:password-canary");
    let (accepted, arguments) =
        ([format!("Basic {login}"), "Bearer token-canary".into()], Arc::new(Mutex::new(String::new())));
    let seen = arguments.clone();
    let guard = move |request: Request, next: Next| {
        seen.lock().unwrap().push_str(&argument_lists());
        let given =
            request.headers().get("authorization").map(|it| it.to_str().unwrap().to_owned()).unwrap_or_default();
        let is_accepted = accepted.contains(&given);
        async move { if is_accepted { next.run(request).await } else { (StatusCode::UNAUTHORIZED, given).into_response() } }
    };
    let authority = Authority::new()?;
    let https =
        Https::start(&authority.issue(Sort::Plain)?, None, following.git.routes().layer(from_fn(guard))).await?;
    let (url, ca) = (format!("{}/private.git", https.url), std::fs::read_to_string(&authority.certificate)?);
    let mut shown = String::new();
    let mut expect = async |bundle: &str, values: Value, reason: &str, words: &str| {
        space.put_secret(bundle, values).await?;
        space.source_says(bundle, reason, words).await?;
        shown += &space.get(&format!("bundle/{bundle}")).await?.to_string();
        anyhow::Ok(())
    };

    space.follow("https", private(&url, "https")).await?;
    space.source_says("https", "Unauthorized", "the Secret https does not exist").await?;
    expect("https", json!({"username": "me", "password": "password-canary"}), "Unreachable", "ca.crt").await?;
    expect("https", json!({"ca.crt": ca, "username": "me", "password": "password-canary\r\n"}), "Current", "First")
        .await?;
    expect("https", json!({"ca.crt": ca, "bearerToken": "wrong-canary"}), "Unauthorized", "other credentials").await?;
    expect("https", json!({"ca.crt": ca, "bearerToken": "token-canary"}), "Current", "First").await?;
    space.is_at("https", &commit).await?;

    // What one namespace has fetched is not there for another, and a Secret is read as the Bundle's account.
    let other = following.world.space("other").await?;
    other.put_secret("ca", json!({"ca.crt": ca})).await?;
    other.follow("same", json!({"source": {"git": {"url": url, "secretName": "ca", "commit": commit}}})).await?;
    other.source_says("same", "Unauthorized", "other credentials").await?;
    let mut powerless = private(&url, "https");
    powerless["serviceAccountName"] = "default".into();
    space.follow("powerless", powerless).await?;
    space.source_says("powerless", "Unauthorized", "the ServiceAccount default may not get the Secret https").await?;

    space.trueup("render powerless").exits(2).await?.says(&["the ServiceAccount default may not get"])?;
    space.trueup("render https").ok().await?.says(&["kind: ConfigMap"])?;

    let sshd = Sshd::start().await?;
    let (identity, known_hosts) = (sshd.identity.trim().replace('\n', "\r\n"), &sshd.known_hosts);
    space.follow("ssh", private(&sshd.url_of(&repository.bare), "ssh")).await?;
    expect("ssh", json!({"identity": identity}), "Unauthorized", "no known_hosts").await?;
    expect("ssh", json!({"identity": identity, "known_hosts": sshd.stranger.1}), "Unauthorized", "the server's key")
        .await?;
    expect("ssh", json!({"identity": sshd.stranger.0, "known_hosts": known_hosts}), "Unauthorized", "refuses").await?;
    expect("ssh", json!({"identity": "key-canary", "known_hosts": known_hosts}), "Unauthorized", "cannot be read")
        .await?;
    expect("ssh", json!({"identity": identity, "known_hosts": known_hosts}), "Current", "First").await?;
    space.follow("ssh", private(&sshd.url_of(&repository.bare.join("missing")), "ssh")).await?;
    space.source_says("ssh", "NotFound", "no such repository").await?;

    repository.write("a.yaml", map("a", "two"))?;
    space.is_at("https", &following.push(&repository, "Second").await?).await?;
    eventually(async || collector.spans().into_iter().find(|span| span.name == "publish").context("no span has come"))
        .await?;
    let arguments = arguments.lock().unwrap().clone();
    ensure!(arguments.contains("remote-https"), "no process of git has been seen");
    let events = space.kubectl("get events -o json").ok().await?.stdout;
    let everything = [shown, arguments, events, following.world.logs(), collector.transcript()].concat();
    for secret in ["canary", &login, sshd.identity.lines().nth(2).unwrap_or_default()] {
        ensure!(!everything.contains(secret), "{secret} is shown");
    }
    Ok(())
}

#[tokio::test]
async fn the_webhook_of_a_real_gitea_brings_a_push_to_a_private_repository() -> Result<()> {
    let gitea = Gitea::start().await?;
    let allowed = format!("shop={}/{}", gitea.url, Gitea::USER);
    let following = Following::start_with(&[("TRUEUP_ALLOWED_URLS", &allowed)]).await?;
    let (space, hook) = (following.world.space("shop").await?, hook_url(following.fetcher().hook_port));
    let created =
        gitea.post("user/repos", json!({"name": "deploy", "private": true, "default_branch": "main"})).await?;
    let url = text(&created["clone_url"]);
    let config = json!({"url": format!("{hook}?url={url}"), "content_type": "json", "secret": HOOK_TOKEN});
    gitea
        .post(
            "repos/owner/deploy/hooks",
            json!({"type": "gitea", "active": true, "events": ["push"], "config": config}),
        )
        .await?;
    let repository = following.git.repository("local")?;
    let login = format!("://{}:{}@", Gitea::USER, Gitea::PASSWORD);
    repository.git(&["remote", "set-url", "origin", &url.replace("://", &login)])?;
    repository.write("a.yaml", map("a", "one"))?;
    repository.push("First")?;

    let apply = format!("apply app --git {} --interval 1h", url.trim_end_matches(".git"));
    space.trueup(&apply).exits(1).await?.says(&["Unauthorized"])?;
    space.put_secret("login", json!({"username": Gitea::USER, "password": Gitea::PASSWORD})).await?;
    space.trueup(&format!("{apply} --secret login")).ok().await?;
    repository.write("a.yaml", map("a", "two"))?;
    space.is_at("app", &repository.push("Second")?).await?;

    space.trueup(&format!("apply other --git {}", repository.url)).exits(1).await?.says(&["TRUEUP_ALLOWED_URLS"])?;
    ensure!(following.git.requests() == 0, "a URL that is not allowed has been fetched");

    // The HMAC-SHA256 of "{}" with the token.
    let signature = "54c07e5f73bb7944578b00174d00fac89181184b0b041987b7db856c98b898a6";
    let table = [
        ("x-gitlab-token", HOOK_TOKEN.to_owned(), 202),
        ("x-hub-signature-256", format!("sha256={signature}"), 202),
        ("x-gitea-signature", signature.into(), 202),
        ("x-hub-signature-256", format!("sha256={}", "0".repeat(64)), 401),
        ("authorization", "Bearer wrong".into(), 401),
        ("x-gitlab-token", String::new(), 401),
    ];
    for (header, value, expected) in table {
        let status = http()?.post(&hook).header(header, &value).body("{}").send().await?.status();
        ensure!(status == expected, "{header}: {value} gives {status}");
    }
    Ok(())
}
