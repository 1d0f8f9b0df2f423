//! Passes the library's log on to `logging`.
//!
//! A line waits until the call that logged it has returned. To take the GIL at once, perhaps under one of the
//! library's locks, could deadlock with a thread that has the GIL and wants that lock.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use log::{Level, LevelFilter, Log, Metadata, Record};
use parking_lot::Mutex;
use pyo3::{prelude::*, sync::PyOnceLock, types::PyDict};

const MODULE: &str = "anygpu._logging";

/// The levels of `logging`.
const DEBUG: u8 = 10;
const INFO: u8 = 20;
const WARNING: u8 = 30;

struct Line {
    level: Level,
    is_about_choice: bool,
    text: String,
}

struct Queue {
    lines: Mutex<Vec<Line>>,
    has_lines: AtomicBool,
}

static QUEUE: Queue = Queue { lines: Mutex::new(Vec::new()), has_lines: AtomicBool::new(false) };

impl Log for Queue {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("anygpu")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let is_about_choice = record.target() == "anygpu::device";
            let line =
                Line { level: record.level(), is_about_choice, text: record.args().to_string() };
            self.lines.lock().push(line);
            self.has_lines.store(true, SeqCst);
        }
    }

    fn flush(&self) {}
}

pub fn install() {
    // It fails only if the module is initialised again, and the logger is then ours already.
    let _ = log::set_logger(&QUEUE);
}

/// Spares the placement log's lines unless `logging` would take them.
pub fn follow_level(py: Python<'_>) -> PyResult<()> {
    static ANSWERS: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let answer = match ANSWERS.import(py, MODULE, "answers")?.get_item(DEBUG)? {
        Some(known) => known,
        None => py.import(MODULE)?.call_method1("is_enabled_for", (DEBUG,))?,
    };
    let wants_all = answer.is_truthy()?;
    log::set_max_level(if wants_all { LevelFilter::Debug } else { LevelFilter::Info });
    Ok(())
}

pub fn deliver(py: Python<'_>) -> PyResult<()> {
    if !QUEUE.has_lines.load(SeqCst) {
        return Ok(());
    }
    QUEUE.has_lines.store(false, SeqCst);
    let lines = std::mem::take(&mut *QUEUE.lines.lock());
    let module = py.import(MODULE)?;
    for Line { level, is_about_choice, text } in lines {
        match level {
            Level::Warn if is_about_choice => module.call_method1("warn_of_fallback", (text,))?,
            Level::Error | Level::Warn => module.call_method1("log", (WARNING, text))?,
            Level::Info => module.call_method1("log", (INFO, text))?,
            Level::Debug | Level::Trace => module.call_method1("log", (DEBUG, text))?,
        };
    }
    Ok(())
}
