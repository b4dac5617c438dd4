//! Finds the string members of a JSON object without parsing the rest, whatever their order.
//!
//! An audio event is kilobytes of base64 around which a full parser would spend most of a call's
//! user time. This only skips; messages that are not audio are parsed in full by their adapter.

use memchr::memchr2;

/// Calls `member` with the raw key and raw text of each top-level string member.
/// `None` if `json` is not shaped like one object.
pub fn strings<'a>(json: &'a [u8], mut member: impl FnMut(&'a [u8], &'a [u8])) -> Option<()> {
    let mut rest = json.trim_ascii().strip_prefix(b"{")?;
    let (mut depth, mut key) = (1usize, None);
    while depth > 0 {
        let byte;
        (byte, rest) = rest.split_first().map(|(byte, rest)| (*byte, rest))?;
        match byte {
            b'"' => {
                let text;
                (text, rest) = string(rest)?;
                match key {
                    _ if depth > 1 => {}
                    Some(key) => member(key, text),
                    None => key = Some(text),
                }
            }
            b',' if depth == 1 => key = None,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    rest.is_empty().then_some(())
}

/// Splits at the quote that closes a string.
fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some((&bytes[..at], &bytes[at + 1..]));
        }
        at += 2;
    }
}

/// Undoes the escapes that encoders put into base64, such as `\/` and `\u002B`.
pub fn unescape_ascii(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::with_capacity(text.len());
    while let Some(at) = memchr::memchr(b'\\', text) {
        plain.extend_from_slice(&text[..at]);
        text = match &text[at + 1..] {
            [b'/', rest @ ..] => {
                plain.push(b'/');
                rest
            }
            [b'u', b'0', b'0', high, low, rest @ ..] => {
                plain.push(u8::from_str_radix(str::from_utf8(&[*high, *low]).ok()?, 16).ok()?);
                rest
            }
            _ => return None,
        };
    }
    plain.extend_from_slice(text);
    Some(plain)
}
