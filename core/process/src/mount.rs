//! An overlay at a project's own path, which only one child and its descendants see.
#![expect(unsafe_code)]

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Shows `upper` over `project`, at the path of `project`. Every write goes to `upper`.
#[derive(Debug, Clone)]
pub struct Overlay {
    /// The real folder, which stays as it is.
    pub project: PathBuf,
    /// The folder whose files are shown over the project's.
    pub upper: PathBuf,
    /// A folder for the mount's own needs, on the file system of `upper`.
    pub spare: PathBuf,
    /// Folders that the overlay may hide, each with the place at which it is shown.
    pub binds: Vec<(PathBuf, PathBuf)>,
}

/// All that the child needs, since it must not allocate.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct Mounting {
    /// What to write to become oneself in a user namespace. Root needs none, and would lose other users' files.
    identity: Vec<(&'static CStr, String)>,
    binds: Vec<(CString, CString)>,
    project: CString,
    options: CString,
}

impl Overlay {
    pub(super) fn mounting(&self) -> io::Result<Mounting> {
        // A volatile mount does not sync the whole disk when it ends, and its work folder serves only once.
        let work = self.spare.join(format!("{:016x}", fastrand::u64(..)));
        fs::create_dir(&work)?;
        self.binds.iter().try_for_each(|(_, to)| fs::create_dir_all(to))?;
        let mut options = b"userxattr,volatile".to_vec();
        for (key, folder) in
            [(",lowerdir=", &self.project), (",upperdir=", &self.upper), (",workdir=", &work)]
        {
            options.extend(key.as_bytes());
            for byte in folder.as_os_str().as_bytes() {
                if b",:\\".contains(byte) {
                    options.push(b'\\');
                }
                options.push(*byte);
            }
        }
        let user = rustix::process::geteuid().as_raw();
        let group = rustix::process::getegid().as_raw();
        let identity = vec![
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ];
        let text = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let binds = self.binds.iter().map(|(from, to)| Ok((text(from)?, text(to)?)));
        Ok(Mounting {
            identity: if user == 0 { Vec::new() } else { identity },
            binds: binds.collect::<io::Result<_>>()?,
            project: text(&self.project)?,
            options: CString::new(options)?,
        })
    }

    /// Makes an entry in an upper folder that hides the project's entry of that name.
    pub fn hide(path: &Path) -> io::Result<()> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the path is a live string.
        check(unsafe { libc::mknod(path.as_ptr(), libc::S_IFCHR, 0) })
    }

    /// Says whether an upper folder also shows what the project's folder of that name holds.
    pub fn show_through(folder: &Path, shows: bool) -> io::Result<()> {
        const OPAQUE: &str = "user.overlay.opaque";
        if !shows {
            rustix::fs::lsetxattr(folder, OPAQUE, b"y", rustix::fs::XattrFlags::empty())?;
        } else if rustix::fs::lgetxattr(folder, OPAQUE, &mut [0; 1]).is_ok() {
            rustix::fs::lremovexattr(folder, OPAQUE)?;
        }
        Ok(())
    }
}

impl Mounting {
    /// Runs in the child, and makes only system calls.
    #[cfg(target_os = "linux")]
    pub(super) fn enter(&self) -> io::Result<()> {
        use rustix::fs::{Mode, OFlags, open};
        let mount = |source: &CStr, target: &CStr, kind: &CStr, flags, options: &CStr| {
            // SAFETY: all are live strings.
            check(unsafe {
                libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options.as_ptr().cast())
            })
        };
        let user = if self.identity.is_empty() { 0 } else { libc::CLONE_NEWUSER };
        // SAFETY: this changes the namespaces of the child alone.
        check(unsafe { libc::unshare(libc::CLONE_NEWNS | user) })?;
        for (file, line) in &self.identity {
            rustix::io::write(open(*file, OFlags::WRONLY, Mode::empty())?, line.as_bytes())?;
        }
        // Otherwise root's mounts would spread to everybody.
        mount(c"", c"/", c"", libc::MS_REC | libc::MS_SLAVE, c"")?;
        for (from, to) in &self.binds {
            mount(from, to, c"", libc::MS_BIND, c"")?;
        }
        mount(c"recoup", &self.project, c"overlay", 0, &self.options)
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn enter(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
