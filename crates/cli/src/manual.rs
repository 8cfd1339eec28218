//! What is generated from the code: completions, the command reference, the CRD and its admission policy.

use clap::CommandFactory;
use serde_json::Value;
use trueup_core::bundle::orphan_policy;

use crate::arguments::Arguments;
use crate::exit::Exit;
use crate::output;

pub fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "trueup", &mut script);
    output::raw(String::from_utf8_lossy(&script).trim_end());
    Exit::Success
}

pub fn reference() -> Exit {
    output::raw(markdown().trim_end());
    Exit::Success
}

pub fn crd() -> Exit {
    output::json(&trueup_core::bundle::definition());
    Exit::Success
}

pub fn policy() -> Exit {
    output::json(&policy_objects());
    Exit::Success
}

fn policy_objects() -> Value {
    orphan_policy::parts().into_iter().map(|part| part.object).collect()
}

fn markdown() -> String {
    let plain = |command: &clap::Command| {
        command.clone().term_width(110).disable_help_subcommand(true).mut_args(|flag| flag.hide_env_values(true))
    };
    let mut root = plain(&Arguments::command());
    let mut page = "# Commands\n\n`./dev docs` generates this page from the code.\n\n".to_owned();
    page += &format!("```text\n{}```\n", root.render_help());
    for command in Arguments::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("trueup {}", command.get_name());
        let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
        let help = plain(command)
            .bin_name(&name)
            .help_template("Usage: {usage}\n\n{all-args}{after-help}")
            .render_help()
            .to_string();
        page += &format!(
            "\n## {name}\n\n{}.\n\n```text\n{help}```\n",
            about.trim_end_matches('.').replacen("\n\n", ". ", 1)
        );
    }
    page.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_generated_is_current() {
        let crd: Value = serde_json::from_str(include_str!("../../../deploy/helm/trueup/files/crd.json")).unwrap();
        assert!(crd == trueup_core::bundle::definition(), "run ./dev docs");
        let policy: Value =
            serde_json::from_str(include_str!("../../../deploy/helm/trueup/files/policy.json")).unwrap();
        assert!(policy == policy_objects(), "run ./dev docs");
        assert!(markdown() == include_str!("../../../docs/reference/commands.md"), "run ./dev docs");
    }

    #[test]
    fn every_command_is_sound_and_has_an_example() {
        Arguments::command().debug_assert();
        for command in Arguments::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(example.contains(&format!("trueup {}", command.get_name())), "{}", command.get_name());
        }
    }
}
