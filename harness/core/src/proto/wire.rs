//! prost, with names that need not be UTF-8. Exporters write such names, and the runtimes load them.
//!
//! In such a name, each byte outside ASCII is read as [`MARK`] and two hexadecimal digits, and is written back as it was.

pub use prost::*;

const MARK: char = '\u{fffd}';

fn read(bytes: Vec<u8>) -> String {
    let marked = |&byte: &u8| if byte.is_ascii() { char::from(byte).into() } else { format!("{MARK}{byte:02x}") };
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains(MARK) => text,
        other => other.map_or_else(|error| error.into_bytes(), String::into_bytes).iter().map(marked).collect(),
    }
}

fn written(text: &str) -> Vec<u8> {
    let mut parts = text.split(MARK);
    let mut bytes = Vec::from(parts.next().unwrap_or(""));
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(digits, 16).into_iter().chain(rest.bytes()));
    }
    bytes
}

pub mod encoding {
    pub use prost::encoding::*;

    /// The functions that prost's derived code calls for a `string` field.
    pub mod string {
        use super::super::{DecodeError, bytes::Buf, bytes::BufMut, read, written};
        use prost::encoding::{DecodeContext, WireType, bytes, string};

        type Merged = Result<(), DecodeError>;

        pub fn merge(wire: WireType, text: &mut String, from: &mut impl Buf, context: DecodeContext) -> Merged {
            let mut raw = Vec::new();
            bytes::merge(wire, &mut raw, from, context).map(|()| *text = read(raw))
        }

        pub fn merge_repeated(
            wire: WireType,
            all: &mut Vec<String>,
            from: &mut impl Buf,
            context: DecodeContext,
        ) -> Merged {
            let mut text = String::new();
            merge(wire, &mut text, from, context).map(|()| all.push(text))
        }

        pub fn encode(tag: u32, text: &String, to: &mut impl BufMut) {
            if text.is_ascii() { string::encode(tag, text, to) } else { bytes::encode(tag, &written(text), to) }
        }

        pub fn encode_repeated(tag: u32, all: &[String], to: &mut impl BufMut) {
            all.iter().for_each(|text| encode(tag, text, to));
        }

        pub fn encoded_len(tag: u32, text: &String) -> usize {
            if text.is_ascii() { string::encoded_len(tag, text) } else { bytes::encoded_len(tag, &written(text)) }
        }

        pub fn encoded_len_repeated(tag: u32, all: &[String]) -> usize {
            all.iter().map(|text| encoded_len(tag, text)).sum()
        }
    }
}
