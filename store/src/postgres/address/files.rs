//! libpq's password file and service file.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The password on the first line that fits a host, port, database and user, or why there is none.
pub fn password(file: Option<&str>, wanted: [&str; 4]) -> Result<String, String> {
    let file = file.map(PathBuf::from).or_else(|| in_home(".pgpass")).unwrap_or_default();
    let unread = |error| format!("{} cannot be read: {error}", file.display());
    if file.metadata().map_err(unread)?.permissions().mode() & 0o077 != 0 {
        return Err(format!("{} is ignored until only its owner has access (chmod 600)", file.display()));
    }
    let text = std::fs::read(&file).map_err(unread)?;
    for line in String::from_utf8_lossy(&text).lines().filter(|line| !line.starts_with('#')) {
        let mut fields = fields(line);
        let fits = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        if fits && fields.len() > wanted.len() {
            return Ok(fields.swap_remove(wanted.len()));
        }
    }
    Err(format!("{} has no line for {}", file.display(), wanted.join(":")))
}

fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

/// A service's parameters, from the user's file or else the system's.
pub fn service(name: &str) -> Result<Vec<(String, String)>, String> {
    let own = variable("PGSERVICEFILE").map(PathBuf::from).or_else(|| in_home(".pg_service.conf"));
    let system = variable("PGSYSCONFDIR").unwrap_or_else(|| "/etc/postgresql-common".into());
    let heading = format!("[{name}]");
    for file in own.into_iter().chain([Path::new(&system).join("pg_service.conf")]) {
        let text = match std::fs::read_to_string(&file) {
            Ok(text) => text,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            Err(error) => return Err(format!("cannot read {}: {error}", file.display())),
        };
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        if lines.any(|line| line.starts_with(&heading)) {
            let pair = |line: &str| match line.split_once('=') {
                Some((key, value)) => Ok((key.to_owned(), value.to_owned())),
                None => Err(format!("a line under {heading} in {} has no `=`", file.display())),
            };
            return lines.take_while(|line| !line.starts_with('[')).map(pair).collect();
        }
    }
    Err(format!("no service file defines {heading}"))
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name))
}
