//! Looking at a process from outside: through `/proc` on Linux, and through `ps` on a Mac.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use nix::unistd::Pid;

use super::{Scratch, Signal, binary, eventually, is_native_linux, skip};

/// One line of the process table.
pub struct Process {
    pub pid: u32,
    parent: u32,
    /// As `ps` shows it: `Z` is a zombie, and `T` is suspended.
    pub state: char,
    pub cpu: Duration,
    pub resident_bytes: u64,
}

#[cfg(target_os = "linux")]
fn processes() -> Vec<Process> {
    let describe = |entry: std::io::Result<fs::DirEntry>| {
        let folder = entry.ok()?.path();
        let pid = folder.file_name()?.to_str()?.parse().ok()?;
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let number = |index: usize| fields[index].parse::<u64>().unwrap();
        Some(Process {
            pid,
            parent: number(1) as u32,
            state: fields[0].chars().next()?,
            cpu: Duration::from_millis(10 * (number(11) + number(12))),
            resident_bytes: number(21) * page_bytes(),
        })
    };
    fs::read_dir("/proc").unwrap().filter_map(describe).collect()
}

#[cfg(target_os = "linux")]
fn page_bytes() -> u64 {
    nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).unwrap().unwrap() as u64
}

#[cfg(target_os = "macos")]
fn processes() -> Vec<Process> {
    let columns =
        ["pid=", "ppid=", "state=", "time=", "rss="].into_iter().flat_map(|it| ["-o", it]);
    let table = Command::new("/bin/ps").env("LC_ALL", "C").arg("-ax").args(columns).output();
    let describe = |line: &str| {
        let [pid, parent, state, time, kibibytes] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        // Minutes and seconds: 0:01.25.
        let seconds =
            time.split(':').fold(0.0, |sum, part| sum * 60.0 + part.parse().unwrap_or(0.0));
        Some(Process {
            pid: pid.parse().ok()?,
            parent: parent.parse().ok()?,
            state: state.chars().next()?,
            cpu: Duration::from_secs_f64(seconds),
            resident_bytes: kibibytes.parse::<u64>().ok()? * 1024,
        })
    };
    String::from_utf8_lossy(&table.unwrap().stdout).lines().filter_map(describe).collect()
}

pub fn children_of(pid: u32) -> Vec<Process> {
    processes().into_iter().filter(|process| process.parent == pid).collect()
}

/// A process and its children.
pub fn family_of(pid: u32) -> Vec<Process> {
    processes().into_iter().filter(|process| process.pid == pid || process.parent == pid).collect()
}

/// How many sockets a process has open, on Linux.
pub fn socket_count(pid: u32) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let targets = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

pub fn is_suspended(pid: u32) -> bool {
    processes().iter().any(|process| process.pid == pid && process.state == 'T')
}

pub fn is_running(pid: u32) -> bool {
    processes().iter().any(|process| process.pid == pid && process.state != 'Z')
}

/// Only ever for a process that the test started, or one of its children.
pub fn signal(pid: u32, which: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid as i32), which).unwrap();
}

/// Waits until a process and its children use next to no CPU. One that spins never does.
#[track_caller]
pub fn assert_settles(pid: u32) {
    let cpu = || family_of(pid).iter().map(|process| process.cpu).sum::<Duration>();
    eventually("the server is idle", || {
        let before = cpu();
        thread::sleep(Duration::from_millis(400));
        cpu().saturating_sub(before) <= Duration::from_millis(10)
    });
}

/// A run of the binary under strace. strace detaches (`-D`), so the child is the binary itself.
pub struct Strace(Scratch);

impl Strace {
    /// `None` where there is no strace, or it is not allowed to trace.
    pub fn new() -> Option<Self> {
        let works = || {
            Command::new("strace")
                .args(["-DD", "true"])
                .output()
                .is_ok_and(|it| it.status.success())
        };
        (is_native_linux() && works() || skip("strace")).then(|| Self(Scratch::new()))
    }

    /// The binary with `arguments`, under strace with `options`.
    pub fn rawloop(&self, options: &str, arguments: &str) -> Command {
        let mut command = Command::new("strace");
        command.args(["-DD", "-qq", "-o"]).arg(self.0.0.join("trace"));
        command.args(options.split_whitespace()).arg(binary()).args(arguments.split_whitespace());
        command
    }

    /// Attaches to a process that the test has started. strace ends when that process does.
    pub fn attach(&self, options: &str, pid: u32) -> Option<std::process::Child> {
        let mut command = Command::new("strace");
        command.args(["-qq", "-p", &pid.to_string(), "-o"]).arg(self.0.0.join("trace"));
        let mut strace = command.args(options.split_whitespace()).spawn().unwrap();
        let status = format!("/proc/{pid}/status");
        let is_traced = || !fs::read_to_string(&status).unwrap().contains("TracerPid:\t0\n");
        eventually("strace attaches", || is_traced() || strace.try_wait().unwrap().is_some());
        // Yama may allow a process to trace only its own children.
        (is_traced() || skip("strace")).then_some(strace)
    }

    /// The lines so far. The last is unfinished while its call sleeps.
    pub fn lines(&self) -> Vec<String> {
        fs::read_to_string(self.0.0.join("trace")).unwrap().lines().map(String::from).collect()
    }
}
