//! The list of certificates that are no longer accepted.

use std::collections::HashSet;
use std::path::Path;

use super::{IdentityError, read};

/// The serials in a `denied` file.
#[derive(Clone, Debug, Default)]
pub struct Denied(HashSet<String>);

impl Denied {
    /// Reads one serial a line. A missing file denies nobody.
    pub fn read(path: &Path) -> Result<Self, IdentityError> {
        let bytes = match read(path) {
            Err(IdentityError::Missing { .. }) => return Ok(Self::default()),
            other => other?,
        };
        let mut serials = HashSet::new();
        for (index, line) in String::from_utf8_lossy(&bytes).lines().enumerate() {
            let text = line.split_once('#').map_or(line, |(text, _)| text).trim();
            if text.is_empty() {
                continue;
            }
            // Passing over a mistyped line would let its certificate back in.
            serials.insert(parse_serial(text).ok_or_else(|| IdentityError::BadDenied {
                path: path.to_owned(),
                line: index + 1,
                text: text.chars().take(80).collect(),
            })?);
        }
        Ok(Self(serials))
    }

    /// Whether `serial` is listed, however either is spelled.
    pub fn contains(&self, serial: &str) -> bool {
        parse_serial(serial).is_some_and(|serial| self.0.contains(&serial))
    }
}

/// Turns hexadecimal of any case, with or without colons, into the form of `Holder::serial`.
pub fn parse_serial(text: &str) -> Option<String> {
    let digits = text.replace(':', "").to_ascii_lowercase();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    Some(format!("{:0>1}", digits.trim_start_matches('0')))
}
