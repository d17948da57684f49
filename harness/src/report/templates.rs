//! The templates, set up so that whatever is put into one stays text.

use anyhow::Result;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use std::fmt::Write;

const TEMPLATES: [(&str, &str); 16] = [
    ("cause.md", include_str!("../../templates/cause.md.j2")),
    ("graph.py", include_str!("../../templates/graph.py.j2")),
    ("gradients.py", include_str!("../../templates/gradients.py.j2")),
    ("windows.py", include_str!("../../templates/windows.py.j2")),
    ("reference.py", include_str!("../../templates/reference.py.j2")),
    ("report.html", include_str!("../../templates/report.html")),
    ("report.css", include_str!("../../templates/report.css")),
    ("summary.md", include_str!("../../templates/summary.md.j2")),
    ("junit.xml", include_str!("../../templates/junit.xml")),
    ("base/report.md", include_str!("../../templates/report.md.j2")),
    ("base/repro.py", include_str!("../../templates/repro.py.j2")),
    ("base/model.py", include_str!("../../templates/model.py.j2")),
    ("base/splitmix.py", include_str!("../../templates/splitmix.py.j2")),
    ("base/checks.py", include_str!("../../templates/checks.py.j2")),
    ("base/values.cpp", include_str!("../../templates/values.cpp.j2")),
    ("base/tensors.py", include_str!("../../templates/tensors.py.j2")),
];

/// Every value is put on one line, and then escaped for HTML, XML or Markdown by the template's extension.
/// In a script it is safe in a comment, and anywhere else it goes through `literal`.
fn environment() -> Result<Environment<'static>> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_keep_trailing_newline(true);
    environment.set_auto_escape_callback(|name| match name.rsplit('.').next() {
        Some("html" | "xml") => AutoEscape::Html,
        Some("md") => AutoEscape::Custom("markdown"),
        _ => AutoEscape::None,
    });
    environment.set_formatter(|output, state, value| {
        let text = || super::text::plain(&value.to_string());
        let written = match state.auto_escape() {
            _ if value.is_safe() => write!(output, "{value}"),
            AutoEscape::Html => text().chars().try_for_each(|c| match c {
                '<' | '>' | '&' | '"' | '\'' => write!(output, "&#{};", u32::from(c)),
                _ => output.write_char(c),
            }),
            AutoEscape::Custom(_) => output.write_str(&markdown(&text())),
            _ => output.write_str(&text()),
        };
        Ok(written?)
    });
    // The built-in one would escape by rules of its own.
    environment.add_filter("join", |items: Vec<Value>, separator: &str| convict_core::join(items, separator));
    environment
        .add_filter("fenced", |lines: Vec<String>, language: &str| Value::from_safe_string(fenced(&lines, language)));
    environment.add_filter("literal", |value: Value| Value::from_safe_string(literal(&value)));
    environment
        .add_filter("indent_by", |lines: &str, columns: isize| Value::from_safe_string(indented(lines, columns)));
    TEMPLATES.into_iter().try_for_each(|(name, source)| environment.add_template(name, source))?;
    Ok(environment)
}

/// Renders one of convict's own templates.
pub fn render(name: &str, context: &Value) -> Result<String> {
    Ok(environment()?.get_template(name)?.render(context)?)
}

/// Renders a runtime's template for the file `name`.
pub fn render_source(name: &str, source: &str, context: &Value) -> Result<String> {
    Ok(environment()?.render_named_str(name, source, context)?)
}

/// Renders a runtime's `repro.py` in the short frame, in place of the whole one that it extends.
pub fn render_short(source: &str, context: &Value) -> Result<String> {
    let mut environment = environment()?;
    environment.add_template("base/repro.py", include_str!("../../templates/short.py.j2"))?;
    Ok(environment.render_named_str("short.py", source, context)?)
}

/// Moves `lines` to the right, or for a negative number to the left.
fn indented(lines: &str, columns: isize) -> String {
    let spaces = " ".repeat(columns.unsigned_abs());
    let moved = |line: &str| {
        if columns < 0 { line.strip_prefix(&spaces).unwrap_or(line).into() } else { spaces.clone() + line }
    };
    lines.lines().map(|line| moved(line) + "\n").collect()
}

fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let _ = match c {
            '<' => escaped.write_str("&lt;"),
            '>' => escaped.write_str("&gt;"),
            '&' => escaped.write_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '@' => write!(escaped, "\\{c}"),
            _ => escaped.write_char(c),
        };
    }
    escaped
}

/// A code block that nothing inside it can close.
fn fenced(lines: &[String], language: &str) -> String {
    let body = convict_core::join(lines.iter().map(|line| super::text::plain(line)), "\n");
    let longest = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{body}\n{fence}")
}

/// Strings, numbers and lists of them, as Python reads them.
fn literal(value: &Value) -> String {
    match (value.as_str(), value.try_iter()) {
        _ if value.is_none() => "None".into(),
        (Some(text), _) => serde_json::Value::from(text).to_string(),
        (None, Ok(items)) => format!("[{}]", convict_core::join(items.map(|item| literal(&item)), ", ")),
        (None, Err(_)) => value.to_string().replace("true", "True").replace("false", "False"),
    }
}
