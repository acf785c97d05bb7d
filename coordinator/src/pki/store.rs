//! The files under the authority's folder.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use netcheck_proto::identity::{
    AUTHORITIES_FILE, DENIED_FILE, Denied, Holder, Role, read_authorities,
};
use tempfile::NamedTempFile;

use super::authority::{Authority, Credential};

pub(super) const PRIVATE: u32 = 0o600;
pub(super) const PUBLIC: u32 = 0o644;

const AUTHORITY_CERT: &str = "authority.pem";
const AUTHORITY_KEY: &str = "authority-key.pem";
const LEDGER: &str = "issued";
const OPERATOR_FOLDER: &str = "operator";
const NODES_FOLDER: &str = "nodes";

/// An authority's folder, locked so that commands run together cannot lose a denial.
pub(super) struct Store {
    dir: PathBuf,
    ledger: File,
}

impl Store {
    /// Writes a new authority, unless the folder holds any part of another.
    pub(super) fn create(dir: &Path, authority: &Credential) -> Result<()> {
        create_folder(dir)?;
        let _lock = Self::lock(dir)?;
        for name in [AUTHORITY_KEY, AUTHORITY_CERT, AUTHORITIES_FILE, OPERATOR_FOLDER] {
            let path = dir.join(name);
            ensure!(
                path.symlink_metadata().is_err(),
                "{} already exists, and an authority is never overwritten; \
                 add nodes with `netcheck pki issue`, or choose another --dir",
                path.display()
            );
        }
        write_durably(&dir.join(AUTHORITY_KEY), &authority.key, PRIVATE)?;
        write_durably(&dir.join(AUTHORITY_CERT), &authority.certificate, PUBLIC)?;
        write_durably(&dir.join(AUTHORITIES_FILE), &authority.certificate, PUBLIC)
    }

    pub(super) fn open(dir: &Path) -> Result<Self> {
        ensure!(
            !matches!(dir.join(AUTHORITY_CERT).try_exists(), Ok(false)),
            "{} holds no authority; make one with `netcheck pki init`, or point --dir at it",
            dir.display()
        );
        Self::lock(dir)
    }

    fn lock(dir: &Path) -> Result<Self> {
        let path = dir.join(LEDGER);
        let ledger = File::options().append(true).create(true).open(&path);
        let ledger = ledger.with_context(|| cannot("write", &path))?;
        ledger.lock().with_context(|| cannot("lock", &path))?;
        Ok(Self { dir: dir.to_owned(), ledger })
    }

    pub(super) fn authority(&self) -> Result<Authority> {
        let certificate = read(&self.dir.join(AUTHORITY_CERT))?;
        let key = read(&self.dir.join(AUTHORITY_KEY))?;
        Authority::parse(&Credential { certificate, key }).with_context(|| {
            format!("the authority in {} is damaged; restore it from a backup", self.dir.display())
        })
    }

    pub(super) fn folder(&self, role: Role, name: &str) -> PathBuf {
        match role {
            Role::Operator => self.dir.join(OPERATOR_FOLDER),
            Role::Node | Role::SharedNode => self.dir.join(NODES_FOLDER).join(name),
        }
    }

    /// Every identity folder.
    pub(super) fn folders(&self) -> Result<Vec<PathBuf>> {
        let mut folders = vec![self.dir.join(OPERATOR_FOLDER)];
        let nodes = self.dir.join(NODES_FOLDER);
        if nodes.exists() {
            for entry in fs::read_dir(&nodes).with_context(|| cannot("list", &nodes))? {
                folders.push(entry.with_context(|| cannot("list", &nodes))?.path());
            }
        }
        folders.retain(|folder| folder.is_dir());
        Ok(folders)
    }

    /// Notes a certificate in the ledger, as `SERIAL ROLE NAME`.
    pub(super) fn record(&self, holder: &Holder) -> Result<()> {
        let line = format!("{} {} {}\n", holder.serial, holder.role.unit(), holder.name);
        let written = (&self.ledger).write_all(line.as_bytes());
        written.with_context(|| cannot("write", &self.dir.join(LEDGER)))
    }

    /// The serials of all certificates that were issued into one folder.
    pub(super) fn recorded(&self, role: Role, name: &str) -> Result<BTreeSet<String>> {
        let operator = Role::Operator.unit();
        let wanted = |line: &str| {
            let [serial, unit, holder] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let matches = match role {
                Role::Operator => unit == operator,
                Role::Node | Role::SharedNode => unit != operator && holder == name,
            };
            matches.then(|| serial.to_owned())
        };
        Ok(read(&self.dir.join(LEDGER))?.lines().filter_map(wanted).collect())
    }

    pub(super) fn denied_path(&self) -> PathBuf {
        self.dir.join(DENIED_FILE)
    }

    pub(super) fn add_denied(&self, new: impl Iterator<Item = String>) -> Result<()> {
        let old = self.denied_text()?.unwrap_or_default();
        let text: String =
            old.lines().map(String::from).chain(new).map(|line| line + "\n").collect();
        write_durably(&self.denied_path(), &text, PUBLIC)
    }

    /// Reads and checks the master copies, since a slip in one would lock every node out.
    pub(super) fn trust(&self) -> Result<Trust> {
        let bundle = self.dir.join(AUTHORITIES_FILE);
        read_authorities(&bundle)?;
        Denied::read(&self.denied_path())?;
        Ok(Trust { authorities: read(&bundle)?, denied: self.denied_text()? })
    }

    fn denied_text(&self) -> Result<Option<String>> {
        match fs::read_to_string(self.denied_path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).with_context(|| cannot("read", &self.denied_path())),
        }
    }
}

/// The files that are the same in every identity folder.
pub(super) struct Trust {
    authorities: String,
    denied: Option<String>,
}

impl Trust {
    /// Leaves alone a file that is already right, so that agents do not reload for nothing.
    pub(super) fn copy_to(&self, folder: &Path) -> Result<()> {
        let denied = self.denied.iter().map(|text| (DENIED_FILE, text));
        for (name, text) in denied.chain([(AUTHORITIES_FILE, &self.authorities)]) {
            let path = folder.join(name);
            if !fs::read_to_string(&path).is_ok_and(|old| old == *text) {
                write(&path, text.as_bytes(), PUBLIC)?;
            }
        }
        Ok(())
    }
}

pub(super) fn create_folder(path: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o755).create(path);
    created.with_context(|| cannot("create", path))
}

/// Replaces a file in one step.
pub(super) fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let written = stage(path, bytes, mode).and_then(|file| Ok(file.persist(path)?));
    written.map(drop).with_context(|| cannot("write", path))
}

/// Also waits for the disk: for the few files that cannot simply be issued again.
fn write_durably(path: &Path, text: &str, mode: u32) -> Result<()> {
    let written = stage(path, text.as_bytes(), mode).and_then(|file| {
        file.as_file().sync_all()?;
        Ok(file.persist(path)?)
    });
    written.map(drop).with_context(|| cannot("write", path))
}

/// Fills a file beside `path`. It is created 0600, so a key is never open to others.
fn stage(path: &Path, bytes: &[u8], mode: u32) -> std::io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.with_file_name("."))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    Ok(file)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| cannot("read", path))
}

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {} (check --dir, and run as the user who owns it)", path.display())
}
