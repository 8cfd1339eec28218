//! What a server may do, and which servers are reached at all. Every address here is on loopback.

use std::net::{IpAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, Redirect};
use axum::routing::get;
use trueup_core::bundle::SourceReason::*;
use trueup_core::source::credentials::Credentials;
use trueup_renderer::Settings;

use super::*;

async fn serve(routes: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

fn has_been_called(listener: &TcpListener) -> bool {
    listener.set_nonblocking(true).unwrap();
    listener.accept().is_ok()
}

#[tokio::test]
async fn each_reference_finds_its_commit_and_a_poll_at_rest_is_one_request() {
    let rig = Rig::new().await;
    let git = |arguments: &[&str]| rig.repository.git(arguments).unwrap();
    let commits = ["untagged", "v1.2.0", "v1.10.0", "v2.0.0"].map(|tag| {
        let commit = rig.repository.push(tag).unwrap();
        if tag != "untagged" {
            git(&["tag", "-a", tag, "-m", tag]);
        }
        commit
    });
    git(&["push", "--quiet", "--tags", "origin", &format!("{}:refs/heads/release/1", commits[1])]);
    let table = [
        (Reference::DefaultBranch, Some(3)),
        (Reference::Branch("release/1".into()), Some(1)),
        (Reference::Branch("1".into()), None),
        (Reference::Tag("v1.2.0".into()), Some(1)),
        (Reference::Semver("^1".into()), Some(2)),
        (Reference::Semver("^3".into()), None),
        (Reference::Commit(commits[0].clone()), Some(0)),
    ];
    let references: Vec<_> = table.iter().map(|(reference, _)| (reference.clone(), None)).collect();
    for expects_change in [true, false] {
        let (before, location) = (rig.server.requests(), public(&rig.repository.url));
        let heads = rig.renderer.poll(PollRequest { location, references: references.clone(), expects_change }).await;
        for (head, (reference, index)) in heads.into_iter().zip(&table) {
            let found = head.map(|head| head.commit.resolved).map_err(|problem| problem.reason);
            assert_eq!(found, index.map(|index| commits[index].clone()).ok_or(NotFound), "{reference}");
        }
        assert!(expects_change || rig.server.requests() == before + 1);
    }
    let missing = rig.poll(public(&rig.repository.url), Reference::Commit("1".repeat(40)), None).await;
    assert_eq!(missing.unwrap_err().reason, NotFound);
}

#[tokio::test]
async fn an_announced_push_takes_two_requests_and_may_be_forced_or_merge_old_history() {
    let rig = Rig::new().await;
    let git = |arguments: &[&str]| rig.repository.git(arguments).unwrap();
    let [oldest, ..] = ["One", "Two", "Three"].map(|subject| rig.repository.push(subject).unwrap());
    rig.head(None).await;
    let is_followed = async |commit: String| {
        let references = vec![(Reference::DefaultBranch, None)];
        let request = PollRequest { location: public(&rig.repository.url), references, expects_change: true };
        assert_eq!(rig.renderer.poll(request).await.remove(0).unwrap().commit.resolved, commit);
    };
    let before = rig.server.requests();
    is_followed(rig.repository.push("Four").unwrap()).await;
    assert_eq!(rig.server.requests(), before + 2);

    let side = git(&["commit-tree", "HEAD^{tree}", "-p", &oldest, "-m", "Side"]);
    git(&["merge", "--quiet", "-m", "Merge", &side]);
    is_followed(rig.repository.push("Five").unwrap()).await;
    git(&["reset", "--hard", &oldest]);
    is_followed(rig.repository.push("Forced").unwrap()).await;
}

#[tokio::test]
async fn many_fetches_are_merged_while_rendering_goes_on() {
    let rig = Rig::new().await;
    for number in 0..60 {
        rig.write(&[("a.yaml", &map(&format!("a{number}"))), ("b.yaml", &map("b"))]);
        assert_eq!(names(&rig.render(json!({})).await), [format!("a{number}"), "b".into()]);
    }
}

#[tokio::test]
async fn each_bad_server_gives_its_reason_while_a_good_one_is_followed() {
    let rig = Rig::new().await;
    let commit = rig.repository.push("First").unwrap();
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let away = format!("http://{}/deploy.git/info/refs?service=git-upload-pack", elsewhere.local_addr().unwrap());
    let moved = async |uri: Uri| Redirect::permanent(&uri.to_string().replace("/moved/", "/deploy.git/"));
    let routes = (rig.server.routes())
        .route("/html/{*rest}", get(Html("<html>\n<title>hunter2</title>\n</html>")))
        .route("/down/{*rest}", get((StatusCode::BAD_GATEWAY, "hunter2")))
        .route("/forbidden/{*rest}", get((StatusCode::FORBIDDEN, "hunter2")))
        .route("/login/{*rest}", get(Redirect::to("/login?next=hunter2")))
        .route("/away/{*rest}", get(Redirect::temporary(&away)))
        .route("/moved/{*rest}", get(moved))
        .route("/slow/{*rest}", get(std::future::pending::<()>));
    let url = serve(routes).await;
    let closed = format!("http://127.0.0.1:{}/a", trueup_sandbox::free_port().unwrap());
    let poll = async |url: String| {
        let credentials = Credentials { authorization: Some("Bearer hunter2".into()), ..Default::default() };
        rig.poll(Location { credentials, ..public(&url) }, Reference::DefaultBranch, None).await
    };
    let others = async {
        assert_eq!(poll(format!("{url}/moved")).await.unwrap().commit.resolved, commit);
        let table = [
            ("html", NotFound),
            ("down", Unreachable),
            ("forbidden", Unauthorized),
            ("login", NotFound),
            ("away", NotFound),
            ("gone", NotFound),
        ];
        for (url, reason) in
            table.map(|(path, reason)| (format!("{url}/{path}"), reason)).into_iter().chain([(closed, Unreachable)])
        {
            let problem = poll(url.clone()).await.unwrap_err();
            assert!(problem.reason == reason && !problem.message.contains("hunter2"), "{url}: {problem}");
        }
    };
    let mut slow = std::pin::pin!(poll(format!("{url}/slow")));
    tokio::select! {
        biased;
        _ = &mut slow => panic!("a slow server has held up the others"),
        () = others => {}
    }
    assert_eq!(slow.await.unwrap_err().reason, Unreachable);
    assert!(!has_been_called(&elsewhere), "a redirect to another server has been followed");
}

#[tokio::test]
async fn a_denied_address_is_never_connected_to_whatever_its_name_resolves_to_later() {
    let denied = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = denied.local_addr().unwrap().port();
    let allowed = tokio::net::TcpListener::bind(("127.0.0.2", port)).await.unwrap();
    // The system resolves this name to the denied address, so git must not resolve it again.
    let answers = Arc::new(AtomicUsize::new(0));
    let last_octet = answers.clone();
    let resolver = move |_: &str| Ok(vec![IpAddr::from([127, 0, 0, last_octet.load(Ordering::Relaxed) as u8])]);
    let settings = Settings { denied_networks: vec!["127.0.0.1/32".parse().unwrap()], ..Default::default() };
    let rig = Rig::with(Renderer::with_resolver(settings, Arc::new(resolver)).unwrap()).await;
    tokio::spawn(axum::serve(allowed, rig.server.routes()).into_future());
    rig.write(&[("kustomization.yaml", &format!("resources: ['http://127.0.0.1:{port}/deploy.git//a']"))]);
    let commit = rig.repository.push("First").unwrap();
    let key = Credentials { identity: Some("a".into()), known_hosts: Some("a".into()), ..Default::default() };
    let location = |url: &str| Location { credentials: key.clone(), ..public(&url.replace("PORT", &port.to_string())) };
    let named = location("http://localhost:PORT/deploy.git");

    answers.store(2, Ordering::Relaxed);
    assert!(rig.poll(named.clone(), Reference::DefaultBranch, None).await.is_ok());
    let with_base = rig.renderer.render(RenderRequest { location: named, ..rig.request(&commit, json!({})) }).await;
    assert!(objects(&with_base).unwrap_err().message.contains("refuses to connect to 127.0.0.1"));
    answers.store(1, Ordering::Relaxed);
    for url in [
        "http://localhost:PORT/deploy.git",
        "ssh://localhost:PORT/a",
        "http://2130706433:PORT/a",
        "http://[::ffff:127.0.0.1]:PORT/a",
    ] {
        let problem = rig.poll(location(url), Reference::DefaultBranch, None).await.unwrap_err();
        assert!(problem.reason == Unauthorized && problem.message.contains("refuses to connect"), "{url}: {problem}");
    }
    assert!(!has_been_called(&denied));
}

#[tokio::test]
async fn a_credential_goes_only_to_remote_bases_on_its_own_host() {
    let rig = Rig::new().await;
    let base = rig.server.repository("base").unwrap();
    base.write("kustomization.yaml", "configMapGenerator: [{name: a}]").unwrap();
    base.push("Base").unwrap();
    let wanting = |wants_token: bool| {
        let check = move |request: axum::extract::Request, next: axum::middleware::Next| async move {
            let is_right = request.headers().contains_key("authorization") == wants_token;
            if is_right { Ok(next.run(request).await) } else { Err(StatusCode::FORBIDDEN) }
        };
        serve(rig.server.routes().layer(axum::middleware::from_fn(check)))
    };
    let (own, other) = (wanting(true).await, wanting(false).await);
    for host in [&own, &other] {
        rig.write(&[("kustomization.yaml", &format!("resources: ['{host}/base.git']"))]);
        let credentials = Credentials { authorization: Some("Bearer token".into()), ..Default::default() };
        let location = Location { credentials, ..public(&format!("{own}/deploy.git")) };
        let request = RenderRequest { location, ..rig.request(&rig.repository.push("Use").unwrap(), json!({})) };
        assert_eq!(objects(&rig.renderer.render(request).await).unwrap().len(), 1);
    }
}
