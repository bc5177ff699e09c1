//! Turns one body into another, a piece at a time. It does no I/O, and runs on the thread pool.

mod coding;

use std::io;

use bytes::{Buf, Bytes};

pub use coding::{Coding, Decoder, Encoder};

/// A step stops once it has made this much.
const STEP: usize = 128 << 10;

/// One change to a body.
pub trait Stage: Send {
    fn write(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()>;

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()>;

    /// The most input that it should get at once, so that its output stays bounded.
    fn appetite(&self) -> usize {
        64 << 10
    }

    /// Whether, by what it has seen so far, the source would serve as well.
    fn is_needless(&self) -> bool {
        false
    }
}

pub struct Pipeline {
    stages: Vec<Box<dyn Stage>>,
    /// The stage that says whether the whole is needless.
    judge: usize,
}

impl Pipeline {
    /// `stage` is the change itself, between an optional decoder and an optional encoder.
    pub fn new(before: Option<Decoder>, stage: Box<dyn Stage>, after: Option<Encoder>) -> Pipeline {
        let mut stages = Vec::from_iter(before.map(|it| Box::new(it) as Box<dyn Stage>));
        let judge = stages.len();
        stages.push(stage);
        stages.extend(after.map(|it| Box::new(it) as Box<dyn Stage>));
        Pipeline { stages, judge }
    }

    /// Takes the start of `input`, or all of it, and gives what comes of that.
    pub fn step(&mut self, input: &mut Bytes) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        while !input.is_empty() && output.len() < STEP {
            let length = input.len().min(self.stages[0].appetite());
            feed(&mut self.stages, &input[..length], &mut output)?;
            input.advance(length);
        }
        Ok(output)
    }

    pub fn finish(&mut self) -> io::Result<Vec<u8>> {
        let (mut output, mut stages) = (Vec::new(), &mut self.stages[..]);
        while let Some((stage, later)) = stages.split_first_mut() {
            let mut tail = Vec::new();
            stage.finish(&mut tail)?;
            feed(later, &tail, &mut output)?;
            stages = later;
        }
        Ok(output)
    }

    pub fn is_needless(&self) -> bool {
        self.stages[self.judge].is_needless()
    }

    /// One that changes nothing, but fails short of the body's last byte wherever this one would fail.
    pub fn into_dry_run(self) -> Pipeline {
        let (pipeline, last) = (self, None);
        Pipeline::new(None, Box::new(DryRun { pipeline, last }), None)
    }

    /// For a body that is all in memory.
    pub fn run<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        for mut piece in pieces.into_iter().map(Bytes::copy_from_slice) {
            while !piece.is_empty() {
                output.extend(self.step(&mut piece)?);
            }
        }
        output.extend(self.finish()?);
        Ok(output)
    }
}

struct DryRun {
    pipeline: Pipeline,
    /// The latest byte, which is held back until the pipeline has finished.
    last: Option<u8>,
}

impl Stage for DryRun {
    fn write(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        feed(&mut self.pipeline.stages, input, &mut Vec::new())?;
        if let Some((&last, before)) = input.split_last() {
            output.extend(self.last.replace(last));
            output.extend_from_slice(before);
        }
        Ok(())
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        self.pipeline.finish()?;
        output.extend(self.last.take());
        Ok(())
    }

    fn appetite(&self) -> usize {
        self.pipeline.stages[0].appetite()
    }
}

fn feed(stages: &mut [Box<dyn Stage>], input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    match stages {
        _ if input.is_empty() => {}
        [] => output.extend_from_slice(input),
        [last] => last.write(input, output)?,
        [stage, later @ ..] => {
            let mut made = Vec::new();
            stage.write(input, &mut made)?;
            feed(later, &made, output)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_bytes_do_not_depend_on_how_the_source_arrived() {
        let text: String = (0..20_000)
            .map(|nth| format!("line {}\n", nth * nth % 977))
            .collect();
        for coding in Coding::ALL {
            let [one, other] = [1000, 77_777].map(|piece| {
                let mut pipeline =
                    Pipeline::new(None, Box::new(Encoder::new(coding).unwrap()), None);
                pipeline.run(text.as_bytes().chunks(piece)).unwrap()
            });
            assert!(one == other && one.len() < text.len() / 2, "{coding:?}");
        }
    }

    #[test]
    fn a_step_of_a_body_that_unpacks_to_far_more_is_bounded_and_a_cut_one_fails() {
        let packed = zstd::encode_all(io::Read::take(io::repeat(0), 1 << 26), 1).unwrap();
        let mut pipeline = Pipeline::new(None, Box::new(Decoder::zstd().unwrap()), None);
        assert!(pipeline.step(&mut packed.into()).unwrap().len() <= 9 << 20);
        assert!(pipeline.finish().is_err());
    }
}
