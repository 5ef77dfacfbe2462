//! Writes the log without ever waiting for its reader.
//!
//! A pipe that nobody reads blocks its writer, and with it every review that has a finding. So
//! lines go through a bounded queue, and what does not fit is dropped and counted. The queue of
//! `tracing-appender` would do, but its shutdown prints to the very pipe that may be full.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    sync::{
        Arc,
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use prometheus::IntCounter;
use tracing_subscriber::fmt::MakeWriter;

use crate::text::printable_json;

/// A finding's line is under 4 KiB, so this bounds the memory too.
const QUEUE_LENGTH: usize = 2048;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Log {
    /// None for a regular file, which has no reader to wait for, and loses no line in a crash.
    queue: Option<SyncSender<Arc<[u8]>>>,
    dropped: IntCounter,
}

impl Log {
    pub fn to_stderr(dropped: IntCounter) -> io::Result<Self> {
        let mut stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        if stderr.metadata()?.is_file() {
            return Ok(Self { queue: None, dropped });
        }
        let (queue, lines) = mpsc::sync_channel::<Arc<[u8]>>(QUEUE_LENGTH);
        let failed = dropped.clone();
        thread::Builder::new().name("log".into()).spawn(move || {
            for line in lines {
                if stderr.write_all(&line).is_err() {
                    failed.inc();
                }
            }
        })?;
        Ok(Self { queue: Some(queue), dropped })
    }

    /// Gives the queued lines a moment to get out before the process ends.
    pub fn finish(&self) {
        let Some(queue) = &self.queue else { return };
        // The writer lets go of this empty line once all before it are written.
        let marker: Arc<[u8]> = Arc::new([]);
        let deadline = Instant::now() + FLUSH_TIMEOUT;
        let mut is_queued = false;
        while Instant::now() < deadline && !(is_queued && Arc::strong_count(&marker) == 1) {
            is_queued = is_queued || queue.try_send(marker.clone()).is_ok();
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl<'a> MakeWriter<'a> for Log {
    type Writer = &'a Self;

    fn make_writer(&'a self) -> &'a Self {
        self
    }
}

/// Each write is one whole line.
impl Write for &Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = std::str::from_utf8(line).map(printable_json);
        let shown = text.as_ref().map_or(line, |text| text.as_bytes());
        let is_taken = match &self.queue {
            Some(queue) => queue.try_send(shown.into()).is_ok(),
            None => io::stderr().write_all(shown).is_ok(),
        };
        if !is_taken {
            self.dropped.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
