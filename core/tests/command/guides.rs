//! Follows the README, the concepts page and every guide as a reader would, each in an empty folder.
//!
//! A page is a script, written with these conventions:
//!
//! - A code block whose first line is a comment with a file's name, such as `# pay.toml`, is saved as that file.
//! - In a `console` block, a line that begins with `$ ` is a command, and the lines below it are all that it
//!   prints, on either stream. It must exit with 0, unless it ends in a comment such as `# exits 3`.
//! - One line of a command's output may be `…`, which stands for any lines between those above and below it.
//! - `cd FOLDER` holds for the rest of the page. The examples under `fixtures` are there, as in a clone.
//!
//! Times, durations, idempotency keys and the widths of columns may differ from what the page shows.
//!
//! `RECOUP_UPDATE_DOCS=1 cargo test --test command guides` rewrites each output that differs in any other way.
//! Around a `…` it keeps as many lines as there were. It never changes an exit status, since the prose
//! depends on those. Read the diff afterwards: a second payment would be written down like a new wording.

use regex_lite::Regex;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const ELLIPSIS: &str = "…";

/// How long a command may take before it counts as hung.
const PATIENCE: Duration = Duration::from_secs(60);

#[test]
fn the_readme_goes_as_it_is_shown() {
    check(&Path::new(REPOSITORY).join("README.md"));
}

#[test]
fn the_concepts_page_goes_as_it_is_shown() {
    check(&Path::new(REPOSITORY).join("docs/concepts.md"));
}

#[test]
fn every_guide_goes_as_it_is_shown() {
    let guides: Vec<PathBuf> = fs::read_dir(Path::new(REPOSITORY).join("docs/guides"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        // These start servers. `serving::proxy` and the Python package's tests follow them.
        .filter(|path| !path.ends_with("phone.md") && !path.ends_with("service.md"))
        .collect();
    assert!(!guides.is_empty());
    std::thread::scope(|scope| {
        for guide in &guides {
            scope.spawn(|| check(guide));
        }
    });
}

#[test]
fn only_stale_output_is_rewritten() {
    let page = |count: &str| {
        format!(
            "Text.\n\n```sh\n# count.sh\nseq 5\n```\n\n\
             ```console\n$ echo took 1m 2.5s\ntook   7ms\n$ sh count.sh\n{count}```\n"
        )
    };
    let followed = follow("a page", &page("one\n…\nfour\nfive\n"));
    assert_eq!(followed.page, page("1\n…\n4\n5\n"));
    assert_eq!(followed.differences.len(), 1);
    assert!(follow("a page", &followed.page).differences.is_empty());
}

#[test]
#[should_panic(expected = "should exit with 3")]
fn another_exit_status_is_never_accepted() {
    follow("a page", "```console\n$ true  # exits 3\n```\n");
}

/// Fails if the page shows stale output or, under `RECOUP_UPDATE_DOCS`, rewrites it.
fn check(path: &Path) {
    let name = path.strip_prefix(REPOSITORY).unwrap().to_str().unwrap();
    let page = fs::read_to_string(path).unwrap();
    assert!(page.contains("```console\n$ "), "{name} has no command to run");
    let followed = follow(name, &page);
    if followed.differences.is_empty() {
        return;
    }
    if std::env::var_os("RECOUP_UPDATE_DOCS").is_some() {
        fs::write(path, followed.page).unwrap();
    } else {
        panic!("{name} is stale; test with RECOUP_UPDATE_DOCS=1\n\n{}", followed.differences.join("\n"));
    }
}

/// What came of following a page.
struct Followed {
    /// The page, with the real output in place of any that was stale.
    page: String,
    /// For each stale output, what the page shows and what was printed.
    differences: Vec<String>,
}

fn follow(name: &str, page: &str) -> Followed {
    let mut terminal = Terminal::new(name);
    let mut followed = Followed { page: String::new(), differences: Vec::new() };
    let mut lines = page.lines();
    while let Some(line) = lines.next() {
        followed.page += &text(&[line]);
        let Some(language) = line.strip_prefix("```") else { continue };
        let block: Vec<&str> = lines.by_ref().take_while(|line| *line != "```").collect();
        if language == "console" {
            for command_and_output in block.chunk_by(|_, next| !next.starts_with("$ ")) {
                follow_command(&mut terminal, command_and_output, &mut followed);
            }
        } else {
            if let Some(file) = file_name(&block) {
                fs::write(terminal.folder.join(file), text(&block)).unwrap();
            }
            followed.page += &text(&block);
        }
        followed.page += "```\n";
    }
    followed
}

fn follow_command(terminal: &mut Terminal, command_and_output: &[&str], followed: &mut Followed) {
    let (line, shown) = command_and_output.split_first().unwrap();
    let command = line.strip_prefix("$ ").expect("a console block begins with a command");
    let output = terminal.run(command);
    let printed = text(&shorten_like(shown, &output));
    let shown = text(shown);

    followed.page += &text(&[line]);
    if masked(&shown) == masked(&printed) {
        followed.page += &shown;
    } else {
        followed.page += &printed;
        followed.differences.push(format!("{line}\n--- the page shows\n{shown}--- it printed\n{printed}"));
    }
}

/// The file that a code block is, if its first line names one.
fn file_name<'a>(block: &[&'a str]) -> Option<&'a str> {
    let name = block.first()?.strip_prefix("# ")?;
    (name.contains('.') && !name.contains([' ', '/'])).then_some(name)
}

