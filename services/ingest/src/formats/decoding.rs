//! Text in another encoding, as a stream of UTF-8.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::input::Input;

/// Stands for bytes that do not decode. It is never part of UTF-8, so whoever reads the text can name the line.
const MALFORMED: u8 = 0xff;
const CHUNK_BYTES: usize = 64 << 10;

pub struct Decoding {
    input: BufReader<Input>,
    /// `None` at the end.
    decoder: Option<Decoder>,
    ready: io::Cursor<Vec<u8>>,
}

impl Decoding {
    pub fn new(input: Input, encoding: &'static Encoding) -> Self {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        Self { input: BufReader::with_capacity(CHUNK_BYTES, input), decoder, ready: io::Cursor::default() }
    }
}

impl Read for Decoding {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) =
            self.decoder.as_mut().filter(|_| self.ready.position() == self.ready.get_ref().len() as u64)
        {
            let (bytes, mut text) = (self.input.fill_buf()?, vec![0; CHUNK_BYTES]);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, bytes.is_empty());
            text.truncate(written);
            text.extend(matches!(result, DecoderResult::Malformed(..)).then_some(MALFORMED));
            if bytes.is_empty() {
                self.decoder = None;
            }
            self.input.consume(read);
            self.ready = io::Cursor::new(text);
        }
        self.ready.read(buffer)
    }
}
