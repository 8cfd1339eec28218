//! Turns the objects that a Bundle lists into declarations, each with one key and one digest.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::bundle::{PRUNE, RECREATE, WAVE};
use crate::kubernetes::kinds;
use crate::kubernetes::object::{Document, Gvk, ObjectKey, annotation, as_map, map_at, text};
use crate::model::live::LAST_APPLIED;
use crate::model::revision::MAX_OBJECTS;
use crate::model::seal::SealingKey;
use crate::model::tracking;

/// What the server sets, and an export from `kubectl get` therefore carries.
const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "managedFields",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
];

const LONGEST_NAME: usize = 253;

const SECRET_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];

/// One object as it should be.
#[derive(Debug, Clone, PartialEq)]
pub struct Declaration {
    pub key: ObjectKey,
    pub version: String,
    /// Normalized and sealed. It has no namespace, since that depends on the scope of its kind.
    pub body: Document,
    pub digest: String,
    pub wave: i64,
    /// Whether trueup may ever delete the object.
    pub deletable: bool,
    pub recreate: bool,
    /// Why it cannot be applied.
    pub flaw: Option<String>,
}

impl Declaration {
    pub fn gvk(&self) -> Gvk {
        self.key.at_version(&self.version)
    }

    fn read(mut object: Value, namespace: &str, sealing: Option<&SealingKey>) -> Result<Self, String> {
        check_identity(&object)?;
        let mut key = ObjectKey::of(&object);
        if key.namespace.is_empty() {
            key.namespace = namespace.into();
        }
        let wave =
            wave_of(&object).ok_or(format!("the annotation {WAVE} must be a whole number in quotes, such as \"1\""));
        let mut flaw = wave.clone().and(check_annotations(&object)).err();
        strip(&mut object);
        if kinds::is_secret(&key) {
            flaw = fold_string_data(&mut object).err().or(flaw);
        }
        if let Some(sealing) = sealing {
            sealing.seal(&key, &mut object);
        }
        let body = Document::new(&object);
        Ok(Self {
            version: Gvk::of(&object).version,
            digest: hex::encode(&Sha256::digest(&body.0)[..16]),
            wave: wave.unwrap_or_default(),
            deletable: is_deletable(&key, &object),
            recreate: annotation(&object, RECREATE) == Some("true"),
            key,
            body,
            flaw,
        })
    }
}

/// All that a Bundle declares.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Content {
    pub declarations: Vec<Declaration>,
    /// Parts that could not be read. Any object may be declared there, so while there is one, nothing is pruned.
    pub flaws: Vec<String>,
}

impl Content {
    pub fn unreadable(why: String) -> Self {
        Self { declarations: Vec::new(), flaws: vec![why] }
    }

    /// Reads the entries of a Bundle in `namespace`.
    pub fn read(entries: &[Document], namespace: &str, sealing: Option<&SealingKey>) -> Self {
        let mut content = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            let entry = entry.parse();
            let unreadable = entry.is_err().then(|| Err("is nested too deeply, or is not JSON".into()));
            for object in entry.into_iter().flat_map(flatten).map(Ok).chain(unreadable) {
                // One entry may be a list of a million.
                if content.declarations.len() + content.flaws.len() == MAX_OBJECTS {
                    return Self::unreadable(format!("it has over {MAX_OBJECTS} objects; split it into several"));
                }
                match object.and_then(|object| Declaration::read(object, namespace, sealing)) {
                    Ok(declaration) => content.declarations.push(declaration),
                    Err(why) => content.flaws.push(format!("resources[{index}] {why}; correct or remove it")),
                }
            }
        }
        content
    }

    /// Takes the namespace out of the keys of cluster-wide objects, and leaves one declaration for each key.
    pub fn scoped(&self, is_cluster_wide: impl Fn(&Gvk) -> bool) -> Self {
        let mut declarations: Vec<Declaration> = Vec::with_capacity(self.declarations.len());
        let mut positions = HashMap::new();
        for mut declaration in self.declarations.iter().cloned() {
            if is_cluster_wide(&declaration.gvk()) {
                declaration.key.namespace.clear();
            }
            let position = *positions.entry(declaration.key.clone()).or_insert(declarations.len());
            match declarations.get_mut(position) {
                None => declarations.push(declaration),
                Some(first) if first.digest == declaration.digest => {}
                Some(first) => first.flaw = Some("it is declared twice, differently; remove one of the two".into()),
            }
        }
        Self { declarations, flaws: self.flaws.clone() }
    }
}

/// The object itself, or the items of a `*List`, which are completed one at a time.
pub fn flatten(mut object: Value) -> Box<dyn Iterator<Item = Value>> {
    let kind = text(&object["kind"]);
    let unnamed = text(&object["metadata"]["name"]).is_empty();
    let is_list = object.get("items").is_some_and(|items| items.is_array() || (items.is_null() && unnamed));
    let Some(item_kind) = kind.strip_suffix("List").filter(|_| is_list) else {
        return Box::new(std::iter::once(object));
    };
    // The API server leaves these out of the items of a typed list. Each item gets a copy, so they must be short.
    let shared: Vec<_> = [("kind", item_kind), ("apiVersion", text(&object["apiVersion"]))]
        .into_iter()
        .filter(|(_, value)| !item_kind.is_empty() && (1..=2 * LONGEST_NAME + 1).contains(&value.len()))
        .map(|(field, value)| (field, Value::from(value)))
        .collect();
    let items = if let Value::Array(items) = object["items"].take() { items } else { Vec::new() };
    Box::new(items.into_iter().flat_map(move |mut item| {
        if let Value::Object(fields) = &mut item {
            for (field, value) in &shared {
                fields.entry(*field).or_insert_with(|| value.clone());
            }
        }
        flatten(item)
    }))
}