/// The lines of `output`, leaving out the middle if `shown` does.
fn shorten_like<'a>(shown: &[&str], output: &'a str) -> Vec<&'a str> {
    let mut lines: Vec<&str> = output.lines().map(str::trim_end).collect();
    if let Some(above) = shown.iter().position(|line| *line == ELLIPSIS) {
        let below = shown.len() - above - 1;
        if above + below < lines.len() {
            lines.splice(above..lines.len() - below, [ELLIPSIS]);
        }
    }
    lines
}

/// Output without what differs from one run to the next.
fn masked(output: &str) -> String {
    static MASKS: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
        [
            (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "[time]"),
            (r"\b[0-9a-f]{32}\b", "[key]"),
            (r"\b\d+(\.\d+)?(ms|s|m|h|d)\b( \d+(\.\d+)?(ms|s|m|h)\b)*", "[duration]"),
            // Columns are as wide as the durations in them.
            (r" +", " "),
            (r"(?m)^ ", ""),
        ]
        .map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask))
    });
    let mut output = output.to_owned();
    for (pattern, mask) in MASKS.iter() {
        output = pattern.replace_all(&output, *mask).into_owned();
    }
    output
}

fn text(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

/// Where a page's commands run: a new home folder, with `recoup` on the path and nothing else in the environment.
struct Terminal<'a> {
    page: &'a str,
    home: tempfile::TempDir,
    /// The current folder.
    folder: PathBuf,
}

impl<'a> Terminal<'a> {
    fn new(page: &'a str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().to_owned();
        let fixtures = folder.join("fixtures");
        fs::create_dir(&fixtures).unwrap();
        let mut copy = Command::new("cp");
        copy.current_dir(REPOSITORY).args(["-r", "fixtures/workflows", "fixtures/postmortems"]).arg(fixtures);
        assert!(copy.status().unwrap().success());
        Self { page, home, folder }
    }

    /// Runs a line of the page, checks its exit status, and returns what it printed.
    fn run(&mut self, line: &str) -> String {
        if let Some(folder) = line.strip_prefix("cd ") {
            self.folder.push(folder);
            return String::new();
        }
        let (command, expected) = match line.split_once("# exits ") {
            Some((command, status)) => (command.trim_end(), status.parse().unwrap()),
            None => (line, 0),
        };
        let (status, output) = self.shell(command);
        assert!(
            status == Some(expected),
            "{}: `{command}` should exit with {expected}, and gave {status:?}:\n{output}",
            self.page
        );
        let home = self.home.path().canonicalize().unwrap();
        output.replace(home.to_str().unwrap(), "~")
    }

    /// A command's exit status as a shell reports it, or `None` if it hung, and both of its streams.
    fn shell(&self, command: &str) -> (Option<i32>, String) {
        use std::os::unix::process::ExitStatusExt;

        let programs = Path::new(env!("CARGO_BIN_EXE_recoup")).parent().unwrap();
        // A pipe would be held open by any step that outlives a killed driver, so the output goes to a file.
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut child = Command::new("bash")
            .args(["-c", command])
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
            .env("HOME", self.home.path())
            .env("USER", "ops")
            .stdin(Stdio::null())
            .stdout(output.as_file().try_clone().unwrap())
            .stderr(output.as_file().try_clone().unwrap())
            .spawn()
            .unwrap();

        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait().unwrap() {
                break status.code().or(status.signal().map(|signal| 128 + signal));
            }
            if started.elapsed() > PATIENCE {
                child.kill().unwrap();
                child.wait().unwrap();
                break None;
            }
            std::thread::sleep(Duration::from_millis(2));
        };
        (status, fs::read_to_string(output.path()).unwrap())
    }
}
