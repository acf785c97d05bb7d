//! For each kind of item, code that compiles only while the item can be used as it was released.
//!
//! Values travel in tuples and `PhantomData`, which keep a near miss from being coerced to fit.

use std::collections::HashSet;

use serde_json::Value;

use crate::paths::{self, Paths};
use crate::syntax::{Generics, Syntax};
use crate::{commas, item, list, text, variant};

/// The compiler implements these, and stable Rust cannot name them.
const UNSTABLE_TRAITS: [&str; 4] = ["Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"];

pub fn of_crate(krate: &Value, paths: &Paths) -> Vec<String> {
    let syntax = Syntax { krate, paths, self_type: "Self", elided: "'_" };
    let (mut uses, mut seen_impls) = (Uses::default(), HashSet::new());
    for paths::Export { path, id } in paths::exports(krate) {
        let exported = item(krate, id);
        if exported.is_null() {
            uses.0.push(format!("const _: () = {{ use {path}; }};"));
            continue;
        }
        match variant(&exported["inner"]) {
            ("function", function) => uses.function(syntax, &path, function, &Generics::default()),
            ("constant" | "static", constant) => {
                let syntax = Syntax { elided: "'static", ..syntax };
                uses.constant(&path, &syntax.ty(&constant["type"]), &Generics::default());
            }
            ("type_alias", alias) => {
                let generics = syntax.generics(&alias["generics"]);
                let named = path + &generics.parameters();
                uses.same_type(&named, &syntax.ty(&alias["type"]), &generics);
            }
            ("trait", definition) => uses.of_trait(syntax, &path, definition),
            (kind @ ("struct" | "enum"), definition) => {
                let (generics, first) =
                    (syntax.generics(&definition["generics"]), paths.of(krate, id));
                let named = path.clone() + &generics.parameters();
                let syntax = Syntax { self_type: &named, ..syntax };
                uses.same_type(&named, &(first + &generics.parameters()), &generics);
                if kind == "struct" {
                    uses.shape(syntax, &path, &definition["kind"], &generics);
                } else {
                    for case in list(&definition["variants"]).iter().map(|id| item(krate, id)) {
                        let path = format!("{path}::{}", text(&case["name"]));
                        uses.shape(syntax, &path, &case["inner"]["variant"]["kind"], &generics);
                    }
                }
                for id in list(&definition["impls"]).iter().filter(|&id| seen_impls.insert(id)) {
                    uses.of_impl(syntax, &item(krate, id)["inner"]["impl"]);
                }
            }
            (kind, _) => panic!("cannot write a use of the {kind} {path}"),
        }
    }
    uses.0
}

#[derive(Default)]
struct Uses(Vec<String>);

impl Uses {
    /// Adds a function that nothing calls. The compiler shows `name` beside its errors.
    fn add(&mut self, name: &str, keyword: &str, generics: &Generics, signature: &str, body: &str) {
        let (parameters, predicates) = (generics.parameters(), generics.predicates.join(", "));
        self.0.push(format!(
            "const _: () = {{ {keyword} user{parameters}{signature} where {predicates} {{\n    \
             {body} // {name}\n}} }};"
        ));
    }

    fn same_type(&mut self, name: &str, other: &str, generics: &Generics) {
        let body = format!("let _: PhantomData<{other}> = PhantomData::<{name}>;");
        self.add(name, "fn", generics, "()", &body);
    }

    fn constant(&mut self, path: &str, ty: &str, generics: &Generics) {
        let body = format!("let found = type_of(&{path}); let _: PhantomData<{ty}> = found;");
        self.add(path, "const fn", generics, "()", &body);
    }

    fn function(&mut self, syntax: Syntax, path: &str, function: &Value, outer: &Generics) {
        let own = syntax.generics(&function["generics"]);
        let (mut generics, inputs) = (outer.clone().and(&own), list(&function["sig"]["inputs"]));

        // A free function's result does not borrow from its first parameter unless it says so.
        let receiver = inputs.first().filter(|input| input[0] == "self");
        let borrowed = receiver.and_then(|input| input[1].get("borrowed_ref"));
        let mut lending = syntax;
        if borrowed.is_some_and(|reference| reference["lifetime"].is_null()) {
            generics.lifetimes.push("'this".into());
            lending.elided = "'this";
        }
        let parameters = commas(inputs.iter().enumerate().map(|(index, input)| {
            let syntax = if input[0] == "self" { lending } else { syntax };
            format!("a{index}: {}", syntax.ty(&input[1]))
        }));
        let output = lending.output(&function["sig"]["output"]);

        let callee = format!("{path}::<{}>", own.types.join(", "));
        let arguments: String = (0..inputs.len()).map(|index| format!("a{index},")).collect();
        let is_async = function["header"]["is_async"] == true;
        let (keyword, wait) = if is_async { ("async fn", ".await") } else { ("fn", "") };
        let call = format!("let result = (({arguments}).pass_to({callee}){wait},);");
        // A type that users cannot name cannot be in a signature either.
        if output.split(|c: char| "<>(),&[] ".contains(c)).any(|word| word == "_") {
            let body = format!("{call} let _: ({output},) = result;");
            self.add(path, keyword, &generics, &format!("({parameters})"), &body);
        } else {
            let signature = format!("({parameters}) -> ({output},)");
            self.add(path, keyword, &generics, &signature, &format!("{call} result"));
        }
        if function["header"]["is_const"] == true {
            let signature = format!("({parameters}) -> {output}");
            self.add(path, "const fn", &generics, &signature, &format!("{callee}({arguments})"));
        }
    }

