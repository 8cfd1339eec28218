//! Signatures by the real ssh-keygen, gpg and cosign.

use anyhow::Result;
use serde_json::json;
use trueup_e2e::sources::{Following, Registry, Workbench, map};

use crate::artifacts::push;

#[tokio::test]
async fn only_a_commit_or_a_tag_that_a_trusted_key_has_signed_is_rendered() -> Result<()> {
    let following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("signed")?);
    let bench = Workbench::new()?;
    let git = async |line: &str| {
        let user = "-c user.name=Tester -c user.email=tester@example.com";
        bench.run(&format!("git -C {} {user} {line}", repository.checkout.display())).await
    };
    let mut signers = Vec::new();
    for name in ["own", "other"] {
        bench.run(&format!("ssh-keygen -q -t ed25519 -N '' -f {name}")).await?;
        signers.push(format!("-c gpg.format=ssh -c user.signingkey={}", bench.path(name).display()));
        bench.run(&format!("gpg --batch --passphrase '' --quick-generate-key {name}@example.com ed25519 sign")).await?;
        signers.push(format!("-c user.signingkey=<{name}@example.com>"));
    }
    let pgp = bench.run("gpg --export --armor <own@example.com>").await?;
    space
        .put_secret("keys", json!({"allowed_signers": format!("tester {}", bench.read("own.pub")?), "own.asc": pgp}))
        .await?;
    let apply =
        |flags: &str| space.trueup(&format!("apply app --git {} --verify keys --interval 1h {flags}", repository.url));
    let expect = async |flags: &str, is_trusted: bool, value: &str| {
        git("push --force --tags origin HEAD").await?;
        match is_trusted {
            true => drop(apply(flags).ok().await?),
            false => drop(apply(flags).exits(1).await?.says(&["Unverified"])?),
        }
        space.has("configmap/a", "/data/value", value).await
    };
    let commit = async |signer: &str, value: &str| {
        repository.write("a.yaml", map("a", value))?;
        git("add --all").await?;
        git(&format!("{signer} commit -m Change {}", if signer.is_empty() { "" } else { "-S" })).await
    };

    let checks = async {
        for (number, signer) in signers.iter().map(String::as_str).chain([""]).enumerate() {
            commit(signer, &number.to_string()).await?;
            expect("", number < 2, &number.min(1).to_string()).await?;
        }
        git("tag light").await?;
        expect("--tag light", false, "1").await?;
        for (number, signer) in signers.iter().enumerate() {
            commit("", &format!("v{number}")).await?;
            git(&format!("{signer} tag -s -m Release v{number}.0.0")).await?;
            expect("--semver '*'", number < 2, &format!("v{}", number.min(1))).await?;
        }
        // An old release is passed off as the newest.
        git("update-ref refs/tags/v9.0.0 refs/tags/v0.0.0").await?;
        expect("--semver '*'", false, "v1").await?;
        // Whoever can publish that chart would decide what a signed commit deploys.
        let dependency = "{name: db, version: ^1, repository: 'http://127.0.0.1:1'}";
        repository.write(
            "Chart.yaml",
            format!("{{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{dependency}]}}"),
        )?;
        commit(&signers[0], "chart").await?;
        expect("--branch main", false, "v1").await
    };
    let checked = checks.await;
    bench.run("gpgconf --kill gpg-agent").await?;
    checked
}

#[tokio::test]
async fn only_an_artifact_that_cosign_has_signed_with_a_trusted_key_is_rendered() -> Result<()> {
    let following = Following::start().await?;
    let (space, bench, registry) = (following.world.space("shop").await?, Workbench::new()?, Registry::start().await?);
    for name in ["own", "other"] {
        bench.run(&format!("cosign generate-key-pair --output-key-prefix {name}")).await?;
    }
    space.put_secret("keys", json!({"cosign.pub": bench.read("own.pub")?})).await?;
    let name = format!("{}/app", registry.address);
    let apply = || space.trueup(&format!("apply app --oci oci://{name} --path prod --verify keys --interval 1h"));
    let offline = "-y --tlog-upload=false --use-signing-config=false";
    let mut signed = Vec::new();
    for layout in ["--new-bundle-format=false", "--new-bundle-format=true"] {
        let digest = push(&bench, &format!("oci://{name}:latest"), layout).await?;
        apply().exits(1).await?.says(&["Unverified", "is not signed; sign it"])?;
        bench.run(&format!("cosign sign {offline} {layout} --key other.key {name}@{digest}")).await?;
        apply().exits(1).await?.says(&["Unverified", "not signed by any key"])?;
        bench.run(&format!("cosign sign {offline} {layout} --key own.key {name}@{digest}")).await?;
        apply().ok().await?;
        space.has("configmap/a", "/data/value", layout).await?;
        signed.push(digest.replace(':', "-"));
    }

    // Neither the signatures of other artifacts count, nor an attestation.
    let digest = push(&bench, &format!("oci://{name}:latest"), "forged").await?;
    let tag = digest.replace(':', "-");
    bench.run(&format!("oras tag --plain-http {name}:{}.sig {tag}.sig", signed[0])).await?;
    bench.run(&format!("oras tag --plain-http {name}:{} {tag}", signed[1])).await?;
    bench.write(&[("finding.json", "{}")])?;
    bench.run(&format!("cosign attest {offline} --key own.key --predicate finding.json {name}@{digest}")).await?;
    apply().exits(1).await?.says(&["Unverified", "not signed by any key"])?;
    space.has("bundle/app", "/spec/packed/revision", 2).await
}
