//! The config with which a verb opens a directory that no daemon holds.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Fallible;
use crate::config::{Config, Overrides};
use crate::store::{LOCK_FILE, Store};

/// What a verb needs of a stopped directory.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Contents,
    /// Working origins too, with their secrets.
    Origins,
    /// Working origins, and a new directory if there is none.
    Room,
}

pub fn config(directories: &[PathBuf], overrides: &Overrides, need: Need) -> Fallible<Config> {
    let works = |path: &&PathBuf| is_cache(path) && Store::remembered_settings(path).is_ok();
    let directory = directories.iter().find(works).unwrap_or(&directories[0]);
    let shown = absolute(directory);
    let shown = shown.display();
    let remembered =
        Store::remembered_settings(directory).map_err(|error| format!("{shown}: {error}"))?;
    let lock = directory.join(LOCK_FILE).metadata();
    match lock.ok().map(|lock| lock.uid()) {
        // Files that root made here would be unreadable to the daemon, a purge's journal among them.
        Some(owner) if owner != rustix::process::geteuid().as_raw() => {
            return Err(format!("{shown} belongs to user {owner}; run this as that user: sudo -u '#{owner}' larder ...").into());
        }
        None if remembered.is_none() && need != Need::Room => {
            return Err(format!(
                "there is no cache in {shown}; name one with --cache-dir or --config"
            )
            .into());
        }
        _ => {}
    }
    let mut config = config_with(directory, overrides, remembered.as_deref())?;
    if need != Need::Room {
        keep_layout(&mut config, remembered.as_deref())?;
    }
    if need != Need::Contents {
        config.require_origins()?;
    }
    Ok(config)
}

/// A verb that stores nothing must evict nothing. So it ignores the file's sizes, which the
/// daemon's flags may have overridden, and its new disks, which would take their share of the names.
fn keep_layout(config: &mut Config, remembered: Option<&str>) -> Fallible<()> {
    config.max_objects = None;
    if config.disks.iter().any(|disk| is_cache(&disk.path)) && config.disks.len() > 1 {
        let known = Config::for_directory(&Overrides::default(), remembered)?.directories();
        (config.disks).retain(|disk| is_cache(&disk.path) || known.contains(&disk.path));
    }
    for disk in &mut config.disks {
        disk.max_size = None;
    }
    Ok(())
}

/// Naming one disk of a cache opens all of them. A copy of that disk elsewhere is opened alone.
fn config_with(
    directory: &Path,
    overrides: &Overrides,
    remembered: Option<&str>,
) -> Fallible<Config> {
    let with = |cache_dir| Overrides {
        cache_dir,
        ..overrides.clone()
    };
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| absolute(path));
    let config = Config::for_directory(&with(None), remembered)?;
    if config
        .disks
        .iter()
        .any(|disk| real(&disk.path) == real(directory))
    {
        return Ok(config);
    }
    Ok(Config::for_directory(
        &with(Some(directory.into())),
        remembered,
    )?)
}

fn is_cache(directory: &Path) -> bool {
    directory.join(LOCK_FILE).exists()
}

/// In a message, it shows when the verb was run from the wrong place.
pub fn absolute(directory: &Path) -> PathBuf {
    std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned())
}
