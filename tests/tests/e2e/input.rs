//! Input is read as kubectl reads it, with kubectl as the judge.

use anyhow::Result;
use serde_json::Value;
use trueup_core::kubernetes::object::{as_map, items};
use trueup_e2e::{Space, World, project};
use trueup_sandbox::Folder;

use crate::command_line::offline;

/// What a namespace holds, without what is different in each.
async fn stored(space: &Space) -> Result<Vec<Value>> {
    let listed = space.kubectl("get configmaps,deployments,pipelines -o json").ok().await?.json()?;
    let essence = |object: &Value| {
        let mut object = object.clone();
        as_map(&mut object["metadata"]).retain(|field, _| field == "name" || field == "labels");
        object
    };
    Ok(items(&listed["items"]).iter().map(essence).collect())
}

#[tokio::test]
async fn whatever_kubectl_accepts_is_stored_as_kubectl_stores_it() -> Result<()> {
    let world = World::start().await?;
    let (ours, theirs, folder) = (world.space("ours").await?, world.space("theirs").await?, Folder::new()?);
    world.kubectl(&format!("apply -f {}", project("examples/no-status/crd.yaml"))).ok().await?;
    world.kubectl("wait crd/pipelines.demo.trueup.dev --for=condition=Established").ok().await?;
    let map = |name: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  text: |\n    crème\n    brûlée\n")
    };
    let wide = |text: String, unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let json = |name: &str| {
        format!(
            r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"{name}"}},"data":{{"a":"\ud83d\ude00\/"}}}}"#
        )
    };
    std::fs::create_dir(folder.path().join("below"))?;
    let files = [
        ("scalars.yaml", std::fs::read(project("tests/fixtures/scalars.yaml"))?),
        ("crlf.yml", map("crlf").replace('\n', "\r\n").into()),
        ("bom.yaml", format!("\u{feff}{}", map("bom")).into()),
        ("little.yaml", wide(map("little"), u16::to_le_bytes)),
        ("below/big.yaml", wide(map("big"), u16::to_be_bytes)),
        ("unended.yaml", map("unended").trim_end().into()),
        ("stream.json", format!("{}\n\t{}", json("one"), json("two")).into()),
        ("list.json", format!(r#"{{"apiVersion":"v1","kind":"List","items":[{}]}}"#, json("listed")).into()),
        ("notes.txt", "not a manifest".into()),
    ];
    files.iter().try_for_each(|(name, content)| folder.write(name, content).map(drop))?;
    theirs.kubectl(&format!("apply --server-side -R -f {}", folder.path().display())).ok().await?;
    std::fs::rename(folder.path().join("crlf.yml"), folder.path().join("CRLF.YML"))?;
    ours.trueup(&format!("apply all -f {}", folder.path().display())).ok().await?;
    let expected = stored(&theirs).await?;
    assert_eq!(expected.len(), 10);
    assert_eq!(stored(&ours).await?, expected);

    let export =
        theirs.kubectl("get configmaps,deployments,pipelines -o yaml --show-managed-fields").ok().await?.stdout;
    let copy = world.space("copy").await?;
    copy.trueup("apply all -f -").stdin(export.replace("namespace: theirs", "namespace: copy")).ok().await?;
    assert_eq!(stored(&copy).await?, expected);
    ours.quiet("all").await?;
    copy.quiet("all").await
}

#[tokio::test]
async fn bad_input_is_refused_with_its_line_and_cause() -> Result<()> {
    let good = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n";
    let bomb: String =
        (1..30).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{}, ", level - 1).repeat(9))).collect();
    let many: String = (0..100_001)
        .map(|number| format!(r#"{{"apiVersion":"v1","kind":"A","metadata":{{"name":"a{number}"}}}}"#))
        .collect();
    let table: [(Vec<u8>, &[&str]); 13] = [
        (format!("{good}a: b\nc: d: e\n").into(), &["input:6", "not valid YAML"]),
        (format!("{good}just: values\n").into(), &["input:5", "has no apiVersion"]),
        (format!("{good}some prose").into(), &["input:5", "not a Kubernetes object"]),
        (
            format!("{good}apiVersion: v1\nkind: Pod\nmetadata: {{generateName: a-}}").into(),
            &["input:5", "generateName"],
        ),
        (format!("{good}apiVersion: v1\nkind: Pod\nmetadata: {{name: 12}}").into(), &["metadata.name", "quotes"]),
        (format!("{good}name: {{{{ .Values.name }}}}").into(), &["input:5", "template"]),
        ("{apiVersion: v1, kind: List, items: [{kind: A}]}".into(), &["item 1 of this list"]),
        ([good.as_bytes(), b"a: caf\xe9"].concat(), &["input:5", "UTF-8"]),
        (format!("{good}\0{good}").into(), &["input:5", "UTF-8"]),
        (format!("l0: &l0 x\n{bomb}").into(), &["aliases expand"]),
        ("[".repeat(1_000_000).into(), &["input:1"]),
        (format!("{}1{}", r#"{"a":"#.repeat(5000), "}".repeat(5000)).into(), &["nested more than 100 deep"]),
        (many.into(), &["at most 100000 objects"]),
    ];
    for (input, texts) in table {
        offline("apply app -f -")?.stdin(input).exits(2).await?.says(texts)?;
    }
    offline("apply app -f /nonexistent.yaml")?.exits(2).await?.says(&["cannot read /nonexistent.yaml"]).map(drop)
}
