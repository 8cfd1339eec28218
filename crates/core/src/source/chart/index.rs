//! Finds a chart in the `index.yaml` of a Helm repository.
//!
//! An index may have 100 MB, which as a tree would take a gigabyte. So only one entry is parsed at a time.

use std::io::{BufRead, Read};

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::dependencies::scalar;
use crate::kubernetes::object::text;
use crate::manifest::first_document;
use crate::source::Problem;
use crate::source::oci::is_digest;
use crate::source::range::Range;

/// Of a line, and of what is kept of one entry.
const LONGEST: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq)]
pub struct Release {
    pub version: String,
    /// It may be relative to the index.
    pub url: String,
    pub digest: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    version: Value,
    urls: Value,
    digest: Value,
    removed: bool,
}

fn malformed() -> Problem {
    Problem::not_found("its index.yaml is not that of a Helm repository; check the URL")
}

/// The release that is `version` to the letter, or else the highest in that range.
pub fn find(mut index: impl BufRead, name: &str, version: &str) -> Result<Option<Release>, Problem> {
    let range = Range::read(version)?;
    let mut best: Option<Release> = None;
    let mut offer = |entry: Entry| {
        let offered = scalar(&entry.version);
        let rival = best.as_ref().map(|best| best.version.as_str()).filter(|rival| *rival != offered);
        let is_higher = || range.highest(rival.into_iter().chain([offered.as_str()])) == Some(&offered);
        let is_new = best.is_none() || rival.is_some_and(|rival| rival != version);
        if !entry.removed && entry.urls[0].is_string() && is_new && (offered == version || is_higher()) {
            let digest = format!("sha256:{}", text(&entry.digest).trim_start_matches("sha256:").to_ascii_lowercase());
            let digest = Some(digest).filter(|digest| is_digest(digest));
            best = Some(Release { version: offered, url: text(&entry.urls[0]).into(), digest });
        }
    };
    if index.fill_buf().map_err(|_| malformed())?.trim_ascii_start().starts_with(b"{") {
        let seed = Descent { path: &["entries", name], offer: &mut offer };
        seed.deserialize(&mut serde_json::Deserializer::from_reader(index)).map_err(|_| malformed())?;
    } else {
        read_yaml(index, name, &mut offer)?;
    }
    Ok(best)
}

/// Goes by indentation. Of an entry it keeps the lines of the few fields that matter.
fn read_yaml(mut index: impl BufRead, name: &str, offer: &mut dyn FnMut(Entry)) -> Result<(), Problem> {
    let mut flush = |lines: &mut String| {
        let entry = first_document(std::mem::take(lines).as_bytes()).ok().filter(Value::is_object);
        entry.and_then(|entry| Entry::deserialize(entry).ok()).into_iter().for_each(&mut *offer);
    };
    let mut has_entries = false;
    let mut is_in_entries = false;
    let mut is_in_chart = false;
    let mut is_kept = false;
    let mut chart_column = None;
    let mut item_column = None;
    let mut field_column = None;
    let mut bytes = Vec::new();
    let mut kept = String::new();
    while read_line(&mut index, &mut bytes).map_err(|_| malformed())? {
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}').trim_end();
        let mut content = line.trim_start_matches(' ');
        let mut column = line.len() - content.len();
        let is_item = content == "-" || content.starts_with("- ");
        if content.is_empty() || content.starts_with('#') {
            continue;
        } else if column == 0 {
            (is_in_entries, is_in_chart) = (key_of(content) == "entries", false);
            has_entries |= is_in_entries;
        } else if is_in_entries && *chart_column.get_or_insert(column) == column && !is_item {
            is_in_chart = key_of(content) == name;
            if is_in_chart && content.contains('[') {
                let listed = first_document(content.as_bytes()).map_err(|_| malformed())?;
                listed[name].as_array().into_iter().flatten().for_each(|entry| flush(&mut entry.to_string()));
            }
        } else if is_in_chart {
            if is_item && *item_column.get_or_insert(column) == column {
                flush(&mut kept);
                content = content[1..].trim_start();
                (column, field_column) = (line.len() - content.len(), None);
            }
            if !content.is_empty() && *field_column.get_or_insert(column) == column && !content.starts_with('-') {
                is_kept =
                    content.starts_with('{') || ["version", "urls", "digest", "removed"].contains(&key_of(content));
            }
            if is_kept && kept.len() < LONGEST {
                kept += &format!("{:column$}{content}\n", "");
            }
        }
    }
    flush(&mut kept);
    if has_entries { Ok(()) } else { Err(malformed()) }
}

