//! Standard output and standard error. Everything that the plugin prints goes through here.

use std::{
    env,
    io::{
        ErrorKind, IsTerminal, Write, {self},
    },
    sync::atomic::{AtomicBool, Ordering},
};

use anstream::AutoStream;
use maint_core::time::Time;
use serde::Serialize;
use terminal_size::{Height, Width, terminal_size_of};

use crate::{
    failure::{Failure, Result},
    kubectl::Kubectl,
    render::{Format, Line, Page, Reader, Tone, document},
};

const ERASE_LINE: &str = "\r\x1b[K";

static PIPE_CLOSED: AtomicBool = AtomicBool::new(false);
/// Whether the cursor stands at the end of a line that [`progress`] wrote.
static MID_LINE: AtomicBool = AtomicBool::new(false);

tokio::task_local! {
    /// The context that the work in hand is for, while several are asked at once.
    static CONTEXT: String;
}

/// Runs `work`, with the name of its context before each of its remarks.
pub async fn in_context<T>(name: &str, work: impl Future<Output = T>) -> T {
    CONTEXT.scope(name.to_owned(), work).await
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

fn has_colour(stream: &impl IsTerminal) -> bool {
    is_capable(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Whether standard output can be redrawn.
pub fn is_screen() -> bool {
    is_capable(&io::stdout())
}

/// Whether whoever read standard output has gone.
pub fn is_closed() -> bool {
    PIPE_CLOSED.load(Ordering::Relaxed)
}

/// The person at the terminal. Output to a pipe is never folded, unless `COLUMNS` asks for it.
pub fn reader(now: Time, kubectl: Kubectl) -> Reader {
    let columns = env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
    let width = terminal_size_of(io::stdout()).map(|(Width(width), _)| width.into()).or(columns);
    let zone = jiff::tz::TimeZone::try_system().ok().and_then(|zone| zone.iana_name()?.parse().ok());
    Reader { now, zone, kubectl, width: width.map_or(usize::MAX, |width: usize| width.max(40)) }
}

/// Prints text that is known to be safe. A closed pipe is not an error.
pub fn print(text: &str) -> Result<()> {
    end_progress();
    let mut stdout = io::stdout().lock();
    let written = if is_screen() {
        AutoStream::always(&mut stdout).write_all(text.as_bytes())
    } else {
        stdout.write_all(text.as_bytes())
    };
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => PIPE_CLOSED.store(true, Ordering::Relaxed),
        Err(error) => return Err(Failure::Output(error.to_string())),
        Ok(()) => {}
    }
    Ok(())
}

pub fn show(page: &Page) -> Result<()> {
    print(&page.paint(has_colour(&io::stdout())))
}

pub fn say(line: impl Into<Line>) -> Result<()> {
    print(&(line.into().paint(has_colour(&io::stdout())) + "\n"))
}

/// Prints `data` in the format that was asked for, or else the page.
pub fn present(format: Option<Format>, data: &impl Serialize, page: impl FnOnce() -> Page) -> Result<()> {
    match format {
        Some(format) => print(&document(format, data)?),
        None => show(&page()),
    }
}

/// Draws `page` over the whole screen, without flicker.
pub fn redraw(mut page: Page) -> Result<()> {
    if let Some((_, Height(height))) = terminal_size_of(io::stdout()) {
        page.clip(usize::from(height).saturating_sub(1));
    }
    print(&format!("\x1b[H{}\x1b[J", page.paint(has_colour(&io::stdout())).replace('\n', "\x1b[K\n")))
}

/// There is nowhere left to report a failure to write to standard error.
fn to_stderr(text: &str) {
    let _ = AutoStream::always(io::stderr().lock()).write_all(text.as_bytes());
}

fn remark(tone: Tone, lead: &str, text: &str) {
    end_progress();
    let context = CONTEXT.try_with(|name| format!("{name}: ")).unwrap_or_default();
    let mut lead = Line::new(tone, lead).then(Tone::Plain, context);
    for line in text.lines() {
        to_stderr(&(std::mem::take(&mut lead).then(Tone::Plain, line).paint(has_colour(&io::stderr())) + "\n"));
    }
}

pub fn note(text: impl AsRef<str>) {
    remark(Tone::Plain, "", text.as_ref());
}

pub fn warn(text: impl AsRef<str>) {
    remark(Tone::Caution, "Warning: ", text.as_ref());
}

pub fn error(text: impl AsRef<str>) {
    remark(Tone::Bad, "error: ", text.as_ref());
}

/// Shows one line that the next output replaces. Does nothing unless standard error is a terminal.
pub fn progress(text: &str) {
    if is_capable(&io::stderr()) {
        let width = terminal_size_of(io::stderr()).map_or(80, |(Width(width), _)| usize::from(width));
        to_stderr(&format!("{ERASE_LINE}{}", Line::from(text).cut(width.saturating_sub(1)).paint(false)));
        MID_LINE.store(true, Ordering::Relaxed);
    }
}

fn end_progress() {
    if MID_LINE.swap(false, Ordering::Relaxed) {
        to_stderr(ERASE_LINE);
    }
}
