//! Credentials that end, and the permissions that come with them.

use anyhow::{Result, ensure};
use axum::Json;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use trueup_e2e::certificates::{Authority, Sort};
use trueup_e2e::https::Https;
use trueup_e2e::{Plugin, RevocableToken, Service, World, config_map, eventually};

#[tokio::test]
async fn the_groups_that_a_kubeconfig_impersonates_reach_no_bundle() -> Result<()> {
    let mut world = World::installed().await?;
    let kubeconfig = world.kubeconfig_with(|_, user| {
        user["as"] = "operator".into();
        user["as-groups"] = json!(["system:masters"]);
    })?;
    world.start_services_using(&kubeconfig).await?;
    world.trueup("grant -n tenant").ok().await?;
    let space = world.existing_space("tenant");
    let mut outside = config_map("outside", json!({}));
    outside["metadata"]["namespace"] = "default".into();
    space.declare("app", &json!([config_map("inside", json!({})), outside]), &json!({})).await?;
    space.has("configmap/inside", "/kind", "ConfigMap").await?;
    space.reports("app", "Synced", "Forbidden").await?;
    assert_eq!(world.existing_space("default").find("configmap/outside").await?, None);
    Ok(())
}

#[tokio::test]
async fn a_plugins_certificate_is_replaced_when_it_ends() -> Result<()> {
    let (authority, plugin) = (Authority::new()?, Plugin::new()?);
    let mut world =
        World::servers_with(false, &format!("--client-ca-file={}", authority.certificate.display())).await?;
    world.trueup("install").ok().await?;
    let give = |sort| {
        let pair = authority.issue(sort)?;
        let (certificate, key) = (std::fs::read_to_string(&pair.certificate)?, std::fs::read_to_string(&pair.key)?);
        plugin.give(json!({"clientCertificateData": certificate, "clientKeyData": key}))?;
        anyhow::Ok(pair)
    };
    let short = give(Sort::EndsInSeconds(15))?;
    world.start_services_using(&world.kubeconfig_with(|_, user| *user = plugin.user())?).await?;
    give(Sort::Plain)?;
    let space = world.space_with_maps("app", 1).await?;

    let ended = world
        .kubeconfig_with(|_, user| *user = json!({"client-certificate": short.certificate, "client-key": short.key}))?;
    eventually(async || world.kubectl("get --raw /api").env("KUBECONFIG", &ended).exits(1).await).await?;
    space.repairs(0).await
}

#[tokio::test]
async fn a_revoked_token_is_replaced_and_until_then_the_service_is_not_ready() -> Result<()> {
    let mut world = World::installed().await?;
    world.space("services").await?;
    let (plugin, admin) = (Plugin::new()?, world.control_plane.kubeconfig.clone());
    let token = RevocableToken::new(&admin, "services").await?;
    plugin.give(json!({"token": token.text}))?;
    world.start_services_using(&world.kubeconfig_with(|_, user| *user = plugin.user())?).await?;
    let space = world.space_with_maps("app", 1).await?;

    plugin.log_out()?;
    token.revoke().await?;
    space.spoil(0).await?;
    world.services[2].readyz_says("the credential plugin").await?;
    plugin.give(json!({"token": RevocableToken::new(&admin, "services").await?.text}))?;
    space.is_right(0).await?;
    world.ready().await?;
    ensure!(!world.logs().contains(&token.text), "a log shows a token");
    Ok(())
}

#[tokio::test]
async fn a_plugin_runs_once_for_a_command_and_once_for_all_services() -> Result<()> {
    let (world, plugin) = (World::installed().await?, Plugin::new()?);
    plugin.give(json!({"token": world.control_plane.token}))?;
    let kubeconfig = world.kubeconfig_with(|_, user| *user = plugin.user())?;
    world.trueup("status").env("KUBECONFIG", &kubeconfig).ok().await?;
    assert_eq!(plugin.runs(), 1);
    let run = world.trueup("run").env("KUBECONFIG", &kubeconfig).env("TRUEUP_NATS_URL", &world.nats.url);
    let _services = Service::start(run, &world.folder)?;
    world.space_with_maps("app", 1).await?;
    assert_eq!(plugin.runs(), 2);
    Ok(())
}

#[tokio::test]
async fn an_oidc_token_that_has_ended_is_refreshed() -> Result<()> {
    let (world, authority) = (World::installed().await?, Authority::new()?);
    world.space("default").await?;
    let fresh = RevocableToken::new(&world.control_plane.kubeconfig, "default").await?.text;
    let discovery = async |headers: HeaderMap| {
        let host = headers.get("host").and_then(|host| host.to_str().ok()).unwrap_or_default();
        Json(json!({"token_endpoint": format!("https://{host}/token")}))
    };
    let routes = axum::Router::new()
        .route("/.well-known/openid-configuration", get(discovery))
        .route("/token", post(async move || Json(json!({"id_token": fresh}))));
    let issuer = Https::start(&authority.issue(Sort::Plain)?, None, routes).await?;
    let config = json!({
        "id-token": format!("e30.{}.e30", URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#)),
        "idp-issuer-url": issuer.url,
        "client-id": "trueup",
        "client-secret": "secret",
        "refresh-token": "refresh",
    });
    let kubeconfig =
        world.kubeconfig_with(|_, user| *user = json!({"auth-provider": {"name": "oidc", "config": config}}))?;
    let status = || world.trueup("status").env("KUBECONFIG", &kubeconfig);
    status().exits(2).await?.says(&["auth-provider", "SSL_CERT_FILE"])?;
    status().env("SSL_CERT_FILE", &authority.certificate).ok().await.map(drop)
}
