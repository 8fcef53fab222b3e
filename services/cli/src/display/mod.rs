//! What the user sees. Results go to standard output; progress, warnings and errors go to standard error.

pub(crate) mod junit;
pub(crate) mod progress;
pub(crate) mod rows;

use std::io::{self, IsTerminal, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use alluvium_core::{Error, Result};
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

use crate::Exit;

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub(crate) fn answer_in_json(is_json: bool) {
    IS_JSON.store(is_json, Ordering::Relaxed);
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// A command's result, for people or for programs.
pub(crate) fn answer(text: &str, json: serde_json::Value) -> Result<Exit> {
    if is_json() { result(&json.to_string()) } else { result(text) }
}

/// The error that ends a command.
pub(crate) fn failure(cause: &Error) {
    error(cause);
    if is_json() {
        let _ = result(&serde_json::json!({"problem": alluvium_api::problem_json(cause.clone())}).to_string());
    }
}

pub(crate) fn problem_json(problem: &Option<alluvium_api::v1::Problem>) -> serde_json::Value {
    problem.clone().map(|problem| alluvium_api::problem_json(problem.into_error())).into()
}

/// Users' text must not steer the terminal, or pass for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_debug().collect() } else { vec![c] }).collect()
}

pub(crate) fn warning(text: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", one_line(text));
}

pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub(crate) fn error(error: &Error) {
    let mut text = format!("error: {}\n", one_line(&error.message));
    if let Some(at) = &error.location {
        let line = at.text.replace(|c: char| c.is_ascii_control(), " ");
        let before = "\n".repeat(at.line.saturating_sub(1) as usize);
        let label = LabeledSpan::underline((before.len() + at.start as usize, at.length as usize));
        let report = Report::new(MietteDiagnostic::new("").with_label(label))
            .with_source_code(NamedSource::new(one_line(&at.file), before + &line));
        let theme = if io::stderr().is_terminal() { GraphicalTheme::unicode_nocolor() } else { GraphicalTheme::none() };
        let mut snippet = String::new();
        let _ = GraphicalReportHandler::new_themed(theme).render_report(&mut snippet, report.as_ref());
        // The first line is for the message, which stands above without being wrapped.
        // Only one line of the file is known, so the empty one before it is left out.
        let is_shown = |line: &&str| line.chars().any(|c| !c.is_ascii_digit() && !matches!(c, ' ' | '|' | '│'));
        text.extend(snippet.lines().skip(1).filter(is_shown).map(|line| format!("{line}\n")));
    }
    text.extend(error.help.iter().map(|help| format!("  help: {}\n", one_line(help))));
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn result(text: &str) -> Result<Exit> {
    write(&format!("{text}\n")).map(|_| Exit::Done)
}

/// Returns whether anyone still reads the output.
pub(crate) fn write(text: &str) -> Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}

/// Aligned text. The columns in `numbers` are aligned to the right.
pub(crate) fn columns(header: &[&str], lines: Vec<Vec<String>>, numbers: Range<usize>) -> String {
    let lines: Vec<_> = [header.iter().map(|name| (*name).to_owned()).collect()].into_iter().chain(lines).collect();
    let widths: Vec<_> = (0..header.len())
        .map(|index| lines.iter().map(|line| line[index].chars().count()).max().unwrap_or(0))
        .collect();
    let pad = |(index, cell): (usize, &String)| match numbers.contains(&index) {
        true => format!("{cell:>width$}", width = widths[index]),
        false => format!("{cell:<width$}", width = widths[index]),
    };
    let line =
        |cells: &Vec<String>| cells.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end().to_owned();
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
