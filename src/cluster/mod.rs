//! Everything that talks to the API server.

pub mod access;
pub mod autoscalers;
pub mod catalog;
pub mod discovery;
pub mod dry_run;
pub mod events;
mod hooks;
pub mod installation;
pub mod listing;
pub mod lookups;
pub mod policy_map;
pub mod schemas;
pub mod secret;
mod watch;
pub mod webhooks;
pub mod workloads;
pub mod writes;

use std::{path::Path, time::Duration};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("found no cluster; set KUBECONFIG or pass --kubeconfig ({0})")]
    Infer(#[from] kube::config::InferConfigError),
    #[error("cannot set up the API client: {0}")]
    Client(#[from] kube::Error),
}

/// Finds the cluster as kubectl does, and from the pod's ServiceAccount where there is no kubeconfig.
pub async fn locate(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config, ConnectError> {
    let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
    Ok(match kubeconfig {
        Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
        None if context.is_some() => Config::from_kubeconfig(&options).await?,
        None => Config::infer().await?,
    })
}

/// For lists and commands, where the API server may take its whole minute.
pub fn patient_client(config: Config) -> Result<Client, ConnectError> {
    client(config, Duration::from_secs(330))
}

/// For watches and lookups. It gives up on any connection, idle ones too, that stays silent for
/// longer than a healthy watch can.
pub fn watchful_client(config: Config) -> Result<Client, ConnectError> {
    client(config, watch::MAX_SILENCE)
}

fn client(config: Config, max_silence: Duration) -> Result<Client, ConnectError> {
    let mut config = config;
    (config.read_timeout, config.reset_reader_on_write) = (Some(max_silence), true);
    Ok(Client::try_from(config)?)
}

/// The HTTP status of a refusal by the API server.
pub fn status_of(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// An error in one line, with its causes.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let innermost = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    let (outer, inner) = (error.to_string(), innermost.map(ToString::to_string).unwrap_or_default());
    if outer.contains(&inner) { outer } else { format!("{outer}: {inner}") }
}

pub fn api_resource(kind: &crate::kubernetes::Kind) -> kube::api::ApiResource {
    let gvk = kube::api::GroupVersionKind::gvk(&kind.resource.group, &kind.version, &kind.name);
    kube::api::ApiResource::from_gvk_with_plural(&gvk, &kind.resource.plural)
}
