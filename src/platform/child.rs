//! Asks a child process, which may hang or crash.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};

/// The rest of the first line that the child starts with `mark`, or how it failed to give one.
pub(crate) fn ask(
    command: &mut Command,
    mark: &'static str,
    timeout: Duration,
) -> Result<Vec<u8>, String> {
    let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = started.map_err(|error| format!("could not be probed ({error})"))?;
    let (stdout, (sender, receiver)) = (child.stdout.take(), mpsc::channel());
    std::thread::spawn(move || {
        let mut lines = stdout
            .into_iter()
            .flat_map(|stdout| BufReader::new(stdout).split(b'\n').map_while(Result::ok));
        sender.send(lines.find_map(|line| line.strip_prefix(mark.as_bytes()).map(<[u8]>::to_vec)))
    });
    let answer = receiver.recv_timeout(timeout);
    // A process that is stuck in the kernel may never end, so the wait for it is short.
    let mut wait = || {
        (0..100).find_map(|_| {
            child.try_wait().ok().flatten().or_else(|| {
                std::thread::sleep(Duration::from_millis(5));
                None
            })
        })
    };
    let status = if answer.is_ok() { wait() } else { None };
    if status.is_none() {
        // It may have ended by itself since.
        let _ = child.kill();
    }
    match answer {
        Ok(Some(line)) => Ok(line),
        Ok(None) => Err(status.map_or("crashed".into(), |status| format!("crashed ({status})"))),
        Err(_) => Err(format!("hung for {} seconds", timeout.as_secs())),
    }
}
