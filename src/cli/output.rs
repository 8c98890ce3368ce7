//! Standard output: tables, JSON, and figures with their units.

use std::borrow::Cow;
use std::io::{self, Write};

use comfy_table::{CellAlignment, presets};
use serde::Serialize;

use crate::units::{Money, Time};

/// Shown for a figure that is not known, which is never the same as zero.
pub const UNKNOWN: &str = "-";

/// The reader of standard output has gone, as `head` does. The program ends quietly.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

/// Writes `bytes` as they are. Unlike `print!`, it does not panic on a closed pipe.
pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Closed.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

/// Prints text for people and a newline, with terminal escapes made harmless.
pub fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    write((plain_lines(&text.to_string()) + "\n").as_bytes())
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    let mut json = serde_json::to_vec_pretty(value)?;
    json.push(b'\n');
    write(&json)
}

/// `text` on one line, with whatever could steer a terminal spelled out.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.chars().any(steers_terminal) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for letter in text.chars() {
        if steers_terminal(letter) {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    Cow::Owned(safe)
}

/// Like [`plain`], but newlines stay.
pub fn plain_lines(text: &str) -> String {
    text.split('\n').map(plain).collect::<Vec<_>>().join("\n")
}

/// Control characters, line separators, and the marks that reorder text.
fn steers_terminal(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Aligned columns without borders, so that `grep` and `awk` can read them.
pub struct Table(comfy_table::Table);

impl Table {
    /// A heading that starts with `>` marks a column of figures, which is aligned to the right.
    pub fn new<S: AsRef<str>>(headings: impl IntoIterator<Item = S>) -> Table {
        let headings: Vec<S> = headings.into_iter().collect();
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        table.set_header(headings.iter().map(|text| plain(text.as_ref().trim_start_matches('>'))));
        for (column, heading) in table.column_iter_mut().zip(&headings) {
            column.set_padding((0, 2));
            if heading.as_ref().starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Table(table)
    }

    pub fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        self.0.add_row(cells.into_iter().map(|cell| plain(cell.as_ref()).into_owned()));
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0.trim_fmt())
    }
}

/// `show` of the value, or [`UNKNOWN`].
pub fn or_unknown<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), show)
}

/// `1,234.50`, or `0.0042` where cents would hide it. The currency belongs in the heading.
pub fn money(amount: Money) -> String {
    let size = amount.units().abs();
    let sign = if amount < Money::ZERO { "-" } else { "" };
    if size == 0.0 || size >= 0.1 {
        let cents = (size * 100.0).round() as u64;
        format!("{sign}{}.{:02}", count(cents / 100), cents % 100)
    } else if size >= 0.000_1 {
        format!("{sign}{size:.4}")
    } else {
        format!("{sign}{size:.1e}")
    }
}

/// `1,234,567`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `3.7 GiB`.
pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// `4.2s`, `3m 05s`, `2h 10m` or `3d 4h`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 => format!("{seconds:.1}s"),
        whole @ 10..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole @ 3600..86_400 => format!("{}h {:02}m", whole / 3600, whole % 3600 / 60),
        whole => format!("{}d {}h", whole / 86_400, whole % 86_400 / 3600),
    }
}

/// `42%`, from 0.42.
pub fn percent(fraction: f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

/// `2026-03-02 10:00`, in UTC.
pub fn time(time: Time) -> String {
    jiff::Timestamp::from_millisecond(time.0)
        .map_or_else(|_| time.to_string(), |instant| instant.strftime("%F %R").to_string())
}
