//! Finds the cluster as kubectl does, and from the pod's ServiceAccount where there is no kubeconfig.

use std::{
    env,
    path::{Path, PathBuf},
};

use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use secrecy::ExposeSecret;

use super::{ConnectError, Location};
use crate::redact;

pub async fn locate(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Location, ConnectError> {
    // An unset variable in a script gives an empty flag, which kubectl passes over.
    let (kubeconfig, context) =
        (kubeconfig.filter(|it| !it.as_os_str().is_empty()), context.filter(|it| !it.is_empty()));
    let candidates = kubeconfig.map_or_else(usual_files, |path| vec![path.into()]);
    // Only a file that is named by the flag has to exist.
    let files: Vec<PathBuf> = candidates.iter().filter(|path| kubeconfig.is_some() || path.exists()).cloned().collect();
    let mut merged = Kubeconfig::default();
    for path in &files {
        let next = Kubeconfig::read_from(path).and_then(|next| merged.merge(as_kubectl_reads(next, path)));
        merged = next.map_err(|error| ConnectError::File(path.display().to_string(), without_snippet(error)))?;
    }
    let Some(context) = context.map(String::from).or(merged.current_context.clone()) else {
        let config = kubeconfig.is_none().then(Config::incluster).and_then(Result::ok);
        let names: Vec<String> = candidates.iter().map(|path| path.display().to_string()).collect();
        let cause = if files.is_empty() { "there is no file" } else { "no current context is set in" };
        let missing = || ConnectError::NoCluster(format!("{cause} {}, and this is no pod", names.join(" or ")));
        return config.map(|config| Location { config, proxy_url: None, files: Vec::new() }).ok_or_else(missing);
    };
    let name = merged.contexts.iter().find(|it| it.name == context).and_then(|it| Some(&it.context.as_ref()?.cluster));
    let cluster = merged.clusters.iter_mut().find(|it| Some(&it.name) == name).and_then(|it| it.cluster.as_mut());
    // Given one, kube leaves HTTPS_PROXY alone, which it would refuse even where NO_PROXY makes it moot.
    let proxy_url = cluster.and_then(|it| it.proxy_url.replace("unused".into())).filter(|url| !url.is_empty());
    let options = KubeConfigOptions { context: Some(context), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(merged, &options).await?;
    if let Some(for_plugin) = config.auth_info.exec.as_mut().and_then(|exec| exec.cluster.as_mut()) {
        for_plugin.proxy_url.clone_from(&proxy_url);
    }
    // kubectl sends no credentials in the clear.
    if config.cluster_url.scheme_str() != Some("https") {
        let user = &mut config.auth_info;
        (user.token, user.token_file, user.username, user.password) = (None, None, None, None);
        (user.auth_provider, user.exec) = (None, None);
    }
    Ok(Location { config, proxy_url, files })
}

/// To kubectl an empty text is no value, a server needs no scheme, base64 may be wrapped, and a token's file
/// wins and may end in a line break.
fn as_kubectl_reads(mut file: Kubeconfig, location: &Path) -> Kubeconfig {
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    // kube has put the file's folder in front of each path, also of an empty one.
    let given_path = |path: Option<String>| given(path).filter(|path| Some(Path::new(path)) != location.parent());
    let unwrapped = |data: Option<&str>| given(data.map(|data| data.split_whitespace().collect()));
    file.current_context = given(file.current_context);
    for cluster in file.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
        cluster.certificate_authority_data = unwrapped(cluster.certificate_authority_data.as_deref());
        cluster.certificate_authority = given_path(cluster.certificate_authority.take());
        cluster.tls_server_name = given(cluster.tls_server_name.take());
        cluster.server =
            given(cluster.server.take()).map(|it| if it.contains("://") { it } else { format!("http://{it}") });
    }
    for user in file.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
        user.client_certificate_data = unwrapped(user.client_certificate_data.as_deref());
        user.client_key_data =
            unwrapped(user.client_key_data.as_ref().map(ExposeSecret::expose_secret)).map(Into::into);
        for path in [&mut user.client_certificate, &mut user.client_key, &mut user.token_file] {
            *path = given_path(path.take());
        }
        (user.username, user.impersonate) = (given(user.username.take()), given(user.impersonate.take()));
        for secret in [&mut user.token, &mut user.password] {
            secret.take_if(|it| it.expose_secret().is_empty());
        }
        // kube reads the file again as the token rotates, but only takes it as it is.
        if let Some(token) = user.token_file.as_ref().and_then(|path| std::fs::read_to_string(path).ok()) {
            user.token = (token.trim() != token).then(|| token.trim().into());
        }
    }
    file
}

/// The parser could quote a token.
fn without_snippet(error: KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => redact::yaml_message(&error),
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        _ => error.to_string(),
    }
}

fn usual_files() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<PathBuf> = env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
    if listed.is_empty() { vec![env::home_dir().unwrap_or_else(|| "~".into()).join(".kube/config")] } else { listed }
}
