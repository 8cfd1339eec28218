//! The stored form of a revision: one object a line, compressed, and cut into immutable Secrets.

use std::io::{BufRead, BufReader, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bundle::{Packed, Revision};
use crate::kubernetes::object::{Document, annotation, text};

pub const SECRET_TYPE: &str = "trueup.dev/revision";
/// The annotation of a revision Secret that names its Bundle. A label could not hold every name.
pub const BUNDLE_ANNOTATION: &str = "trueup.dev/bundle";
pub const FORMAT: u32 = 1;
pub const KEPT: usize = 10;

pub const MAX_OBJECTS: usize = 100_000;
pub const MAX_BYTES: usize = 128 << 20;
/// The API server takes no larger request.
pub const MAX_OBJECT_BYTES: usize = 3 << 20;

/// A Secret holds at most 1 MiB.
const PART_BYTES: usize = 900 << 10;
const PART: &str = "part";

/// The first line.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// Keeps the digest, which any reader of the Bundle sees, from confirming a guess at a Secret's value.
    salt: String,
}

/// A revision that is ready to be stored.
pub struct Upload {
    pub revision: Revision,
    pub secrets: Vec<Value>,
}

/// Packs objects for the Bundle `bundle`. `salt` must be random.
pub fn pack(bundle: &str, objects: &[Document], salt: u128, now: Timestamp) -> std::io::Result<Upload> {
    let header = Document::new(&Header { format: FORMAT, salt: format!("{salt:032x}") });
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    for line in std::iter::once(&header).chain(objects) {
        packer.write_all(&line.0)?;
        packer.write_all(b"\n")?;
    }
    let packed = packer.finish()?;
    let digest = hex::encode(Sha256::digest(&packed));
    let stem: String = bundle.chars().take(200).collect();
    let name = |index| format!("trueup.{}.{}.{index}", stem.trim_end_matches(['.', '-']), &digest[..12]);
    let secrets: Vec<Value> = (packed.chunks(PART_BYTES).enumerate())
        .map(|(index, part)| {
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name(index), "annotations": {BUNDLE_ANNOTATION: bundle}},
                "type": SECRET_TYPE,
                "immutable": true,
                "data": {PART: STANDARD.encode(part)},
            })
        })
        .collect();
    let names = (0..secrets.len()).map(name).collect();
    let revision =
        Revision { revision: 1, secrets: names, digest, objects: objects.len(), created_at: now, restores: None };
    Ok(Upload { revision, secrets })
}

/// The part that a Secret holds, provided that it is a revision of this very Bundle.
pub fn part_of(secret: &Value, bundle: &str) -> Option<Vec<u8>> {
    let is_revision = secret["type"] == SECRET_TYPE && annotation(secret, BUNDLE_ANNOTATION) == Some(bundle);
    if !is_revision {
        return None;
    }
    STANDARD.decode(text(&secret["data"][PART])).ok()
}

/// The objects in the joined parts of a revision.
pub fn unpack(revision: &Revision, packed: &[u8]) -> Result<Vec<Document>, String> {
    let objects = unpack_within(revision, packed, MAX_BYTES)?;
    objects.ok_or_else(too_large)
}

fn too_large() -> String {
    format!("it has over {MAX_OBJECTS} objects or {} MiB", MAX_BYTES >> 20)
}

