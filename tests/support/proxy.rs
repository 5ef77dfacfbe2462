//! A TCP proxy on loopback, which stands in for a Service or for the network.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

/// Each new connection goes to the current backend, and stays there.
pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
    request_delay: Arc<Mutex<Duration>>,
}

struct State {
    backend: SocketAddr,
    /// The client's end of each connection, and whether its traffic is swallowed.
    connections: Vec<(TcpStream, Arc<AtomicBool>)>,
    silences_new_connections: bool,
}

impl Proxy {
    pub fn start(backend: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { backend, connections: Vec::new(), silences_new_connections: false }));
        let (port, request_delay) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Duration>>::default());
        let proxy = Self { port, state: state.clone(), request_delay: request_delay.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                let Ok(server) = TcpStream::connect(state.backend) else { continue };
                let is_silent = Arc::new(AtomicBool::new(state.silences_new_connections));
                state.connections.push((client.try_clone().unwrap(), is_silent.clone()));
                for (from, to, delay) in [(&client, &server, request_delay.clone()), (&server, &client, Arc::default())]
                {
                    let (from, to, is_silent) = (from.try_clone().unwrap(), to.try_clone().unwrap(), is_silent.clone());
                    thread::spawn(move || forward(from, to, &is_silent, &delay));
                }
            }
        });
        proxy
    }

    pub fn switch_to(&self, backend: SocketAddr) {
        self.state.lock().unwrap().backend = backend;
    }

    /// Closes every connection, and returns when its client has closed the other end.
    pub fn hang_up(&self) {
        let connections = std::mem::take(&mut self.state.lock().unwrap().connections);
        for (connection, _) in connections {
            let _ = connection.shutdown(Shutdown::Write);
            while connection.peek(&mut [0]).is_ok_and(|waiting| waiting > 0) {
                thread::yield_now();
            }
        }
    }

    /// From now on the open connections carry nothing and never close, as after a lost NAT entry.
    pub fn silence_open_connections(&self) {
        for (_, is_silent) in &self.state.lock().unwrap().connections {
            is_silent.store(true, Ordering::Relaxed);
        }
    }

    /// From now on, whatever a client sends arrives this much later.
    pub fn delay_requests(&self, delay: Duration) {
        *self.request_delay.lock().unwrap() = delay;
    }

    pub fn silence_new_connections(&self, is_silent: bool) {
        self.state.lock().unwrap().silences_new_connections = is_silent;
    }
}

fn forward(mut from: TcpStream, mut to: TcpStream, is_silent: &AtomicBool, delay: &Mutex<Duration>) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        let delay = *delay.lock().unwrap();
        thread::sleep(delay);
        match (length, is_silent.load(Ordering::Relaxed)) {
            (0, true) => return Ok(()),
            (0, false) => return to.shutdown(Shutdown::Both),
            (_, true) => {}
            (_, false) => to.write_all(&buffer[..length])?,
        }
    }
}
