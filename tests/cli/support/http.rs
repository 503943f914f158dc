//! An HTTP/1.1 server that can also misbehave: a handler returns the bytes to send, whatever they are.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .iter()
            .find(|(key, _)| key == name)
            .map_or("", |(_, value)| value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_dry_run(&self) -> bool {
        self.target.contains("dryRun=All")
    }
}

pub fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        body.as_ref().len()
    );
    [head.as_bytes(), body.as_ref()].concat()
}

pub fn json_response(status: u16, headers: &str, body: &Value) -> Vec<u8> {
    response(
        status,
        &format!("content-type: application/json\r\n{headers}"),
        body.to_string(),
    )
}

/// Returns the port. Each connection gets a thread.
pub fn listen(on_connection: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let (listener, on_connection) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(on_connection),
    );
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let on_connection = on_connection.clone();
            std::thread::spawn(move || on_connection(stream));
        }
    });
    port
}

/// Returns the URL.
pub fn serve(handler: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> String {
    format!(
        "http://127.0.0.1:{}",
        listen(move |mut stream| answer(&mut stream, &handler))
    )
}

pub fn answer(stream: &mut (impl Read + Write), handler: impl Fn(Request) -> Vec<u8>) {
    if let Some(request) = read_request(stream) {
        _ = stream
            .write_all(&handler(request))
            .and_then(|()| stream.flush());
    }
}

pub fn read_request(stream: &mut impl Read) -> Option<Request> {
    let (mut bytes, mut chunk) = (Vec::new(), [0; 16 << 10]);
    loop {
        let size = stream.read(&mut chunk).ok().filter(|size| *size > 0)?;
        bytes.extend_from_slice(&chunk[..size]);
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&bytes).ok()? else {
            continue;
        };
        let headers = head
            .headers
            .iter()
            .map(|it| {
                (
                    it.name.to_lowercase(),
                    String::from_utf8_lossy(it.value).into(),
                )
            })
            .collect();
        let request = Request {
            method: head.method?.into(),
            target: head.path?.into(),
            headers,
            body: bytes[start..].into(),
        };
        if request.body.len() >= request.header("content-length").parse().unwrap_or(0) {
            return Some(request);
        }
    }
}

/// A port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}
