//! The ways to get onto the bus.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};
use trueup_core::kubernetes::object::items;
use trueup_e2e::certificates::{Authority, Sort};
use trueup_e2e::chart::NAMESPACE;
use trueup_e2e::{PATIENCE, Run, Service, World, binary, eventually, project};
use trueup_proto::subject;
use trueup_runtime::Readiness;
use trueup_runtime::bus::{Bus, Settings};
use trueup_sandbox::{Folder, Server, free_port, tool};

/// Starts nats-server by way of `wrapper`, and returns it with its URL.
fn nats(folder: &Folder, wrapper: &str, config: &str) -> Result<(Server, String)> {
    let port = free_port()?;
    let config = folder.write(&format!("{port}.conf"), format!("listen: 127.0.0.1:{port}\n{config}\n"))?;
    let command = format!("{wrapper} {} --config {}", tool("nats-server")?.display(), config.display());
    let server = Server::start(Run::new("env", &config, &command).command, config.with_extension("log"))?;
    Ok((server, format!("nats://127.0.0.1:{port}")))
}

fn differ(folder: &Folder, url: &str, flags: &[(&str, &Path)]) -> Result<Service> {
    let flags: Vec<_> = flags.iter().map(|(name, file)| format!("--nats-{name} {}", file.display())).collect();
    let run = Run::new(binary("trueup-differ")?, Path::new("/nonexistent"), &flags.join(" "));
    Service::start(run.env("TRUEUP_NATS_URL", url), folder)
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> Result<String> {
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes())?)))
}

#[tokio::test]
async fn a_service_logs_in_with_a_creds_file() -> Result<()> {
    let folder = Folder::new()?;
    let (operator, account, user) = (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_user());
    let limits = json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "wildcards": true});
    let config = format!(
        "operator: {:?}\nresolver: MEMORY\nresolver_preload {{ {}: {:?} }}",
        jwt(&operator, &operator, json!({"type": "operator", "version": 2}))?,
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "version": 2, "limits": limits}))?,
    );
    let (server, url) = nats(&folder, "", &config)?;
    let token = jwt(&account, &user, json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1}))?;
    let block = |name: &str, text: &str| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let creds = folder.write("creds", block("NATS USER JWT", &token) + &block("USER NKEY SEED", &user.seed()?))?;
    differ(&folder, &url, &[("creds", &creds)])?.ready().await.with_context(|| server.log())?;
    differ(&folder, &url, &[])?.readyz_says("authorization violation").await
}

