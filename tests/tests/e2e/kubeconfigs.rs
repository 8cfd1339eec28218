//! Whatever kubeconfig kubectl takes, trueup takes too, or says why not.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use json_patch::merge;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::{as_map, text};
use trueup_e2e::certificates::{Authority, Sort};
use trueup_e2e::https::pair_of;
use trueup_e2e::{Plugin, Protocol, Proxy, World};

#[tokio::test]
async fn the_forms_that_kubectl_takes_work_and_the_others_name_their_cause() -> Result<()> {
    let (authority, plugin) = (Authority::new()?, Plugin::new()?);
    let world = World::servers_with(false, &format!("--client-ca-file={}", authority.certificate.display())).await?;
    world.trueup("install").ok().await?;
    let token = &world.control_plane.token;
    plugin.give(json!({"token": token}))?;
    let certified = |sort| {
        let pair = authority.issue(sort)?;
        anyhow::Ok(json!({"token": null, "client-certificate": pair.certificate, "client-key": pair.key}))
    };
    let ca = STANDARD.encode(std::fs::read(pair_of(&world.control_plane).certificate)?);
    let wrapped: Vec<_> = ca.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    let token_file = world.folder.write("token", format!("{token}\n"))?;
    let mut missing = plugin.user();
    merge(&mut missing, &json!({"token": "", "exec": {"command": "/nonexistent/log-in"}}));

    let same = || json!({});
    let table = [
        (same(), json!({"token": null, "tokenFile": token_file}), None),
        (same(), json!({"token": "", "exec": plugin.user()["exec"]}), None),
        (same(), certified(Sort::Plain)?, None),
        (same(), certified(Sort::Version1)?, None),
        (json!({"certificate-authority": null, "certificate-authority-data": wrapped.join("\n")}), same(), None),
        (json!({"proxy-url": "", "tls-server-name": ""}), same(), None),
        (same(), certified(Sort::P521)?, Some("P-521")),
        (same(), json!({"token": "two\nlines"}), Some("line break")),
        (same(), missing, Some("/nonexistent/log-in is not installed")),
    ];
    for (cluster_changes, user_changes, cause) in table {
        let kubeconfig = world.kubeconfig_with(|cluster, user| {
            merge(cluster, &cluster_changes);
            merge(user, &user_changes);
        })?;
        let status = world.trueup("status").env("KUBECONFIG", &kubeconfig);
        let context = format!("with {cluster_changes} and {user_changes}");
        match cause {
            Some(cause) => status.exits(2).await.context(context)?.says(&[cause])?,
            None => {
                world.kubectl("get bundles").env("KUBECONFIG", &kubeconfig).ok().await.context(context.clone())?;
                status.ok().await.context(context)?
            }
        };
    }

    let address = format!("127.0.0.1:{}", world.control_plane.api_port);
    let schemeless = world.kubeconfig_with(|cluster, _| cluster["server"] = address.into())?;
    world.trueup("status").env("KUBECONFIG", schemeless).ok().await?;

    let mut config: Value = serde_json::from_slice(&std::fs::read(&world.control_plane.kubeconfig)?)?;
    as_map(&mut config["contexts"][0]["context"]).insert("namespace".into(), "".into());
    let first = world.folder.write("first", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n")?;
    let both = std::env::join_paths([first, world.folder.write("second", config.to_string())?])?;
    world.trueup("grant").env("KUBECONFIG", both).ok().await?;
    let account = world.existing_space("default").get("serviceaccount/trueup").await?;
    assert_eq!(text(&account["metadata"]["namespace"]), "default");
    Ok(())
}

#[tokio::test]
async fn a_proxy_is_used_when_kubectl_would_use_it() -> Result<()> {
    let mut world = World::installed().await?;
    let port = world.control_plane.api_port;
    // That address is not loopback, for which no proxy is used, and yet leads nowhere but to this machine.
    let remote = world.kubeconfig_with(|cluster, _| {
        merge(cluster, &json!({"server": format!("https://0.0.0.0:{port}"), "tls-server-name": "kubernetes"}));
    })?;
    for protocol in [Protocol::Http, Protocol::Socks5] {
        let proxy = Proxy::start_with(port, protocol, Duration::ZERO).await?;
        let named = world.kubeconfig_with(|cluster, _| cluster["proxy-url"] = proxy.url().into())?;
        let table = [
            (&world.control_plane.kubeconfig, "none", false),
            (&remote, "example.test,0.0.0.0", false),
            (&remote, "none", true),
            (&named, "*", true),
        ];
        for (kubeconfig, exceptions, is_used) in table {
            let before = proxy.bytes();
            let status = world.trueup("status").env("KUBECONFIG", kubeconfig);
            status.env("HTTPS_PROXY", proxy.url()).env("NO_PROXY", exceptions).ok().await?;
            assert_eq!(proxy.bytes() > before, is_used, "{} except for {exceptions}", proxy.url());
        }
        proxy.cut();
        world.trueup("status").env("KUBECONFIG", named).exits(2).await?.says(&["through the proxy"])?;
    }

    let proxy = Proxy::start_with(port, Protocol::Http, Duration::ZERO).await?;
    world.add_services_with(&[("KUBECONFIG", &remote.to_string_lossy()), ("HTTPS_PROXY", &proxy.url())])?;
    world.space_with_maps("app", 1).await?.repairs(0).await?;
    ensure!(proxy.bytes() > 0);
    Ok(())
}
