//! Reduces a runtime's error to what it says about the node.

use convict_core::abridge;
use regex_lite::Regex;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::LazyLock;

/// A list of a node's inputs and outputs, which would push the cause out of the gist.
const OPERANDS: (&str, &str) = (r#" : \(("[^"]*": [\w()]*,)*\) -> \(("[^"]*": [\w()]*,)*\)"#, "");

fn patterns<const N: usize>(pairs: [(&str, &'static str); N]) -> [(Regex, &'static str); N] {
    pairs.map(|(pattern, replacement)| (Regex::new(pattern).expect("a fixed pattern"), replacement))
}

fn rewrite(text: &str, patterns: &[(Regex, &str)]) -> String {
    let replace = |text: String, (pattern, with): &(Regex, &str)| pattern.replace_all(&text, *with).into_owned();
    thread_local! {
        /// A few texts make up most refusals, and matching is as slow as running the case.
        static SEEN: RefCell<HashMap<(usize, String), String>> = RefCell::default();
    }
    let rewritten = || patterns.iter().fold(text.to_owned(), replace).trim().to_owned();
    let remembered = SEEN.try_with(|seen| {
        let mut seen = seen.borrow_mut();
        if seen.len() > 4096 {
            seen.clear();
        }
        seen.entry((patterns.as_ptr().addr(), text.to_owned())).or_insert_with(rewritten).clone()
    });
    // Under libFuzzer the store is saved at exit, when the thread's own data has gone.
    remembered.unwrap_or_else(|_| rewritten())
}

/// `text` without the codes that colour it on a terminal.
pub fn uncoloured(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[A-Za-z]").expect("a fixed pattern"));
    if text.contains('\x1b') { CODE.replace_all(text, "") } else { text.into() }
}

/// One line: the error without its call stack, source paths and function signatures.
pub fn gist(text: &str) -> String {
    static NOISE: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
        patterns([
            (r"^.*Status Message: ", ""),
            (r"^.* was false\. (\w)", "$1"),
            (r"^.*\.(cc|cpp|h|hpp):\d+ ([^(]*::[^ (]*\(([^()]|\([^()]*\))*\)\S*( const)?( \[with [^\]]*\])? )?", ""),
            (r" at \S+:\d+:$", ":"),
            OPERANDS,
            (r"[\s\x00-\x1f\x7f]+", " "),
        ])
    });
    let text = uncoloured(text);
    let says_something = |line: &&str| line.contains(char::is_alphabetic) && !line.starts_with("Exception from ");
    // A stack of errors has the cause last, unless a summary follows it.
    let lines: Vec<&str> =
        text.lines().map(str::trim).take_while(|line| *line != "Summary:").filter(says_something).collect();
    let last = lines.last().copied().unwrap_or("");
    abridge(&rewrite(&abridge(last, 2000), &*NOISE), 300)
}

/// A [`gist`] without what varies between cases that are refused for one reason.
pub fn normalise(gist: &str) -> String {
    static VARIABLE: LazyLock<[(Regex, &str); 6]> = LazyLock::new(|| {
        patterns([
            (r"case\d+_|Node \((case\d+_)?(neighbour|node)\d+\) Op \(\w+\) ", ""),
            // A node that the runtime made, and numbered by how many the process had made before.
            (r"\b([A-Z][A-Za-z]+)_\d+\b", "${1}_N"),
            (r"-?\b\d+(\.\d+)?", "N"),
            (r"N( ?[,x] ?N)+", "N"),
            (r"\{[N?, -]*\}", "{N}"),
            (r"\s+", " "),
        ])
    });
    rewrite(gist, &*VARIABLE)
}

/// A [`normalise`]d text without what it quotes from the model: names, shapes, types and the kinds of neighbours.
pub fn essence(text: &str) -> String {
    static QUOTED: LazyLock<[(Regex, &str); 12]> = LazyLock::new(|| {
        patterns([
            // A text that an earlier release stored still has these.
            OPERANDS,
            (r#" : \("\w+": tensor.*…$"#, " …"),
            (r"name '[^']*'|node: \S+", "_"),
            // The names that a case's model uses, with whatever a runtime has made of them.
            (
                r"\b(\w+_)?([xy]\d?|w|b|i|[ct]\d+|indices|node\d*|neighbour\d|scale|shift|mean|variance|intermediate)([_/][\w/]+)?\b",
                "_",
            ),
            (r"(\w+::)+\w+ _", "_"),
            // An expression in its symbolic extents.
            (r"[N(*+]*\bd\d[-+*/()dN\d]*", "_"),
            (
                r"\b(Pad|Mul|Add|Sub|Div|Abs|Neg|BatchNormalization|(Leaky)?Relu|Clip|(Global)?(Max|Average|Lp)Pool|MaxUnpool)\b",
                "_",
            ),
            (r"\b(b?f(loat)?(16|32|64)?|u?i(nt)?(8|32|64)|u8|double|Half|BFloat16|Float|Double|Byte|Char)\b", "_"),
            (r"[\[{(][N?.,x -]*[\]})]", "_"),
            (r"N([.,x ]+N)+", "N"),
            (r"_([ :,]*_)+", "_"),
            // A long text is cut in the middle of a word, or of a shape.
            (r" \S*…$", "…"),
        ])
    });
    rewrite(text, &*QUOTED)
}
