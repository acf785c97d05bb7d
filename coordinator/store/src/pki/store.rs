//! The files under the authority's folder.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use netcheck_proto::identity::{
    AUTHORITIES_FILE, CERT_FILE, DENIED_FILE, Denied, Holder, Role, read_authorities,
};
use tempfile::{NamedTempFile, TempDir};

use super::authority::{Authority, Credential};

pub(super) const PRIVATE: u32 = 0o600;
pub(super) const PUBLIC: u32 = 0o644;

const AUTHORITY_CERT: &str = "authority.pem";
const AUTHORITY_KEY: &str = "authority-key.pem";
const LEDGER: &str = "issued";
const OPERATOR_FOLDER: &str = "operator";
const NODES_FOLDER: &str = "nodes";
/// Exists during a change of authority, and holds the new one and the two files below.
const ROTATION_FOLDER: &str = "rotation";
const OUTGOING_CERT: &str = "outgoing.pem";
const BRIDGE_CERT: &str = "bridge.pem";
const RETIRED_FOLDER: &str = "retired";

/// A change of authority that is under way.
pub(super) struct Rotation {
    /// The old authority's certificate.
    pub outgoing: String,
    pub incoming: Credential,
    pub bridge: String,
}

/// An identity folder and what it holds.
pub(super) struct Held {
    pub folder: PathBuf,
    pub name: String,
    pub role: Role,
    pub is_denied: bool,
}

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
                "{} already exists, and an authority is never overwritten; add nodes with \
                 `netcheck pki issue`, or choose another --dir",
                path.display()
            );
        }
        write_authority(dir, authority)?;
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

    /// The authority that signs.
    pub(super) fn authority(&self) -> Result<Authority> {
        let (credential, bridge) = match self.rotation()? {
            Some(rotation) => (rotation.incoming, rotation.bridge),
            None => (self.settled_authority()?, String::new()),
        };
        let authority = Authority::parse(&credential).with_context(|| {
            format!("the authority in {} is damaged; restore it from a backup", self.dir.display())
        })?;
        Ok(authority.with_bridge(bridge))
    }

    /// The authority that signs when no change is under way.
    pub(super) fn settled_authority(&self) -> Result<Credential> {
        read_authority(&self.dir)
    }

    pub(super) fn rotation(&self) -> Result<Option<Rotation>> {
        let folder = self.dir.join(ROTATION_FOLDER);
        if !folder.try_exists().with_context(|| cannot("read", &folder))? {
            return Ok(None);
        }
        Ok(Some(Rotation {
            outgoing: read(&folder.join(OUTGOING_CERT))?,
            incoming: read_authority(&folder)?,
            bridge: read(&folder.join(BRIDGE_CERT))?,
        }))
    }

    /// The folder appears whole or not at all, so a key is never paired with the wrong certificate.
    pub(super) fn begin_rotation(
        &self,
        outgoing: &str,
        incoming: &Credential,
        bridge: &str,
    ) -> Result<()> {
        self.publish(&self.dir.join(ROTATION_FOLDER), |folder| {
            write_authority(folder, incoming)?;
            write_durably(&folder.join(OUTGOING_CERT), outgoing, PUBLIC)?;
            write_durably(&folder.join(BRIDGE_CERT), bridge, PUBLIC)
        })
    }

    pub(super) fn end_rotation(&self, incoming: &Credential) -> Result<()> {
        write_authority(&self.dir, incoming)?;
        let (folder, bin) = (self.dir.join(ROTATION_FOLDER), self.scratch()?);
        fs::rename(&folder, bin.path()).with_context(|| cannot("remove", &folder))
    }

    pub(super) fn retired(&self, label: &str) -> PathBuf {
        self.dir.join(RETIRED_FOLDER).join(label)
    }

    /// Keeps a copy of an authority, which nothing overwrites.
    pub(super) fn retire(&self, label: &str, authority: &Credential) -> Result<()> {
        let folder = self.retired(label);
        if read_authority(&folder).is_ok_and(|kept| kept.key == authority.key) {
            return Ok(());
        }
        create_folder(&self.dir.join(RETIRED_FOLDER))?;
        self.publish(&folder, |folder| write_authority(folder, authority))
    }

    /// Fills a scratch folder and renames it to `path`, which fails if that holds files.
    fn publish(&self, path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let folder = self.scratch()?;
        fill(folder.path())?;
        fs::rename(folder.path(), path).with_context(|| cannot("create", path))
    }

    fn scratch(&self) -> Result<TempDir> {
        TempDir::new_in(&self.dir).with_context(|| cannot("write in", &self.dir))
    }

    pub(super) fn bundle(&self) -> Result<String> {
        read(&self.dir.join(AUTHORITIES_FILE))
    }

    pub(super) fn set_bundle(&self, text: &str) -> Result<()> {
        write_durably(&self.dir.join(AUTHORITIES_FILE), text, PUBLIC)
    }

    /// Brings every identity folder up to date with the master copies.
    pub(super) fn spread_trust(&self) -> Result<()> {
        let trust = self.trust()?;
        self.folders()?.iter().try_for_each(|folder| trust.copy_to(folder))
    }

    /// Every identity folder that holds a certificate.
    pub(super) fn identities(&self) -> Result<Vec<Held>> {
        let denied = Denied::read(&self.denied_path())?;
        let held = |folder: PathBuf| {
            let holder = Holder::read(&folder.join(CERT_FILE))?;
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Ok(Held { folder, name, role: holder.role, is_denied: denied.contains(&holder.serial) })
        };
        self.folders()?
            .into_iter()
            .filter(|folder| folder.join(CERT_FILE).exists())
            .map(held)
            .collect()
    }

    pub(super) fn folder(&self, role: Role, name: &str) -> PathBuf {
        match role {
            Role::Operator => self.dir.join(OPERATOR_FOLDER),
            Role::Node | Role::SharedNode => self.dir.join(NODES_FOLDER).join(name),
        }
    }

    /// Every identity folder.
    fn folders(&self) -> Result<Vec<PathBuf>> {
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
    crate::files::create_public_folder(path).with_context(|| cannot("create", path))
}

/// Replaces a file in one step.
pub(super) fn write(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let written = stage(path, bytes, mode).and_then(|file| Ok(file.persist(path)?));
    written.map(drop).with_context(|| cannot("write", path))
}

/// Like [`write()`], but syncs to disk, for the few files that cannot simply be issued again.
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
    // The operator's folder may be SlurmUser's, who must be able to read a renewed key too.
    let folder = path.with_file_name(".").metadata()?;
    let _ =
        std::os::unix::fs::fchown(&file, Some(std::os::unix::fs::MetadataExt::uid(&folder)), None);
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    Ok(file)
}

fn read_authority(dir: &Path) -> Result<Credential> {
    Ok(Credential {
        certificate: read(&dir.join(AUTHORITY_CERT))?,
        key: read(&dir.join(AUTHORITY_KEY))?,
    })
}

fn write_authority(dir: &Path, authority: &Credential) -> Result<()> {
    write_durably(&dir.join(AUTHORITY_KEY), &authority.key, PRIVATE)?;
    write_durably(&dir.join(AUTHORITY_CERT), &authority.certificate, PUBLIC)
}

pub(super) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| cannot("read", path))
}

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {} (check --dir, and run as the user who owns it)", path.display())
}