    /// A struct or a variant: it can be matched, its fields have their types, and if it has no
    /// braces it can be built. One with braces is not built, so that it may gain a field.
    fn shape(&mut self, syntax: Syntax, path: &str, kind: &Value, generics: &Generics) {
        let owner = syntax.self_type;
        let signature = format!("(it: &{owner})");
        let (ids, is_tuple) = match variant(kind) {
            ("tuple", ids) => (list(ids), true),
            ("unit" | "plain", Value::Null) => {
                let body = format!("let _: {owner} = {path}; if let {path} = *it {{}}");
                return self.add(path, "fn", generics, &signature, &body);
            }
            (_, braced) => (list(&braced["fields"]), false),
        };
        let public = ids.iter().filter(|id| !id.is_null()).map(|id| item(syntax.krate, id));
        let mut types = Vec::new();
        for field in public {
            let (name, ty) = (text(&field["name"]), syntax.ty(&field["inner"]["struct_field"]));
            let body = format!(
                "if let {path} {{ {name}: field, .. }} = it {{ \
                 let found = type_of(field); let _: PhantomData<{ty}> = found; }}"
            );
            self.add(&format!("{path}.{name}"), "fn", generics, &signature, &body);
            types.push(ty);
        }
        if is_tuple && types.len() == ids.len() {
            let body = format!(
                "let _: fn({}) -> {owner} = {path};",
                commas(types.iter().map(|_| "_".into()))
            );
            self.add(path, "fn", generics, &signature, &body);
        }
    }

    fn of_impl(&mut self, syntax: Syntax, block: &Value) {
        let implemented = &block["trait"];
        let is_unstable = UNSTABLE_TRAITS.iter().any(|&name| implemented["path"] == name);
        if is_unstable || block["is_negative"] == true || !block["blanket_impl"].is_null() {
            return;
        }
        let mut generics = syntax.generics(&block["generics"]);
        generics.lifetimes.push("'any".into());
        let owner = Syntax { elided: "'any", ..syntax }.ty(&block["for"]);
        let syntax = Syntax { self_type: &owner, ..syntax };
        let members = list(&block["items"]).iter().map(|id| item(syntax.krate, id));
        if implemented.is_null() {
            return members
                .for_each(|it| self.member(syntax, &format!("<{owner}>"), it, &generics));
        }
        let bound = Syntax { elided: "'any", ..syntax }.path(implemented);
        self.implements(&owner, &bound, &generics);
        for member in members {
            if let ("assoc_type", associated) = variant(&member["inner"]) {
                let name = format!("<{owner} as {bound}>::{}", text(&member["name"]));
                self.same_type(&name, &syntax.ty(&associated["type"]), &generics);
            }
        }
    }

    fn of_trait(&mut self, syntax: Syntax, path: &str, definition: &Value) {
        let syntax = Syntax { self_type: "This", ..syntax };
        let mut generics = syntax.generics(&definition["generics"]);
        let bound = format!("{path}{}", generics.parameters());
        generics.types.push("This".into());
        generics.predicates.push(format!("This: {bound}"));
        self.implements("This", &syntax.bounds(&definition["bounds"]), &generics);
        for id in list(&definition["items"]) {
            self.member(syntax, &format!("<This as {bound}>"), item(syntax.krate, id), &generics);
        }
    }

    fn member(&mut self, syntax: Syntax, owner: &str, member: &Value, generics: &Generics) {
        let path = format!("{owner}::{}", text(&member["name"]));
        match variant(&member["inner"]) {
            ("function", function) => self.function(syntax, &path, function, generics),
            ("assoc_const", constant) => {
                let syntax = Syntax { elided: "'static", ..syntax };
                self.constant(&path, &syntax.ty(&constant["type"]), generics);
            }
            ("assoc_type", it) => self.implements(&path, &syntax.bounds(&it["bounds"]), generics),
            (kind, _) => panic!("cannot write a use of the {kind} {path}"),
        }
    }

    fn implements(&mut self, ty: &str, bounds: &str, generics: &Generics) {
        let signature = format!("(it: {ty}) -> impl Sized + {bounds}");
        self.add(&format!("{ty}: {bounds}"), "fn", generics, &signature, "it");
    }
}
