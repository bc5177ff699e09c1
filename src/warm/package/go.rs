//! A Go module: its list of versions, and one version's `.info`, `.mod` and `.zip`.

use std::io::Read;

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive};
use sha2::{Digest, Sha256};

use super::Form;
use super::client::{Done, MirrorClient};
use crate::warm::Destination;

/// Go's own limits. That of a zip holds both for the archive and for its contents.
const MOD_LIMIT: usize = 16 << 20;
const ZIP_LIMIT: usize = 500 << 20;

/// A proxy's paths have `!a` for `A`, and the go command sends that mark escaped.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        escaped.extend(letter.is_ascii_uppercase().then_some("%21"));
        escaped.push(letter.to_ascii_lowercase());
    }
    escaped
}

pub(super) async fn warm(client: &MirrorClient<'_, impl Destination>) -> Done {
    let package = &client.request.package;
    let (module, version) = (escaped(&package.name), escaped(&package.version));
    let file = |extension| client.at(format!("{module}/@v/{version}.{extension}"));
    if package.form == Form::GoMod {
        client
            .whole_file(file("mod"), MOD_LIMIT, hash_of_mod)
            .await?;
        client.store_if_there(&file("info")).await;
    } else {
        client
            .whole_file(file("zip"), ZIP_LIMIT, hash_of_zip)
            .await?;
        client.store(&file("info")).await?;
    }
    client
        .store_if_there(&client.at(format!("{module}/@v/list")))
        .await;
    Ok(())
}

/// The `h1:` hash of files, given as their names and their SHA-256s.
fn hash_of_files(mut files: Vec<(&[u8], [u8; 32])>) -> [u8; 32] {
    files.sort_unstable();
    let mut list = Sha256::new();
    for (name, digest) in files {
        list.update([hex::encode(digest).as_bytes(), b"  ", name, b"\n"].concat());
    }
    list.finalize().into()
}

fn hash_of_mod(text: &[u8]) -> Result<[u8; 32], String> {
    Ok(hash_of_files(vec![(
        b"go.mod",
        Sha256::digest(text).into(),
    )]))
}

pub fn hash_of_zip(zip: &[u8]) -> Result<[u8; 32], String> {
    hash_of_entries(zip).map_err(|error| format!("it is not a module's zip: {error}"))
}

fn hash_of_entries(zip: &[u8]) -> Result<[u8; 32], Box<dyn std::error::Error>> {
    let archive = ZipArchive::from_slice(zip)?;
    let (mut entries, mut files) = (archive.entries(), Vec::new());
    let (mut packed, mut unpacked, mut buffer) = (0, 0, vec![0; 64 << 10]);
    while let Some(entry) = entries.next_entry()? {
        let stored = archive.get_entry(entry.wayfinder())?;
        packed += stored.data().len();
        if packed > zip.len() {
            return Err("its files overlap".into());
        }
        let contents: Box<dyn Read> = match entry.compression_method() {
            CompressionMethod::STORE => Box::new(stored.data()),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(stored.data())),
            _ => return Err("a file is neither stored nor deflated".into()),
        };
        let (mut contents, mut digest) = (stored.verifying_reader(contents), Sha256::new());
        while let count @ 1.. = contents.read(&mut buffer)? {
            unpacked += count;
            if unpacked > ZIP_LIMIT {
                return Err(format!("it unpacks to over {} MiB", ZIP_LIMIT >> 20).into());
            }
            digest.update(&buffer[..count]);
        }
        let name = entry.file_path().as_bytes();
        // With one in a name, two different sets of files could make the same list.
        if name.contains(&b'\n') {
            return Err("a file's name holds a line break".into());
        }
        files.push((name, digest.finalize().into()));
    }
    Ok(hash_of_files(files))
}
