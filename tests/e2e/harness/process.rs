//! A running command whose output can be waited on. It is killed when dropped.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::PATIENCE;

pub struct Process {
    child: Child,
    stdout: Arc<Capture>,
    stderr: Arc<Capture>,
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(mut command: Command, stdin: Vec<u8>) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        thread::spawn(move || input.write_all(&stdin));
        let (stdout, stderr) =
            (Capture::of(child.stdout.take().unwrap()), Capture::of(child.stderr.take().unwrap()));
        Self { child, stdout, stderr }
    }

    /// The first whole line of stderr that holds `words`.
    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        self.wait_for_nth(words, 1)
    }

    #[track_caller]
    pub fn wait_for_nth(&self, words: &str, nth: usize) -> String {
        let find = |text: &str| {
            let mut lines = text
                .split_inclusive('\n')
                .filter(|line| line.ends_with('\n') && line.contains(words));
            lines.nth(nth - 1).map(str::to_owned)
        };
        let stderr = self.stderr.until(|text| find(text).is_some());
        find(&stderr).unwrap_or_else(|| panic!("no line {nth} with {words:?} in:\n{stderr}"))
    }

    #[track_caller]
    pub fn wait_for_stdout(&self, words: &str) -> String {
        let stdout = self.stdout.until(|text| text.contains(words));
        assert!(stdout.contains(words), "no {words:?} in:\n{stdout}\n{}", self.stderr());
        stdout
    }

    /// What it has written so far.
    pub fn stderr(&self) -> String {
        self.stderr.until(|_| true)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The ids of the processes that it has started and not yet collected.
    #[cfg(target_os = "linux")]
    pub fn children(&self) -> Vec<String> {
        children_of(&self.id().to_string())
    }

    #[cfg(target_os = "linux")]
    pub fn descendants(&self) -> Vec<String> {
        let (mut all, mut unvisited) = (Vec::new(), self.children());
        while let Some(id) = unvisited.pop() {
            unvisited.extend(children_of(&id));
            all.push(id);
        }
        all
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().try_into().unwrap()), signal).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends Ctrl-C and waits for the end.
    #[track_caller]
    pub fn interrupt(self) -> Output {
        self.signal(Signal::SIGINT);
        self.finish()
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let stderr = self.stderr.until(|_| false);
        assert!(self.stderr.state.lock().unwrap().closed, "it never ended:\n{stderr}");
        Output {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout.until(|_| false),
            stderr,
        }
    }
}

#[cfg(target_os = "linux")]
fn children_of(id: &str) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- stderr of process {}:\n{}", self.id(), self.stderr());
        }
    }
}

impl Output {
    /// Its stdout without the last line break, once it is known to have succeeded.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout.strip_suffix('\n').unwrap_or(&self.stdout).to_owned()
    }

    /// It exited with `code`, printed no result, and said `words`.
    #[track_caller]
    pub fn refused(&self, code: i32, words: &str) {
        assert!(
            self.code == Some(code) && self.stdout.is_empty() && self.stderr.contains(words),
            "{self:#?}"
        );
    }

    /// A call that failed with this code.
    #[track_caller]
    pub fn failed(&self, code: &str) {
        self.refused(1, &format!("Call failed ({code}): "));
    }
}

#[derive(Default)]
struct Capture {
    state: Mutex<Captured>,
    changed: Condvar,
}

#[derive(Default)]
struct Captured {
    bytes: Vec<u8>,
    closed: bool,
}

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Arc<Self> {
        let capture = Arc::new(Self::default());
        let shared = capture.clone();
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 20];
            loop {
                let count = pipe.read(&mut buffer).unwrap_or(0);
                let mut state = shared.state.lock().unwrap();
                state.bytes.extend(&buffer[..count]);
                state.closed = count == 0;
                shared.changed.notify_all();
                if state.closed {
                    return;
                }
            }
        });
        capture
    }

    /// The text so far, once it is enough, the pipe has closed or patience has run out.
    fn until(&self, is_enough: impl Fn(&str) -> bool) -> String {
        let waiting = |state: &mut Captured| {
            !state.closed && !is_enough(&String::from_utf8_lossy(&state.bytes))
        };
        let (state, _) =
            self.changed.wait_timeout_while(self.state.lock().unwrap(), PATIENCE, waiting).unwrap();
        String::from_utf8_lossy(&state.bytes).into_owned()
    }
}
