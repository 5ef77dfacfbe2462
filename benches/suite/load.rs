//! Load from one core onto a server that is pinned to another.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use crate::{
    baselines, median,
    support::{Connection, Server, binary, http_post, policy, run},
};

const CONNECTIONS: usize = 16;
/// Many short ones, since a shared machine's speed drifts within seconds.
const ROUNDS: usize = 21;
const ROUND: Duration = Duration::from_millis(250);

/// `program` on the servers' core.
pub fn pinned(program: &Path) -> Command {
    Server::command_under(&["taskset", "-c", "0"], program)
}

/// A pinned server, and the certificate to trust.
pub struct Subject {
    pub server: Server,
    pub trusted: PathBuf,
}

impl Subject {
    pub fn product(policy_body: &str) -> Self {
        let (server, folder) = Server::standalone(pinned(binary()), &policy(policy_body));
        Self { server, trusted: folder.join("tls.crt") }
    }

    pub fn baseline(name: &str) -> Self {
        let folder = crate::support::dev_pair();
        Self {
            server: baselines::start(pinned(&std::env::current_exe().unwrap()), name, &folder),
            trusted: folder.join("ca.crt"),
        }
    }

    /// Each answer must contain `expected`.
    pub fn case(&self, path: &str, review: &str, expected: &'static str) -> Case {
        Case {
            address: self.server.address,
            trusted: self.trusted.clone(),
            request: http_post(path, review.as_bytes()),
            expected,
        }
    }
}

pub struct Case {
    address: SocketAddr,
    trusted: PathBuf,
    request: Vec<u8>,
    expected: &'static str,
}

pub const ALLOWED: &str = "\"allowed\":true";

impl Case {
    /// Keeps one request in flight on each connection, and returns the reviews a second.
    fn rate(&self) -> f64 {
        let mut connections: Vec<Connection> =
            (0..CONNECTIONS).map(|_| Connection::open(self.address, &self.trusted).unwrap()).collect();
        let (start, mut answers) = (Instant::now(), 0u32);
        for connection in &mut connections {
            connection.send(&self.request).unwrap();
        }
        loop {
            let is_last = start.elapsed() > ROUND;
            for connection in &mut connections {
                let (status, _, body) = connection.receive().unwrap();
                assert!(status == 200 && body.contains(self.expected), "{status} {body}");
                answers += 1;
                if !is_last {
                    connection.send(&self.request).unwrap();
                }
            }
            if is_last {
                return f64::from(answers) / start.elapsed().as_secs_f64();
            }
        }
    }
}

/// The rates of all cases, in rounds that take each in turn.
pub struct Rounds(Vec<Vec<f64>>);

impl Rounds {
    pub fn run(cases: &[Case]) -> Self {
        std::thread::scope(|scope| {
            let load = scope.spawn(|| {
                let thread = std::fs::read_link("/proc/thread-self").unwrap();
                run(Command::new("taskset").args(["-cp", "1"]).arg(thread.file_name().unwrap()), "").ok();
                Self((0..ROUNDS).map(|_| cases.iter().map(Case::rate).collect()).collect())
            });
            load.join().unwrap()
        })
    }

    pub fn rate(&self, case: usize) -> f64 {
        median(self.0.iter().map(|round| round[case]).collect())
    }

    /// The median of the ratios within each round.
    pub fn ratio(&self, case: usize, to: usize) -> f64 {
        median(self.0.iter().map(|round| round[case] / round[to]).collect())
    }
}
