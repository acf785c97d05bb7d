//! The commands, flags and values in the release's `--help`.

use std::collections::BTreeSet;
use std::process::Command;

use netcheck_tests::lab::netcheck_bin;

use crate::released_bin;

fn help(binary: &str, command: &[&str]) -> String {
    let output = Command::new(binary).args(command).arg("--help").env_clear().output().unwrap();
    assert!(output.status.success(), "{binary} has no command {command:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn subcommands(help: &str) -> impl Iterator<Item = &str> {
    let section = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let rows = section.map_while(|line| line.strip_prefix("  "));
    rows.filter_map(|row| row.split(' ').next()).filter(|name| !["", "help"].contains(name))
}

/// Each spelling of each flag, with `=` if it takes a value, and again with each listed value.
fn flags(help: &str) -> BTreeSet<String> {
    // A list of values may be wrapped anywhere.
    let mut lines = Vec::<String>::new();
    for line in help.lines() {
        match lines.last_mut() {
            Some(open) if open.matches('[').count() > open.matches(']').count() => {
                *open += &format!(" {}", line.trim())
            }
            _ => lines.push(line.into()),
        }
    }
    let (mut flags, mut last) = (BTreeSet::new(), "");
    for line in &lines {
        let words = line.trim_start();
        if let Some(value) = words.strip_prefix("- ") {
            flags.insert(format!("{last}={}", value.split(':').next().unwrap()));
        // Descriptions, which may also start with a flag, are indented further.
        } else if words.starts_with('-') && line.len() - words.len() <= 6 {
            let usage = words.split("  ").next().unwrap();
            for name in usage.split([',', ' ']).filter(|word| word.starts_with('-')) {
                flags.insert(format!("{name}{}", if usage.contains('<') { "=" } else { "" }));
                last = name;
            }
        }
        if let Some((_, values)) = line.split_once("[possible values: ") {
            let values = values.split(']').next().unwrap().split(", ");
            flags.extend(values.map(|value| format!("{last}={value}")));
        }
    }
    flags
}

/// Compares a command and those under it, and returns how many flags that was.
fn compare(command: &[&str]) -> usize {
    let before = help(&released_bin(), command);
    let (promised, offered) = (flags(&before), flags(&help(&netcheck_bin(), command)));
    let gone: Vec<_> = promised.difference(&offered).collect();
    assert!(gone.is_empty(), "the command {command:?} has lost {gone:?}");
    let below = subcommands(&before).map(|name| compare(&[command, &[name]].concat()));
    promised.len() + below.sum::<usize>()
}

#[test]
fn every_released_command_and_flag_is_still_offered() {
    let compared = compare(&[]);
    assert!(compared > 150, "the help was misread: it gave only {compared} flags");
}
