//! Artifacts in a real registry, and what stands in front of one.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use trueup_core::kubernetes::object::text;
use trueup_e2e::certificates::{Authority, Sort};
use trueup_e2e::http;
use trueup_e2e::https::Https;
use trueup_e2e::sources::{Following, Registry, Site, Workbench, call_hook, map};

/// Pushes a kustomization as `flux push artifact` does, and returns its digest.
pub async fn push(bench: &Workbench, target: &str, value: &str) -> Result<String> {
    bench.write(&[
        ("out/base/a.yaml", &map("a", value)),
        ("out/prod/kustomization.yaml", "resources: [../base/a.yaml]"),
    ])?;
    let line = format!(
        "flux push artifact {target} --path out --source https://git.test/a --revision main@sha1:{value} -o json"
    );
    Ok(text(&bench.command(&line)?.ok().await?.json()?["digest"]).into())
}

#[tokio::test]
async fn an_artifact_of_flux_or_oras_is_followed_by_tag_range_or_digest() -> Result<()> {
    let following = Following::start().await?;
    let (space, bench, registry) = (following.world.space("shop").await?, Workbench::new()?, Registry::start().await?);
    let url = format!("oci://{}/team/app", registry.address);
    let apply = |flags: &str| space.trueup(&format!("apply app --oci {url} --interval 1h {flags}"));
    apply("--path prod").exits(1).await?.says(&["NotFound", "no tag latest"])?;
    let first = push(&bench, &format!("{url}:latest"), "one").await?;
    apply("").ok().await?.says(&["tag latest of main@sha1:one"])?;
    let second = push(&bench, &format!("{url}:latest"), "two").await?;
    call_hook(following.fetcher().hook_port).await?;
    space.is_at("app", &second).await?;
    for tag in ["1.2.0", "v1.10.0_b1", "2.0.0"] {
        push(&bench, &format!("{url}:{tag}"), tag).await?;
    }
    for (flags, value) in [("--semver ^1".to_owned(), "v1.10.0_b1"), (format!("--digest {first}"), "one")] {
        apply(&flags).ok().await?;
        space.has("configmap/a", "/data/value", value).await?;
    }

    bench.write(&[("more/a.yaml", &map("a", "folder")), ("b.yaml", &map("b", "file"))])?;
    bench.run(&format!("oras push --plain-http {}/team/app:files more b.yaml", registry.address)).await?;
    apply("--tag files --path ''").ok().await?;
    space.has("configmap/a", "/data/value", "folder").await?;
    space.has("configmap/b", "/data/value", "file").await?;
    apply("--insecure=false --wait=none").ok().await?;
    space.source_says("app", "Unreachable", "set `insecure`").await
}

fn authorization(request: &Request) -> String {
    request.headers().get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default().into()
}

const LOGIN: &str = "me:password-canary";

/// A refusal echoes what it was given.
fn token(request: &Request) -> Response {
    match authorization(request) {
        given if given == format!("Basic {}", STANDARD.encode(LOGIN)) => {
            axum::Json(json!({"token": "token-canary"})).into_response()
        }
        given => (StatusCode::UNAUTHORIZED, given).into_response(),
    }
}

async fn passed_on(registry: &str, request: Request) -> Response {
    let (head, _) = request.into_parts();
    let send = async {
        let reply =
            http()?.request(head.method, format!("http://{registry}{}", head.uri)).headers(head.headers).send().await?;
        anyhow::Ok((reply.status(), reply.headers().clone(), reply.bytes().await?))
    };
    send.await.map_err(|_| StatusCode::BAD_GATEWAY).into_response()
}

#[tokio::test]
async fn credentials_go_to_no_host_that_a_registry_names_for_its_tokens_or_redirects_to() -> Result<()> {
    let following = Following::start_with(&[("TRUEUP_DENIED_NETWORKS", "127.0.0.9/32")]).await?;
    let (space, bench, registry) = (following.world.space("shop").await?, Workbench::new()?, Registry::start().await?);
    push(&bench, &format!("oci://{}/app:latest", registry.address), "one").await?;
    let login = STANDARD.encode(LOGIN);
    // It is both a service of tokens and a store of layers.
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (noted, address) = (seen.clone(), registry.address.clone());
    let elsewhere = Router::new().fallback(move |request: Request| async move {
        noted.lock().unwrap().push(format!("{} {}", &request.uri().path()[..3], authorization(&request)));
        if request.uri().path() == "/token" { token(&request) } else { passed_on(&address, request).await }
    });
    let authority = Authority::new()?;
    let other = Https::start(&authority.issue(Sort::Plain)?, None, elsewhere.clone()).await?;
    let plain = Site::start(elsewhere).await?;
    let hosts = Arc::new(Mutex::new((other.url.clone(), other.url.clone())));
    let (chosen, address) = (hosts.clone(), registry.address.clone());
    let front = Router::new().fallback(move |request: Request| async move {
        let (tokens, layers) = chosen.lock().unwrap().clone();
        let path = request.uri().path().to_owned();
        match path.as_str() {
            "/token" => token(&request),
            _ if authorization(&request) != "Bearer token-canary" => {
                (StatusCode::UNAUTHORIZED, [("www-authenticate", format!("Bearer realm=\"{tokens}/token\""))])
                    .into_response()
            }
            path if path.contains("/blobs/") => Redirect::temporary(&format!("{layers}{path}")).into_response(),
            _ => passed_on(&address, request).await,
        }
    });
    let front = Https::start(&authority.issue(Sort::Plain)?, None, front).await?;
    let (url, ca) = (front.url.replace("https", "oci") + "/app", std::fs::read_to_string(&authority.certificate)?);
    space.put_secret("login", json!({"ca.crt": ca, "username": "me", "password": "password-canary"})).await?;
    let apply = || space.trueup(&format!("apply app --oci {url} --path prod --secret login --interval 1h"));

    let mut shown = apply().exits(1).await?.says(&["Unauthorized", "tokens come from another host"])?.stderr;
    let table = [
        ("https://127.0.0.9:9".to_owned(), "TRUEUP_DENIED_NETWORKS"),
        (plain.url(), "from HTTPS to plain HTTP"),
        (front.url.clone(), "keeps redirecting"),
    ];
    for (layers, words) in table {
        *hosts.lock().unwrap() = (front.url.clone(), layers);
        shown += &apply().exits(1).await?.says(&[words])?.stderr;
    }
    hosts.lock().unwrap().1.clone_from(&other.url);
    apply().ok().await?;
    let mut asked = std::mem::take(&mut *seen.lock().unwrap());
    asked.dedup();
    ensure!(asked == ["/to ", "/v2 "], "the other host has been sent {asked:?}");

    hosts.lock().unwrap().0.clone_from(&other.url);
    let config = json!({"auths": {&front.url: {"auth": login}, &other.url: {"auth": login}}});
    space.put_secret("login", json!({"ca.crt": ca, ".dockerconfigjson": config.to_string()})).await?;
    apply().ok().await?;
    ensure!(seen.lock().unwrap().contains(&format!("/to Basic {login}")));
    let everything = [shown, space.get("bundle/app").await?.to_string(), following.world.logs()].concat();
    ensure!(!everything.contains("canary") && !everything.contains(&login), "a credential is shown");
    Ok(())
}
