//! Which of the coordinator's files may import which. This reads the source, and needs no lab.
//!
//! A file imports the file that defines a name it uses. A `pub use` only passes a name on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

const RELEASED: &str = "released.rs";

#[test]
fn no_files_import_each_other_in_a_circle() {
    let cycles = Crate::coordinator().cycles();
    assert!(cycles.is_empty(), "circular imports:\n{}", cycles.join("\n"));
}

#[test]
fn the_model_imports_only_itself() {
    let in_model = |file: &str| file.starts_with("model/");
    let mut imports = Crate::coordinator().imports();
    imports.retain(|it| in_model(&it.from) && !in_model(&it.to));
    assert!(imports.is_empty(), "{imports:#?}");
}

#[test]
fn released_names_are_only_passed_on() {
    let mut imports = Crate::coordinator().imports();
    imports.retain(|it| {
        let is_export = it.is_export && ["lib.rs", "networks/mod.rs"].contains(&it.from.as_str());
        it.to == RELEASED && !is_export
    });
    assert!(imports.is_empty(), "{imports:#?}");
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    let cycles = |c: &str| {
        let read = |file: &str| match file {
            "lib.rs" => Some("mod a; mod c;".into()),
            "a/mod.rs" => Some("mod b; pub use b::{B, Other as Renamed};".into()),
            "a/b.rs" => Some("use crate::c::C; pub struct B; pub struct Other;".into()),
            "c.rs" => Some(format!("pub struct C; {c}")),
            _ => None,
        };
        Crate::read(&read).cycles()
    };
    for code in [
        "use crate::a::B;",
        "use super::{a::{Renamed as _}};",
        "use crate::a::{self}; fn f<'a>(_: &'a a::B) {}",
        "use crate::a::*; fn f(_: B) {}",
        "pub use crate::a::B; fn f(_: B) {}",
        "fn f() { g('\"', crate::a::B::new()) }",
        "#[cfg(test)] mod tests; mod inner { use super::super::a::B; }",
    ] {
        let name = if code.contains("Renamed") { "Other" } else { "B" };
        assert_eq!(cycles(code), [format!("a/b.rs -(C)-> c.rs -({name})-> a/b.rs")]);
    }
    for code in [
        "pub use crate::a::B;",
        "#[cfg(test)] mod tests { fn f() {} use crate::a::B; }",
        "// crate::a::B\n const S: [&str; 2] = [\"\\\" crate::a::B\", r#\"\" crate::a::B\"#];",
    ] {
        assert!(cycles(code).is_empty(), "{code}");
    }
}

#[derive(Debug)]
struct Import {
    from: String,
    to: String,
    name: String,
    is_export: bool,
}

/// The segments of a path.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    file: String,
    items: BTreeSet<String>,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Name>,
    globs: Vec<Name>,
    /// Each path that is written here, and whether it is in a `pub use`.
    paths: Vec<(Name, bool)>,
}

struct Crate(BTreeMap<Name, Module>);

