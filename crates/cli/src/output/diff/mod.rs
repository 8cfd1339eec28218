//! Lays out a preview: a summary, then what can do harm, and then the fields.

mod counts;
mod fields;
mod markdown;

use console::Style;
use trueup_client::Handle;
use trueup_client::preview::{Effect, Leftover, Previewed, Previews};
use trueup_core::text::counted;

use self::counts::Counts;
use self::fields::Fields;
use super::text::{Line, bad, bold, dim, good, notable, plain, styled};

/// Of each sort, unless all is asked for.
const MOST_OBJECTS: usize = 100;
/// After so many lines the summary has scrolled away, and is repeated.
const SCREEN: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Stat,
    Folded,
    Full,
}

/// What happens to an object, with the gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Delete,
    Recreate,
    Restart,
    Blocked,
    HeldBack,
    HandOver,
    Hook,
    Change,
    Create,
    Keep,
    Other,
}

impl Sort {
    fn of(object: &Previewed) -> Self {
        match (object.effect, object.leftover) {
            (Effect::Delete, _) => Self::Delete,
            (Effect::Recreate, _) => Self::Recreate,
            (Effect::Change, _) if object.restarts_pods => Self::Restart,
            (Effect::Change, _) => Self::Change,
            (Effect::Create, _) => Self::Create,
            (Effect::Blocked, _) => Self::Blocked,
            (Effect::None, _) if object.hook.is_some() => Self::Hook,
            (Effect::None, Some(Leftover::HeldBack)) => Self::HeldBack,
            (Effect::None, Some(Leftover::HandedOver)) => Self::HandOver,
            (Effect::None, Some(Leftover::Kept)) => Self::Keep,
            (Effect::None, _) => Self::Other,
        }
    }

    fn marks(self) -> (Style, char, &'static str) {
        match self {
            Self::Delete => (bad(), '-', " (delete)"),
            Self::Recreate => (bad(), '±', " (delete, and create anew)"),
            Self::Restart => (notable(), '~', " (restarts its pods)"),
            Self::Blocked => (bad(), '!', ""),
            Self::HeldBack => (bad(), '!', " (held back)"),
            Self::HandOver => (notable(), '>', " (hand over)"),
            Self::Hook => (notable(), '*', ""),
            Self::Change => (notable(), '~', ""),
            Self::Create => (good(), '+', " (create)"),
            Self::Keep => (bold(), '=', " (keep)"),
            Self::Other => (bold(), ' ', ""),
        }
    }

    fn is_headline(self) -> bool {
        self <= Self::Hook
    }
}

pub struct Report {
    counts: Counts,
    summary: String,
    /// Whole sentences about the Bundle.
    remarks: Vec<String>,
    /// What is deleted, restarted, blocked or run.
    headlines: Vec<Line>,
    details: Vec<Line>,
}

impl Report {
    pub fn new(handle: &Handle, previews: &Previews, detail: Detail) -> Self {
        let counts = Counts::of(&previews.objects);
        let summary = match (previews.unseen.is_empty(), counts.differs()) {
            (false, _) => format!("{handle}: incomplete; in what could be seen, {counts}."),
            (true, true) => format!("{handle}: {counts}."),
            (true, false) => format!("{handle}: no differences."),
        };
        let mut remarks =
            Vec::from_iter(previews.approval.iter().map(|why| format!("It waits for approval, since {why}.")));
        if counts.differs() && !previews.options.writes() {
            remarks.push("None of that is written while the Bundle is suspended or in Observe mode.".into());
        }
        let headlines = previews.unseen.iter().map(|unseen| styled(notable(), format_args!("? {unseen}"))).collect();
        let mut report = Self { counts, summary, remarks, headlines, details: Vec::new() };

        let mut objects: Vec<&Previewed> = previews.objects.iter().collect();
        objects.sort_by_key(|object| Sort::of(object));
        let fields = Fields::new(&objects, detail);
        report.details = fields.shared();
        for group in objects.chunk_by(|one, other| Sort::of(one) == Sort::of(other)) {
            report.add_group(group, &fields, detail);
        }
        report
    }

    fn add_group(&mut self, group: &[&Previewed], fields: &Fields, detail: Detail) {
        let most = if detail == Detail::Folded { MOST_OBJECTS } else { usize::MAX };
        let mut group: Vec<(&Previewed, Vec<Line>)> = group.iter().map(|object| (*object, fields.of(object))).collect();
        // What has nothing of its own to show is the first to be left out.
        group.sort_by_key(|(object, own)| own.is_empty() && object.note.is_none());
        for (place, (object, own)) in group.iter().enumerate() {
            let sort = Sort::of(object);
            let lines = if sort.is_headline() { &mut self.headlines } else { &mut self.details };
            if place == most {
                let (_, sign, verb) = sort.marks();
                let more = counted(group.len() - most, "more object");
                return lines.push(styled(dim(), format_args!("{sign} and {more}{verb}; --stat lists all")));
            }
            lines.push(title(object, detail));
            if detail != Detail::Stat || object.effect == Effect::Blocked {
                lines.extend(object.note.iter().map(|note| plain(format_args!("    {note}"))));
            }
            if sort.is_headline() && !own.is_empty() {
                self.details.push(styled(bold(), format_args!("{} {}", sort.marks().1, object.object)));
            }
            self.details.extend_from_slice(own);
        }
    }

    pub fn differs(&self) -> bool {
        self.counts.differs()
    }

    pub fn print(&self) {
        styled(bold(), &self.summary).print();
        self.remarks.iter().for_each(|remark| styled(notable(), remark).print());
        for section in [&self.headlines, &self.details].into_iter().filter(|section| !section.is_empty()) {
            plain("").print();
            section.iter().for_each(Line::print);
        }
        if self.headlines.len() + self.details.len() > SCREEN {
            plain("").print();
            styled(bold(), &self.summary).print();
        }
    }
}

fn title(object: &Previewed, detail: Detail) -> Line {
    let (style, sign, verb) = Sort::of(object).marks();
    let title = styled(style.bold(), format_args!("{sign} {}{verb}", object.object));
    match (object.hook, object.changes.len()) {
        (Some(phase), _) => title.plain(format_args!(" (runs as a {phase} hook)")),
        (None, count @ 1..) if detail == Detail::Stat => {
            title.styled(dim(), format_args!(": {}", counted(count, "field")))
        }
        (None, _) => title,
    }
}
