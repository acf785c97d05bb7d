//! The syntax that slurm.conf and topology.conf share.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

/// The limit for a file and all it includes. A 160-byte line for each of 100,000 nodes fits.
const MAX_BYTES: u64 = 16 << 20;
/// Short lines take far more memory than their text.
const MAX_LINES: usize = 300_000;
const MAX_FILES: usize = 4096;
const MAX_DEPTH: usize = 16;

/// A logical line: one or more `Key=value` pairs.
#[derive(Clone, Debug)]
pub struct Line {
    pub place: Place,
    /// In the order written, with keys in lower case. Never empty.
    pub pairs: Vec<(String, String)>,
}

impl Line {
    /// The value of `key`, in any case. As in Slurm, the last one wins.
    pub fn value(&self, key: &str) -> Option<&str> {
        let pair = self.pairs.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(key));
        pair.map(|(_, value)| value.as_str())
    }
}

/// Where a line starts. Displays as `file:line`.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<Path>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// Reads a command's output, which errors call `name`.
pub fn parse(name: &str, text: &str) -> Result<Vec<Line>> {
    let mut reader = Reader::default();
    reader.read_text(name.as_ref(), text)?;
    Ok(reader.lines)
}

pub enum Content {
    Lines(Vec<Line>),
    /// The whole text of a file in another syntax.
    Other(String),
}

/// Reads a file, with the lines of each `Include` in its place, unless it is in another syntax.
/// It is read once, as it may be a pipe.
pub fn read_unless(path: &Path, is_other: fn(&str) -> bool) -> Result<Content> {
    let mut reader = Reader { main: path.to_owned(), ..Reader::default() };
    let text = reader.enter(path).with_context(|| format!("cannot read {}", path.display()))?;
    if is_other(&text) {
        return Ok(Content::Other(text));
    }
    reader.read_text(path, &text)?;
    reader.skipped.into_iter().next().map_or(Ok(Content::Lines(reader.lines)), |why| bail!(why))
}

/// Reads a file, where an include that is missing, or not this user's to read, is only reported.
pub fn read_present(path: &Path) -> Result<(Vec<Line>, Vec<String>)> {
    let mut reader = Reader { main: path.to_owned(), ..Reader::default() };
    reader.read_file(path)?;
    Ok((reader.lines, reader.skipped))
}

#[derive(Default)]
struct Reader {
    main: PathBuf,
    lines: Vec<Line>,
    /// Device and inode of the files being read, so that a link cannot hide a loop.
    open: Vec<(u64, u64)>,
    cluster: Option<String>,
    skipped: Vec<String>,
    bytes: u64,
    files: usize,
}

impl Reader {
    fn read_file(&mut self, path: &Path) -> Result<()> {
        let text = self.enter(path).with_context(|| format!("cannot read {}", path.display()))?;
        self.read_text(path, &text)
    }

    fn read_text(&mut self, path: &Path, text: &str) -> Result<()> {
        let file = Arc::<Path>::from(path);
        for (line, text) in logical_lines(text) {
            let place = Place { file: file.clone(), line };
            self.read_line(&text, &place).with_context(|| place.to_string())?;
        }
        self.open.pop();
        Ok(())
    }

    /// Counts a file against the limits and returns its text.
    fn enter(&mut self, path: &Path) -> Result<String> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let id = (metadata.dev(), metadata.ino());
        ensure!(!self.open.contains(&id), "it includes itself; remove this Include");
        ensure!(self.open.len() < MAX_DEPTH, "includes nest over {MAX_DEPTH} deep; flatten them");
        ensure!(self.files < MAX_FILES, "over {MAX_FILES} files are included; merge some");
        self.open.push(id);
        self.files += 1;

        let mut bytes = Vec::new();
        self.bytes += file.take(MAX_BYTES - self.bytes + 1).read_to_end(&mut bytes)? as u64;
        ensure!(
            self.bytes <= MAX_BYTES,
            "the configuration is over {} MiB; check that this is the right file",
            MAX_BYTES >> 20
        );
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    fn read_line(&mut self, text: &str, place: &Place) -> Result<()> {
        if let Some(name) = include_target(text) {
            let path = self.resolve(name, &place.file)?;
            if let Err(error) = File::open(&path) {
                self.skipped.push(format!("{place}: cannot read {}: {error}", path.display()));
                return Ok(());
            }
            return self.read_file(&path);
        }
        ensure!(
            self.lines.len() < MAX_LINES,
            "the configuration has over {MAX_LINES} lines; join nodes into ranges"
        );
        let line = Line { place: place.clone(), pairs: pairs(text)? };
        if let Some(cluster) = line.value("ClusterName") {
            self.cluster = Some(cluster.to_lowercase());
        }
        self.lines.push(line);
        Ok(())
    }

    fn resolve(&self, name: &str, including: &Path) -> Result<PathBuf> {
        ensure!(!name.contains('*'), "Include takes no wildcards; name each file on its own line");
        let name = match &self.cluster {
            Some(cluster) => name.replace("%c", cluster),
            None if name.contains("%c") => bail!("%c has no value; set ClusterName before it"),
            None => name.to_owned(),
        };
        // Slurm looks beside the main file since 23.02, and beside the including one before.
        let [new, old] = [&self.main, including].map(|file| file.with_file_name(&name));
        Ok(if !new.exists() && old.exists() { old } else { new })
    }
}

