//! How much memory JSON takes once it is parsed. That can be a hundred times its length.

/// The most that one object may weigh. The largest CRDs in use come to about half of it.
pub const HEAVIEST_OBJECT: usize = 12 << 20;
/// What a map that is not empty allocates, and what each further value does.
const MAP: usize = 640;
const VALUE: usize = 64;

/// An estimate in bytes, made without parsing.
pub fn weight(json: &[u8]) -> usize {
    let (mut weight, mut bytes) = (json.len(), json.iter().peekable());
    let mut is_in_string = false;
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            _ if is_in_string => {}
            b'{' if bytes.peek() != Some(&&b'}') => weight += MAP,
            b'[' => weight += 2 * VALUE,
            b',' => weight += VALUE,
            _ => {}
        }
    }
    weight
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_weighs_and_text_that_looks_like_it_does_not() {
        let dense = format!("[{}0]", r#"{"":0},"#.repeat(20_000));
        assert!(weight(dense.as_bytes()) > HEAVIEST_OBJECT);
        let quoted = serde_json::json!(dense).to_string();
        assert_eq!(weight(quoted.as_bytes()), quoted.len());
    }
}
