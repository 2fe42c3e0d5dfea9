//! The process that runs one context's kernels. `worker/main.cpp` describes the requests.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use super::Launch;
use crate::arena::{self, Arena};
use crate::error::{Error, Fault};

pub struct Worker {
    process: Child,
    channel: BufReader<UnixStream>,
    /// The allocations that it was last told about.
    reachable: Vec<(usize, usize)>,
}

pub struct Found {
    pub handle: usize,
    pub launch_bound: usize,
    pub parameters: Vec<usize>,
}

impl Worker {
    pub fn start(program: &Path, arena: &Arena) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let process = Command::new(program)
            .arg(arena.path())
            .args([arena.base(), arena::SIZE].map(|n| n.to_string()))
            .stdin(OwnedFd::from(theirs))
            .spawn()?;
        Ok(Self {
            process,
            channel: BufReader::new(ours),
            reachable: Vec::new(),
        })
    }

    pub fn find(&mut self, library: &Path, name: &str) -> Result<Found, Fault> {
        let reply = self.ask(format!("find {name} {}\n", library.display()).as_bytes())?;
        let mut numbers = (reply.split_whitespace()).map(|word| word.parse().expect("a number"));
        Ok(Found {
            handle: numbers.next().expect("a handle"),
            launch_bound: numbers.next().expect("a launch bound"),
            parameters: numbers.collect(),
        })
    }

    pub fn run(&mut self, launch: &Launch, reachable: Vec<(usize, usize)>) -> Result<(), Fault> {
        if reachable != self.reachable {
            let list: String = reachable
                .iter()
                .map(|(at, n)| format!(" {at} {n}"))
                .collect();
            self.ask(format!("map {}{list}\n", reachable.len()).as_bytes())?;
            self.reachable = reachable;
        }
        let (handle, geometry) = (launch.handle, launch.geometry);
        let ([gx, gy, gz], [bx, by, bz]) = (geometry.grid, geometry.block);
        let (shared, cooperative) = (geometry.dynamic_shared, u8::from(geometry.cooperative));
        let line =
            format!("launch {handle} {gx} {gy} {gz} {bx} {by} {bz} {shared} {cooperative}\n");
        self.ask(&[line.as_bytes(), &launch.arguments].concat())
            .map(drop)
    }

    fn ask(&mut self, request: &[u8]) -> Result<String, Fault> {
        let mut reply = String::new();
        // If the worker has ended, its last words are still worth reading.
        let _ = self.channel.get_mut().write_all(request);
        let _ = self.channel.read_line(&mut reply);
        let (code, text) = reply
            .split_once(' ')
            .unwrap_or(("", "the worker process died"));
        match code.parse().map_or(Error::LAUNCH_FAILED, Error) {
            Error(0) => Ok(text.to_owned()),
            error => Err(Fault {
                error,
                message: text.trim_end().to_owned(),
            }),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
