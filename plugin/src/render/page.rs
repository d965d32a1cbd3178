//! Styled text. A [`Line`] takes only printable characters, so nothing from a cluster can act on the terminal.

use anstyle::{AnsiColor, Style};
use maint_core::text::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Where the value of a labelled field starts.
pub const FIELD_INDENT: usize = 12;

/// Tone only repeats what the words say, so that everything reads the same without colour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Caution,
    Bad,
    Cold,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Caution => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
            Self::Cold => AnsiColor::Cyan.on_default(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self::default().then(tone, text)
    }

    pub fn spaces(count: usize) -> Self {
        " ".repeat(count).into()
    }

    pub fn then(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        let text = printable(text.as_ref());
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, before)) if *last == tone => before.push_str(&text),
            _ => self.0.push((tone, text)),
        }
        self
    }

    pub fn join(self, other: Self) -> Self {
        other.0.into_iter().fold(self, |line, (tone, text)| line.then(tone, text))
    }

    /// In terminal columns.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn pad(self, width: usize) -> Self {
        let missing = width.saturating_sub(self.width());
        self.join(Self::spaces(missing))
    }

    /// At most `width` columns, the last being `…` if anything was cut.
    pub fn cut(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 0;
        let mut fits = |c: &char| {
            used += c.width().unwrap_or_default();
            used < width
        };
        let kept =
            self.0.into_iter().map(|(tone, text)| (tone, text.chars().take_while(&mut fits).collect::<String>()));
        kept.fold(Self::default(), |line, (tone, text)| line.then(tone, text)).then(Tone::Plain, "…")
    }

    pub fn paint(&self, colour: bool) -> String {
        let span = |(tone, text): &(Tone, String)| match tone.style() {
            style if colour => format!("{style}{text}{style:#}"),
            _ => text.clone(),
        };
        self.0.iter().map(span).collect::<String>().trim_end().to_owned()
    }
}

impl<T: AsRef<str>> From<T> for Line {
    fn from(text: T) -> Self {
        Self::new(Tone::Plain, text)
    }
}

/// Lines for a terminal of a given width.
#[derive(Debug)]
pub struct Page {
    width: usize,
    lines: Vec<Line>,
}

impl Page {
    pub fn new(width: usize) -> Self {
        Self { width, lines: Vec::new() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Adds a line as it is. For pictures, and for commands that people will copy.
    pub fn push(&mut self, line: impl Into<Line>) {
        self.lines.push(line.into());
    }

    /// Starts a new section.
    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| line.width() > 0) {
            self.lines.push(Line::default());
        }
    }

    pub fn paragraph(&mut self, body: impl Into<Line>) {
        self.hang(Line::default(), body);
    }

    /// Adds `body` after `lead`, folded between words and indented by the width of `lead`.
    pub fn hang(&mut self, lead: impl Into<Line>, body: impl Into<Line>) {
        let mut line = lead.into();
        let indent = line.width();
        for (tone, text) in body.into().0 {
            for word in text.split_inclusive(' ') {
                if line.width() > indent && line.width() + word.trim_end().width() > self.width {
                    self.lines.push(std::mem::replace(&mut line, Line::spaces(indent)));
                }
                line = line.then(tone, word);
            }
        }
        self.lines.push(line);
    }

    pub fn field(&mut self, label: &str, value: impl Into<Line>) {
        self.hang(Line::spaces(2).then(Tone::Faint, label).pad(FIELD_INDENT), value);
    }

    /// A field whose value people will copy, so it is never folded.
    pub fn command_field(&mut self, label: &str, command: impl Into<Line>) {
        self.push(Line::spaces(2).then(Tone::Faint, label).pad(FIELD_INDENT).join(command.into()));
    }

    /// Puts a line above all others.
    pub fn banner(&mut self, line: Line) {
        self.lines.insert(0, line.cut(self.width));
    }

    /// Keeps at most `height` lines.
    pub fn clip(&mut self, height: usize) {
        if self.lines.len() > height {
            let hidden = self.lines.drain(height.saturating_sub(1)..).count();
            self.push(Line::new(Tone::Faint, format!("… {hidden} more lines")));
        }
    }

    pub fn paint(&self, colour: bool) -> String {
        self.lines.iter().map(|line| line.paint(colour) + "\n").collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_holds_nothing_that_a_terminal_acts_on() {
        assert_eq!(Line::new(Tone::Plain, "a\x1b]0;x\x07\nb").paint(true), "a�]0;x� b");
    }

    #[test]
    fn wide_characters_count_as_two_columns() {
        assert_eq!(Line::from("年末年始").cut(6).paint(false), "年末…");
    }

    #[test]
    fn folded_text_hangs_under_its_first_word() {
        let mut page = Page::new(14);
        page.hang("Why: ", "one two three four");
        assert_eq!(page.paint(false), "Why: one two\n     three\n     four\n");
    }
}