/// Says what keeps a value from naming a Kubernetes object.
pub fn check_identity(object: &Value) -> Result<(), String> {
    if !object.is_object() {
        return Err("is not a Kubernetes object, but a list or a plain value".into());
    }
    let metadata = &object["metadata"];
    if metadata["name"].is_null() && metadata["generateName"].is_string() {
        return Err("has a generateName, but trueup needs a metadata.name to find the object again".into());
    }
    let namespace =
        Some(("metadata.namespace", &metadata["namespace"])).filter(|(_, value)| !value.is_null() && *value != "");
    let required =
        [("apiVersion", &object["apiVersion"]), ("kind", &object["kind"]), ("metadata.name", &metadata["name"])];
    for (field, value) in required.into_iter().chain(namespace) {
        let most_steps = if field == "apiVersion" { 2 } else { 1 };
        let is_step =
            |step: &str| !matches!(step, "" | "." | "..") && step.len() <= LONGEST_NAME && !step.contains('%');
        match value {
            Value::Null => return Err(format!("has no {field}")),
            Value::String(name) if name.split('/').all(is_step) && name.split('/').count() <= most_steps => {}
            Value::String(name) => {
                return Err(format!("has {:?} as its {field}, which is not valid", crate::text::line(name, 80)));
            }
            _ => return Err(format!("has a {field} that is not a string (put it in quotes)")),
        }
    }
    Ok(())
}

fn check_annotations(object: &Value) -> Result<(), String> {
    let annotations = &object["metadata"]["annotations"];
    if !annotations.is_null() && !annotations.is_object() {
        return Err("metadata.annotations must be a map".into());
    }
    let is_flag = |value: &Value| value.is_null() || value == "true" || value == "false";
    match [PRUNE, RECREATE].into_iter().find(|name| !is_flag(&annotations[name])) {
        Some(name) => Err(format!("the annotation {name} must be \"true\" or \"false\", in quotes")),
        None => Ok(()),
    }
}

/// An object's wave, unless its annotation is not a number.
pub fn wave_of(object: &Value) -> Option<i64> {
    match &object["metadata"]["annotations"][WAVE] {
        Value::Null => Some(0),
        wave => wave.as_str()?.trim().parse().ok(),
    }
}

pub fn is_deletable(key: &ObjectKey, object: &Value) -> bool {
    match &object["metadata"]["annotations"][PRUNE] {
        Value::Null => !kinds::traits(key).precious,
        wish => wish == "true",
    }
}

/// Removes what is not the declaration's to say.
fn strip(object: &mut Value) {
    as_map(object).remove("status");
    let metadata = map_at(object, &["metadata"]);
    metadata
        .retain(|field, value| field != "namespace" && !SERVER_METADATA.contains(&field.as_str()) && !value.is_null());
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(LAST_APPLIED);
        annotations.remove(tracking::ANNOTATION);
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}

/// Moves `stringData` into `data`, since the server never removes a key that was applied as `stringData`.
///
/// A value that is not valid is left out, so that it goes no further than this.
fn fold_string_data(secret: &mut Value) -> Result<(), String> {
    let fields = as_map(secret);
    let (mut data, mut flaw) = (serde_json::Map::new(), None);
    for (field, encoded) in [("data", true), ("stringData", false)] {
        let entries = match fields.remove(field) {
            Some(Value::Object(entries)) => entries,
            None | Some(Value::Null) => continue,
            Some(_) => {
                flaw = Some(format!("{field} must be a map"));
                continue;
            }
        };
        for (entry, value) in entries {
            let bytes = match value {
                Value::Null => Ok(Vec::new()),
                Value::String(plain) if !encoded => Ok(plain.into_bytes()),
                Value::String(base64) => LENIENT_BASE64
                    .decode(base64.replace(['\r', '\n'], ""))
                    .map_err(|_| "is not base64; encode it, or move it to stringData"),
                _ => Err("is not a string; put it in quotes"),
            };
            match bytes {
                Ok(bytes) => drop(data.insert(entry, STANDARD.encode(bytes).into())),
                Err(why) => flaw = Some(format!("{field}.{entry} {why}")),
            }
        }
    }
    // A misspelt `stringData` keeps its name, for the server to refuse.
    let unknown = fields.iter_mut().filter(|(field, _)| !SECRET_FIELDS.contains(&field.as_str()));
    unknown.for_each(|(_, value)| *value = "withheld".into());
    if !data.is_empty() {
        fields.insert("data".into(), data.into());
    }
    flaw.map_or(Ok(()), Err)
}

/// Go, unlike the standard engine, accepts unused bits in the last character.
const LENIENT_BASE64: base64::engine::GeneralPurpose = base64::engine::GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    base64::engine::GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
