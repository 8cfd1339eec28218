//! Files that the real sops has encrypted with age.

use anyhow::{Result, ensure};
use serde_json::json;
use trueup_e2e::sources::{Following, Workbench, source};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\nstringData:\n  password: first-canary\n";
const KUSTOMIZATION: &str = "
namePrefix: app-
generatorOptions: {disableNameSuffixHash: true}
resources: [../plain/login.yaml]
secretGenerator: [{name: generated, envs: [db.env], files: [tls.key, config.json]}]
";

#[tokio::test]
async fn files_are_decrypted_before_they_are_built_and_a_wrong_key_or_a_change_is_named() -> Result<()> {
    let following = Following::start().await?;
    let (space, repository) = (following.world.space("shop").await?, following.git.repository("secrets")?);
    let bench = Workbench::new()?;
    let ((key, recipient), (stranger, _)) = (bench.age_key("own").await?, bench.age_key("other").await?);
    let login = bench.encrypt(&recipient, "login.yaml", SECRET, "--encrypted-regex ^stringData$").await?;
    repository.write("plain/login.yaml", format!("\u{feff}{}", login.replace('\n', "\r\n")))?;
    for (name, plain) in
        [("db.env", "URL=env-canary\n"), ("tls.key", "key-canary"), ("config.json", r#"{"a": "json-canary"}"#)]
    {
        repository.write(&format!("built/{name}"), bench.encrypt(&recipient, name, plain, "").await?)?;
    }
    repository.write("built/kustomization.yaml", KUSTOMIZATION)?;
    let commit = repository.push("First")?;
    let mut shown = String::new();
    let mut says = async |words: &str| {
        for bundle in ["plain", "built"] {
            space.source_says(bundle, "RenderFailed", words).await?;
            shown += &space.get(&format!("bundle/{bundle}")).await?.to_string();
        }
        anyhow::Ok(())
    };
    for path in ["plain", "built"] {
        space.follow(path, json!({"source": source(&repository.url, path)})).await?;
    }
    says("name a Secret with its age key in `decrypt`").await?;
    space.put_secret("keys", json!({"keys.txt": key})).await?;
    for path in ["plain", "built"] {
        space.trueup(&format!("apply {path} --git {} --decrypt keys --wait=none", repository.url)).ok().await?;
    }
    says("ends in .agekey").await?;
    space.put_secret("keys", json!({"a.agekey": stranger})).await?;
    says("is not encrypted for any key").await?;
    space.put_secret("keys", json!({"a.agekey": stranger, "b.agekey": key.replace('\n', "\r\n")})).await?;
    space.is_at("built", &commit).await?;
    let table = [
        ("login", "password", "first-canary"),
        ("app-login", "password", "first-canary"),
        ("app-generated", "URL", "env-canary"),
        ("app-generated", "tls.key", "key-canary"),
    ];
    for (name, key, value) in table {
        space.secret_has(name, key, value).await?;
    }

    let at = login.find(",data:").unwrap_or_default() + 6;
    let flipped = format!("{}{}{}", &login[..at], if &login[at..=at] == "A" { "B" } else { "A" }, &login[at + 1..]);
    for changed in [flipped, login.replace("name: login", "name: stolen")] {
        repository.write("plain/login.yaml", changed)?;
        let commit = following.push(&repository, "Change").await?;
        says(&format!("{}: plain/login.yaml has been changed since it was encrypted", &commit[..12])).await?;
    }
    space.secret_has("login", "password", "first-canary").await?;
    let everything = [shown, space.kubectl("get events -o json").ok().await?.stdout, following.world.logs()].concat();
    ensure!(!everything.contains("canary") && !everything.contains("AGE-SECRET"), "a secret is shown");
    Ok(())
}
