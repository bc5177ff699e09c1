//! Certificates and keys in PEM files, as people save them.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::SetupError;
use crate::config::read_text;

/// Many times the bundle of every public authority.
const LARGEST_PEM: u64 = 16 << 20;

/// A PEM file's text, also if an editor saved it with a byte order mark or as UTF-16.
pub fn read_pem(path: &Path) -> Result<String, SetupError> {
    read_text(path, LARGEST_PEM).map_err(|error| bad_file(path, error))
}

/// The certificates of a PEM file: at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    let text = read_pem(path)?;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| bad_file(path, format!("damaged PEM: {error}")))?;
    if certificates.is_empty() {
        return Err(bad_file(path, "has no \"BEGIN CERTIFICATE\" section"));
    }
    Ok(certificates)
}

pub(super) fn bad_file(path: &Path, cause: impl ToString) -> SetupError {
    SetupError::Certificates {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}
