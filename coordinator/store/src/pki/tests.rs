use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::SystemTime;

use netcheck_proto::identity::{AGENT_NAME, AUTHORITIES_FILE, Identity, IdentityError, Stamp};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;
use rustls::server::WebPkiClientVerifier;
use tempfile::TempDir;

use super::*;

const DAY: Duration = Duration::from_hours(24);

/// An authority with the nodes n1 and n2.
fn cluster() -> TempDir {
    let dir = TempDir::new().unwrap();
    init(dir.path(), DAY).unwrap();
    issue(dir.path(), Role::Node, &["n1".into(), "n2".into()], DAY).unwrap();
    dir
}

fn load(dir: &TempDir, folder: &str) -> Identity {
    Identity::load(&dir.path().join(folder)).unwrap()
}

/// Whether TLS at `judge` accepts `peer` as a client, and as a server, with its clock at 1970.
fn accepts(judge: &Identity, peer: &Identity) -> (bool, bool) {
    #[expect(deprecated, reason = "only its signature algorithms are used")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let roots = || judge.authorities.clone();
    let client = WebPkiClientVerifier::builder_with_provider(roots(), provider.clone());
    let server = WebPkiServerVerifier::builder_with_provider(roots(), provider);
    let (certificate, now) = (&peer.chain[0], UnixTime::since_unix_epoch(Duration::ZERO));
    let name = AGENT_NAME.try_into().unwrap();
    (
        client.build().unwrap().verify_client_cert(certificate, &peer.chain[1..], now).is_ok(),
        server
            .build()
            .unwrap()
            .verify_server_cert(certificate, &peer.chain[1..], &name, &[], now)
            .is_ok(),
    )
}

#[test]
fn nodes_may_serve_and_dial_but_operators_only_dial() {
    let dir = cluster();
    issue(dir.path(), Role::SharedNode, &["image".into()], DAY).unwrap();
    for (folder, role, name) in [
        ("operator", Role::Operator, "operator"),
        ("nodes/n1", Role::Node, "n1"),
        ("nodes/image", Role::SharedNode, "image"),
    ] {
        let peer = load(&dir, folder);
        assert_eq!((peer.holder.role, &*peer.holder.name), (role, name));
        assert_eq!(accepts(&load(&dir, "nodes/n2"), &peer), (true, role != Role::Operator));
        let left = peer.holder.expires.duration_since(SystemTime::now()).unwrap();
        assert!(left <= DAY && left > DAY / 2);
    }
}

#[test]
fn another_authority_is_trusted_once_it_is_in_the_bundle() {
    let (old, new) = (cluster(), cluster());
    let stranger = load(&new, "nodes/n1");
    assert_eq!(accepts(&load(&old, "nodes/n1"), &stranger), (false, false));

    let [a, b] = [&old, &new].map(|dir| fs::read(dir.path().join(AUTHORITIES_FILE)).unwrap());
    fs::write(old.path().join(AUTHORITIES_FILE), [a, b].concat()).unwrap();
    issue(old.path(), Role::Node, &["n1".into()], DAY).unwrap();
    assert_eq!(accepts(&load(&old, "nodes/n1"), &stranger), (true, true));
}

#[test]
fn hosts_at_different_steps_of_a_rotation_accept_each_other() {
    let dir = cluster();
    for round in 1..=2 {
        let old_key = fs::read(dir.path().join("authority-key.pem")).unwrap();
        let before = load(&dir, "nodes/n1");
        assert!(rotation::start(dir.path()).unwrap().is_new);
        assert!(!rotation::start(dir.path()).unwrap().is_new);
        let started = load(&dir, "nodes/n1");
        assert!(rotation::finish(dir.path()).is_err());
        renew_all(dir.path(), DAY).unwrap();
        let renewed = load(&dir, "nodes/n1");
        let retired = rotation::finish(dir.path()).unwrap().unwrap();
        let finished = load(&dir, "nodes/n1");

        for together in [&[&before, &started, &renewed][..], &[&renewed, &finished]] {
            for judge in together {
                assert!(together.iter().all(|peer| accepts(judge, peer) == (true, true)));
            }
        }
        assert_eq!(accepts(&finished, &before), (false, false));
        assert_eq!(fs::read(retired.join("authority-key.pem")).unwrap(), old_key);
        assert_eq!(dir.path().join("retired").read_dir().unwrap().count(), round);
        assert!(rotation::finish(dir.path()).unwrap().is_none());
    }
}

