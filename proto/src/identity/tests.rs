use rcgen::{CertificateParams, DnType, KeyPair, date_time_ymd};
use tempfile::TempDir;

use super::*;

/// A self-signed identity for n1, with serial 0a:bc.
fn folder(unit: &str, last_year: i32) -> TempDir {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "n1");
    params.distinguished_name.push(DnType::OrganizationalUnitName, unit);
    params.serial_number = Some(0x0abc.into());
    params.not_after = date_time_ymd(last_year, 1, 1);
    let key = KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap().pem();

    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(CERT_FILE), &certificate).unwrap();
    fs::write(dir.path().join(KEY_FILE), key.serialize_pem()).unwrap();
    fs::write(dir.path().join(AUTHORITIES_FILE), &certificate).unwrap();
    dir
}

fn assert_refused(dir: &TempDir, file: &str, cause: &str) {
    let error = Identity::load(dir.path()).unwrap_err().to_string();
    assert!(error.contains(dir.path().join(file).to_str().unwrap()), "{error}");
    assert!(error.contains(cause), "{error}");
}

#[test]
fn the_subject_gives_role_and_name() {
    for role in [Role::Operator, Role::Node, Role::SharedNode] {
        let holder = Identity::load(folder(role.unit(), 3000).path()).unwrap().holder;
        assert_eq!((holder.role, &*holder.name, &*holder.serial), (role, "n1", "abc"));
    }
    assert_refused(&folder("sales", 3000), CERT_FILE, "needs one OU");
    assert!(Holder::from_der(b"garbage").is_err());
}

#[test]
fn a_missing_damaged_or_unreadable_file_is_named() {
    for file in [CERT_FILE, KEY_FILE, AUTHORITIES_FILE] {
        let dir = folder("node", 3000);
        let path = dir.path().join(file);
        fs::write(&path, "garbage").unwrap();
        assert_refused(&dir, file, "holds no PEM");
        fs::remove_file(&path).unwrap();
        assert_refused(&dir, file, "is missing");
        fs::create_dir(&path).unwrap();
        assert_refused(&dir, file, "cannot read");
    }
}

#[test]
fn an_expired_certificate_says_when_and_how_to_renew() {
    let dir = folder("node", 2001);
    assert_refused(&dir, CERT_FILE, "expired at 2001-01-01");
    assert_refused(&dir, CERT_FILE, "--renew --nodes n1");
}

#[test]
fn another_certificates_key_is_refused() {
    let dir = folder("node", 3000);
    fs::write(dir.path().join(KEY_FILE), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    assert_refused(&dir, KEY_FILE, "does not match");
}

#[test]
fn denied_serials_match_however_they_are_spelled() {
    let dir = folder("node", 3000);
    for (text, denied) in [("abc", true), ("# x\r\n\r\n 0A:BC # n1\r\n", true), ("abc0", false)] {
        fs::write(dir.path().join(DENIED_FILE), text).unwrap();
        let identity = Identity::load(dir.path()).unwrap();
        assert_eq!(identity.denies(&identity.holder), denied, "{text}");
    }
    fs::write(dir.path().join(DENIED_FILE), "abc\nn1\n").unwrap();
    assert_refused(&dir, DENIED_FILE, ":2: \"n1\" is not a serial");
}

#[test]
fn the_stamp_changes_with_each_file() {
    let dir = folder("node", 3000);
    for file in [CERT_FILE, KEY_FILE, AUTHORITIES_FILE, DENIED_FILE] {
        let before = Stamp::of(dir.path());
        assert_eq!(Stamp::of(dir.path()), before);
        fs::write(dir.path().join(file), "new").unwrap();
        assert_ne!(Stamp::of(dir.path()), before);
    }
}
