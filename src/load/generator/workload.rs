//! What a load is: who is connected and how they talk, and for how long.

use core::time::Duration;

/// Who is connected, and how they talk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Workload {
    /// Connections in all. The silent ones connect first, so that a server must get past them.
    pub clients: usize,
    /// How many of the clients talk.
    pub active: usize,
    /// How many of the active take their replies slowly. Their latency is not recorded.
    pub slow: usize,
    /// The length of a line, with its newline.
    pub line_bytes: usize,
    /// How many lines a client may have sent and not got back.
    pub pipeline: u64,
    /// Whether each line has a connection of its own.
    pub churn: bool,
    /// Lines a second over all clients, sent on time whether or not replies have come. Latency
    /// then counts from when a line was due, so a stall shows in every line that it delayed.
    pub rate: Option<f64>,
    /// How long the server may send nothing, while lines are in flight, before it has failed.
    pub timeout: Duration,
    /// How many clients of the same load are in other processes, and come before these.
    pub first: usize,
}

impl Workload {
    /// That many clients, all talking, one line of 64 bytes at a time.
    pub const fn new(clients: usize) -> Self {
        Self {
            clients,
            active: clients,
            slow: 0,
            line_bytes: 64,
            pipeline: 1,
            churn: false,
            rate: None,
            timeout: Duration::from_secs(3),
            first: 0,
        }
    }

    /// How many of the clients never talk.
    pub const fn silent(&self) -> usize {
        self.clients - self.active
    }
}

/// When a run stops sending: at the first limit that it reaches. It then waits for the replies.
#[derive(Clone, Copy, Debug)]
pub struct RunLimit {
    /// For each active client.
    pub lines: Option<u64>,
    /// From the first line.
    pub time: Option<Duration>,
    /// What a client does once it has had its last reply.
    pub disconnect: Disconnect,
}

/// When a client that is done closes its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disconnect {
    /// It stays for another run.
    Never,
    /// At once if another still waits for its first reply, as behind an iterative server.
    /// Otherwise when all are dropped, so that the server can be measured with its clients there.
    ToMakeRoom,
    /// At once, since clients in other processes may be waiting.
    AtOnce,
}

impl RunLimit {
    /// One of many runs on the same connections.
    pub const fn slice(time: Duration) -> Self {
        Self { lines: None, time: Some(time), disconnect: Disconnect::Never }
    }
}