#[tokio::test]
async fn a_service_presents_a_certificate_and_the_charts_nats_loads_a_renewed_one() -> Result<()> {
    let (folder, old, new) = (Folder::new()?, Authority::new()?, Authority::new()?);
    let install = |authority: &Authority| {
        let pair = authority.issue(Sort::Plain)?;
        for (file, name) in [(&pair.key, "tls.key"), (&pair.certificate, "tls.crt"), (&authority.certificate, "ca.crt")]
        {
            std::fs::copy(file, folder.path().join(name))?;
        }
        anyhow::Ok(pair)
    };
    let client = install(&old)?;
    let place = folder.path().display();
    let files = format!(r#"cert_file: "{place}/tls.crt", key_file: "{place}/tls.key", ca_file: "{place}/ca.crt""#);
    let wrapper = format!("sh {} {place}", project("deploy/helm/trueup/files/reloading.sh"));
    let (_server, url) = nats(&folder, &wrapper, &format!("tls {{ {files}, verify: true }}"))?;
    let flags = [("ca", &*old.certificate), ("cert", &client.certificate), ("key", &client.key)];
    differ(&folder, &url, &flags)?.ready().await?;
    differ(&folder, &url, &flags[..1])?.readyz_says("cannot connect to NATS").await?;

    let client = install(&new)?;
    differ(&folder, &url, &[("ca", &new.certificate), ("cert", &client.certificate), ("key", &client.key)])?
        .ready()
        .await
}

#[tokio::test]
async fn the_fetchers_talk_only_among_themselves() -> Result<()> {
    let folder = Folder::new()?;
    let users = std::fs::read_to_string(project("deploy/helm/trueup/files/users.conf"))?;
    // Each password is then the name of its variable.
    let (server, url) = nats(&folder, "", &users.replace('$', ""))?;
    let connect = async |user: &str| {
        let settings = Settings {
            nats_url: Some(url.clone()),
            nats_user: Some(user.into()),
            nats_password: Some(format!("{}_PASSWORD", user.to_uppercase())),
            ..Default::default()
        };
        let bus = Bus::connect(user, &settings, &Readiness::default()).await?;
        tokio::time::timeout(PATIENCE, bus.connected()).await?;
        anyhow::Ok(bus)
    };
    let is_refused = async |action: &str, user: &str, subject: &str| {
        let violation = format!("{action} Violation - User {user:?}, Subject {subject:?}");
        eventually(async || server.log().contains(&violation).then_some(()).context(violation.clone())).await
    };

    let fetcher = connect("fetcher").await?;
    let own = [subject::HOOK.to_owned(), subject::presence("fetcher")];
    for subject in &own {
        let mut messages = fetcher.subscribe(subject).await?;
        fetcher.publish(subject, Default::default()).await?;
        ensure!(tokio::time::timeout(PATIENCE, messages.next()).await?.is_some(), "{subject}");
    }
    for subject in ["trueup.state.0", "trueup.command.bulk", "trueup.presence.watcher", "trueup.inbox.differ.a"] {
        let _messages = fetcher.subscribe(subject).await?;
        fetcher.publish(subject, Default::default()).await?;
        is_refused("Subscription", "fetcher", subject).await?;
        is_refused("Publish", "fetcher", subject).await?;
    }
    for user in ["watcher", "differ", "applier", "gateway"] {
        let bus = connect(user).await?;
        for subject in &own {
            bus.publish(subject, Default::default()).await?;
            is_refused("Publish", user, subject).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_chart_takes_punctuation_in_passwords_and_suits_other_platforms() -> Result<()> {
    let mut world = World::bare().await?;
    let system = world.existing_space(NAMESPACE);
    system.kubectl(&format!("create namespace {NAMESPACE}")).ok().await?;
    let store = async |differ: &str| {
        let passwords = json!({"watcher": r#"1, "b" \n #{c}"#, "differ": differ, "applier": "$APPLIER_PASSWORD;"});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": passwords});
        system.kubectl("apply -f -").objects(&[secret]).ok().await
    };
    store("it's").await?;
    let refusal = world.install_chart("--set nats.passwordsSecret=own").await.err().context("it is taken")?;
    ensure!(refusal.to_string().contains("holds an apostrophe"), "{refusal}");
    store("true").await?;
    world.install_chart("--set nats.passwordsSecret=own,runAsUser=auto").await?;
    world.run_chart(None).await?;
    world.space_with_maps("app", 1).await?;
    system.kubectl("get deployments,statefulsets -o json").ok().await?.hides(&["runAsUser", "runAsGroup"])?;

    let flags = "nats.externalUrl=nats://elsewhere:4222,nats.credsSecret=creds,nats.clientCertSecret=nats-{service}";
    world.install_chart(&format!("--set '{flags}'")).await?;
    let pod = system.get("deployment/trueup-differ").await?["spec"]["template"]["spec"].take();
    let secrets: Vec<_> = items(&pod["volumes"]).iter().map(|volume| &volume["secret"]["secretName"]).collect();
    assert_eq!(secrets, ["creds", "nats-differ"]);
    let environment = world.environment_of("deployment/trueup-differ").await?;
    let has = |name: &str| environment.iter().any(|(known, _)| known == name);
    ensure!(has("TRUEUP_NATS_CREDS") && has("TRUEUP_NATS_KEY") && !has("TRUEUP_NATS_PASSWORD"));
    ensure!(environment.contains(&("TRUEUP_ADMIN_ADDR".into(), "[::]:8080".into())));
    Ok(())
}
