//! One server under measurement, with its own load generator.
//!
//! The generator is a process, because one descriptor table cannot hold every server's clients.

use std::io::{self, BufRead, BufReader, Lines, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use rawloop::load::{
    Address, Clients, Exchange, Pid, RunLimit, Workload, family_cpu, family_footprint,
};
use rawloop_platform::signal::Signal;

use crate::loads::Load;

const SLICE: Duration = Duration::from_millis(100);

pub struct Contender {
    pub name: &'static str,
    server: Child,
    generator: Child,
    reports: Lines<BufReader<ChildStdout>>,
    pub slices: Vec<Slice>,
}

/// What one turn measured.
#[derive(Clone, Copy)]
pub struct Slice {
    pub lines_per_second: f64,
    pub cpu_microseconds_per_line: f64,
    /// The share of the time that the generator was on its CPU.
    pub generator_load: f64,
}

fn on_cpu(cpu: &str, program: PathBuf) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", cpu]).arg(program);
    command
}

impl Contender {
    pub fn start(name: &'static str, load: &Load) -> Self {
        let mut words = name.split(' ');
        let program = match words.next().unwrap() {
            "rawloop" => env!("CARGO_BIN_EXE_rawloop").into(),
            peer => {
                PathBuf::from(env::var("ECHO_PEERS").expect("benches/compare sets it")).join(peer)
            }
        };
        let mut server = on_cpu("0", program).args(words).stderr(Stdio::piped()).spawn().unwrap();
        let greeting =
            BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        let port = greeting.split_once("on port ").expect(&greeting).1.split(' ').next().unwrap();

        let mut command =
            on_cpu(if load.shares_cpu { "0" } else { "1" }, env::current_exe().unwrap());
        command.args(["--generate", load.name, port]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut generator = command.spawn().unwrap();
        let reports = BufReader::new(generator.stdout.take().unwrap()).lines();
        let mut this = Self { name, server, generator, reports, slices: Vec::new() };
        // Every client that talks is heard before anything counts.
        this.take_turn();
        this.slices.clear();
        this
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.server.id()).unwrap()
    }

    pub fn take_turn(&mut self) {
        let before = family_cpu(self.pid()).unwrap();
        writeln!(self.generator.stdin.as_ref().unwrap()).unwrap();
        let report = self.reports.next().expect("the generator has failed").unwrap();
        // The server may still be closing connections, or spinning, and that is its cost too.
        thread::sleep(Duration::from_millis(3));
        let cpu = family_cpu(self.pid()).unwrap().saturating_sub(before).as_secs_f64();
        let figures: Vec<f64> = report.split(' ').map(|it| it.parse().unwrap()).collect();
        let (lines, seconds, busy) = (figures[0], figures[1], figures[2]);
        self.slices.push(Slice {
            lines_per_second: lines / seconds,
            cpu_microseconds_per_line: cpu * 1e6 / lines,
            generator_load: busy / seconds,
        });
    }

    pub fn memory_bytes(&self) -> u64 {
        family_footprint(self.pid()).unwrap().memory
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        // Waiting closes the generator's input, which ends it and with it the server's children.
        let _ = self.generator.wait();
        let _ = self.pid().kill(Signal::SIGTERM);
        let _ = self.server.wait();
    }
}

/// The generator's side: a slice for each line of input, and a report of it.
pub fn generate(workload: Workload, port: u16) {
    let server = Address::Ip((Ipv4Addr::LOCALHOST, port).into());
    let mut clients = Clients::open(server, &Exchange::Echo, workload).unwrap();
    for _ in io::stdin().lines() {
        let measurement = clients.run(RunLimit::slice(SLICE)).unwrap();
        assert_eq!(measurement.first_failure, None);
        println!(
            "{} {} {}",
            measurement.replies,
            measurement.elapsed.as_secs_f64(),
            measurement.busy.as_secs_f64()
        );
    }
}
