//! The words by which controllers say how an object is. All of them are here, and none belongs to one kind.

/// What a word, or a phrase, says of an object.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Busy,
    Paused,
    Bad,
}

/// Lower-case words, with a space between them.
#[derive(Clone, Copy)]
pub(super) struct Words(&'static str);

impl Words {
    pub fn has(self, word: &str) -> bool {
        self.iter().any(|known| known.eq_ignore_ascii_case(word))
    }

    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split(' ')
    }
}

/// Good as a state, and as the name of a condition.
const SUCCESS: Words = Words(
    "ready available healthy succeeded success successful completed complete running bound established deployed \
     provisioned installed synced synchronized reconciled applied programmed configured connected valid validated \
     published issued ok online operational",
);
/// Good as a state. A condition of that name is often false when all is well.
const GOOD_STATE: Words =
    Words("active enabled done finished exists green normal stable latest current passed serving");
/// Good as the name of a condition. As a state, it is only a step on the way.
const GOOD_STEP: Words =
    Words("accepted admitted approved created initialized promoted registered released resolved satisfied scheduled");
const FAILURE: Words = Words(
    "failed failure failures fail fails failing error errors errored err degraded stalled invalid unhealthy lost aborted \
     rejected denied refused forbidden broken fatal critical terminal unrecoverable crash crashed crashing conflict \
     conflicted expired exceeded timeout cancelled canceled orphan misconfigured red offline",
);
/// Work that ends by itself. As a state, any other word in -ing counts too.
const BUSY: Words = Words(
    "pending progress progressing reconciling creating provisioning installing deploying initializing starting \
     updating upgrading migrating restarting restoring scaling issuing waiting deleting terminating unavailable unready",
);
/// As a state, these say that it is not well, and not that it has failed.
const DOUBT: Words = Words("unknown yellow missing partial partially queued");
pub(super) const PAUSE: Words = Words("pause paused suspend suspended stopped hibernate hibernated halted");
const NEGATION: Words = Words("no not non without");
/// They mark a sentence as bad news, where no other word of it is known.
const COMPLAINT: Words = Words("not cannot unable");
/// Phrases whose words say something else, or nothing, one by one.
const IDIOMS: [(&str, Tone); 7] = [
    ("up", Tone::Good),
    ("uptodate", Tone::Good),
    ("insync", Tone::Good),
    ("outofsync", Tone::Busy),
    ("notfound", Tone::Busy),
    ("down", Tone::Bad),
    ("timedout", Tone::Bad),
];

/// The conditions that are a failure, even beside `Ready`.
pub(super) const FAILED_AS_A_WHOLE: Words = Words("Stalled Failed Failure Degraded Error Invalid Terminal");
/// The conditions that sum up a run, if there is no `Ready`.
pub(super) const FINISHED: Words = Words("Succeeded Successful Complete Completed");
/// The last word of the reason of a `Progressing` that stays true once the rollout is over.
pub(super) const ROLLED_OUT: Words = Words("available complete completed succeeded ready");
/// The word before `Available` in a condition that is only an offer.
const OFFER: Words = Words("update updates upgrade upgrades version");
/// A condition that is false for such a reason is about a feature that is not in use.
const UNUSED: Words =
    Words("disabled skipped unused unmanaged notrequired notapplicable notneeded notenabled notrequested");

/// The fields that hold a state. Their names also end those of others, such as `overallStatus`.
pub(super) const STATE_FIELDS: Words = Words("phase state status health");
/// Fields that sometimes hold one.
pub(super) const OUTCOME_FIELDS: Words = Words("stage result outcome condition");
/// The first words that make such another field one about the whole object.
pub(super) const WHOLE: Words = Words(
    "overall global current lifecycle printable health sync operation reconcile reconciliation provisioning application cluster",
);
/// The words of fields that tell of earlier times.
pub(super) const PAST: Words = Words("history previous events");
/// The fields that are true when all is well.
pub(super) const FLAG_FIELDS: Words = Words("ready healthy available readyToUse success successful succeeded synced");
/// The fields that hold a failure for good, and those that hold one which may pass.
pub(super) const FAILURE_FIELDS: Words = Words("failureMessage failureReason");
pub(super) const ERROR_FIELDS: Words = Words("error errors errorMessage lastError");
/// The fields that say why, beside a state.
pub(super) const MESSAGE_FIELDS: Words = Words("message errorMessage errorDescription error reason phaseReason");
pub(super) const READY_COUNTS: Words = Words("readyReplicas availableReplicas readyInstances numberReady");
pub(super) const UPDATED_COUNTS: Words = Words("updatedReplicas updatedReadyReplicas updatedNumberScheduled");
pub(super) const UNREADY_COUNTS: Words = Words("unavailableReplicas numberUnavailable");
/// Where a spec has one of these, as a field or a value, some replicas may be meant to stay as they are.
pub(super) const PARTIAL_UPDATE: Words = Words("partition paused OnDelete");
/// As JSON Pointers. The first that is there counts.
pub(super) const WANTED_COUNTS: Words =
    Words("/spec/replicas /spec/instances /status/desiredReplicas /status/desiredNumberScheduled /status/replicas");

