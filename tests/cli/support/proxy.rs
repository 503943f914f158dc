//! Stands between the binary and the API server, to record what passes and to break it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::{Arc, Mutex},
};

use super::{
    Project, Value,
    http::{self, Request},
    json, plane,
};

/// Each request with the body of its answer.
#[derive(Clone, Default)]
pub struct Traffic(Arc<Mutex<Vec<(Request, Value)>>>);

impl Traffic {
    pub fn take(&self) -> Vec<(Request, Value)> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn take_dry_runs(&self) -> Vec<(Request, Value)> {
        self.take()
            .into_iter()
            .filter(|(request, _)| request.is_dry_run())
            .collect()
    }
}

/// The API server's own answer. HTTP/1.0 keeps it in one piece.
pub fn forward(request: &Request) -> Vec<u8> {
    let connection =
        rustls::ClientConnection::new(plane().client_tls.clone(), "127.0.0.1".try_into().unwrap())
            .unwrap();
    let mut stream = rustls::StreamOwned::new(
        connection,
        TcpStream::connect(("127.0.0.1", plane().port)).unwrap(),
    );
    let headers = request
        .headers
        .iter()
        .filter(|(name, _)| name != "accept-encoding");
    let mut headers: String = headers
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    // kubectl sends no token over plain HTTP.
    if request.header("user-agent").starts_with("kubectl") {
        headers += "authorization: Bearer ci\r\n";
    }
    stream
        .write_all(
            &[
                format!(
                    "{} {} HTTP/1.0\r\n{headers}\r\n",
                    request.method, request.target
                )
                .as_bytes(),
                &request.body,
            ]
            .concat(),
        )
        .unwrap();
    let mut answer = Vec::new();
    _ = stream.read_to_end(&mut answer);
    answer
}

impl Project {
    /// From now on the binary talks to `handler`, as the user `token`.
    pub fn through(
        &mut self,
        token: &str,
        handler: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Traffic {
        let traffic = Traffic::default();
        let log = traffic.clone();
        let url = http::serve(move |request| {
            let answer = handler(&request);
            let body = String::from_utf8_lossy(&answer)
                .split_once("\r\n\r\n")
                .and_then(|(_, body)| serde_json::from_str(body).ok());
            log.0
                .lock()
                .unwrap()
                .push((request, body.unwrap_or_default()));
            answer
        });
        self.use_kubeconfig(&json!({"server": url}), &json!({"token": token}));
        traffic
    }

    pub fn record(&mut self) -> Traffic {
        self.through("ci", forward)
    }
}
