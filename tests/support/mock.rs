//! Somebody else's servers, for the real API server to call.

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use axum::{Router, body::Bytes, http::header::CONTENT_TYPE, routing::post};
use axum_server::tls_rustls::RustlsConfig;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

/// Serves an admission or conversion webhook, and returns its `clientConfig`. `answer` turns a
/// review's request into its response.
pub fn mock_webhook(answer: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Value {
    let answer = Arc::new(answer);
    let handle = move |body: Bytes| async move {
        let review: Value = serde_json::from_slice(&body).unwrap();
        // It may call the API server, which may call it.
        let mut response = tokio::task::block_in_place(|| answer(&review["request"]));
        response["uid"] = review["request"]["uid"].clone();
        let reply = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
        ([(CONTENT_TYPE, "application/json")], reply.to_string())
    };
    let (address, certificate) = mock_server(Router::new().route("/", post(handle)));
    json!({"url": format!("https://{address}"), "caBundle": STANDARD.encode(certificate)})
}

/// Serves over TLS on loopback until this process ends, and returns its address and certificate.
pub fn mock_server(router: Router) -> (SocketAddr, String) {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let reachable = (listener.local_addr().unwrap(), pair.cert.pem());
    let serve = async move {
        let tls =
            RustlsConfig::from_pem(pair.cert.pem().into(), pair.signing_key.serialize_pem().into()).await.unwrap();
        axum_server::from_tcp_rustls(listener, tls).unwrap().serve(router.into_make_service()).await.unwrap();
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap().block_on(serve);
    });
    reachable
}
