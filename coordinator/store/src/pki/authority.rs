//! What goes into certificates.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use netcheck_proto::identity::{AGENT_NAME, Holder, Role};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, SanType, date_time_ymd,
};

/// A century. The authority lasts this long too: it is retired by removal from the bundle.
const MAX_LIFETIME: Duration = Duration::from_hours(36_500 * 24);

/// A certificate and its private key, as PEM.
pub(super) struct Credential {
    pub certificate: String,
    pub key: String,
}

/// Signs identities.
pub(super) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// The certificates that are appended to each one that it signs.
    intermediates: String,
}

impl Authority {
    pub(super) fn generate() -> Result<Credential> {
        let (params, key) = authority_params()?;
        Ok(Credential { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A new authority, and a bridge: its name and key as certified by this one.
    ///
    /// Identities that carry the bridge are accepted by hosts that still trust only this authority.
    pub(super) fn successor(&self) -> Result<(Credential, String)> {
        let (mut params, key) = authority_params()?;
        let certificate = params.self_signed(&key)?.pem();
        params.use_authority_key_identifier_extension = true;
        let bridge = params.signed_by(&key, &self.issuer)?.pem();
        Ok((Credential { certificate, key: key.serialize_pem() }, bridge))
    }

    pub(super) fn parse(credential: &Credential) -> Result<Self> {
        let key = KeyPair::from_pem(&credential.key)?;
        let issuer = Issuer::from_ca_cert_pem(&credential.certificate, key)?;
        Ok(Self { issuer, intermediates: String::new() })
    }

    pub(super) fn with_bridge(self, bridge: String) -> Self {
        Self { intermediates: bridge, ..self }
    }

    /// Makes a key and certifies it. rcgen derives the serial from the key, so that is new too.
    pub(super) fn sign(
        &self,
        role: Role,
        name: &str,
        lifetime: Duration,
    ) -> Result<(Holder, Credential)> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = valid_for(lifetime)?;
        params.distinguished_name.push(DnType::OrganizationalUnitName, role.unit());
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        // A node is a client too, when its prolog leads a run.
        params.extended_key_usages = vec![ClientAuth];
        if role != Role::Operator {
            params.extended_key_usages.push(ServerAuth);
            params.subject_alt_names = vec![SanType::DnsName(AGENT_NAME.try_into()?)];
        }
        let certificate = params.signed_by(&key, &self.issuer)?;
        let credential = Credential {
            certificate: certificate.pem() + &self.intermediates,
            key: key.serialize_pem(),
        };
        Ok((Holder::from_der(certificate.der())?, credential))
    }
}

pub(super) fn check_lifetime(lifetime: Duration) -> Result<()> {
    ensure!(lifetime <= MAX_LIFETIME, "the lifetime is too long; give at most 36500 days");
    Ok(())
}

fn authority_params() -> Result<(CertificateParams, KeyPair)> {
    let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
    let mut params = valid_for(MAX_LIFETIME)?;
    // A unique name makes another authority fail as unknown, not as a bad signature.
    let id: String = params.key_identifier(&key)[..6].iter().map(|b| format!("{b:02x}")).collect();
    params.distinguished_name.push(DnType::CommonName, format!("netcheck authority {id}"));
    // Allows one intermediate: the bridge to its successor.
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(1));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok((params, key))
}

fn valid_for(lifetime: Duration) -> Result<CertificateParams> {
    let epoch = date_time_ymd(1970, 1, 1);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    // A node whose clock is behind must still authenticate, or its skew could not be reported.
    params.not_before = epoch;
    params.not_after = epoch + SystemTime::UNIX_EPOCH.elapsed()? + lifetime;
    Ok(params)
}