/// The words of `notReady`, `NOT_READY`, `DNSReady` or `not ready`, in lower case.
pub(super) fn split(text: &str) -> Vec<String> {
    const LONGEST: usize = 200;
    let letters: Vec<char> = text.chars().take(LONGEST).collect();
    let mut spaced = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let follows_lower = index > 0 && letters[index - 1].is_lowercase();
        let precedes_lower = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && (follows_lower || precedes_lower) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(Into::into).collect()
}

/// The tone of a state, such as a phase: that of its worst word.
pub(super) fn of_state(state: &str) -> Option<Tone> {
    let words = split(state);
    let joined = words.concat();
    if let Some((_, tone)) = IDIOMS.iter().find(|(idiom, _)| *idiom == joined) {
        return Some(*tone);
    }
    let tones: Vec<Tone> =
        (0..words.len()).filter_map(|index| of_word(&words[index], is_negated(&words, index))).collect();
    let worst = [Tone::Bad, Tone::Busy, Tone::Paused, Tone::Good].into_iter().find(|tone| tones.contains(tone));
    worst.or_else(|| words.iter().any(|word| COMPLAINT.has(word)).then_some(Tone::Busy))
}

fn of_word(word: &str, is_negated: bool) -> Option<Tone> {
    if SUCCESS.has(word) || GOOD_STATE.has(word) {
        Some(if is_negated { Tone::Busy } else { Tone::Good })
    } else if is_negated {
        None
    } else if FAILURE.has(word) {
        Some(Tone::Bad)
    } else if PAUSE.has(word) {
        Some(Tone::Paused)
    } else {
        (BUSY.has(word) || DOUBT.has(word) || word.ends_with("ing")).then_some(Tone::Busy)
    }
}

fn is_negated(words: &[String], index: usize) -> bool {
    index > 0 && NEGATION.has(&words[index - 1])
}

/// What it means for a condition of this type to be true. Its last word tells, or else its first.
pub(super) fn of_condition(name: &str) -> Option<Tone> {
    let words = split(name);
    let first = words.first()?;
    let last = words.last()?;
    let is_success = |word: &str| SUCCESS.has(word) || GOOD_STEP.has(word);
    let has_negation = words.iter().any(|word| NEGATION.has(word));
    if last == "available" && words.iter().any(|word| OFFER.has(word)) {
        None
    } else if FAILURE.has(last) || FAILURE.has(first) {
        Some(if has_negation { Tone::Good } else { Tone::Bad })
    } else if is_success(last) || (is_success(first) && !BUSY.has(last)) {
        Some(if has_negation { Tone::Busy } else { Tone::Good })
    } else if has_negation {
        None
    } else if PAUSE.has(last) {
        Some(Tone::Paused)
    } else {
        BUSY.has(last).then_some(Tone::Busy)
    }
}

pub(super) fn says_unused(reason: &str) -> bool {
    let joined = split(reason).concat();
    UNUSED.iter().any(|ending| joined.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::Tone::*;
    use super::*;

    #[test]
    fn a_state_has_the_tone_of_its_worst_word() {
        let table = [
            ("RUNNING", Some(Good)),
            ("Cluster in healthy state", Some(Good)),
            ("UpToDate", Some(Good)),
            ("completed without errors", Some(Good)),
            ("NOT_READY", Some(Busy)),
            ("notReady", Some(Busy)),
            ("Setting up primary", Some(Busy)),
            ("InProgress", Some(Busy)),
            ("credentials are not set", Some(Busy)),
            ("Suspended", Some(Paused)),
            ("PartiallyFailed", Some(Bad)),
            ("ConfigError", Some(Bad)),
            ("ScaleDown", None),
            ("Failover", None),
            ("Created", None),
        ];
        for (state, tone) in table {
            assert_eq!(of_state(state), tone, "{state}");
        }
    }

    #[test]
    fn a_condition_has_the_tone_of_its_last_word_or_else_its_first() {
        let table = [
            ("DNSReady", Some(Good)),
            ("ResolvedRefs", Some(Good)),
            ("ACK.ResourceSynced", Some(Good)),
            ("NoErrors", Some(Good)),
            ("NotReady", Some(Busy)),
            ("In-progress", Some(Busy)),
            ("ValidateFailed", Some(Bad)),
            ("FailedScheduling", Some(Bad)),
            ("UpdateAvailable", None),
            ("Active", None),
            ("LoadBalancerManaged", None),
            ("", None),
        ];
        for (name, tone) in table {
            assert_eq!(of_condition(name), tone, "{name}");
        }
    }
}
