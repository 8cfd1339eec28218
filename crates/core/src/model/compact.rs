//! The forms in which objects rest in memory between two events. They never leave a process, so they may change freely.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use crate::diff::Settled;
use crate::kubernetes::object::Document;
use crate::model::live::Snapshot;

/// The compression dictionary: what most objects have in them. One object alone is too short to repeat much.
const COMMON: &[u8] = concat!(
    r#""dnsPolicy":"ClusterFirst","restartPolicy":"Always","schedulerName":"default-scheduler","securityContext":{},"#,
    r#""terminationGracePeriodSeconds":30}}},"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File"}],"#,
    r#""spec":{"progressDeadlineSeconds":600,"replicas":1,"revisionHistoryLimit":10,"selector":{"matchLabels":{"app":""#,
    r#""strategy":{"rollingUpdate":{"maxSurge":"25%","maxUnavailable":"25%"},"type":"RollingUpdate"},"template":{"metadata":"#,
    r#"{"labels":{"app.kubernetes.io/name":"spec":{"containers":[{"env":[{"name":"","value":""}],"image":"","imagePullPolicy":"#,
    r#""IfNotPresent","ports":[{"containerPort":8080,"name":"http","protocol":"TCP"}],"resources":{"limits":{"memory":""},"#,
    r#""requests":{"cpu":""f:spec":{"f:replicas":{},"f:selector":{},"f:template":{"f:metadata":{"f:labels":{"f:app":{}}},"#,
    r#""f:spec":{"f:containers":{"k:{\"name\":\"\"}":{".":{},"f:env":{"f:name":{},"f:value":{}},"f:image":{},"f:ports":"#,
    r#"{"k:{\"containerPort\":,\"protocol\":\"TCP\"}":{".":{},"f:containerPort":{},"f:resources":{"f:limits":{"f:memory":{}},"#,
    r#""f:requests":{"f:cpu":{},"apiVersion":"apps/v1","kind":"Deployment","data":{"kind":"ConfigMap","metadata":{"annotations":"#,
    r#"{"trueup.dev/tracking":"{\"v\":1,\"bundle\":\"\",\"uid\":\"\",\"object\":\"\",\"digest\":\"\",\"replicas\":"#,
    r#"}"},"creationTimestamp":"20","generation":1,"managedFields":[{"apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":"#,
    r#"{"f:data":{"f:metadata":{"f:annotations":{"f:trueup.dev/tracking":{}}}},"manager":"trueup","operation":"Apply","time":"20"#,
    r#"Z"}],"name":"","namespace":"","resourceVersion":"","uid":""},"status":{}}"#,
)
.as_bytes();

pub(crate) fn compress(bytes: &[u8]) -> Box<[u8]> {
    // A copy, since the compressor's buffer is larger than its input and would leave a hole behind.
    compress_prepend_size_with_dict(bytes, COMMON).as_slice().into()
}

pub(crate) fn decompress(bytes: &[u8]) -> Vec<u8> {
    decompress_size_prepended_with_dict(bytes, COMMON).unwrap_or_default()
}

/// A snapshot, compressed. Two are equal exactly when their snapshots are.
#[derive(Clone, PartialEq)]
pub struct CompactSnapshot {
    pub resource_version: String,
    object: Box<[u8]>,
}

impl CompactSnapshot {
    pub fn new(Snapshot { resource_version, object }: &Snapshot) -> Self {
        Self { resource_version: resource_version.clone(), object: compress(&object.0) }
    }

    pub fn object(&self) -> Document {
        Document(decompress(&self.object).into())
    }

    pub fn expand(&self) -> Snapshot {
        Snapshot { resource_version: self.resource_version.clone(), object: self.object() }
    }
}

impl std::fmt::Debug for CompactSnapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CompactSnapshot({})", self.resource_version)
    }
}

/// A settled form as compressed bytes, which take under an eighth of the memory of its tree.
#[derive(Clone)]
pub(crate) struct CompactSettled(Box<[u8]>);

impl CompactSettled {
    pub fn new(settled: &Settled) -> Self {
        Self(compress(&settled.to_bytes()))
    }

    pub fn expand(&self) -> Option<Settled> {
        Settled::from_bytes(&decompress(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn snapshots_and_settled_forms_come_back_whole() {
        let deep = (0..120).fold(json!(1), |inner, _| json!({"a": inner}));
        let owned = json!({"f:ports": {r#"k:{"port":80}"#: {".": {}, "f:port": {}}}, "f:set": {r#"v:"a""#: {}}, "f:atomic": {}});
        let declared = json!({
            "ports": [{"port": 80}], "set": ["a"], "atomic": deep, "open": deep, "empty": {}, "nulled": [], "zero": false,
            "numbers": [0.1, 1e300, u64::MAX, i64::MIN], "text": "\u{0}é",
        });
        let mut reply = declared.clone();
        reply["nulled"] = Value::Null;
        reply["metadata"] = json!({"managedFields": [{"fieldsV1": owned}]});
        reply.as_object_mut().unwrap().remove("zero");
        let settled = Settled::from_reply(&declared, &reply);
        assert_eq!(CompactSettled::new(&settled).expand(), Some(settled));
        for object in [Document::default(), Document::new(&reply), Document(COMMON.repeat(100).into())] {
            let snapshot = Snapshot { resource_version: "7".into(), object };
            assert_eq!(CompactSnapshot::new(&snapshot).expand(), snapshot);
        }
    }
}
