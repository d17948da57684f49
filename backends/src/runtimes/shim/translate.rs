//! Rewrites the two things in CUDA that are not C++: launches, and `__shared__`. Every line keeps its number.

use anyhow::{Context, Result, bail};
use std::ops::Range;

struct Token<'a> {
    text: &'a str,
    start: usize,
    /// The preprocessor's last line marker before it, such as `# 12 "pool.cu"`, and where that ends.
    marker: (&'a str, usize),
}

impl Token<'_> {
    fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_') && !["else", "do", "return"].contains(&self.text)
    }

    fn is_in_a_system_header(&self) -> bool {
        self.marker.0.rsplit('"').next().is_some_and(|flags| flags.contains('3'))
    }

    /// Its file and line.
    fn place(&self, source: &str) -> String {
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

fn is_marker(text: &str) -> bool {
    text.strip_prefix("# ").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn tokens(source: &str) -> Vec<Token<'_>> {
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
fn outermost(tokens: &[Token], places: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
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

fn spells(tokens: &[Token], at: usize, texts: &[&str]) -> bool {
    tokens.get(at..at + texts.len()).is_some_and(|those| those.iter().map(|token| token.text).eq(texts.iter().copied()))
}

/// Where the name of a kernel starts, such as `ns::pool<float>`, that ends before `end`.
fn kernel_start(tokens: &[Token], end: usize) -> Option<usize> {
    let last = end.checked_sub(1)?;
    let opening = || outermost(tokens, (0..end).rev()).nth(1);
    let follows_a_name = |at: usize| at > 0 && (tokens[at - 1].is_name() || [">", "]"].contains(&tokens[at - 1].text));
    match tokens[last].text {
        ")" => opening(),
        ">" | "]" => kernel_start(tokens, opening()?),
        _ if !tokens[last].is_name() => None,
        _ if last == 0 || !["::", ".", "->", "##"].contains(&tokens[last - 1].text) => Some(last),
        _ if follows_a_name(last - 1) => kernel_start(tokens, last - 1),
        _ => Some(last - 1),
    }
}

/// A part of the source, and what takes its place.
type Edit = (Range<usize>, String);

/// The edits for the launch whose `<<<` is `at`.
fn launch(tokens: &[Token], at: usize) -> Option<Vec<Edit>> {
    let start = tokens[kernel_start(tokens, at)?].start;
    let close = (at..tokens.len()).find(|&nth| spells(tokens, nth, &[">"; 3]) && !spells(tokens, nth + 3, &[">"]))?;
    let end = outermost(tokens, close + 3..tokens.len()).nth(1).filter(|_| spells(tokens, close + 3, &["("]));
    let three = |first: usize| tokens[first].start..tokens[first + 2].range().end;
    let mut edits = vec![
        (start..start, " convict::launch([&](auto &...convict_arguments) { ".into()),
        (three(at), "(convict_arguments...); }, ".into()),
        (three(close), ")".into()),
    ];
    // On its way through a template, NULL would become an integer. The arguments of a macro's launch may be anywhere.
    let is_macro = tokens[..at]
        .iter()
        .rfind(|token| ["define", ";", "}"].contains(&token.text))
        .is_some_and(|last| last.text == "define");
    let arguments = &tokens[close..if is_macro { tokens.len() } else { end.unwrap_or(close) }];
    let nulls = arguments.iter().filter(|token| ["NULL", "__null"].contains(&token.text));
    edits.extend(nulls.map(|token| (token.range(), "nullptr".into())));
    Some(edits)
}

/// The edits for the declaration whose `__shared__` is `at`.
fn shared(tokens: &[Token], at: usize) -> Option<Vec<Edit>> {
    let start = (0..at).rev().find(|&nth| !tokens[nth].is_name()).map_or(0, |nth| nth + 1);
    let end = outermost(tokens, at..tokens.len()).find(|&nth| tokens[nth].text == ";")?;
    let parts: Vec<usize> = outermost(tokens, start..end).collect();
    let is_variable = |&&nth: &&usize| tokens[nth].is_name() && tokens[nth + 1].text != "(";
    let declarators = parts.split(|&nth| tokens[nth].text == ",");
    let names = declarators.map(|part| part.iter().rfind(is_variable).copied()).collect::<Option<Vec<usize>>>()?;
    let word = |text: &str| parts.iter().map(|&nth| &tokens[nth]).find(|token| token.text == text);
    let mut edits = vec![(tokens[at].range(), String::new())];
    if let Some(word) = word("extern") {
        let name = Some(names[0]).filter(|&name| names.len() == 1 && spells(tokens, name + 1, &["[", "]"]))?;
        edits.extend([
            (word.range(), String::new()),
            (tokens[name].start..tokens[name + 2].range().end, format!("(*const {})", tokens[name].text)),
            (tokens[end].range(), " = convict::DynamicShared();".into()),
        ]);
        return Some(edits);
    }
    // `alignas` has to come first.
    let is_aligned = spells(tokens, at + 1, &["alignas"]);
    let place = tokens[if is_aligned { outermost(tokens, at + 1..end).nth(2)? } else { at }].range().end;
    edits.extend(word("static").is_none().then(|| (place..place, " static ".into())));
    let names = convict_core::join(names.iter().map(|&name| tokens[name].text), ", ");
    edits.push((tokens[end].range(), format!("; [[maybe_unused]] const bool convict_{at} = convict::share({names});")));
    Some(edits)
}

/// `source` as C++ for the host shim. It may have been preprocessed.
pub fn translate(source: &str) -> Result<String> {
    let (tokens, mut edits) = (tokens(source), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let unread = |what: &str| format!("{}: the host shim cannot read this {what}", token.place(source));
        match token.text {
            "<" if spells(&tokens, at, &["<"; 3]) && at > 0 && tokens[at - 1].text != "operator" => {
                edits.extend(launch(&tokens, at).with_context(|| unread("launch"))?);
            }
            "__shared__" => edits.extend(shared(&tokens, at).with_context(|| unread("__shared__ declaration"))?),
            "asm" | "__asm" | "__asm__" if !token.is_in_a_system_header() => {
                bail!("{}: the host shim lacks inline PTX", token.place(source))
            }
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    edits.dedup();
    let (mut translated, mut done) = (String::new(), 0);
    for (range, text) in edits {
        translated += source.get(done..range.start).context("the host shim cannot read a launch inside a launch")?;
        translated += &text;
        translated.extend(source[range.clone()].matches('\n'));
        done = range.end;
    }
    Ok(translated + &source[done..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_keeps_its_whole_name_and_other_text_is_left() {
        for (before, name) in [("if (a > b)", "::ns::k<T<(1 > 2)>, 3>"), ("else", "(k<T>)"), ("x;", "table[i].k")] {
            let translated = translate(&format!("{before} {name} <<<n >> 1, f<8>>>>(NULL, 1'0);")).unwrap();
            let lambda = format!("[&](auto &...convict_arguments) {{ {name} (convict_arguments...); }}");
            assert_eq!(translated, format!("{before}  convict::launch({lambda}, n >> 1, f<8>)(nullptr, 1'0);"));
        }
        let plain = "f(\"\\\"k<<<\", '\"', R\"x(\" asm)x\"); // k<<<\n/* __shared__ */ operator<<<T>(a);";
        assert_eq!(translate(plain).unwrap(), plain);
    }

    #[test]
    fn what_it_lacks_is_named_with_its_line() {
        let error = translate("# 1 \"a.h\" 3 4\nasm(\"\");\n# 7 \"k.cu\"\n\n  asm(\"bar.sync 0;\");").unwrap_err();
        assert_eq!(error.to_string(), "k.cu:8: the host shim lacks inline PTX");
    }
}
