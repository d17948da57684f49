//! Parsers for the values of flags.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

/// Keeps the whole chain of causes, which clap would drop.
pub fn parse<T: FromStr<Err = anyhow::Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("{error:#}"))
}

/// `90s`, `10m`, `1h 30m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok());
    let year = Duration::from_secs(366 * 86_400);
    duration.filter(|time| !time.is_zero() && *time <= year).ok_or("expected a time such as 90s, 10m or 8h".into())
}

/// `512M`, `8G` or `1.5GiB`. Every suffix is a power of 1024.
pub fn bytes(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_uppercase();
    let text = text.trim_end_matches('B').trim_end_matches('I');
    let power = text.chars().last().and_then(|suffix| "KMGT".find(suffix));
    let number: Option<f64> = text[..text.len() - usize::from(power.is_some())].trim().parse().ok();
    let bytes = number.map(|number| number * 1024f64.powi(power.map_or(0, |power| power as i32 + 1)));
    bytes
        .filter(|bytes| (1048576.0..1e18).contains(bytes))
        .map(|bytes| bytes as u64)
        .ok_or("expected a size such as 512M or 8G".into())
}

/// A number, or `FIRST..LAST` with both ends, `within` these bounds.
pub fn range(text: &str, within: RangeInclusive<i64>) -> Result<RangeInclusive<i64>, String> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let number = |text: &str| text.trim().parse().ok().filter(|number| within.contains(number));
    let range = number(first).zip(number(last)).map(|(first, last)| first..=last).filter(|range| !range.is_empty());
    range.ok_or_else(|| {
        format!("expected a number from {} to {}, or a range such as 2..3", within.start(), within.end())
    })
}
