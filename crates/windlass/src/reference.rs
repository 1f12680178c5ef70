//! The reference page of commands, made from their help.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use crate::commands::Cli;

const INTRODUCTION: &str = "# Commands

This page is generated from the help of each command. [The command line](command-line.md) says what they share.
";

fn describe(page: &mut String, command: &mut Command, is_root: bool) -> std::fmt::Result {
    let usage = command.render_usage().to_string();
    let usage = usage
        .trim_start_matches("Usage: ")
        .replace("\n       ", "\n");
    writeln!(
        page,
        "\n## {}\n",
        command.get_bin_name().unwrap_or(command.get_name())
    )?;
    for text in command
        .get_about()
        .into_iter()
        .chain(command.get_after_help())
    {
        writeln!(page, "{}.\n", text.to_string().trim_end_matches('.'))?;
    }
    writeln!(page, "```\n{usage}\n```")?;
    let is_own =
        |argument: &&Arg| is_root || !(argument.is_global_set() || argument.get_id() == "help");
    let rows: String = command.get_arguments().filter(is_own).map(row).collect();
    if !rows.is_empty() {
        write!(
            page,
            "\n| argument | meaning | default |\n| --- | --- | --- |\n{rows}"
        )?;
    }
    for child in command.get_subcommands_mut() {
        if !child.is_hide_set() && child.get_name() != "help" {
            describe(page, child, false)?;
        }
    }
    Ok(())
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|letter| format!("-{letter}, "));
    let name = format!("{}{argument}", short.unwrap_or_default());
    let help = argument
        .get_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    // A default that is no fixed value is at the end of the help.
    let (help, described) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let mut default = described.trim_end_matches(']').to_owned();
    let mut meaning = Vec::from_iter(help.lines().map(String::from));
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices = Vec::from_iter(choices.iter().map(|choice| choice.get_name()));
        if !choices.is_empty() {
            meaning.push(format!("One of `{}`", choices.join("`, `")));
        }
        if let [value] = argument.get_default_values() {
            default = format!("`{}`", value.display());
        }
    }
    if let Some(variable) = argument.get_env() {
        meaning.push(format!("Also read from `{}`", variable.display()));
    }
    format!("| `{name}` | {} | {default} |\n", meaning.join(". "))
}

#[test]
fn command_reference_is_up_to_date() {
    let mut command = Cli::command();
    command.build();
    let mut page = String::from(INTRODUCTION);
    describe(&mut page, &mut command, true).unwrap();
    let file = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/reference/commands.md"
    );
    if std::env::var_os("WINDLASS_WRITE_DOCS").is_some() {
        std::fs::write(file, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(file).is_ok_and(|written| written == page);
    assert!(is_current, "run this test with WINDLASS_WRITE_DOCS=1");
}
