//! Text for people and JSON for programs. No command prints but through this file, so that no password is missed.

use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::{
    advice::StoredFinding,
    redact::scrub,
    text::{printable, printable_json},
};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(clap::Args)]
pub struct Output {
    /// The output format
    #[arg(short, long = "output", value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    /// For a command with a third format, and so with a flag of its own.
    pub fn as_json(is_json: bool) -> Self {
        Self { output: if is_json { Format::Json } else { Format::Text } }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.output, Format::Json)
    }

    pub fn print<R: Serialize>(&self, report: &R, describe: impl FnOnce(&R, &mut Text)) -> io::Result<()> {
        match self.output {
            Format::Json => print_json(report),
            Format::Text => {
                let mut text = Text::default();
                describe(report, &mut text);
                print(&text.0)
            }
        }
    }
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(&printable_json(&(serde_json::to_string_pretty(value)? + "\n")))
}

/// Drops the colours unless a terminal is reading. A reader that has left is no error.
pub fn print(text: &str) -> io::Result<()> {
    match anstream::stdout().write_all(scrub(text).as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// One line on standard error.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(&scrub(line)));
}

/// Straight to the terminal, since [`print`] drops such sequences with the colours.
pub fn control(sequence: &str) {
    let _ = io::stdout().write_all(sequence.as_bytes()).and_then(|()| io::stdout().flush());
}

/// Replaces the last such line, on a terminal only. The empty one clears it.
pub fn show_progress(line: &str) {
    let mut stderr = io::stderr();
    if stderr.is_terminal() {
        let _ = write!(stderr, "\r\x1b[K{}", printable(line));
    }
}

/// Styled lines. What objects and files say is made printable on the way in.
#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn line(&mut self, style: Style, text: impl AsRef<str>) {
        self.0.extend([format!("{style}{}{style:#}\n", printable(text.as_ref()))]);
    }

    pub fn into_string(self) -> String {
        self.0
    }

    pub fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub fn heading(&mut self, title: &str) {
        self.gap();
        self.line(BOLD, title);
    }

    /// Indented rows with aligned columns.
    pub fn table<const N: usize>(&mut self, rows: impl IntoIterator<Item = (Style, [String; N])>) {
        let rows: Vec<(Style, [String; N])> =
            rows.into_iter().map(|(style, cells)| (style, cells.map(|cell| printable(&cell)))).collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0)
        });
        for (style, cells) in rows {
            let padded: Vec<String> =
                cells.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
            self.line(style, padded.concat().trim_end());
        }
    }

    pub fn list(&mut self, title: &str, style: Style, items: impl IntoIterator<Item = impl AsRef<str>>) {
        for (index, item) in items.into_iter().enumerate() {
            if index == 0 {
                self.heading(title);
            }
            self.line(style, format!("  {}", item.as_ref()));
        }
    }

    /// Findings under their check's code.
    pub fn findings(&mut self, findings: &[StoredFinding]) {
        let mut sorted: Vec<&StoredFinding> = findings.iter().collect();
        sorted.sort_by_key(|finding| &finding.check);
        for group in sorted.chunk_by(|a, b| a.check == b.check) {
            self.list(
                &format!("{} ({})", group[0].check, group.len()),
                NOTABLE,
                group.iter().map(|finding| &finding.message),
            );
        }
    }
}
