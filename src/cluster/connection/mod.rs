//! Reaches any cluster that kubectl reaches.

mod kubeconfig;
mod oidc;
mod patience;
mod proxy;
mod transport;

use std::{path::PathBuf, sync::Arc, time::Duration};

use axum::http::{Request, header::AUTHORIZATION};
use kube::{
    Client, Config,
    client::{Body, retry::RetryPolicy},
};
pub use kubeconfig::locate;
use oidc::Oidc;
use patience::Patience;
use tower::{BoxError, ServiceBuilder, service_fn};
use transport::Transport;

use super::watch::MAX_SILENCE;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("cannot use the kubeconfig {0}: {1}")]
    File(String, String),
    #[error("found no cluster; set KUBECONFIG or pass --kubeconfig ({0})")]
    NoCluster(String),
    #[error("{0} is no proxy's URL; expected http://, https:// or socks5:// and a host")]
    Proxy(&'static str),
    #[error("cannot use the client certificate: {0}")]
    ClientCertificate(String),
    #[error("cannot log in with the kubeconfig's credential plugin {0:?}: {1}")]
    Plugin(String, String),
    #[error("cannot set up the API client: {0}")]
    Client(#[from] kube::Error),
}

/// A cluster, and who we are to it.
#[derive(Clone)]
pub struct Location {
    pub config: Config,
    /// The kubeconfig's `proxy-url`, which wins over the environment.
    proxy_url: Option<String>,
    /// The kubeconfig files, in order of precedence.
    files: Vec<PathBuf>,
}

/// The server's two clients. They do not ask for compression, which would cost the API server more than it saves.
pub struct Clients {
    /// For watches and lookups. It gives up on any connection, idle ones too, that stays silent for
    /// longer than a healthy watch can.
    pub watchful: Client,
    /// For audits, where the API server may take its whole minute.
    pub patient: Client,
}

impl Location {
    pub fn for_server(mut self) -> Result<Clients, ConnectError> {
        self.config.disable_compression = true;
        let oidc = Oidc::of(&mut self, |complaint| tracing::warn!("{complaint}"));
        let client = |max_silence| {
            let plain = self.authenticated(oidc.clone(), Some(max_silence))?;
            let send = service_fn(move |request| send(plain.clone(), request));
            let retrying = ServiceBuilder::new().retry(RetryPolicy::server_retry()).service(send);
            Ok::<_, ConnectError>(Client::new(retrying, &self.config.default_namespace))
        };
        Ok(Clients { watchful: client(MAX_SILENCE)?, patient: client(Duration::from_secs(330))? })
    }

    /// For a person or a pipeline. With no `timeout`, it waits for ever. `tell` gets what they should know meanwhile.
    pub fn for_command(mut self, timeout: Option<Duration>, tell: fn(&str)) -> Result<Client, ConnectError> {
        let oidc = Oidc::of(&mut self, tell);
        let plain = self.authenticated(oidc.clone(), timeout.map(|timeout| timeout.max(MAX_SILENCE)))?;
        let patience = Arc::new(Patience::new(plain, timeout, tell));
        let send = move |request| {
            let (patience, oidc) = (patience.clone(), oidc.clone());
            async move {
                // Ahead of the request's time, since a refresh that is broken off spends the token and saves none.
                if let Some(oidc) = oidc {
                    oidc.authorization().await?;
                }
                patience.send(request).await
            }
        };
        Ok(Client::new(service_fn(send), self.config.default_namespace))
    }

    fn authenticated(&self, oidc: Option<Arc<Oidc>>, max_silence: Option<Duration>) -> Result<Client, ConnectError> {
        let client = Transport { config: &self.config, proxy_url: self.proxy_url.as_deref(), max_silence }.client()?;
        let Some(oidc) = oidc else { return Ok(client) };
        let with_token = move |mut request: Request<Body>| {
            let (client, oidc) = (client.clone(), oidc.clone());
            async move {
                request.headers_mut().insert(AUTHORIZATION, oidc.authorization().await?);
                send(client, request).await
            }
        };
        Ok(Client::new(service_fn(with_token), &self.config.default_namespace))
    }
}

async fn send(client: Client, request: Request<Body>) -> Result<axum::http::Response<Body>, BoxError> {
    Ok(client.send(request).await?)
}
