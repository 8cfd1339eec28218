//! Generates the CRD of Bundles.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{BundleSpec, BundleStatus, CRD_NAME, GROUP, HEALTHY, KIND, PLURAL, READY, SYNCED, VERSION};

/// The CustomResourceDefinition of Bundles.
pub fn definition() -> Value {
    let condition = |name: &str, field: &str| json!({"name": name, "type": "string", "jsonPath": format!(".status.conditions[?(@.type==\"{name}\")].{field}")});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD_NAME},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": PLURAL, "singular": "bundle"},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    condition(READY, "status"),
                    condition(SYNCED, "reason"),
                    condition(HEALTHY, "reason"),
                    {"name": "Objects", "type": "integer", "jsonPath": ".status.counts.objects"},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "A set of Kubernetes objects that trueup keeps as they were declared.",
                    "required": ["spec"],
                    "properties": {"spec": spec_schema(), "status": schema::<BundleStatus>(false)},
                }},
            }],
        },
    })
}

pub(super) fn spec_schema() -> Schema {
    schema::<BundleSpec>(true)
}

fn schema<T: JsonSchema>(with_defaults: bool) -> Schema {
    let structural = RecursiveTransform(move |schema: &mut Schema| {
        schema.remove("nullable");
        schema.remove("title");
        if !with_defaults {
            schema.remove("default");
        }
        if schema.get("type") == Some(&json!("integer")) {
            schema.insert("format".into(), "int64".into());
        }
    });
    let settings = SchemaSettings::openapi3().with_transform(structural).with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>()
}
