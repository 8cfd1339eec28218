//! The objects of Flux, Argo CD and Helm, as YAML.
#![no_main]

use trueup_core::import::{argocd, detach, flux, helm, marks, share_namespaces};
use trueup_core::manifest::Reader;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut objects = Vec::new();
    let _ = Reader::with_alias_limit(1 << 16).read(input, |_, document| {
        objects.extend(document.is_object().then(|| detach::restored(document)));
        Ok(())
    });
    let mut translations =
        [flux::translate(&objects), argocd::translate(&objects), helm::translate(&objects, None)].concat();
    share_namespaces(&mut translations);
    for bundle in translations.iter().filter_map(|translation| translation.bundle()) {
        assert_eq!(bundle["spec"]["mode"], "Observe");
    }
    for object in &objects {
        let _ = (marks::unhonoured(object), detach::parent(object), detach::patch(object));
    }
});
