//! `docs/options.md`: every command and option, as clap and the configuration's schema know them.

use clap::{Arg, Command, CommandFactory};
use serde_json::Value;

use crate::{
    cli::{Cli, config, options::variable_of},
    model::Object,
};

const INTRODUCTION: &str = "\
# Commands and options

An option comes from its flag, else its variable, else its key in
[`.kubevet.yaml`](usage.md#configuration). An empty variable counts as unset. `--flag=false` turns
off what the file turns on. `exclude` and `repo-urls` add to their flags.
";

const TABLE_HEAD: &str = "
| Option | Variable | Key | Default | Meaning |
|---|---|---|---|---|
";

/// The others take nothing from `.kubevet.yaml`, even where an option has the name of a key.
const CONFIGURED_COMMANDS: [&str; 3] = ["check", "pre-push", "render"];

pub fn page() -> String {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let check = root.find_subcommand("check").unwrap();

    let mut page = String::from(INTRODUCTION);
    page += "\n## Every command\n";
    let global: Vec<&Arg> = root
        .get_arguments()
        .filter(|option| option.is_global_set())
        .collect();
    page += &table(&root, &global);

    page += &check_section(check);
    for command in leaf_commands(&root) {
        if command.get_name() != check.get_name() {
            page += &other_section(command, check);
        }
    }
    page + &section_of_keys_without_a_flag(&root)
}

fn leaf_commands(command: &Command) -> Vec<&Command> {
    if command.has_subcommands() {
        command.get_subcommands().flat_map(leaf_commands).collect()
    } else {
        vec![command]
    }
}

fn own_options(command: &Command) -> Vec<&Arg> {
    let options = command.get_arguments();
    options
        .filter(|option| !option.is_global_set() && option.get_id() != "help")
        .collect()
}

fn title(command: &Command) -> String {
    let name = command.get_bin_name().unwrap();
    let about = command.get_long_about().or(command.get_about()).unwrap();
    let paragraphs: Vec<String> = about.to_string().split("\n\n").map(sentence).collect();
    format!("\n## `{name}`\n\n{}\n", paragraphs.join(" "))
}

/// A table for each heading of `--help`.
fn check_section(check: &Command) -> String {
    let options = own_options(check);
    let mut headings = Vec::new();
    for option in &options {
        if !headings.contains(&option.get_help_heading()) {
            headings.push(option.get_help_heading());
        }
    }

    let mut section = title(check);
    for heading in headings {
        if let Some(heading) = heading {
            section += &format!("\n### {heading}\n");
        }
        let mut under_heading = options.clone();
        under_heading.retain(|option| option.get_help_heading() == heading);
        section += &table(check, &under_heading);
    }
    section
}

/// What a command has in common with `check` is only named.
fn other_section(command: &Command, check: &Command) -> String {
    let of_check = own_options(check);
    let (common, own): (Vec<&Arg>, Vec<&Arg>) = own_options(command)
        .into_iter()
        .partition(|option| of_check.iter().any(|other| is_same(option, other)));

    let mut section = title(command);
    if !own.is_empty() {
        section += &table(command, &own);
    }

    let flags_of_check = of_check.iter().filter_map(|option| option.get_long());
    if common.len() == flags_of_check.count() {
        section += "\nIt also takes every option of [`kubevet check`](#kubevet-check).\n";
    } else if !common.is_empty() {
        let flags: Vec<String> = common.iter().map(|option| flag(option)).collect();
        section += "\nIt also takes these options of [`kubevet check`](#kubevet-check):\n";
        section += &format!("{}.\n", flags.join(", "));
    }
    section
}

fn is_same(option: &Arg, other: &Arg) -> bool {
    !option.is_positional()
        && option.get_long() == other.get_long()
        && option.get_help() == other.get_help()
}

fn section_of_keys_without_a_flag(root: &Command) -> String {
    let mut keys_with_a_flag = Vec::new();
    for command in leaf_commands(root) {
        let options = command.get_arguments();
        keys_with_a_flag.extend(options.filter_map(|option| key_of(command, option)));
    }

    let mut section =
        String::from("\n## Only in `.kubevet.yaml`\n\n| Key | Meaning |\n|---|---|\n");
    for (key, schema) in config::schema().as_value().entries("properties") {
        if keys_with_a_flag.contains(key) {
            continue;
        }
        section += &key_row(key, schema);
        for (field, schema) in schema.entries("items.properties") {
            section += &key_row(&format!("{key}[].{field}"), schema);
        }
    }
    section
}

fn key_row(key: &str, schema: &Value) -> String {
    format!("| `{key}` | {} |\n", sentence(schema.text("description")))
}

fn table(command: &Command, options: &[&Arg]) -> String {
    let rows: String = options.iter().map(|option| row(command, option)).collect();
    format!("{TABLE_HEAD}{rows}")
}

fn row(command: &Command, option: &Arg) -> String {
    let usage = match option.get_short() {
        Some(short) => format!("`-{short}`, `{option}`"),
        None => code(&option.to_string()),
    };
    let variable = variable_of(option).as_deref().map(code).unwrap_or_default();
    let key = key_of(command, option)
        .as_deref()
        .map(code)
        .unwrap_or_default();

    // A default that clap does not fill in itself is written at the end of the help.
    let help = option.get_help().unwrap().to_string();
    let (meaning, default) = match help.split_once(" [default: ") {
        Some((meaning, default)) => (meaning, default.trim_end_matches(']').to_owned()),
        None => (help.as_str(), default_of(option)),
    };

    let meaning = sentence(meaning) + &choices_of(option);
    format!("| {usage} | {variable} | {key} | {default} | {meaning} |\n")
}

fn key_of(command: &Command, option: &Arg) -> Option<String> {
    let key = option.get_id().as_str().replace('_', "-");
    let is_a_key = config::schema().as_value()["properties"]
        .get(&key)
        .is_some();

    if is_a_key && CONFIGURED_COMMANDS.contains(&command.get_name()) {
        return Some(key);
    }
    None
}

fn default_of(option: &Arg) -> String {
    match option.get_default_values() {
        [value] if option.get_action().takes_values() => value.to_string_lossy().into_owned(),
        _ => String::new(),
    }
}

fn choices_of(option: &Arg) -> String {
    let values = option.get_possible_values();
    if values.is_empty() || option.is_hide_possible_values_set() {
        return String::new();
    }

    let names: Vec<String> = values.iter().map(|value| code(value.get_name())).collect();
    format!(" One of {}.", names.join(", "))
}

fn flag(option: &Arg) -> String {
    format!("`--{}`", option.get_long().unwrap())
}

fn code(text: &str) -> String {
    format!("`{text}`")
}

fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}
