//! Content codings: zstd, brotli and gzip.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Stage;

/// An encoder gets blocks of exactly this size, so that its output does not depend on how the source
/// arrived. A body that is derived again then has the same bytes under the same `ETag`.
const BLOCK: usize = 64 << 10;
/// Each takes a few MiB.
const MOST_ENCODERS: usize = 8;

static ENCODERS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Coding {
    Zstd,
    #[strum(serialize = "br")]
    Brotli,
    Gzip,
}

impl Coding {
    /// In order of preference.
    pub const ALL: [Coding; 3] = [Coding::Zstd, Coding::Brotli, Coding::Gzip];
}

enum Compressor {
    Zstd(zstd::stream::write::Encoder<'static, Vec<u8>>),
    Brotli(Box<brotli::CompressorWriter<Vec<u8>>>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
}

pub struct Encoder {
    /// `None` once it has finished.
    compressor: Option<Compressor>,
    block: Vec<u8>,
    taken: usize,
    given: usize,
}

impl Encoder {
    /// The levels are those that keep up with a fast link, since the first client gets the output as
    /// it is made.
    pub fn new(coding: Coding) -> io::Result<Encoder> {
        let out = Vec::new();
        let compressor = match coding {
            Coding::Zstd => Compressor::Zstd(zstd::stream::write::Encoder::new(out, 6)?),
            Coding::Brotli => {
                Compressor::Brotli(brotli::CompressorWriter::new(out, BLOCK, 5, 20).into())
            }
            Coding::Gzip => {
                Compressor::Gzip(flate2::write::GzEncoder::new(out, Default::default()))
            }
        };
        ENCODERS.fetch_add(1, Relaxed);
        Ok(Encoder {
            compressor: Some(compressor),
            block: Vec::new(),
            taken: 0,
            given: 0,
        })
    }

    /// Whether so many are at work that a body which needs none should go without.
    pub fn are_all_busy() -> bool {
        ENCODERS.load(Relaxed) >= MOST_ENCODERS
    }

    fn compress_block(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        let made = match &mut self.compressor {
            Some(Compressor::Zstd(it)) => it.write_all(&self.block).map(|()| it.get_mut()),
            Some(Compressor::Brotli(it)) => it.write_all(&self.block).map(|()| it.get_mut()),
            Some(Compressor::Gzip(it)) => it.write_all(&self.block).map(|()| it.get_mut()),
            None => return Ok(()),
        }?;
        self.taken += self.block.len();
        self.given += made.len();
        self.block.clear();
        output.append(made);
        Ok(())
    }
}

impl Drop for Encoder {
    fn drop(&mut self) {
        ENCODERS.fetch_sub(1, Relaxed);
    }
}

impl Stage for Encoder {
    fn write(&mut self, mut input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        while let Some((head, rest)) = input.split_at_checked(BLOCK - self.block.len()) {
            self.block.extend_from_slice(head);
            self.compress_block(output)?;
            input = rest;
        }
        self.block.extend_from_slice(input);
        Ok(())
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        // Told that the whole is small, zstd does not set up the megabytes of tables for a large one.
        if let (Some(Compressor::Zstd(it)), 0) = (&mut self.compressor, self.taken) {
            it.set_pledged_src_size(Some(self.block.len() as u64))?;
        }
        self.compress_block(output)?;
        let tail = match self.compressor.take() {
            Some(Compressor::Zstd(it)) => it.finish()?,
            Some(Compressor::Brotli(it)) => it.into_inner(),
            Some(Compressor::Gzip(it)) => it.finish()?,
            None => Vec::new(),
        };
        self.given += tail.len();
        output.extend(tail);
        Ok(())
    }

    fn is_needless(&self) -> bool {
        self.given >= self.taken
    }
}

pub enum Decoder {
    Zstd(zstd::stream::zio::Writer<Vec<u8>, zstd::stream::raw::Decoder<'static>>),
    Gzip(Box<flate2::write::MultiGzDecoder<Vec<u8>>>),
}

impl Decoder {
    pub fn zstd() -> io::Result<Decoder> {
        let decoder = zstd::stream::raw::Decoder::new()?;
        Ok(Decoder::Zstd(zstd::stream::zio::Writer::new(
            Vec::new(),
            decoder,
        )))
    }

    pub fn gzip() -> Decoder {
        Decoder::Gzip(flate2::write::MultiGzDecoder::new(Vec::new()).into())
    }
}

impl Stage for Decoder {
    fn write(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        output.append(match self {
            Decoder::Zstd(it) => it.write_all(input).map(|()| it.writer_mut()),
            Decoder::Gzip(it) => it.write_all(input).map(|()| it.get_mut()),
        }?);
        Ok(())
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        output.append(match self {
            Decoder::Zstd(it) => it.finish().map(|()| it.writer_mut()),
            Decoder::Gzip(it) => it.try_finish().map(|()| it.get_mut()),
        }?);
        Ok(())
    }

    /// A byte of zstd can stand for 32 KiB, and one of gzip for 1 KiB.
    fn appetite(&self) -> usize {
        match self {
            Decoder::Zstd(_) => 256,
            Decoder::Gzip(_) => 4 << 10,
        }
    }
}