/// Drops comments, escapes and blank lines, and joins continuations under their first number.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines = Vec::new();
    let mut unfinished = None;
    for (index, physical) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
        let (number, mut line) = unfinished.take().unwrap_or((index + 1, String::new()));
        if append_physical(physical, &mut line) {
            unfinished = Some((number, line));
        } else if !line.trim().is_empty() {
            lines.push((number, line));
        }
    }
    lines.extend(unfinished.filter(|(_, line)| !line.trim().is_empty()));
    lines
}

/// Appends a physical line's content, and returns whether the next line continues it.
fn append_physical(physical: &str, line: &mut String) -> bool {
    let mut chars = physical.chars();
    while let Some(c) = chars.next() {
        match c {
            // In Slurm, quotes do not protect a `#`.
            '#' => break,
            '\\' => {
                let rest = chars.as_str();
                let visible = rest.trim_start();
                if visible.is_empty() || (visible.starts_with('#') && !rest.starts_with('#')) {
                    return true;
                }
                line.extend(chars.next());
            }
            _ => line.push(c),
        }
    }
    false
}

fn include_target(text: &str) -> Option<&str> {
    let (word, rest) = text.trim().split_once(char::is_whitespace)?;
    let name = rest.trim_start();
    (word.eq_ignore_ascii_case("include") && !name.starts_with('=')).then_some(name)
}

fn pairs(text: &str) -> Result<Vec<(String, String)>> {
    let in_key = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    let mut pairs = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (key, after) = rest.split_at(rest.find(|c| !in_key(c)).unwrap_or(rest.len()));
        let after = after.trim_start();
        // Slurm's syntax allows operators such as `+=`, though its files give them no meaning.
        let after = after.strip_prefix(['+', '-', '*', '/']).unwrap_or(after);
        let Some(after) = after.strip_prefix('=').filter(|_| !key.is_empty()) else {
            let found: String = rest.chars().take(40).collect();
            bail!("expected Key=value, found {found:?}; quote a value that holds spaces");
        };
        let after = after.trim_start();
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').with_context(|| {
                format!("the quote after {key}= is not closed; close it, and write '#' as '\\#'")
            })?,
            None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
        };
        pairs.push((key.to_ascii_lowercase(), value.to_owned()));
        rest = after.trim_start();
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Reads the first of `files` and shows each line as `number:key=value|key=value`.
    fn lex(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Result<Vec<String>> {
        let dir = tempfile::tempdir()?;
        fs::create_dir(dir.path().join("sub"))?;
        for (name, text) in files {
            fs::write(dir.path().join(name), text)?;
        }
        let show = |Line { place, pairs }| {
            let pairs: Vec<_> = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
            format!("{}:{}", place.line, pairs.join("|"))
        };
        let Content::Lines(lines) = read_unless(&dir.path().join(&files[0].0), |_| false)? else {
            bail!("no lines")
        };
        Ok(lines.into_iter().map(show).collect())
    }

    fn error(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> String {
        format!("{:#}", lex(files).unwrap_err())
    }

    #[test]
    fn comments_quotes_and_continuations_follow_slurm() {
        let text = "\u{feff}# top\r\n\r\nKEY = Value\tB=\"x y\" C=\"\" # note\r\nD=n1,\\ # \
                    more\r\nn2 E=a\\#b\\\\\nF+=1 \\";
        let lines = ["3:key=Value|b=x y|c=", "4:d=n1,n2|e=a#b\\", "6:f=1"];
        assert_eq!(lex(&[("a", text)]).unwrap(), lines);
        assert_eq!(lex(&[("a", text.replace("\r\n", "\r"))]).unwrap(), lines);
    }

    #[test]
    fn includes_are_found_where_old_and_new_slurm_look() {
        let files = [
            ("a", "ClusterName=Big\nINCLUDE sub/%c\nInclude b"),
            ("sub/big", "include b\ninclude c"),
            ("b", "B=1"),
            ("sub/c", "C=1"),
        ];
        assert_eq!(lex(&files).unwrap(), ["1:clustername=Big", "1:b=1", "1:c=1", "1:b=1"]);
    }

    #[test]
    fn errors_give_place_and_cause() {
        for (text, cause) in [
            ("\nA=n1, n2", "a:2: expected Key=value, found \"n2\""),
            ("A=\"x # y\"", "a:1: the quote after A= is not closed"),
            ("Include gone", "a:1: cannot read"),
            ("Include *.conf", "no wildcards"),
            ("Include %c.conf", "set ClusterName"),
            ("Include sub/../a", "includes itself"),
        ] {
            let error = error(&[("a", text)]);
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn depth_count_and_size_are_limited() {
        let chain: Vec<_> =
            (0..=MAX_DEPTH).map(|n| (n.to_string(), format!("Include {}", n + 1))).collect();
        assert!(error(&chain).contains("nest over"));
        assert!(error(&[("a", &*"Include b\n".repeat(MAX_FILES)), ("b", "")]).contains("files"));
        assert!(error(&[("a", vec![b'#'; MAX_BYTES as usize + 1])]).contains("16 MiB"));
    }
}
