//! Pointing a copy's links and dependencies at the copy, and finding those that cannot be.

use super::disk::{self, entries};
use recoup_common::Program;
use recoup_common::text::Secrets;
use recoup_process::{Exit, Launch, PathMap, Redirection};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

const LARGEST_TEXT: u64 = 1 << 20;

const LIST_SITES: &str =
    "import os,site,sys;print(*site.getsitepackages(),site.getusersitepackages(),sep=os.linesep)";

/// Copies what is at `from` to `name` in the `copy` of `top`. Only a dependency's text is rewritten.
pub fn copy_pointing(
    from: &Path,
    (top, copy): (&Path, &Path),
    name: &Path,
    is_dependency: bool,
) -> io::Result<Metadata> {
    let path_map = PathMap::one(top, copy);
    let file = fs::symlink_metadata(from)?;
    if file.is_symlink() {
        let target = fs::read_link(from)?;
        let target = if leaves(name, &target) { top.join(name).with_file_name(target) } else { target };
        let real = if target.starts_with(top) { without_dots(&target) } else { target };
        return symlink(path_map.of_path(&real).unwrap_or(real), copy.join(name)).map(|()| file);
    }
    // A top such as `/app` is also a common word in source code.
    let may_name_top = top.components().count() > 2 || is_an_installers(name);
    if !is_dependency || !may_name_top || file.len() > LARGEST_TEXT {
        return disk::copy(from, &copy.join(name));
    }
    let bytes = fs::read(from)?;
    let mut written = File::create_new(copy.join(name))?;
    match str::from_utf8(&bytes) {
        Ok(text) if text.contains(&*top.to_string_lossy()) && !text.contains('\0') => {
            written.write_all(path_map.in_text(text.as_ref()).as_bytes())?;
        }
        _ => written.write_all(&bytes)?,
    }
    written.set_permissions(file.permissions())?;
    written.set_modified(file.modified()?).map(|()| file)
}

/// Whether a relative link at `name` climbs out of the top.
fn leaves(name: &Path, target: &Path) -> bool {
    target.components().take_while(|part| *part == Component::ParentDir).count() >= name.components().count()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

fn is_an_installers(name: &Path) -> bool {
    let is_a_script = name.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"));
    is_a_script
        || is_an_editable_install(name)
        || name.ends_with("pyvenv.cfg")
        || name.ends_with("CMakeCache.txt")
}

fn is_an_editable_install(name: &Path) -> bool {
    let name = name.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".pth")
        || name.ends_with(".egg-link")
        || (name.contains("editable") && name.ends_with(".py"))
}

/// Finds what would still lead a verifier in `copy` to the user's own files in `top`.
///
/// A program has its variables pointed at the copy. What a function starts has this process's own.
pub fn stray(top: &Path, (copy, folder): (&Path, &Path), verifier: Option<&Program>) -> Option<String> {
    let path_map = if verifier.is_some() { PathMap::one(top, copy) } else { PathMap::default() };
    let paths = |name| {
        let value = path_map.in_variable(&std::env::var_os(name).unwrap_or_default());
        std::env::split_paths(&value).filter(|path| path.is_absolute()).collect::<Vec<_>>()
    };
    let is_inside = |path: &Path| path.canonicalize().is_ok_and(|real| real.starts_with(top));
    let mut searched = BTreeSet::new();
    for name in ["PYTHONPATH", "NODE_PATH"] {
        if paths(name).iter().any(|path| is_inside(path)) {
            return Some(name.to_owned());
        }
        searched.extend(paths(name));
    }
    searched.extend(sites(folder, &path_map));
    let words = match verifier {
        Some(Program::Shell(line)) => {
            line.split([' ', '\n', '\'', '"', '=', ':', ';']).map(Into::into).collect()
        }
        Some(Program::Arguments(words)) => words.clone(),
        None => Vec::new(),
    };
    let mut near: Vec<_> = words.iter().map(|word| folder.join(path_map.in_text(word.as_ref()))).collect();
    near.extend(["PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(paths));
    for (name, file) in entries(folder, Path::new("")).unwrap_or_default() {
        if file.is_symlink() {
            near.push(folder.join(&name));
            searched.insert(folder.join(name));
        }
    }
    let environments = near.iter().flat_map(|path| path.ancestors().take(3));
    for environment in
        environments.filter(|it| it.join("pyvenv.cfg").exists() || it.join("conda-meta").exists())
    {
        let versions = fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
        searched.extend(versions.map(|version| version.path().join("site-packages")));
    }
    searched.iter().find_map(|folder| leading_to(top, folder)).map(|path| path.display().to_string())
}

/// Where the Python that a shell would start in `folder` looks for packages.
fn sites(folder: &Path, path_map: &PathMap) -> Vec<PathBuf> {
    let script = format!("for python in python3 python; do $python -B -c '{LIST_SITES}'; done; true");
    let mut launch = Launch::new(Program::Shell(script), folder.to_owned(), Secrets::default());
    launch.redirection = Redirection { path_map: path_map.clone(), overlay: None };
    let finished = launch.run_here();
    let lines = finished.output.split(|byte| *byte == b'\n').filter(|_| finished.exit == Exit::Code(0));
    lines.map(|line| PathBuf::from(OsStr::from_bytes(line))).filter(|path| path.is_absolute()).collect()
}

/// An editable install or a link in `folder` that leads into `top`, and out of `folder` itself.
fn leading_to(top: &Path, folder: &Path) -> Option<PathBuf> {
    let real = folder.canonicalize().ok()?;
    let elsewhere = PathMap::one(top, Path::new("/elsewhere"));
    let leads = |(name, file): &(PathBuf, Metadata)| {
        let path = folder.join(name);
        if file.is_symlink() {
            return path.canonicalize().is_ok_and(|it| it.starts_with(top) && !it.starts_with(&real));
        }
        let text = is_an_editable_install(name).then(|| fs::read_to_string(&path).ok()).flatten();
        text.is_some_and(|text| elsewhere.in_text(text.as_ref()) != *text)
    };
    let mut found = entries(folder, Path::new("")).ok()?;
    for (scope, _) in found.clone().iter().filter(|(name, _)| name.as_os_str().as_bytes().starts_with(b"@")) {
        found.extend(entries(folder, scope).unwrap_or_default());
    }
    found.into_iter().find(leads).map(|(name, _)| folder.join(name))
}
