//! The digest that a URL names, and the check of a body against it.

use sha2::Digest as _;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Algorithm {
    Sha256,
    Sha512,
    /// With 256 bits of output.
    Blake2b,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest {
    algorithm: Algorithm,
    expected: Vec<u8>,
}

impl Digest {
    /// `None` unless `hex` has the algorithm's length.
    pub fn new(algorithm: Algorithm, hex: &[u8]) -> Option<Digest> {
        let length = match algorithm {
            Algorithm::Sha256 | Algorithm::Blake2b => 32,
            Algorithm::Sha512 => 64,
        };
        let expected = hex::decode(hex).ok().filter(|it| it.len() == length)?;
        Some(Digest {
            algorithm,
            expected,
        })
    }

    pub fn start(self) -> DigestCheck {
        let state = match self.algorithm {
            Algorithm::Sha256 => State::Sha256(sha2::Sha256::new()),
            Algorithm::Sha512 => State::Sha512(sha2::Sha512::new()),
            Algorithm::Blake2b => {
                State::Blake2b(blake2b_simd::Params::new().hash_length(32).to_state())
            }
        };
        DigestCheck {
            state,
            expected: self.expected,
        }
    }
}

pub struct DigestCheck {
    state: State,
    expected: Vec<u8>,
}

enum State {
    Sha256(sha2::Sha256),
    Sha512(sha2::Sha512),
    Blake2b(blake2b_simd::State),
}

impl DigestCheck {
    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.state {
            State::Sha256(state) => state.update(bytes),
            State::Sha512(state) => state.update(bytes),
            State::Blake2b(state) => drop(state.update(bytes)),
        }
    }

    pub fn matches(self) -> bool {
        match self.state {
            State::Sha256(state) => state.finalize()[..] == self.expected,
            State::Sha512(state) => state.finalize()[..] == self.expected,
            State::Blake2b(state) => state.finalize().as_bytes() == self.expected,
        }
    }
}
