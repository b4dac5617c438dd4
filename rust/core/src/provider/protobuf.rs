//! The protobuf wire format, without a schema: enough for Doubao's translation service.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Varint(u64),
    /// Text, bytes or a message; or the four or eight bytes of a float.
    Bytes(&'a [u8]),
}

/// Calls `field` with the number and value of each field. `None` if `message` is not protobuf.
pub fn fields<'a>(mut message: &'a [u8], mut field: impl FnMut(u64, Value<'a>)) -> Option<()> {
    while !message.is_empty() {
        let key = varint(&mut message)?;
        let size = match key & 7 {
            0 => {
                field(key >> 3, Value::Varint(varint(&mut message)?));
                continue;
            }
            1 => 8,
            2 => usize::try_from(varint(&mut message)?).ok()?,
            5 => 4,
            _ => return None,
        };
        field(key >> 3, Value::Bytes(message.split_off(..size)?));
    }
    Some(())
}

pub fn write(number: u64, value: Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Varint(value) => [number << 3, value].into_iter().for_each(|value| write_varint(value, out)),
        Value::Bytes(bytes) => {
            write_head(number, bytes.len(), out);
            out.extend_from_slice(bytes);
        }
    }
}

/// Appends what goes before a field of `size` bytes.
pub fn write_head(number: u64, size: usize, out: &mut Vec<u8>) {
    write_varint(number << 3 | 2, out);
    write_varint(size as u64, out);
}

/// The length of a field of `size` bytes, whose number is under 16.
pub fn field_len(size: usize) -> usize {
    2 + size.max(1).ilog2() as usize / 7 + size
}

fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let size = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..size)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}
