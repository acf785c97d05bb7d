//! The paths that a user can write. Rustdoc gives those of definitions, often in private modules.

use std::collections::HashMap;

use serde_json::Value;

use crate::{item, list, text, variant};

/// Other crates' items that are not where [`foreign`] would look for them.
const EXCEPTIONS: [(&str, &str); 5] = [
    ("serde_core::de::DeserializeOwned", "serde::de::DeserializeOwned"),
    ("tokio::time::instant::Instant", "tokio::time::Instant"),
    ("tokio::net::udp::UdpSocket", "tokio::net::UdpSocket"),
    ("rustls_pki_types::CertificateDer", "rustls::pki_types::CertificateDer"),
    ("rustls_pki_types::PrivateKeyDer", "rustls::pki_types::PrivateKeyDer"),
];

/// A public path, and the id of what it leads to.
pub struct Export<'a> {
    pub path: String,
    pub id: &'a Value,
}

/// Every public path of a crate, other than those of modules.
pub fn exports(krate: &Value) -> Vec<Export<'_>> {
    let root = item(krate, &krate["root"]);
    exports_under(krate, root, text(&root["name"]))
}

fn exports_under<'a>(krate: &'a Value, module: &'a Value, prefix: &str) -> Vec<Export<'a>> {
    let mut exports = Vec::new();
    for id in list(&module["inner"]["module"]["items"]) {
        let member = item(krate, id);
        let (id, name) = match variant(&member["inner"]) {
            ("use", import) if import["is_glob"] == true => {
                exports.extend(exports_under(krate, item(krate, &import["id"]), prefix));
                continue;
            }
            ("use", import) => (&import["id"], &import["name"]),
            _ => (id, &member["name"]),
        };
        let (target, path) = (item(krate, id), format!("{prefix}::{}", text(name)));
        if target["inner"]["module"].is_object() {
            exports.extend(exports_under(krate, target, &path));
        } else {
            exports.push(Export { path, id });
        }
    }
    exports
}

pub struct Paths {
    /// One public path for each definition in the given crates.
    public: HashMap<String, String>,
}

impl Paths {
    pub fn new(crates: &[Value]) -> Self {
        let mut public = HashMap::new();
        for krate in crates {
            for export in exports(krate) {
                public.entry(definition(krate, export.id).join("::")).or_insert(export.path);
            }
        }
        Self { public }
    }

    pub fn of(&self, krate: &Value, id: &Value) -> String {
        let segments = definition(krate, id);
        match self.public.get(&segments.join("::")) {
            Some(path) => path.clone(),
            // Public, but in a private module: users get values of it and cannot name it.
            None if segments[0].starts_with("netcheck_") => "_".into(),
            None => foreign(&segments),
        }
    }
}

fn definition<'a>(krate: &'a Value, id: &Value) -> Vec<&'a str> {
    list(&krate["paths"][id.to_string()]["path"]).iter().map(text).collect()
}

fn foreign(segments: &[&str]) -> String {
    let defined = segments.join("::");
    if let Some((_, public)) = EXCEPTIONS.iter().find(|(path, _)| *path == defined) {
        return (*public).into();
    }
    match segments {
        ["std" | "core" | "alloc", module, .., name] => format!("std::{module}::{name}"),
        ["serde_core", .., name] => format!("serde::{name}"),
        ["clap_builder", .., name] => format!("clap::{name}"),
        ["quinn_proto", .., name] => format!("quinn::{name}"),
        [krate, .., name] => format!("{krate}::{name}"),
        _ => defined,
    }
}
