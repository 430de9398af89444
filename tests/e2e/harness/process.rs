//! A running command, or several as one, whose output can be waited on. It is killed when dropped.

use std::io::{PipeWriter, Read, Write, pipe};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::PATIENCE;

pub struct Process {
    children: Vec<Child>,
    stdout: Arc<Capture>,
    stderr: Arc<Capture>,
    /// Where a command that is added writes.
    pipes: Option<[PipeWriter; 2]>,
    /// What goes when the commands are killed.
    companion: Option<Box<dyn Send + Sync>>,
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: Command, stdin: Vec<u8>) -> Self {
        let mut process = Self::group();
        let mut input = process.add(command).stdin.take().unwrap();
        thread::spawn(move || input.write_all(&stdin));
        process.pipes = None;
        process
    }

    pub(super) fn group() -> Self {
        let ((stdout, out), (stderr, err)) = (pipe().unwrap(), pipe().unwrap());
        let (stdout, stderr) = (Capture::of(stdout), Capture::of(stderr));
        Self { children: Vec::new(), stdout, stderr, pipes: Some([out, err]), companion: None }
    }

    pub(super) fn add(&mut self, mut command: Command) -> &mut Child {
        let [out, err] = self.pipes.as_ref().unwrap().each_ref().map(|it| it.try_clone().unwrap());
        let child = command.stdin(Stdio::piped()).stdout(out).stderr(err).spawn().unwrap();
        self.children.push_mut(child)
    }

    pub(super) fn accompany(&mut self, companion: impl Send + Sync + 'static) {
        self.companion = Some(Box::new(companion));
    }

    /// Kills one of the commands, and runs another in its place.
    pub(super) fn replace(&mut self, nth: usize, command: Command) {
        _ = self.children[nth].kill();
        _ = self.children[nth].wait();
        self.add(command);
        _ = self.children.swap_remove(nth).wait();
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
        self.children[0].id()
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
        self.children.iter_mut().all(|child| child.try_wait().unwrap().is_none())
    }

    pub fn signal(&self, signal: Signal) {
        (0..self.children.len()).for_each(|nth| self.signal_nth(nth, signal));
    }

    pub fn signal_nth(&self, nth: usize, signal: Signal) {
        kill(Pid::from_raw(self.children[nth].id().try_into().unwrap()), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.children.iter_mut().for_each(|child| _ = child.kill());
        self.children.iter_mut().for_each(|child| _ = child.wait());
        self.companion = None;
    }

    /// Sends Ctrl-C and waits for the end.
    #[track_caller]
    pub fn interrupt(self) -> Output {
        self.signal(Signal::SIGINT);
        self.finish()
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.pipes = None;
        let stderr = self.stderr.until(|_| false);
        assert!(self.stderr.state.lock().unwrap().closed, "it never ended:\n{stderr}");
        let codes = Vec::from_iter(self.children.iter_mut().map(|it| it.wait().unwrap().code()));
        Output {
            code: codes.into_iter().find(|code| *code != Some(0)).unwrap_or(Some(0)),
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
        if thread::panicking() && !self.children.is_empty() {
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
