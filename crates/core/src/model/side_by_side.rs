//! An object as it is declared, beside the live one, field by field.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::live::Live;
use crate::bundle::ObjectStatus;
use crate::diff::Path;
use crate::kubernetes::object::{items, text};

pub const MOST_ROWS: usize = 3000;
const LONGEST_VALUE: usize = 4000;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    /// It differs, and is not being repaired.
    Drifted,
    /// It is left to another controller.
    Yielded,
    /// It is not declared, and was added by hand.
    Added,
}

/// A field, or an item of a list. A map or a list is followed by the rows of its parts.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Row {
    pub path: String,
    pub depth: usize,
    pub name: String,
    /// Empty for a map or a list.
    pub declared: Option<String>,
    pub live: Option<String>,
    pub mark: Option<Mark>,
    /// Who has set it last, for a field that is marked or not declared.
    pub manager: Option<String>,
}

/// Values that merely differ are not marked: the server may store `0.5` as `500m`. Only the services know what has drifted.
pub fn rows(declared: Option<&Value>, live: Option<&Live>, status: Option<&ObjectStatus>) -> Vec<Row> {
    let lists = status
        .into_iter()
        .flat_map(|it| [(&it.drifted, Mark::Drifted), (&it.yielded, Mark::Yielded), (&it.added, Mark::Added)]);
    let paths = lists.flat_map(|(paths, mark)| paths.iter().map(move |path| (Path::parse(path), mark)));
    let sides = [declared, live.map(|live| &live.object)];
    let places = |(path, mark): (Path, Mark)| sides.map(|side| Some((path.get(side?)?, mark)));
    let mut walk = Walk { live, marked: paths.flat_map(places).flatten().collect(), rows: Vec::new() };
    walk.parts(&Path::default(), sides, None);
    walk.rows
}

type Sides<'a> = [Option<&'a Value>; 2];

struct Walk<'a> {
    live: Option<&'a Live>,
    marked: Vec<(&'a Value, Mark)>,
    rows: Vec<Row>,
}

impl<'a> Walk<'a> {
    fn parts(&mut self, path: &Path, sides: Sides<'a>, inherited: Option<Mark>) {
        for (step, sides) in steps(sides) {
            if self.rows.len() == MOST_ROWS {
                return;
            }
            let path = path.child(&step);
            let is_here = |(place, _): &&(&Value, Mark)| sides.iter().flatten().any(|side| std::ptr::eq(*side, *place));
            let own = self.marked.iter().find(is_here).map(|(_, mark)| *mark);
            let [declared, live] = sides.map(|side| side.map(shown));
            let asks_who = own.is_some() || (declared.is_none() && live.as_ref().is_some_and(|live| !live.is_empty()));
            let manager = self.live.filter(|_| asks_who).and_then(|live| live.owners.last_writer(&live.object, &path));
            let depth = path.steps().len() - 1;
            let mark = own.or(inherited);
            let manager = manager.map(Into::into);
            self.rows.push(Row { path: path.to_string(), depth, name: step, declared, live, mark, manager });
            self.parts(&path, sides, mark);
        }
    }
}

fn shown(value: &Value) -> String {
    let whole = match value {
        Value::Object(fields) if !fields.is_empty() => return String::new(),
        Value::Array(items) if !items.is_empty() => return String::new(),
        Value::String(text) if !text.is_empty() => text.clone(),
        other => other.to_string(),
    };
    match whole.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &whole[..end]),
        None => whole,
    }
}

/// The parts of two values, paired. Items that all have a name, or a type, of their own are paired by that.
fn steps(sides: Sides<'_>) -> Vec<(String, Sides<'_>)> {
    let names: BTreeSet<&String> =
        sides.iter().filter_map(|side| side.as_ref()?.as_object()).flat_map(|it| it.keys()).collect();
    if !names.is_empty() {
        return names.into_iter().map(|name| (name.clone(), sides.map(|side| side?.get(name)))).collect();
    }
    let lists = sides.map(|side| side.map_or(&[][..], items));
    let is_key = |key: &&str| {
        let distinct =
            |list: &[Value]| list.iter().filter_map(|item| item[key].as_str()).collect::<BTreeSet<_>>().len();
        lists.iter().all(|list| list.len() <= MOST_ROWS && distinct(list) == list.len())
    };
    let Some(key) = ["name", "type"].into_iter().find(is_key) else {
        let longest = lists[0].len().max(lists[1].len()).min(MOST_ROWS);
        return (0..longest).map(|index| (index.to_string(), lists.map(|list| list.get(index)))).collect();
    };
    let mut seen = BTreeSet::new();
    let names = lists.into_iter().flatten().map(|item| text(&item[key])).filter(|name| seen.insert(*name));
    names.map(|name| (format!("{key}={name}"), lists.map(|list| list.iter().find(|item| item[key] == name)))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn items_are_paired_by_name_and_only_what_the_status_names_is_marked_with_its_author() {
        let declared = json!({"spec": {"cpu": 0.5, "env": [{"name": "A", "value": "1"}, {"name": "GONE"}]}});
        let fields =
            json!({"f:spec": {"f:env": {r#"k:{"name":"NEW"}"#: {".": {}}, r#"k:{"name":"A"}"#: {"f:value": {}}}}});
        let live = Live::new(json!({
            "metadata": {"managedFields": [{"manager": "kubectl-edit", "operation": "Update", "fieldsV1": fields}]},
            "spec": {"cpu": "500m", "env": [{"name": "NEW"}, {"name": "A", "value": "2"}]},
        }));
        let drifted = ["/spec/env/name=A/value", "/spec/env/name=GONE"];
        let status =
            json!({"kind": "A", "name": "a", "sync": "Drifted", "drifted": drifted, "added": ["/spec/env/name=NEW"]});
        let rows = rows(Some(&declared), Some(&live), Some(&serde_json::from_value(status).unwrap()));
        let table = [
            ("/spec/cpu", Some("0.5"), Some("500m"), None, None),
            ("/spec/env/name=A/value", Some("1"), Some("2"), Some(Mark::Drifted), Some("kubectl-edit")),
            ("/spec/env/name=GONE/name", Some("GONE"), None, Some(Mark::Drifted), None),
            ("/spec/env/name=NEW", None, Some(""), Some(Mark::Added), Some("kubectl-edit")),
        ];
        for (path, declared, live, mark, manager) in table {
            let row = rows.iter().find(|row| row.path == path).unwrap();
            assert_eq!(
                (row.declared.as_deref(), row.live.as_deref(), row.mark, row.manager.as_deref()),
                (declared, live, mark, manager)
            );
        }
    }
}
