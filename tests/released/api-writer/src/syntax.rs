//! Rustdoc's types, bounds and generics as Rust source.

use serde_json::Value;

use crate::paths::Paths;
use crate::{commas, list, text, variant};

#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    pub krate: &'a Value,
    pub paths: &'a Paths,
    /// What to write for `Self`.
    pub self_type: &'a str,
    /// What to write for a lifetime that was left out.
    pub elided: &'a str,
}

/// The generic parameters that are in scope, and their bounds.
#[derive(Clone, Default)]
pub struct Generics {
    pub lifetimes: Vec<String>,
    pub types: Vec<String>,
    pub predicates: Vec<String>,
}

impl Generics {
    pub fn parameters(&self) -> String {
        format!("<{}>", commas(self.lifetimes.iter().chain(&self.types).cloned()))
    }

    pub fn and(mut self, inner: &Self) -> Self {
        self.lifetimes.extend_from_slice(&inner.lifetimes);
        self.types.extend_from_slice(&inner.types);
        self.predicates.extend_from_slice(&inner.predicates);
        self
    }
}

impl Syntax<'_> {
    pub fn ty(self, ty: &Value) -> String {
        match variant(ty) {
            ("resolved_path", path) => self.path(path),
            ("generic", name) if name == "Self" => self.self_type.into(),
            ("generic" | "primitive", name) => text(name).into(),
            ("tuple", members) => self.tuple(list(members)),
            ("slice", element) => format!("[{}]", self.ty(element)),
            ("array", array) => format!("[{}; {}]", self.ty(&array["type"]), text(&array["len"])),
            ("impl_trait", bounds) => format!("impl {}", self.bounds(bounds)),
            ("borrowed_ref", reference) => format!(
                "&{} {}{}",
                self.lifetime(&reference["lifetime"]),
                if reference["is_mutable"] == true { "mut " } else { "" },
                self.ty(&reference["type"])
            ),
            ("dyn_trait", object) => {
                let traits = list(&object["traits"]).iter().map(|it| self.path(&it["trait"]));
                let lifetime = object["lifetime"].as_str().map(String::from);
                format!("(dyn {})", traits.chain(lifetime).collect::<Vec<_>>().join(" + "))
            }
            ("qualified_path", path) => {
                let (owner, name) = (self.ty(&path["self_type"]), text(&path["name"]));
                format!("<{owner} as {}>::{name}", self.path(&path["trait"]))
            }
            _ => panic!("cannot write the type {ty}"),
        }
    }

    pub fn output(self, output: &Value) -> String {
        if output.is_null() { "()".into() } else { self.ty(output) }
    }

    pub fn path(self, path: &Value) -> String {
        let name = self.paths.of(self.krate, &path["id"]);
        if name == "_" || path["args"].is_null() {
            return name;
        }
        match variant(&path["args"]) {
            ("angle_bracketed", args) => {
                let plain = list(&args["args"]).iter().map(|arg| match variant(arg) {
                    ("lifetime", lifetime) => self.lifetime(lifetime),
                    ("type", ty) => self.ty(ty),
                    _ => panic!("cannot write the argument {arg}"),
                });
                let named = list(&args["constraints"]).iter().map(|it| {
                    let ty = self.ty(&it["binding"]["equality"]["type"]);
                    format!("{} = {ty}", text(&it["name"]))
                });
                format!("{name}<{}>", commas(plain.chain(named)))
            }
            ("parenthesized", args) => {
                let closure = Self { elided: "'_", ..self };
                let inputs = closure.tuple(list(&args["inputs"]));
                format!("{name}{inputs} -> {}", closure.output(&args["output"]))
            }
            _ => panic!("cannot write the arguments of {path}"),
        }
    }

    pub fn bounds(self, bounds: &Value) -> String {
        let bound = |bound| match variant(bound) {
            ("trait_bound", it) if it["modifier"] == "maybe" => "?Sized".into(),
            ("trait_bound", it) => self.path(&it["trait"]),
            ("outlives", lifetime) => self.lifetime(lifetime),
            ("use", captured) => {
                let names = list(captured).iter().map(|it| text(variant(it).1).into());
                format!("use<{}>", commas(names))
            }
            _ => panic!("cannot write the bound {bound}"),
        };
        list(bounds).iter().map(bound).collect::<Vec<_>>().join(" + ")
    }

    pub fn generics(self, generics: &Value) -> Generics {
        let mut found = Generics::default();
        for parameter in list(&generics["params"]) {
            let name = text(&parameter["name"]);
            match variant(&parameter["kind"]) {
                ("lifetime", lifetime) => {
                    found.lifetimes.push(name.into());
                    let outlived = list(&lifetime["outlives"]).iter();
                    found.predicates.extend(outlived.map(|it| format!("{name}: {}", text(it))));
                }
                // An `impl Trait` among the parameters, which is written there.
                ("type", ty) if ty["is_synthetic"] == true => {}
                ("type", ty) => {
                    found.types.push(name.into());
                    found.predicates.push(format!("{name}: {}", self.bounds(&ty["bounds"])));
                }
                _ => panic!("cannot write the parameter {parameter}"),
            }
        }
        for predicate in list(&generics["where_predicates"]) {
            let ("bound_predicate", it) = variant(predicate) else {
                panic!("cannot write the predicate {predicate}");
            };
            let (ty, bounds) = (self.ty(&it["type"]), self.bounds(&it["bounds"]));
            found.predicates.push(format!("{ty}: {bounds}"));
        }
        found
    }

    fn tuple(self, members: &[Value]) -> String {
        format!("({})", members.iter().map(|ty| self.ty(ty) + ",").collect::<String>())
    }

    fn lifetime(self, lifetime: &Value) -> String {
        lifetime.as_str().filter(|&name| name != "'_").unwrap_or(self.elided).into()
    }
}
