//! Errors that point at a line of a file.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use std::io::Read;
use std::ops::Range;
use std::path::Path;

const LARGEST_FILE: usize = 4 << 20;

/// A mistake in a file that a person wrote, shown with its line and a way to fix it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Diagnostic(String);

/// The text of a workflow or card file.
pub struct Source {
    /// What errors call the file.
    pub name: String,
    /// Its contents, with Unix line endings.
    pub text: String,
    /// Whether any line may hold a secret, so that errors show none.
    pub private: bool,
}

impl Source {
    /// Reads a file of at most 4 MiB.
    pub fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Self::new(path.display().to_string(), bytes)
    }

    /// Text that errors will call by this name. It must be UTF-8.
    pub fn new(name: String, bytes: Vec<u8>) -> Result<Self, String> {
        if bytes.len() > LARGEST_FILE {
            return Err(format!("{name} is larger than the limit of 4 MiB"));
        }
        let text =
            String::from_utf8(bytes).map_err(|error| format!("{name} must be saved as UTF-8: {error}"))?;
        // A shell would take the carriage returns in a multi-line command for part of its words.
        Ok(Self { name, text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), private: false })
    }

    /// An error that names its line without showing it.
    pub(crate) fn bare_error(&self, at: Range<usize>, message: &str) -> Diagnostic {
        let line = 1 + self.text.bytes().take(at.start).filter(|byte| *byte == b'\n').count();
        Diagnostic(format!("{}:{line}: {message}", self.name))
    }

    /// An error that points at these bytes of the text. `help` may be empty.
    pub fn error(&self, at: Range<usize>, message: &str, help: &str) -> Diagnostic {
        if self.private {
            return self.bare_error(at, format!("{message}; {help}").trim_end_matches("; "));
        }
        // Errors can lie inside a character or past the end, where nothing can be drawn.
        let snap = |offset: usize| (0..=offset).rev().find(|i| self.text.is_char_boundary(*i)).unwrap_or(0);
        let place = AnnotationKind::Primary.span(snap(at.start)..snap(at.end.max(at.start)));
        let mut report = Level::ERROR
            .no_name()
            .primary_title(message)
            .element(Snippet::source(&self.text).path(&self.name).annotation(place));
        if !help.is_empty() {
            report = report.element(Level::HELP.message(help));
        }
        Diagnostic(Renderer::plain().render(&[report]))
    }
}

/// Help for a word that is not among the known ones.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let word: String = word.to_lowercase().chars().take(200).collect();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score > 0.8 => format!("did you mean `{name}`?"),
        Some(_) => format!("choose from {}", recoup_projector::display::list(&known)),
        None => "there is none to choose from".into(),
    }
}