/// The same, or nothing as soon as they turn out to take more than `room` bytes.
pub fn unpack_within(revision: &Revision, packed: &[u8], room: usize) -> Result<Option<Vec<Document>>, String> {
    if hex::encode(Sha256::digest(packed)) != revision.digest {
        return Err("its Secrets do not match its digest".into());
    }
    let mut reader = BufReader::new(GzDecoder::new(packed));
    let mut lines = Vec::new();
    let mut total = 0;
    loop {
        let mut line = Vec::new();
        let read = reader.by_ref().take(MAX_OBJECT_BYTES as u64 + 1).read_until(b'\n', &mut line);
        if read.map_err(|error| format!("it does not unpack: {error}"))? == 0 {
            break;
        }
        if line.pop() != Some(b'\n') {
            return Err(format!("it is cut short, or has an object of over {} MiB", MAX_OBJECT_BYTES >> 20));
        }
        let is_header = lines.is_empty();
        if !is_header {
            total += line.len();
        }
        if total > MAX_BYTES || lines.len() > MAX_OBJECTS {
            return Err(too_large());
        }
        if total > room {
            return Ok(None);
        }
        line.shrink_to_fit();
        lines.push(Document(line.into()));
    }
    match lines.first().and_then(|line| serde_json::from_slice::<Header>(&line.0).ok()) {
        Some(Header { format: FORMAT, .. }) if lines.len() - 1 == revision.objects => Ok(Some(lines.split_off(1))),
        Some(Header { format: FORMAT, .. }) => Err(format!("it does not hold {} objects", revision.objects)),
        Some(Header { format, .. }) => Err(format!("it has format {format}, which needs a newer trueup")),
        None => Err("it has no header".into()),
    }
}

/// Makes `revision` the current one, numbers it, and forgets the oldest beyond [`KEPT`] that are not `needed`.
pub fn advance(packed: Option<&Packed>, mut revision: Revision, needed: &[u64]) -> Packed {
    revision.revision = packed.map_or(1, |packed| packed.current.revision.saturating_add(1));
    let mut earlier: Vec<Revision> = packed.into_iter().flat_map(Packed::revisions).cloned().collect();
    while earlier.len() >= KEPT
        && let Some(oldest) = earlier.iter().rposition(|kept| !needed.contains(&kept.revision))
    {
        earlier.remove(oldest);
    }
    Packed { current: revision, earlier }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packed(objects: &[Document]) -> (Upload, Vec<u8>) {
        let upload = pack("shop", objects, 7, Timestamp::UNIX_EPOCH).unwrap();
        let joined = upload.secrets.iter().flat_map(|secret| part_of(secret, "shop").unwrap()).collect();
        (upload, joined)
    }

    #[test]
    fn a_revision_larger_than_a_secret_comes_back_whole() {
        let noise = |n: u32| Document::new(&json!({"noise": hex::encode(Sha256::digest(n.to_le_bytes()))}));
        let objects: Vec<_> = (0..30_000).map(noise).collect();
        let (upload, joined) = packed(&objects);
        assert!(upload.secrets.len() > 1);
        assert_eq!(unpack(&upload.revision, &joined).unwrap(), objects);
        assert!(unpack(&upload.revision, &joined[..PART_BYTES]).unwrap_err().contains("digest"));
    }

    #[test]
    fn only_a_revision_of_the_same_bundle_is_read() {
        let (mut upload, _) = packed(&[]);
        assert_eq!(part_of(&upload.secrets[0], "another"), None);
        upload.secrets[0]["type"] = "Opaque".into();
        assert_eq!(part_of(&upload.secrets[0], "shop"), None);
    }

    #[test]
    fn a_revision_past_the_limits_is_refused() {
        let (upload, joined) = packed(&[Document(vec![b' '; MAX_OBJECT_BYTES + 1].into())]);
        assert!(unpack(&upload.revision, &joined).unwrap_err().contains("over 3 MiB"));
        let (upload, joined) = packed(&vec![Document::new(&0); MAX_OBJECTS + 1]);
        assert!(unpack(&upload.revision, &joined).unwrap_err().contains("over 100000 objects"));
    }

    #[test]
    fn ten_revisions_are_kept_and_those_that_are_needed_are_among_them() {
        let revision = packed(&[]).0.revision;
        for (needed, oldest) in [(vec![], [5, 4, 3]), (vec![1, 11], [5, 4, 1])] {
            let next = |history: Option<Packed>, _| Some(advance(history.as_ref(), revision.clone(), &needed));
            let kept: Vec<u64> = (0..12).fold(None, next).unwrap().revisions().map(|kept| kept.revision).collect();
            assert_eq!(kept, [&[12, 11, 10, 9, 8, 7, 6][..], &oldest].concat());
        }
    }
}
