//! The reader of YAML and JSON. The input is a file.
#![no_main]

use serde_json::Value;
use trueup_core::manifest::{Error, MAX_DEPTH, Reader};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (documents, outcome) = read(file);
    let lines: Vec<usize> = documents.iter().map(|(line, _)| *line).collect();
    let last = 2 + file.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    assert!(lines.iter().chain(outcome.as_ref().err().map(|error| &error.line)).all(|line| (1..=last).contains(line)));

    if let Ok(text) = str::from_utf8(file).map(|text| text.strip_prefix('\u{feff}').unwrap_or(text)) {
        // Only JSON can have two documents on one line.
        let is_json =
            serde_json::Deserializer::from_str(text).into_iter::<Value>().nth(1).is_some_and(|second| second.is_ok());
        assert!(lines.is_sorted_by(|a, b| a < b || (is_json && a == b)), "a document is read twice: {lines:?}");
        let wide: Vec<u8> = [0xFEFF].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
        assert!(read(&wide) == (documents.clone(), outcome), "UTF-16 reads differently");
    }

    for (_, document) in documents.into_iter().filter(|(_, document)| depth(document) > 0) {
        assert!(depth(&document) <= MAX_DEPTH);
        let json = document.to_string();
        assert_eq!(read(json.as_bytes()), (vec![(1, document.clone())], Ok(())));
        // JSON is YAML too, but for long keys and some characters.
        if json.len() < 1000 && json.bytes().all(|byte| byte < 0x7F) {
            assert_eq!(read(format!("--- {json}").as_bytes()), (vec![(1, document)], Ok(())));
        }
    }
});

fn read(file: &[u8]) -> (Vec<(usize, Value)>, Result<(), Error>) {
    let mut documents = Vec::new();
    let outcome = Reader::default().read(file, |line, document| {
        documents.push((line, document));
        Ok(())
    });
    (documents, outcome)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
