//! Results go to standard output; progress and errors go to standard error.

use crate::{Artifact, Error};
pub use recoup_projector::display::count;
use recoup_projector::display::{harmless, is_harmful};
use serde::Serialize;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::{Command, Stdio};

/// Writes a result. A reader that has seen enough, such as `head`, is no error.
pub fn write(print: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::new(io::stdout().lock());
    match print(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Invalid(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a result for people. Whatever steps wrote in it stays text.
pub fn text(text: &str) -> Result<(), Error> {
    write(|out| writeln!(out, "{}", harmless(text.trim_end())))
}

/// Prints text that is harmless already. On a terminal it goes through `$PAGER`, or else `less`, if that starts.
pub fn page(text: &str) -> Result<(), Error> {
    let pager = std::env::var("PAGER").unwrap_or("less".into());
    let words = pager.split_whitespace();
    let start = |program| {
        // As git has it: keep the colours, and leave at once if the text fits the screen.
        let options = std::env::var_os("LESS").unwrap_or("FRX".into());
        Command::new(program)
            .args(words.clone().skip(1))
            .env("LESS", options)
            .stdin(Stdio::piped())
            .spawn()
            .ok()
    };
    let Some(mut pager) = words.clone().next().filter(|_| io::stdout().is_terminal()).and_then(start) else {
        return write(|out| out.write_all(text.as_bytes()));
    };
    // A reader may leave before the end.
    _ = pager.stdin.take().map(|mut input| input.write_all(text.as_bytes()));
    _ = pager.wait();
    Ok(())
}

/// JSON leaves some characters that a terminal obeys as they are, so those are escaped too.
pub fn json(value: &impl Serialize) -> Result<(), Error> {
    write(|out| {
        for piece in serde_json::to_string_pretty(value)?.split_inclusive(is_harmful) {
            match piece.char_indices().next_back().filter(|(_, last)| is_harmful(*last)) {
                Some((end, last)) => write!(out, "{}\\u{:04x}", &piece[..end], u32::from(last))?,
                None => out.write_all(piece.as_bytes())?,
            }
        }
        writeln!(out)
    })
}

/// Prints an artifact: byte for byte in a pipe, and harmless on a terminal.
pub fn artifact(artifact: &Artifact) -> Result<(), Error> {
    match artifact {
        Artifact::Null => Ok(()),
        Artifact::Text(bytes) if bytes.is_empty() || !io::stdout().is_terminal() => {
            write(|out| out.write_all(bytes))
        }
        Artifact::Json(json) if !io::stdout().is_terminal() => write(|out| writeln!(out, "{json}")),
        Artifact::Text(_) | Artifact::Json(_) => text(&String::from_utf8_lossy(artifact.bytes())),
    }
}

/// Tells the person something that is not the result.
pub fn say(text: &str) {
    _ = writeln!(io::stderr(), "{}", harmless(text.trim_end()));
}

pub fn complain(label: &str, message: &str) {
    _ = writeln!(io::stderr(), "{}: {}", console::style(label).for_stderr().red().bold(), harmless(message));
}

/// Rows in aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| console::measure_text_width(cell)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn indent(text: &str, by: &str) -> String {
    text.lines().map(|line| format!("{}\n", format!("{by}{line}").trim_end())).collect()
}
