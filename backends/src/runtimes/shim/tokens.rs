//! C++ as tokens, each of which knows its file and line.

use std::ops::Range;

pub struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
    /// The preprocessor's last line marker before it, such as `# 12 "pool.cu"`, and where that ends.
    marker: (&'a str, usize),
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_') && !["else", "do", "return"].contains(&self.text)
    }

    pub fn is_in_a_system_header(&self) -> bool {
        is_of_the_system(self.marker.0)
    }

    /// Its file and line.
    pub fn place(&self, source: &str) -> String {
        let (marker, end) = self.marker;
        let first: usize = marker.split(' ').nth(1).and_then(|number| number.parse().ok()).unwrap_or(2);
        let line = first + source[end..self.start].matches('\n').count() - 1;
        format!("{}:{line}", marker.split('"').nth(1).unwrap_or("line"))
    }
}

/// The length of what `rest` starts with.
fn token_length(rest: &str) -> usize {
    let through = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| 1 + at + end.len());
    let first = rest.chars().next().unwrap_or(' ');
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '\'' && first.is_ascii_digit();
    match first {
        _ if rest.starts_with("//") || is_marker(rest) => rest.find('\n').unwrap_or(rest.len()),
        _ if rest.starts_with("/*") => through("*/"),
        _ if rest.starts_with("R\"") => through(&format!("){}\"", rest[2..].split('(').next().unwrap_or(""))),
        _ if ["::", "->", "##"].iter().any(|pair| rest.starts_with(pair)) => 2,
        '"' | '\'' => {
            let mut is_escaped = false;
            let ends = |c: char| {
                !std::mem::replace(&mut is_escaped, false) && {
                    is_escaped = c == '\\';
                    c == first || c == '\n'
                }
            };
            rest[1..].find(ends).map_or(rest.len(), |at| at + 2)
        }
        _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
        _ => first.len_utf8(),
    }
}

pub fn is_marker(text: &str) -> bool {
    text.strip_prefix("# ").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

pub fn tokens(source: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start, mut marker) = (Vec::new(), 0, ("", 0));
    while start < source.len() {
        let text = &source[start..][..token_length(&source[start..])];
        if is_marker(text) {
            marker = (text, start + text.len());
        } else if !(text.trim().is_empty() || ["//", "/*", "\\"].iter().any(|skipped| text.starts_with(skipped))) {
            tokens.push(Token { text, start, marker });
        }
        start += text.len();
    }
    tokens
}

/// Those of `places` that are in no brackets, with the outermost brackets themselves. It may go backwards.
pub fn outermost(tokens: &[Token], places: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    let (mut depth, mut angles) = (0, 0);
    places.filter(move |&nth| {
        let was_outside = depth == 0 && angles == 0;
        match tokens[nth].text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            "<" if depth == 0 => angles += 1,
            ">" if depth == 0 => angles -= 1,
            _ => {}
        }
        was_outside || depth == 0 && angles == 0
    })
}

pub fn spells(tokens: &[Token], at: usize, texts: &[&str]) -> bool {
    tokens.get(at..at + texts.len()).is_some_and(|those| those.iter().map(|token| token.text).eq(texts.iter().copied()))
}

/// The files that the preprocessed `text` came from, apart from system headers.
pub fn own_files(text: &str) -> impl Iterator<Item = &str> {
    let markers = text.lines().filter(|line| is_marker(line) && !is_of_the_system(line));
    markers.filter_map(|marker| marker.split('"').nth(1))
}

fn is_of_the_system(marker: &str) -> bool {
    marker.rsplit('"').next().is_some_and(|flags| flags.contains('3'))
}
