//! Two files that take turns: one gathers a batch while the other's batch goes into the database.
//!
//! Each line is JSON: the batch's number, and an entry.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use agentcall_core::ledger::{Closing, Row};
use agentcall_host::files;
use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(super) struct Journal {
    files: [File; 2],
    gathering: Mutex<Gathering>,
}

/// A line's place among all that this process has noted.
#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
#[must_use = "it may not be in the file until it is written"]
pub(crate) struct Line(u64);

#[derive(Default)]
struct Gathering {
    batch: Batch,
    /// The batch's lines that are not in its file yet.
    unwritten: Vec<u8>,
    /// The newest line, the newest that a write has had, and the newest that a write has lost.
    noted: Line,
    tried: Line,
    lost: Line,
    /// A write has failed, and may have left half a line. The next batch starts afresh.
    broken: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    pub(super) number: u64,
    pub(super) rows: Vec<Row>,
    pub(super) closings: Vec<Closing>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    Row(Row),
    Closing(Closing),
}

impl Journal {
    /// The batches that the files hold, oldest first. A line that a crash cut short is left out:
    /// no reply went out before its line was whole.
    pub(super) fn leftovers(paths: &[PathBuf; 2]) -> anyhow::Result<Vec<Batch>> {
        let mut batches = Vec::new();
        for path in paths.iter().filter(|path| path.exists()) {
            let content = std::fs::read(path)
                .with_context(|| format!("could not read {}", path.display()))?;
            let lines = content.split(|byte| *byte == b'\n');
            for (number, entry) in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
                if batches.last().is_none_or(|batch: &Batch| batch.number != number) {
                    batches.push(Batch { number, ..Batch::default() });
                }
                batches.last_mut().expect("one was just pushed").push(entry);
            }
        }
        batches.sort_by_key(|batch| batch.number);
        Ok(batches)
    }

    /// Empties the files.
    pub(super) fn create(paths: &[PathBuf; 2]) -> anyhow::Result<Self> {
        let files = [files::open(&paths[0])?, files::open(&paths[1])?];
        files.iter().try_for_each(|file| file.set_len(0))?;
        let batch = Batch { number: 1, ..Batch::default() };
        Ok(Self { files, gathering: Mutex::new(Gathering { batch, ..Gathering::default() }) })
    }

    /// Returns how many entries the batch has with this one, and its line. It joins the batch
    /// whatever becomes of the line, since the call that it tells of has happened.
    pub(super) fn note(&self, entry: Note) -> (usize, Line) {
        let Gathering { batch, unwritten, noted, broken, .. } = &mut *self.gathering.lock();
        if *broken {
            unwritten.push(b'\n');
        }
        serde_json::to_writer(&mut *unwritten, &(batch.number, &entry))
            .expect("entries have text keys");
        unwritten.push(b'\n');
        noted.0 += 1;
        batch.push(entry);
        (batch.len(), *noted)
    }

    /// Returns whether `line` is known to be in the file. All that wait are written with it.
    pub(super) fn write(&self, line: Line) -> bool {
        let mut gathering = self.gathering.lock();
        if gathering.tried < line {
            self.flush(&mut gathering);
        }
        gathering.lost < line
    }

    /// How many entries the gathering batch has, or `None` if its file has failed.
    pub(super) fn backlog(&self) -> Option<usize> {
        let gathering = self.gathering.lock();
        (!gathering.broken).then(|| gathering.batch.len())
    }

    /// The number of the newest batch that has any entry.
    pub(super) fn last_batch(&self) -> u64 {
        let batch = &self.gathering.lock().batch;
        batch.number - u64::from(batch.len() == 0)
    }

    /// Ends the gathering batch. The one before it must have been released.
    pub(super) fn turn(&self) -> Batch {
        let mut gathering = self.gathering.lock();
        self.flush(&mut gathering);
        let Gathering { batch, broken, .. } = &mut *gathering;
        *broken = false;
        let rows = Vec::with_capacity(batch.rows.len().next_power_of_two());
        std::mem::replace(batch, Batch { number: batch.number + 1, rows, closings: Vec::new() })
    }

    /// Frees the file of a batch that the database has.
    pub(super) fn release(&self, batch: &Batch) -> io::Result<()> {
        self.file(batch).set_len(0)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.files.iter().try_for_each(File::sync_data)
    }

    fn flush(&self, gathering: &mut Gathering) {
        let Gathering { batch, unwritten, noted, tried, lost, broken } = gathering;
        if let Err(error) = self.file(batch).write_all(unwritten) {
            tracing::error!(%error, "could not write to the ledger's journal");
            (*lost, *broken) = (*noted, true);
        }
        *tried = *noted;
        unwritten.clear();
    }

    fn file(&self, batch: &Batch) -> &File {
        &self.files[usize::from(batch.number % 2 == 1)]
    }
}

impl Batch {
    fn len(&self) -> usize {
        self.rows.len() + self.closings.len()
    }

    fn push(&mut self, entry: Note) {
        match entry {
            Note::Row(row) => self.rows.push(row),
            Note::Closing(closing) => self.closings.push(closing),
        }
    }
}
