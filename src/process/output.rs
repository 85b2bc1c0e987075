//! The private files that a child writes to, and ways to read them in bounded memory.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::files::{make_dir, remove_all};

/// The most that a program may print as its result.
const RESULT_LIMIT: u64 = 512 << 20;
const LINE_LIMIT: u64 = 1 << 20;

/// The files vanish with it, unless they are kept as a log.
pub struct Capture {
    pub stdout: NamedTempFile,
    stderr: File,
    /// On disk it has its own offset, so that a process which still writes disturbs no reader.
    stderr_writer: File,
}

/// A file that a full disk cannot refuse. An engine prints there the state that it cannot save.
#[cfg(target_os = "linux")]
fn off_disk() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("stderr", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn off_disk() -> io::Result<File> {
    tempfile::tempfile()
}

impl Capture {
    /// `writes_state` keeps stderr off the disk.
    pub fn new(dir: &Path, writes_state: bool) -> io::Result<Capture> {
        make_dir(dir)?;
        let stdout = NamedTempFile::new_in(dir)?;
        let (stderr, stderr_writer) = if writes_state {
            let file = off_disk()?;
            (file.try_clone()?, file)
        } else {
            let file = NamedTempFile::new_in(dir)?;
            let writer = OpenOptions::new().append(true).open(file.path())?;
            (file.into_file(), writer)
        };
        Ok(Capture {
            stdout,
            stderr,
            stderr_writer,
        })
    }

    /// The child's ends. Its stdout is locked for as long as any process holds it.
    pub fn writers(&self) -> io::Result<(File, File)> {
        let stdout = OpenOptions::new().append(true).open(self.stdout.path())?;
        stdout.lock()?;
        Ok((stdout, self.stderr_writer.try_clone()?))
    }

    /// Stderr from its start, once the child has ended.
    pub fn stderr(&self) -> io::Result<File> {
        let mut stderr = self.stderr.try_clone()?;
        stderr.rewind()?;
        Ok(stderr)
    }

    pub fn wait_for_writers(&self) -> io::Result<()> {
        self.stdout.as_file().lock()
    }

    /// Fails on a full disk. Programs ignore a failed write to stdout, and a lost state would read
    /// as an empty one.
    pub fn check_complete(&self) -> io::Result<()> {
        tempfile::tempfile_in(self.stdout.path().with_file_name(""))?.write_all(b"\n")
    }

    /// All of stdout.
    pub fn result(&self) -> io::Result<Vec<u8>> {
        self.check_complete()?;
        if self.stdout.as_file().metadata()?.len() > RESULT_LIMIT {
            return Err(io::Error::other(format!(
                "it is over the limit of {} MiB",
                RESULT_LIMIT >> 20
            )));
        }
        std::fs::read(self.stdout.path())
    }

    /// Makes one log of stdout and stderr, or of stderr alone.
    pub fn keep(self, log: &Path, with_stdout: bool) -> io::Result<()> {
        remove_all(log)?;
        let mut end = OpenOptions::new().append(true).open(self.stdout.path())?;
        if !with_stdout {
            end.set_len(0)?;
        }
        io::copy(&mut self.stderr()?, &mut end)?;
        self.stdout.persist(log)?;
        Ok(())
    }
}

/// The last whole lines that fit into `limit` bytes, after a note if there were more.
pub fn tail(mut file: File, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    let skipped = file.metadata()?.len().saturating_sub(limit);
    file.seek(SeekFrom::Start(skipped))?;
    file.take(limit).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(match skipped {
        0 => text.into_owned(),
        _ => format!(
            "(earlier output left out)\n{}",
            text.split_once('\n').map_or("", |(_, rest)| rest)
        ),
    })
}

/// Reads a file that may still grow. A line past the limit is dropped whole, since a secret that is
/// cut in two could not be masked.
pub struct Lines {
    reader: BufReader<File>,
    line: Vec<u8>,
    overlong: bool,
}

impl Lines {
    pub fn new(file: File) -> Lines {
        Lines {
            reader: BufReader::new(file),
            line: Vec::new(),
            overlong: false,
        }
    }

    /// Passes on the lines that were finished before this call.
    pub fn drain(&mut self, mut each: impl FnMut(&str)) -> io::Result<()> {
        let mut left = self
            .reader
            .get_ref()
            .metadata()?
            .len()
            .saturating_sub(self.reader.stream_position()?);
        while let read @ 1.. = self
            .reader
            .by_ref()
            .take(left.min(LINE_LIMIT))
            .read_until(b'\n', &mut self.line)?
        {
            left -= read as u64;
            if self.line.ends_with(b"\n") {
                if !std::mem::take(&mut self.overlong) {
                    each(String::from_utf8_lossy(&self.line).trim_end_matches(['\r', '\n']));
                }
                self.line.clear();
            } else if self.line.len() as u64 >= LINE_LIMIT {
                self.overlong = true;
                self.line.clear();
            }
        }
        Ok(())
    }

    /// Passes on all that is left of a file that is complete.
    pub fn finish(mut self, mut each: impl FnMut(&str)) -> io::Result<()> {
        self.drain(&mut each)?;
        if !self.overlong && !self.line.is_empty() {
            each(&String::from_utf8_lossy(&self.line));
        }
        Ok(())
    }
}
