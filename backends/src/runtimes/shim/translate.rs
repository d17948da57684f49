//! Rewrites what in CUDA is not C++: kernels, launches, `__shared__` and inline PTX. Every line keeps its number.

use super::tokens::{Token, is_marker, outermost, spells, tokens};
use anyhow::{Context, Result};
use std::ops::Range;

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

/// The code that hands a kernel its arguments is no device code, so its accesses are not checked.
const LAMBDA: &str = r#"[&](auto &...convict_arguments) __attribute__((no_sanitize("thread", "alignment")))"#;

const BOUNDS: &str = "__launch_bounds__";

/// A part of the source, and what takes its place.
type Edit = (Range<usize>, String);

/// The edits for the launch whose `<<<` is `at`.
fn launch(tokens: &[Token], at: usize) -> Option<Vec<Edit>> {
    let start = tokens[kernel_start(tokens, at)?].start;
    let close = (at..tokens.len()).find(|&nth| spells(tokens, nth, &[">"; 3]) && !spells(tokens, nth + 3, &[">"]))?;
    let end = outermost(tokens, close + 3..tokens.len()).nth(1).filter(|_| spells(tokens, close + 3, &["("]));
    let three = |first: usize| tokens[first].start..tokens[first + 2].range().end;
    let mut edits = vec![
        (start..start, format!(" convict::launch({{}}, {LAMBDA} {{ ")),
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
fn shared(tokens: &[Token], at: usize, is_checked: bool) -> Option<Vec<Edit>> {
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
    // A thread's own variables lie apart from the module's, so the checks see an access that strays from them.
    let storage = [word("static").is_none().then_some(" static "), is_checked.then_some(" thread_local ")];
    edits.push((place..place, storage.into_iter().flatten().collect()));
    let claim = |&name: &usize| format!("convict::claim(\"{0}\", &{0}, sizeof {0})", tokens[name].text);
    let claims = convict_core::join(names.iter().map(claim), " && ");
    edits.push((tokens[end].range(), format!("; [[maybe_unused]] const bool convict_{at} = {claims};")));
    Some(edits)
}

/// Where the arguments of the word `at` end, if it has any.
fn closing(tokens: &[Token], at: usize) -> Option<usize> {
    outermost(tokens, at + 1..tokens.len()).nth(1).filter(|_| spells(tokens, at + 1, &["("]))
}

/// The edits for the kernel whose `__global__` is `at`. It stays a function of its own, which its address identifies.
fn kernel(tokens: &[Token], at: usize) -> Vec<Edit> {
    let ends = |nth: &usize| [";", "{", "}", "#"].contains(&tokens[*nth].text);
    let (start, end) = ((0..at).rev().find(ends).unwrap_or(0), outermost(tokens, at..tokens.len()).find(ends));
    let mut edits = vec![(tokens[at].range(), "__attribute__((noinline, noclone))".into())];
    let Some(body) = end.filter(|&nth| tokens[nth].text == "{") else { return edits };
    let bounds =
        (start..body).find(|&nth| tokens[nth].text == BOUNDS).and_then(|nth| Some(nth + 2..closing(tokens, nth)?));
    let bounds = bounds.map_or(String::new(), |all| format!(", {}", spelling(&tokens[all])));
    edits.push((
        tokens[body].range(),
        format!("{{ if (!convict::is_admitted && !convict::admit({{}}{bounds})) return;"),
    ));
    edits
}

/// `tokens` on one line.
fn spelling(tokens: &[Token]) -> String {
    let apart = |pair: &[Token]| if pair[0].range().end == pair[1].start { "" } else { " " };
    let rest = tokens.windows(2).flat_map(|pair| [apart(pair), pair[1].text]);
    tokens.first().map(|first| first.text).into_iter().chain(rest).collect()
}

/// The edit for the `asm` that is `at`. Source that never gets there still builds.
fn assembly(tokens: &[Token], at: usize) -> Option<Edit> {
    let last = (at..tokens.len()).take_while(|&nth| tokens[nth].is_name()).last()?;
    Some((tokens[at].start..tokens[closing(tokens, last)?].range().end, "convict::lack(\"inline PTX\")".into()))
}

/// `source` as C++ for the host shim. It may have been preprocessed.
pub fn translate(source: &str, is_checked: bool) -> Result<String> {
    let (tokens, mut edits) = (tokens(source), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let unread = |what: &str| format!("{}: the host shim cannot read this {what}", token.place(source));
        match token.text {
            "<" if spells(&tokens, at, &["<"; 3]) && at > 0 && tokens[at - 1].text != "operator" => {
                edits.extend(launch(&tokens, at).with_context(|| unread("launch"))?);
            }
            "__shared__" => {
                edits.extend(shared(&tokens, at, is_checked).with_context(|| unread("__shared__ declaration"))?)
            }
            "__global__" => edits.extend(kernel(&tokens, at)),
            BOUNDS => {
                edits.extend(closing(&tokens, at).map(|end| (token.start..tokens[end].range().end, String::new())))
            }
            "asm" | "__asm" | "__asm__" if !token.is_in_a_system_header() => edits.extend(assembly(&tokens, at)),
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    edits.dedup();
    let (mut translated, mut done) = (String::new(), 0);
    for (range, text) in edits {
        translated += source.get(done..range.start).context("the host shim cannot read a launch inside a launch")?;
        translated += &text;
        // The preprocessor puts line markers around what a macro of the shim's gives.
        let later_lines = source[range.clone()].split('\n').skip(1);
        translated.extend(later_lines.flat_map(|line| ["\n", if is_marker(line) { line } else { "" }]));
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
            let translated = translate(&format!("{before} {name} <<<n >> 1, f<8>>>>(NULL, 1'0);"), false).unwrap();
            let lambda = format!("{LAMBDA} {{ {name} (convict_arguments...); }}");
            assert_eq!(translated, format!("{before}  convict::launch({{}}, {lambda}, n >> 1, f<8>)(nullptr, 1'0);"));
        }
        let plain = "f(\"\\\"k<<<\", '\"', R\"x(\" asm)x\"); // k<<<\n/* __shared__ */ operator<<<T>(a);";
        assert_eq!(translate(plain, false).unwrap(), plain);
    }

    #[test]
    fn what_it_cannot_read_is_named_with_its_line() {
        let error = translate("# 7 \"k.cu\"\n\n ; <<<1, 1>>>();", false).unwrap_err();
        assert_eq!(error.to_string(), "k.cu:8: the host shim cannot read this launch");
    }

    #[test]
    fn a_kernel_gets_its_launch_bounds_and_a_declaration_only_loses_them() {
        let own = translate(
            "__global__ void __launch_bounds__(N << 1, 2) k(S s = {}) {} __launch_bounds__(1) __global__ void f();",
            false,
        );
        let own = own.unwrap();
        assert!(
            own.contains("convict::admit({}, N << 1, 2)")
                && own.matches("admit(").count() == 1
                && !own.contains(BOUNDS),
            "{own}"
        );
    }
}
