//! Takes the items out of a Kubernetes list while it arrives, so that it is never held whole.

/// Is fed `{"kind": "List", "items": [{"a": 1}, {"b": 2}]}` in pieces of any size. It gives each
/// item, and is left with `{"kind": "List", "items": []}`. Whoever reads those checks their syntax.
#[derive(Default)]
pub struct ItemSplitter {
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    /// Whether the second level is an array.
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl ItemSplitter {
    /// Takes bytes up to the end of the next item. Returns how many, and the item if it has ended.
    pub fn feed(&mut self, bytes: &[u8]) -> (usize, Option<Vec<u8>>) {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            let was_in_item = self.is_in_item();
            let plain =
                if self.is_in_string && !self.is_escaped { super::tokens::skip_plain_text(bytes, at) } else { at };
            let end = plain.max(at + 1);
            if plain == at {
                self.step(byte);
            }
            let taken = bytes.get(at..end).unwrap_or_default();
            at = end;
            if was_in_item || self.is_in_item() {
                self.item.extend_from_slice(taken);
                if !self.is_in_item() {
                    return (at, Some(std::mem::take(&mut self.item)));
                }
            } else if !(self.is_in_items && self.depth == 2 && byte == b',') {
                self.envelope.extend_from_slice(taken);
            }
        }
        (at, None)
    }

    /// How many bytes it holds.
    pub fn held(&self) -> usize {
        self.envelope.len() + self.item.len()
    }

    pub fn into_envelope(self) -> Vec<u8> {
        self.envelope
    }

    fn is_in_item(&self) -> bool {
        self.is_in_items && self.depth > 2
    }

    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == 2 {
                    self.is_in_items = byte == b'[';
                }
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_text_is_cut() {
        let items = [r#"{"a":"}]\"{,","b":[{"é":"\\"}]}"#, "{}", r#"{"items":[{"c":"\\\""}]}"#];
        let around =
            |items: &str| format!(r#"{{"kind":"[{{","items":[{items}],"metadata":{{"continue":"x","y":[{{}}]}}}}"#);
        let text = around(&items.join(","));
        for size in 1..=text.len() {
            let (mut splitter, mut found) = (ItemSplitter::default(), Vec::new());
            for mut piece in text.as_bytes().chunks(size) {
                while !piece.is_empty() {
                    let (taken, item) = splitter.feed(piece);
                    found.extend(item.map(|item| String::from_utf8(item).unwrap()));
                    piece = &piece[taken..];
                }
            }
            assert_eq!(found, items, "{size}");
            assert_eq!(splitter.into_envelope(), around("").as_bytes(), "{size}");
        }
    }
}
