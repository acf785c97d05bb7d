//! What a certificate says about whoever holds it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use x509_parser::x509::AttributeTypeAndValue;

use super::{IdentityError, certificates, read};

/// What a certificate's holder may do.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Role {
    /// Runs checks.
    Operator,
    /// The one node that the certificate names.
    Node,
    /// Any node that boots a shared image. The certificate does not prove which.
    SharedNode,
}

impl Role {
    /// The organisational unit (OU) that stands for this role in a certificate's subject.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Operator => "operator",
            Self::Node => "node",
            Self::SharedNode => "shared-node",
        }
    }

    fn from_unit(unit: &str) -> Option<Self> {
        [Self::Operator, Self::Node, Self::SharedNode].into_iter().find(|role| role.unit() == unit)
    }
}

/// The subject of a certificate.
#[derive(Clone, Debug)]
pub struct Holder {
    pub role: Role,
    pub name: String,
    /// Lower-case hexadecimal, without leading zeros.
    pub serial: String,
    pub expires: SystemTime,
}

impl Holder {
    /// Reads a certificate's claims. Whether to believe them is for TLS to decide.
    pub fn from_der(der: &[u8]) -> Result<Self, IdentityError> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der)
            .map_err(|_| IdentityError::Foreign("it is not valid X.509"))?;
        let subject = certificate.subject();
        let role = only(subject.iter_organizational_unit()).and_then(Role::from_unit).ok_or(
            IdentityError::Foreign("its subject needs one OU: operator, node or shared-node"),
        )?;
        let name = only(subject.iter_common_name())
            .ok_or(IdentityError::Foreign("its subject needs one CN, the holder's name"))?;
        let seconds = u64::try_from(certificate.validity().not_after.timestamp()).unwrap_or(0);
        Ok(Self {
            role,
            name: name.to_owned(),
            serial: format!("{:x}", certificate.serial),
            expires: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
        })
    }

    /// Reads the first certificate of a PEM file, expired or not.
    pub fn read(path: &Path) -> Result<Self, IdentityError> {
        Self::in_file(path, &certificates(path, &read(path)?)?[0])
    }

    pub(super) fn in_file(path: &Path, der: &[u8]) -> Result<Self, IdentityError> {
        Self::from_der(der).map_err(|error| match error {
            IdentityError::Foreign(cause) => IdentityError::malformed(path, cause),
            other => other,
        })
    }
}

/// The single value of an attribute: with two, the claim would be ambiguous.
fn only<'a, 'b: 'a>(
    mut values: impl Iterator<Item = &'a AttributeTypeAndValue<'b>>,
) -> Option<&'a str> {
    values.next().filter(|_| values.next().is_none())?.as_str().ok()
}