#[test]
fn a_rotation_keeps_other_authorities_and_denials() {
    let (dir, site) = (cluster(), cluster());
    let [a, b] = [&dir, &site].map(|dir| fs::read(dir.path().join(AUTHORITIES_FILE)).unwrap());
    fs::write(dir.path().join(AUTHORITIES_FILE), [a, b"# The site's\n".into(), b].concat())
        .unwrap();
    deny(dir.path(), Target::Node("n2")).unwrap();
    rotation::start(dir.path()).unwrap();
    assert_eq!(renew_all(dir.path(), DAY).unwrap().kept, ["n2"]);
    rotation::finish(dir.path()).unwrap();
    let judge = load(&dir, "nodes/n1");
    assert_eq!(accepts(&judge, &load(&site, "nodes/n1")), (true, true));
    assert!(judge.denies(&load(&dir, "nodes/n2").holder));
}

#[test]
fn keys_are_private() {
    let dir = cluster();
    for key in ["authority-key.pem", "operator/key.pem", "nodes/n1/key.pem"] {
        assert_eq!(dir.path().join(key).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn an_authority_is_never_overwritten() {
    let dir = cluster();
    let key = || fs::read(dir.path().join("authority-key.pem")).unwrap();
    let before = key();
    assert!(init(dir.path(), DAY).unwrap_err().to_string().contains("already exists"));
    assert_eq!(key(), before);
}

#[test]
fn an_identity_is_kept_until_it_is_renewed() {
    let dir = cluster();
    let stamp = || Stamp::of(&dir.path().join("nodes/n1"));
    let (before, serial) = (stamp(), load(&dir, "nodes/n1").holder.serial);
    let names = ["n1", "n3", "n3"].map(String::from);
    let outcome = issue(dir.path(), Role::Node, &names, DAY).unwrap();
    assert_eq!((outcome.kept, outcome.issued), (vec!["n1".into()], vec!["n3".into()]));
    assert!(issue(dir.path(), Role::SharedNode, &names[..1], DAY).is_err());
    assert_eq!(stamp(), before);

    renew(dir.path(), Role::Node, &names, DAY).unwrap();
    assert_ne!(load(&dir, "nodes/n1").holder.serial, serial);
}

#[test]
fn an_unsafe_name_stops_the_whole_list() {
    let dir = cluster();
    for name in ["", ".", "..", "../operator", "a/b", "-rf", "a b", "a\n"] {
        assert!(issue(dir.path(), Role::Node, &["n3".into(), name.into()], DAY).is_err());
    }
    assert!(!dir.path().join("nodes/n3").exists());
}

#[test]
fn lifetimes_run_from_nothing_to_a_century() {
    let dir = cluster();
    assert!(renew(dir.path(), Role::Operator, &[], Duration::MAX).is_err());
    renew(dir.path(), Role::Operator, &[], Duration::ZERO).unwrap();
    let loaded = Identity::load(&dir.path().join("operator"));
    assert!(matches!(loaded, Err(IdentityError::Expired { .. })));
}

#[test]
fn a_denial_covers_earlier_certificates_and_reaches_every_folder() {
    let dir = cluster();
    let holder = || load(&dir, "nodes/n1").holder;
    let reissue = || renew(dir.path(), Role::Node, &["n1".into()], DAY).unwrap();
    let first = holder();
    reissue();
    let second = holder();
    assert_eq!(deny(dir.path(), Target::Node("n1")).unwrap().len(), 2);
    reissue();
    issue(dir.path(), Role::Node, &["later".into()], DAY).unwrap();
    for folder in ["operator", "nodes/n1", "nodes/n2", "nodes/later"] {
        let judge = load(&dir, folder);
        assert!(judge.denies(&first) && judge.denies(&second));
        assert!(!judge.denies(&holder()) && !judge.denies(&judge.holder));
    }
}

#[test]
fn denials_add_up_without_repeats() {
    let dir = cluster();
    let serial = load(&dir, "operator").holder.serial;
    for target in [Target::Operator, Target::Serial("0A:BC"), Target::Serial(&serial)] {
        deny(dir.path(), target).unwrap();
    }
    assert!(deny(dir.path(), Target::Node("n9")).is_err());
    assert!(deny(dir.path(), Target::Serial("n1")).is_err());
    let denied = fs::read_to_string(dir.path().join("nodes/n2/denied")).unwrap();
    assert_eq!(denied, format!("{serial} # operator\nabc # by serial\n"));
}

#[test]
fn without_an_authority_the_error_points_to_init() {
    let dir = TempDir::new().unwrap();
    let error = issue(dir.path(), Role::Node, &["n1".into()], DAY).unwrap_err();
    assert!(error.to_string().contains("netcheck pki init"));
}
