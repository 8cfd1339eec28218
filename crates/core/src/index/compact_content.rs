//! What a Bundle declares, as the index keeps it. The declarations are read again only when a differ needs them.

use serde::{Deserialize, Serialize};

use crate::kubernetes::object::{Document, ObjectKey};
use crate::model::compact::{compress, decompress};
use crate::model::declaration::{Content, Declaration};

/// Two are equal exactly when their contents are.
#[derive(PartialEq)]
pub(super) struct CompactContent {
    /// The content without its declarations.
    pub summary: Content,
    declarations: Box<[u8]>,
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    key: [&'a str; 4],
    version: &'a str,
    body: &'a str,
    digest: &'a str,
    wave: i64,
    deletable: bool,
    recreate: bool,
    is_hook: bool,
    flaw: Option<&'a str>,
}

impl CompactContent {
    pub fn new(mut content: Content) -> Self {
        let declarations = std::mem::take(&mut content.declarations);
        let entries: Option<Vec<Entry>> = declarations.iter().map(Entry::of).collect();
        let bytes = entries.and_then(|entries| postcard::to_allocvec(&entries).ok()).unwrap_or_default();
        Self { summary: content, declarations: compress(&bytes) }
    }

    /// A failure must not pass for a Bundle that declares nothing, which would have all of its objects pruned.
    pub fn expand(&self) -> Content {
        match postcard::from_bytes::<Vec<Entry>>(&decompress(&self.declarations)) {
            Ok(entries) => {
                Content { declarations: entries.into_iter().map(Entry::declaration).collect(), ..self.summary.clone() }
            }
            Err(_) => Content::unreadable("the watcher cannot read its own copy of it".into()),
        }
    }
}

impl<'a> Entry<'a> {
    fn of(declaration: &'a Declaration) -> Option<Self> {
        let Declaration { key, version, body, digest, wave, deletable, recreate, is_hook, flaw } = declaration;
        Some(Self {
            key: [&key.group, &key.kind, &key.namespace, &key.name],
            version,
            body: str::from_utf8(&body.0).ok()?,
            digest,
            wave: *wave,
            deletable: *deletable,
            recreate: *recreate,
            is_hook: *is_hook,
            flaw: flaw.as_deref(),
        })
    }

    fn declaration(self) -> Declaration {
        let [group, kind, namespace, name] = self.key.map(String::from);
        Declaration {
            key: ObjectKey { group, kind, namespace, name },
            version: self.version.into(),
            body: Document(self.body.to_owned().into()),
            digest: self.digest.into(),
            wave: self.wave,
            deletable: self.deletable,
            recreate: self.recreate,
            is_hook: self.is_hook,
            flaw: self.flaw.map(String::from),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn content() -> Content {
        let marks = [
            json!({}),
            json!({"trueup.dev/wave": "-3", "trueup.dev/recreate": "true"}),
            json!({"helm.sh/hook": "pre-install", "helm.sh/resource-policy": "keep"}),
            json!({"trueup.dev/wave": "é"}),
        ];
        let job = |(number, marks)| {
            let metadata = json!({"name": format!("job-{number}"), "annotations": marks});
            Document::new(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}))
        };
        Content::read(marks.iter().enumerate().map(job).chain([Document::new(&1)]), "shop", None)
    }

    #[test]
    fn a_content_comes_back_whole() {
        assert_eq!(content().declarations.len(), 4);
        for content in [content(), Content::default(), Content::unreadable("why".into())] {
            assert_eq!(CompactContent::new(content.clone()).expand(), content);
        }
    }

    #[test]
    fn one_that_cannot_be_kept_is_unreadable_and_not_empty() {
        let mut content = Content { flaws: Vec::new(), ..content() };
        content.declarations[0].body = Document(vec![0xff].into());
        assert_eq!(CompactContent::new(content).expand().flaws.len(), 1);
    }
}
