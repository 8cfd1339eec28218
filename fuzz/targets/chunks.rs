//! Chunks that are lost, repeated, reordered and forged.
#![no_main]

use bytes::Bytes;
use trueup_fuzz::Dice;
use trueup_proto::chunk::{Assembler, split};

const LARGEST: usize = 48;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut dice = Dice::new(input);
    let (mut messages, mut chunks, mut assembler) = (Vec::new(), Vec::new(), Assembler::new(LARGEST));
    for id in 0..3 {
        let (message, size) = (Bytes::copy_from_slice(dice.bytes(64)), dice.below(LARGEST));
        let parts: Vec<_> = split(message.clone(), size, id).collect();
        assert!(parts.iter().all(|(_, part)| part.len() <= size.max(1)));
        let joined: Vec<_> =
            parts.iter().filter_map(|(position, part)| assembler.join(position.as_deref(), part)).collect();
        assert_eq!(joined, Vec::from_iter((message.len() <= LARGEST).then(|| message.clone())));
        messages.push(message);
        chunks.extend(parts);
    }

    let mut next = 0;
    for _ in 0..dice.below(64) {
        next = if dice.flip() { dice.below(chunks.len()) } else { (next + 1) % chunks.len() };
        let (position, part) = &chunks[next];
        let joined = assembler.join(position.as_deref(), part);
        assert!(joined.is_none_or(|message| messages.contains(&message)), "this message was never sent");
    }

    while !dice.is_spent() {
        let mut number = || dice.pick(&[0, 1, 2, 3, u64::MAX]);
        let forged = format!("{} {} {}", number(), number(), number());
        let position = if dice.flip() { String::from_utf8_lossy(dice.bytes(32)).into() } else { forged };
        let joined = assembler.join(Some(&position), &Bytes::copy_from_slice(dice.bytes(64)));
        assert!(joined.is_none_or(|message| message.len() <= LARGEST));
    }
    let after = split("whole".into(), 2, 9).find_map(|(position, part)| assembler.join(position.as_deref(), &part));
    assert_eq!(after.unwrap(), "whole", "nothing that came before harms the next message");
});