fn key_of(content: &str) -> &str {
    content.split(':').next().unwrap_or_default().trim_matches(['"', '\'', ' '])
}

/// Reads the start of the next line, and says whether there was one.
fn read_line(index: &mut impl BufRead, line: &mut Vec<u8>) -> std::io::Result<bool> {
    line.clear();
    if index.take(LONGEST as u64).read_until(b'\n', line)? == LONGEST && !line.ends_with(b"\n") {
        index.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

/// Walks down JSON by `path`, and offers each item of the list that is there.
struct Descent<'a> {
    path: &'a [&'a str],
    offer: &'a mut dyn FnMut(Entry),
}

impl<'de> DeserializeSeed<'de> for Descent<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.path.is_empty() { deserializer.deserialize_seq(self) } else { deserializer.deserialize_map(self) }
    }
}

impl<'de> Visitor<'de> for Descent<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an index")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match self.path.split_first().filter(|(first, _)| **first == key) {
                Some((_, path)) => map.next_value_seed(Descent { path, offer: self.offer })?,
                None => map.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(entry) = entries.next_element()? {
            (self.offer)(entry);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AS_HELM_WRITES: &str = "\
apiVersion: v1
entries:
  other:
  - urls: [other.tgz]
    version: 9.0.0
  shop:
  - annotations:
      changes: |
        - version: 8.0.0
    dependencies:
    - name: db
      version: 7.0.0
    urls:
    - shop-2.0.0-rc.1.tgz
    version: 2.0.0-rc.1
  - version: 1.2.0
    urls:
    - shop-1.2.0.tgz
  - version: 1.10.0+b
    urls:
    - shop-1.10.0+b.tgz
  - version: 1.10.0+a
    urls:
    - shop-1.10.0+a.tgz
  - {version: 1.11.0, urls: [gone.tgz], removed: true}
  shop-extra:
  - version: 9.0.0
    urls: [extra.tgz]
generated: x
";

    #[test]
    fn every_layout_of_an_index_gives_the_same_release() {
        let as_json = first_document(AS_HELM_WRITES.as_bytes()).unwrap().to_string();
        let widened = AS_HELM_WRITES.replace("\n    ", "\n      ").replace("\n  - ", "\n    - ");
        let from_windows = format!("\u{feff}---\n{AS_HELM_WRITES}").replace('\n', "\r\n").replace("shop:", "\"shop\":");
        let table = [
            ("~1.2", Some("1.2.0")),
            ("1.10.0+a", Some("1.10.0+a")),
            ("*", Some("1.10.0+b")),
            (">=2.0.0-0", Some("2.0.0-rc.1")),
            ("^7", None),
        ];
        for index in [AS_HELM_WRITES, &as_json, &widened, &from_windows] {
            for (range, expected) in table {
                let found = find(index.as_bytes(), "shop", range).unwrap().map(|release| release.url);
                assert_eq!(found, expected.map(|version| format!("shop-{version}.tgz")), "{range} in {index}");
            }
        }
        assert_eq!(find("entries: {}".as_bytes(), "shop", "*"), Ok(None));
        assert_eq!(find("<html>".as_bytes(), "shop", "*"), Err(malformed()));
    }
}
