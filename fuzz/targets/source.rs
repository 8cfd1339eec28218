//! What is read of a source's settings, of a repository, a registry or an index, and of a tool's output.
#![no_main]

use serde_json::json;
use trueup_core::source::chart::cluster::Lookup;
use trueup_core::source::chart::values::{self, Typing};
use trueup_core::source::chart::{index, output};
use trueup_core::source::range::{Range, is_exact};
use trueup_core::source::record::Record;
use trueup_core::source::remote_base::RemoteBase;
use trueup_core::source::scrub::Scrubber;
use trueup_core::source::source_url::SourceUrl;
use trueup_core::source::variables::Variables;
use trueup_core::source::{oci, reference, sops, tree};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, bytes)) = input.split_first() else { return };
    let text = &*String::from_utf8_lossy(bytes);
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    match choice % 8 {
        0 => {
            if let Ok(url) = SourceUrl::parse(text) {
                assert_eq!(SourceUrl::parse(&url.to_string()).ok().map(|it| it.to_string()), Some(url.to_string()));
            }
            let _ = (RemoteBase::parse(text), Lookup::at(text));
        }
        1 => {
            let highest = Range::read(first).map(|range| range.highest(rest.lines()));
            assert!(!is_exact(first) || rest != first || highest == Ok(Some(first)), "a version is in its own range");
        }
        2 => {
            let (mut set, mut again) = (json!({}), json!({}));
            if values::set(&mut set, text, Typing::Guessed).is_ok() {
                for pointer in values::integers(&set, &set) {
                    values::set(&mut again, &values::assignment(&set, &pointer).unwrap(), Typing::Guessed).unwrap();
                    assert_eq!(again.pointer(&pointer), set.pointer(&pointer));
                }
            }
        }
        3 => drop(Variables::new([("A".into(), rest.into())].into()).replace_in(&mut json!({first: [first]}))),
        4 => drop(index::find(bytes, "app", "*")),
        5 => {
            assert!(tree::normalized(first, rest).is_none_or(|path| first.contains("..") || !path.starts_with("../")));
            let _ = (tree::read_listing(bytes), reference::read_tag_objects(text));
        }
        6 => {
            let _ = (oci::Manifest::read(bytes), oci::next_page(text), Record::read(Some(text)));
            let _ = (oci::TokenService::read(text), sops::Encrypted::of(first, rest.as_bytes()));
        }
        _ => {
            let mut scrubber = Scrubber::default();
            scrubber.add_file(first.as_bytes(), "");
            scrubber.scrub(&output::essence(rest));
            let _ = (output::parts(text), output::unknown_kinds(text));
        }
    }
});
