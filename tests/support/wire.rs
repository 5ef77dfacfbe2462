//! HTTP/1.1 over TLS by hand, for what a well-behaved client will not do and for cheap load.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    path::Path,
    sync::Arc,
    time::Duration,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use serde_json::{Value, json};

use super::Object;

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Connection {
    /// Completes the handshake, trusting the certificate in the file `trusted`.
    pub fn open(address: SocketAddr, trusted: &Path) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(trusted).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        let mut tls = ClientConnection::new(Arc::new(config), ServerName::from(address.ip())).unwrap();
        let mut socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(super::DEADLINE))?;
        tls.complete_io(&mut socket)?;
        Ok(Self(BufReader::new(StreamOwned::new(tls, socket))))
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn is_silent_for(&mut self, time: Duration) -> bool {
        self.0.get_ref().sock.set_read_timeout(Some(time)).unwrap();
        let is_silent = self.0.fill_buf().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        self.0.get_ref().sock.set_read_timeout(Some(super::DEADLINE)).unwrap();
        is_silent
    }

    /// The status, the head in lower case, and the body.
    pub fn receive(&mut self) -> io::Result<(u16, String, String)> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        head.make_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        self.0.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body)?;
        Ok((head[9..12].parse().unwrap(), head, body))
    }

    /// The status and the body of the answer.
    pub fn post(&mut self, path: &str, body: &[u8]) -> (u16, String) {
        self.send(&http_post(path, body)).unwrap();
        let (status, _, body) = self.receive().unwrap();
        (status, body)
    }
}

pub fn http_post(path: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: fieldwarden\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// The review of an update of a built-in object, by the user mallory and the manager helm.
pub fn review_of(namespace: &str, old: &Value, new: &Value) -> Value {
    let (group, version) = new.text("/apiVersion").split_once('/').unwrap_or(("", "v1"));
    let request = json!({
        "uid": "the-uid",
        "operation": "UPDATE",
        "kind": {"group": group, "version": version, "kind": new["kind"]},
        "resource": {"group": group, "version": version, "resource": format!("{}s", new.text("/kind").to_lowercase())},
        "name": new.name(),
        "namespace": namespace,
        "userInfo": {"username": "mallory"},
        "options": {"fieldManager": "helm"},
        "object": new,
        "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