type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Crate {
    fn coordinator() -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../coordinator/src");
        Self::read(&|file| fs::read_to_string(source.join(file)).ok())
    }

    fn read(read: Read) -> Self {
        let mut whole = Self(BTreeMap::new());
        whole.add_file(Vec::new(), read);
        whole
    }

    fn add_file(&mut self, name: Name, read: Read) {
        let stem = if name.is_empty() { "lib".into() } else { name.join("/") };
        let (text, file) = [format!("{stem}.rs"), format!("{stem}/mod.rs")]
            .into_iter()
            .find_map(|file| Some((read(&file)?, file)))
            .unwrap_or_else(|| panic!("the module {stem} has no file"));
        self.add(name, &file, &tokens(&text), read);
    }

    fn add(&mut self, name: Name, file: &str, mut rest: &[&str], read: Read) {
        let mut module = Module { file: file.into(), ..Module::default() };
        let (mut depth, mut is_public) = (0, false);
        while !rest.is_empty() {
            let length = match rest {
                ["#", "[", "cfg", "(", "test", ")", "]", ..] => item_length(rest),
                ["pub", "(", ..] => rest.iter().position(|it| *it == ")").unwrap() + 1,
                ["mod", child, ";", ..] => {
                    self.add_file(joined(&name, child), read);
                    3
                }
                ["mod", child, "{", ..] => {
                    let length = item_length(rest);
                    self.add(joined(&name, child), file, &rest[3..length - 1], read);
                    length
                }
                ["use", next, ..] if *next != "<" => {
                    let end = rest.iter().position(|it| *it == ";").unwrap();
                    module.add_use(&rest[1..end], is_public);
                    end + 1
                }
                ["fn" | "struct" | "enum" | "trait" | "type" | "const" | "static", item, ..]
                    if depth == 0 =>
                {
                    module.items.insert(item.to_string());
                    1
                }
                [".", member, next, ..] if is_word(member) && *next != "::" => 2,
                [first, ..] if is_word(first) && *first != "pub" => {
                    let more = rest[1..].chunks_exact(2);
                    let more = more.take_while(|it| it[0] == "::" && is_word(it[1]));
                    let length = 1 + 2 * more.count();
                    let path = rest[..length].iter().step_by(2).map(|it| it.to_string());
                    module.paths.push((path.collect(), false));
                    length
                }
                _ => {
                    depth += nesting(rest[0]);
                    1
                }
            };
            is_public = rest[0] == "pub";
            rest = &rest[length..];
        }
        self.0.insert(name, module);
    }

    /// The module and the item that `path` leads to. The item is empty if it names a module.
    fn resolve(&self, here: &[String], path: &[String], hops: u8) -> Option<(Name, Name)> {
        let module = &self.0[here];
        let (Some((first, rest)), false) = (path.split_first(), module.file == RELEASED) else {
            return Some((here.to_vec(), path.to_vec()));
        };
        // Aliases and globs can lead back to where they started.
        let follow =
            |from: &[String], path: &[String]| self.resolve(from, path, hops.checked_sub(1)?);
        let (child, alias) = (joined(here, first), module.aliases.get(first));
        let is_item = module.items.contains(first);
        // A function may share its name with a module, but ends the path.
        let is_function = rest.is_empty() && (is_item || alias.is_some());
        match first.as_str() {
            "crate" => follow(&[], rest),
            "self" => follow(here, rest),
            "super" => follow(here.split_last()?.1, rest),
            _ if self.0.contains_key(&child) && !is_function => follow(&child, rest),
            _ if is_item => Some((here.to_vec(), vec![first.clone()])),
            _ if alias.is_some() => follow(here, &[alias?, rest].concat()),
            _ => module.globs.iter().filter(|glob| glob[0] != *first).find_map(|glob| {
                let (source, item) = follow(here, glob)?;
                let inner = self.0.get(&[source.as_slice(), &item].concat())?;
                if inner.file == RELEASED && !inner.items.contains(first) {
                    return None;
                }
                follow(&source, path)
            }),
        }
    }

    fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for (here, module) in self.0.iter().filter(|(_, module)| module.file != RELEASED) {
            for (path, is_export) in &module.paths {
                let Some((source, item)) = self.resolve(here, path, 32) else { continue };
                let (from, to) = (module.file.clone(), self.0[&source].file.clone());
                if from != to && !item.is_empty() {
                    imports.push(Import { from, to, name: item.join("::"), is_export: *is_export });
                }
            }
        }
        imports
    }

    /// The shortest circle through each file that is in one, unless an earlier circle shows it.
    fn cycles(&self) -> Vec<String> {
        let mut imports = self.imports();
        imports.retain(|it| !it.is_export);
        let mut graph = BTreeMap::<&str, BTreeMap<&str, &Import>>::new();
        for import in &imports {
            graph.entry(&import.from).or_default().entry(&import.to).or_insert(import);
        }
        let (mut cycles, mut shown) = (Vec::new(), BTreeSet::new());
        for &start in graph.keys() {
            if shown.contains(start) {
                continue;
            }
            let mut queue = VecDeque::from([(start, Vec::<&Import>::new())]);
            let mut seen = BTreeSet::new();
            while let Some((file, way)) = queue.pop_front() {
                if file == start && !way.is_empty() {
                    shown.extend(way.iter().map(|it| it.to.as_str()));
                    let steps = way.iter().map(|it| format!(" -({})-> {}", it.name, it.to));
                    cycles.push(start.to_string() + &steps.collect::<String>());
                    break;
                }
                for (&next, &import) in graph.get(file).into_iter().flatten() {
                    if seen.insert(next) {
                        queue.push_back((next, [way.as_slice(), &[import]].concat()));
                    }
                }
            }
        }
        cycles
    }
}

