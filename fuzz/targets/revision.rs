//! Packed revisions. The input is the text inside one, and the digest and the gzip are made to fit.
#![no_main]

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use trueup_core::bundle::Revision;
use trueup_core::kubernetes::object::Document;
use trueup_core::model::declaration::Content;
use trueup_core::model::revision::{pack, part_of, unpack};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let lines: Vec<_> = text.split(|byte| *byte == b'\n').map(|line| Document(line.to_vec().into())).collect();
    let upload = pack("shop", &lines, 7, Timestamp::UNIX_EPOCH).unwrap();
    let mut joined: Vec<u8> = upload.secrets.iter().flat_map(|secret| part_of(secret, "shop").unwrap()).collect();
    assert_eq!(unpack(&upload.revision, &joined).unwrap(), lines);

    let open = |packed: &[u8], objects| {
        unpack(&Revision { digest: hex::encode(Sha256::digest(packed)), objects, ..upload.revision.clone() }, packed)
    };
    // Damage that the digest does not tell of either changes nothing, or is found by gzip's own checks.
    if let [.., place, flips] = text {
        let place = usize::from(*place) % joined.len();
        joined[place] ^= flips;
        assert!(open(&joined, lines.len()).ok().is_none_or(|objects| objects == lines));
    }

    let mut packer = GzEncoder::new(Vec::new(), Compression::none());
    packer.write_all(text).unwrap();
    if let Ok(objects) = open(&packer.finish().unwrap(), lines.len().saturating_sub(2)) {
        assert_eq!(objects, lines[1..lines.len() - 1]);
        declare(&objects);
    }
});

/// A declaration that is declared again is the same one.
fn declare(objects: &[Document]) {
    for declaration in Content::read(objects, "ns", None).scoped(|gvk| gvk.kind == "Namespace").declarations {
        let again = Content::read(std::slice::from_ref(&declaration.body), &declaration.key.namespace, None);
        let again: Vec<_> = again.declarations.iter().map(|again| (&again.key, &again.digest)).collect();
        assert!(declaration.flaw.is_some() || again == [(&declaration.key, &declaration.digest)]);
    }
}
