//! A small JSON file that is not worth waiting for the disk.
//!
//! It is changed in place by one write, which killing the process can't split. If a power cut
//! damages it, it starts again from its default.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files::create_dir;

pub fn read<T: Default + DeserializeOwned>(path: &Path) -> Result<T> {
    match File::open(path).and_then(|file| lock_and_read(&file)) {
        Ok((note, _)) => Ok(note),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
        Err(error) => Err(error).with_context(|| format!("could not read {}", path.display())),
    }
}

/// One process at a time.
pub fn update<T>(path: &Path, change: impl FnOnce(&mut T)) -> Result<()>
where
    T: Default + Serialize + DeserializeOwned,
{
    create_dir(path.parent().context("a file needs a folder")?)?;
    let update = || {
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).mode(0o600).open(path)?;
        let (mut note, length) = lock_and_read(&file)?;
        change(&mut note);
        let mut text = serde_json::to_vec_pretty(&note)?;
        // Cutting the file short would take a second step.
        text.resize(text.len().max(length), b' ');
        file.write_all_at(&text, 0)
    };
    update().with_context(|| format!("could not write {}", path.display()))
}

/// The note, and the length of its file.
fn lock_and_read<T: Default + DeserializeOwned>(mut file: &File) -> io::Result<(T, usize)> {
    file.lock()?;
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    Ok((serde_json::from_slice(&text).unwrap_or_default(), text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_can_shrink_and_gets_over_damage() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("note.json");
        std::fs::write(&path, [0; 100]).unwrap();
        assert_eq!(read::<Vec<u32>>(&path).unwrap(), [0; 0]);
        update(&path, |note: &mut Vec<u32>| note.extend(0..50)).unwrap();
        update(&path, |note: &mut Vec<u32>| note.truncate(2)).unwrap();
        assert_eq!(read::<Vec<u32>>(&path).unwrap(), [0, 1]);
    }
}