impl Module {
    fn add_use(&mut self, tree: &[&str], is_export: bool) {
        let (mut path, mut groups) = (Name::new(), vec![0]);
        for (at, &token) in tree.iter().enumerate() {
            let ends_leaf = matches!(tree.get(at + 1), None | Some(&("," | "}")));
            let is_new_name = at > 0 && tree[at - 1] == "as";
            match token {
                "{" => groups.push(path.len()),
                "}" => drop(groups.pop()),
                "," => path.truncate(groups[groups.len() - 1]),
                "*" => {
                    self.globs.push(path.clone());
                    self.paths.push((path.clone(), is_export));
                }
                "::" | "as" => {}
                _ => {
                    if !is_new_name && (token != "self" || path.is_empty()) {
                        path.push(token.into());
                    }
                    if ends_leaf {
                        let name = if is_new_name { token } else { &path[path.len() - 1] };
                        if name != "_" {
                            self.aliases.insert(name.into(), path.clone());
                        }
                        self.paths.push((path.clone(), is_export));
                    }
                }
            }
        }
    }
}

fn joined(parent: &[String], child: &str) -> Name {
    [parent, &[child.into()]].concat()
}

fn is_word(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphanumeric() || c == '_')
}

fn nesting(token: &str) -> i32 {
    i32::from(matches!(token, "{" | "(" | "[")) - i32::from(matches!(token, "}" | ")" | "]"))
}

/// How many tokens the item at the start takes up.
fn item_length(tokens: &[&str]) -> usize {
    let mut depth = 0;
    for (at, &token) in tokens.iter().enumerate() {
        depth += nesting(token);
        match (depth, token) {
            (0, ";" | "}") => return at + 1,
            (-1, _) => return at,
            _ => {}
        }
    }
    tokens.len()
}

/// Words, `::` and single marks, without comments, strings and characters.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let past = |from: usize, end: &str| {
            text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
        };
        let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let hashes = text[word..].bytes().take_while(|byte| *byte == b'#').count();
        let is_raw = matches!(&text[..word], "r" | "br") && text[word + hashes..].starts_with('"');
        let (length, is_code) = match first {
            '/' if text.starts_with("//") => (past(2, "\n"), false),
            '/' if text.starts_with("/*") => (past(2, "*/"), false),
            '\'' if text.starts_with("'\\") => (past(3, "'"), false),
            '\'' if text.chars().nth(2) == Some('\'') => (past(1, "'"), false),
            '"' => {
                let mut at = 1;
                while text.as_bytes()[at] != b'"' {
                    at += if text.as_bytes()[at] == b'\\' { 2 } else { 1 };
                }
                (at + 1, false)
            }
            ':' if text.starts_with("::") => (2, true),
            _ if is_raw => (past(word + hashes + 1, &format!("\"{}", "#".repeat(hashes))), false),
            _ => (word.max(first.len_utf8()), !first.is_whitespace()),
        };
        if is_code {
            tokens.push(&text[..length]);
        }
        text = &text[length..];
    }
    tokens
}
