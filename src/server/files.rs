//! A policy or certificate that comes from files.
//!
//! The files are read again every second and compared by content, which also sees the symlink swap
//! by which a kubelet updates a volume.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    live::Live,
    policy::{Policy, Problem, decode_text},
    tls::{self, Pair},
};

const POLL: Duration = Duration::from_secs(1);

pub struct CertificateFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Given only if we are to publish it.
    pub ca: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("{0}")]
    Unreadable(String),
    #[error("cannot use {0}: {1}")]
    Invalid(String, tls::Error),
}

type Content = Result<Vec<u8>, String>;

async fn read(path: &Path) -> Content {
    tokio::fs::read(path).await.map_err(|error| format!("cannot read {}: {error}", path.display()))
}

pub async fn follow_policy(live: &Live, path: &Path) {
    // A file that is being rewritten can be a valid policy without its last rules.
    const SETTLE: Duration = Duration::from_millis(50);
    let mut seen = None;
    loop {
        let content = read(path).await;
        if seen.as_ref() != Some(&content) {
            tokio::time::sleep(SETTLE).await;
            if read(path).await != content {
                continue;
            }
            let bytes = content.clone().map_err(|message| Problem { message, ..Problem::default() });
            live.offer_policy(
                &path.display().to_string(),
                bytes.and_then(|bytes| Policy::parse(&decode_text(&bytes)?)),
                content.is_ok(),
            );
            seen = Some(content);
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Loads the pair, and returns the task that reloads it.
pub async fn follow_certificate<'a>(
    live: &'a Live,
    files: &'a CertificateFiles,
) -> Result<impl Future<Output = ()> + 'a, CertificateError> {
    let mut seen = files.read().await;
    files.load(live, &seen)?;
    Ok(async move {
        loop {
            tokio::time::sleep(POLL).await;
            let contents = files.read().await;
            if contents != seen {
                if let Err(error) = files.load(live, &contents) {
                    live.sync_failed("certificate", "reload the certificate, so the old one stays in use", &error);
                }
                seen = contents;
            }
        }
    })
}

impl CertificateFiles {
    async fn read(&self) -> (Content, Content, Option<Content>) {
        let ca = futures::future::OptionFuture::from(self.ca.as_deref().map(read));
        (read(&self.certificate).await, read(&self.key).await, ca.await)
    }

    fn load(
        &self,
        live: &Live,
        (certificate, key, ca): &(Content, Content, Option<Content>),
    ) -> Result<(), CertificateError> {
        let bytes = |content: &Content| content.clone().map_err(CertificateError::Unreadable);
        let pair = Pair::from_pem(&bytes(certificate)?, &bytes(key)?).map_err(|error| {
            CertificateError::Invalid(format!("{} with {}", self.certificate.display(), self.key.display()), error)
        })?;
        let ca = ca.as_ref().map(bytes).transpose()?;
        if let (Some(path), Some(ca)) = (&self.ca, &ca) {
            tls::read_certificates(ca).map_err(|error| CertificateError::Invalid(path.display().to_string(), error))?;
        }
        live.use_certificate(pair, ca.map(|ca| String::from_utf8_lossy(&ca).into_owned()));
        Ok(())
    }
}
