//! Writes gauges straight into Prometheus's text format.
//!
//! A registry would allocate, hash and sort each of a hundred thousand series on every scrape.

use std::fmt::Write;

/// Escaped pairs, made once and used for many series.
pub struct Labels(String);

pub fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    let mut text = String::new();
    for (name, value) in pairs {
        text.extend([if text.is_empty() { "" } else { "," }, name, "=\""]);
        for letter in value.chars() {
            match letter {
                '\\' | '"' => text.extend(['\\', letter]),
                '\n' => text.push_str("\\n"),
                _ => text.push(letter),
            }
        }
        text.push('"');
    }
    Labels(text)
}

#[derive(Default)]
pub struct Exposition(String);

impl Exposition {
    pub fn gauge(&mut self, name: &'static str, help: &str) -> Gauge<'_> {
        self.0.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " gauge\n"]);
        Gauge { text: &mut self.0, name }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

pub struct Gauge<'a> {
    text: &'a mut String,
    name: &'static str,
}

impl Gauge<'_> {
    pub fn add(&mut self, labels: &[&Labels], value: f64) {
        self.text.push_str(self.name);
        for (place, Labels(pairs)) in labels.iter().enumerate() {
            self.text.push(if place == 0 { '{' } else { ',' });
            self.text.push_str(pairs);
        }
        self.text.push_str(if labels.is_empty() { " " } else { "} " });
        // Writing to a String cannot fail.
        let _ = writeln!(self.text, "{value}");
    }
}
