//! Running a program with a time limit.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// How much of each stream is kept.
const MOST_OUTPUT: usize = 1 << 20;
/// The longest wait between looks at the process.
const TICK: Duration = Duration::from_millis(50);

pub(super) struct Output {
    /// `None` if it ran out of time and was killed.
    pub status: Option<ExitStatus>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Runs `command` for at most `limit`. It stays in our process group, so that whatever interrupts
/// or ends the job reaches it too.
pub(super) fn run(command: &mut Command, limit: Duration) -> io::Result<Output> {
    let command = command.stdin(Stdio::null());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let pipes = [
        child.stdout.take().map(OwnedFd::from),
        child.stderr.take().map(OwnedFd::from),
    ];
    let mut streams = pipes.map(|pipe| Stream {
        pipe: pipe.map(File::from),
        bytes: Vec::new(),
    });
    let status = watch(&mut child, &mut streams, limit);
    if let Ok(None) = child.try_wait() {
        kill(child);
    }
    let [stdout, stderr] = streams.map(|stream| stream.bytes);
    Ok(Output {
        status: status?,
        stdout,
        stderr,
    })
}

struct Stream {
    /// `None` once it has ended.
    pipe: Option<File>,
    bytes: Vec<u8>,
}

fn watch(
    child: &mut Child,
    streams: &mut [Stream; 2],
    limit: Duration,
) -> io::Result<Option<ExitStatus>> {
    let (mut spent, mut last) = (Duration::ZERO, Instant::now());
    loop {
        // A server that the child started may hold the pipes open, so their end is not waited for.
        let status = child.try_wait()?;
        let has_ended = streams.iter().all(|stream| stream.pipe.is_none());
        let wait = match status {
            Some(_) => Duration::ZERO,
            None if has_ended => Duration::from_millis(1),
            None => TICK,
        };
        let has_read = read_some(streams, wait)?;
        // A longer gap means that the job was suspended, and the child with it.
        let now = Instant::now();
        spent += (now - std::mem::replace(&mut last, now)).min(20 * TICK);
        if (status.is_some() && !has_read) || spent > limit {
            return Ok(status);
        }
    }
}

/// Waits until a stream has something to say, takes that, and tells whether there may be more.
fn read_some(streams: &mut [Stream; 2], wait: Duration) -> io::Result<bool> {
    let mut polled = streams.each_ref().map(|stream| libc::pollfd {
        // `poll` passes over a negative descriptor.
        fd: stream.pipe.as_ref().map_or(-1, File::as_raw_fd),
        events: libc::POLLIN,
        revents: 0,
    });
    // SAFETY: `polled` holds two entries.
    let ready = unsafe { libc::poll(polled.as_mut_ptr(), 2, wait.as_millis() as i32) };
    if ready < 0 {
        let error = io::Error::last_os_error();
        let is_signal = error.kind() == io::ErrorKind::Interrupted;
        return is_signal.then_some(true).ok_or(error);
    }
    for (stream, polled) in streams.iter_mut().zip(polled) {
        if let Some(pipe) = stream.pipe.as_mut().filter(|_| polled.revents != 0) {
            let mut chunk = [0; 4096];
            match pipe.read(&mut chunk)? {
                0 => stream.pipe = None,
                _ if stream.bytes.len() >= MOST_OUTPUT => {}
                count => stream.bytes.extend(&chunk[..count]),
            }
        }
    }
    Ok(ready > 0)
}

/// Kills `child` and, where `/proc` lists them, its descendants: a compiler's work is done by those.
fn kill(mut child: Child) {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let with_parent = |entry: fs::DirEntry| {
        let id: libc::pid_t = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some((id, parent.trim().parse::<libc::pid_t>().ok()?))
    };
    let mut others: Vec<_> = processes.filter_map(with_parent).collect();
    let mut family = vec![child.id() as libc::pid_t];
    while let Some(id) = family.pop() {
        // SAFETY: `kill` touches no memory.
        unsafe { libc::kill(id, libc::SIGKILL) };
        let children = others.extract_if(.., |&mut (_, parent)| parent == id);
        family.extend(children.map(|(id, _)| id));
    }
    // One that is stuck in a file system does not die at once, and must not hold us up.
    let _ = std::thread::Builder::new().spawn(move || child.wait());
}
