//! Event records, and the queries of a gateway with their answers, as they go on the bus.

use bytes::Bytes;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use trueup_core::events::Record;
use trueup_core::kubernetes::object::Document;
use trueup_core::protocol::query::{Answer, Page, Query, Selection, Start};

use crate::common::required;
use crate::v1;
use crate::v1::answer;
use crate::wire::{Malformed, Wire};

fn write(items: &[impl Serialize]) -> Vec<Bytes> {
    items.iter().map(|item| Document::new(item).0).collect()
}

/// An item from a newer version, which cannot be read, spoils no other.
fn read<T: DeserializeOwned>(items: &[Bytes]) -> Vec<T> {
    items.iter().filter_map(|item| serde_json::from_slice(item).ok()).collect()
}

fn size(number: u64) -> usize {
    number.try_into().unwrap_or(usize::MAX)
}

impl Wire for Vec<Record> {
    fn encode(self) -> Bytes {
        v1::Records { records: write(&self) }.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        Ok(read(&v1::Records::decode(bytes)?.records))
    }
}

impl Wire for Query {
    fn encode(self) -> Bytes {
        let Self::Objects(bundle, Selection { filter, start, limit }) = self else { return Bytes::new() };
        let (after, skip) = match start {
            Start::Rank(skip) => (None, skip as u64),
            Start::After(key) => (Some(key.into()), 0),
        };
        let objects = v1::ObjectsQuery { bundle: Some(bundle.into()), filter, limit: limit as u64, after, skip };
        v1::Query { objects: Some(objects) }.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        let Some(v1::ObjectsQuery { bundle, filter, limit, after, skip }) = v1::Query::decode(bytes)?.objects else {
            return Ok(Self::History);
        };
        let start = after.map_or(Start::Rank(size(skip)), |key| Start::After(key.into()));
        Ok(Self::Objects(required(bundle, "Bundle")?.into(), Selection { filter, start, limit: size(limit) }))
    }
}

impl Wire for Answer {
    fn encode(self) -> Bytes {
        let answer = match self {
            Self::Unknown => None,
            Self::Objects(Page { objects, total }) => {
                Some(answer::Answer::Objects(v1::ObjectPage { objects: write(&objects), total: total as u64 }))
            }
            Self::History(records) => Some(answer::Answer::History(v1::Records { records: write(&records) })),
        };
        v1::Answer { answer }.encode_to_vec().into()
    }

    fn decode(bytes: Bytes) -> Result<Self, Malformed> {
        Ok(match v1::Answer::decode(bytes)?.answer {
            None => Self::Unknown,
            Some(answer::Answer::Objects(page)) => {
                Self::Objects(Page { objects: read(&page.objects), total: size(page.total) })
            }
            Some(answer::Answer::History(history)) => Self::History(read(&history.records)),
        })
    }
}
