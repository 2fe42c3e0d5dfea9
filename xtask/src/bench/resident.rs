//! A program that stays alive and answers each line of input with a line of output.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::process;

/// The running program. Dropping it closes its input, and kills it if it does not then end.
#[derive(Debug)]
pub(super) struct Resident {
    child: Child,
    answers: Receiver<String>,
}

impl Resident {
    pub(super) fn start(command: &mut Command) -> Result<Self> {
        let mut child = process::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let stdout = BufReader::new(child.stdout.take().context("no standard output")?);
        let (sender, answers) = mpsc::channel();
        // On a thread, so that waiting for an answer can have a time limit.
        thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|l| sender.send(l))
        });
        Ok(Self { child, answers })
    }

    pub(super) fn ask(&mut self, limit: Duration) -> Result<String> {
        if let Some(stdin) = &mut self.child.stdin {
            // If the program has ended, the missing answer says so.
            let _ = stdin.write_all(b"\n");
        }
        match self.answers.recv_timeout(limit) {
            Ok(answer) => Ok(answer),
            Err(RecvTimeoutError::Timeout) => bail!("gave no answer within its time limit"),
            Err(RecvTimeoutError::Disconnected) => bail!("ended without an answer"),
        }
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = process::wait_or_kill(&mut self.child, Duration::from_secs(10));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_process_answers_until_it_ends() {
        let script = "for n in 1 2; do read line; echo run=$n; done";
        let mut resident = Resident::start(Command::new("sh").args(["-c", script])).unwrap();
        let mut ask = || {
            resident
                .ask(Duration::from_secs(60))
                .map_err(|e| e.to_string())
        };
        assert_eq!(ask(), Ok("run=1".into()));
        assert_eq!(ask(), Ok("run=2".into()));
        assert_eq!(ask(), Err("ended without an answer".into()));
    }
}
