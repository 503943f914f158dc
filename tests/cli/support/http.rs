//! An HTTP/1.1 server that can also misbehave: a handler returns the bytes to send, whatever they
//! are.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    ops::Range,
    path::Path,
    process::Command,
    sync::{Arc, LazyLock},
    thread,
    time::Duration,
};

use serde_json::Value;

use super::project::output_with;

/// Below the ports that the system hands out by itself, on Linux and on macOS.
const UNASSIGNED_PORTS: Range<u16> = 10_000..30_000;
const LONGER_THAN_ANY_TIMEOUT: Duration = Duration::from_secs(300);
const MOST_HEADERS: usize = 64;
const CHUNK_BYTES: usize = 16 * 1024;

/// A request as it was received. Header names are in lower case.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// Empty if there is no such header.
    pub fn header(&self, name: &str) -> &str {
        let header = self.headers.iter().find(|(key, _)| key == name);
        header.map_or("", |(_, value)| value)
    }

    pub fn without_header(&self, name: &str) -> Self {
        let mut request = self.clone();
        request.headers.retain(|(key, _)| key != name);
        request
    }

    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_dry_run(&self) -> bool {
        self.target.contains("dryRun=All")
    }
}

/// Each of `headers` ends in `\r\n`.
pub fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status} X\r\n\
         connection: close\r\n\
         content-length: {length}\r\n\
         {headers}\r\n"
    );
    [head.as_bytes(), body].concat()
}

pub fn json_response(status: u16, headers: &str, body: &Value) -> Vec<u8> {
    let headers = format!("content-type: application/json\r\n{headers}");
    response(status, &headers, body.to_string())
}

/// Has the real git answer for the repository at `root`.
pub fn answer_as_git(request: &Request, root: &Path) -> Vec<u8> {
    const SERVICE: &[u8] = b"001e# service=git-upload-pack\n0000";
    let of_type = |name| format!("content-type: application/x-git-upload-pack-{name}\r\n");
    let mut git = Command::new("git");
    git.args(["upload-pack", "--stateless-rpc"]).arg(root);

    if request.method == "POST" {
        let pack = output_with(&mut git, &request.body).stdout;
        return response(200, &of_type("result"), pack);
    }
    if !request.path().ends_with("/info/refs") {
        return response(404, "", "");
    }
    let refs = output_with(git.arg("--advertise-refs"), b"").stdout;
    response(200, &of_type("advertisement"), [SERVICE, &refs].concat())
}

/// Holds up this connection until whoever waits for it has given up.
pub fn hang() {
    thread::sleep(LONGER_THAN_ANY_TIMEOUT);
}

/// Returns the port. Each connection gets a thread.
pub fn listen(on_connection: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();

    let on_connection = Arc::new(on_connection);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let on_connection = on_connection.clone();
            thread::spawn(move || on_connection(stream));
        }
    });
    port
}

/// Returns the URL.
pub fn serve(handler: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> String {
    let port = listen(move |mut stream| answer(&mut stream, &handler));
    format!("http://127.0.0.1:{port}")
}

/// Answers one request.
pub fn answer(stream: &mut (impl Read + Write), handler: impl Fn(Request) -> Vec<u8>) {
    let Some(request) = read_request(stream) else {
        return;
    };
    send(stream, &handler(request));
}

/// A client that has given up is no failure of the test.
pub fn send(stream: &mut impl Write, bytes: &[u8]) {
    stream.write_all(bytes).and_then(|()| stream.flush()).ok();
}

/// `None` if the connection closes before the request is whole.
pub fn read_request(stream: &mut impl Read) -> Option<Request> {
    let mut received = Vec::new();
    let mut chunk = [0; CHUNK_BYTES];
    loop {
        let size = stream.read(&mut chunk).ok()?;
        if size == 0 {
            return None;
        }
        received.extend_from_slice(&chunk[..size]);

        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(body_start) = head.parse(&received).ok()? else {
            continue;
        };

        let request = Request {
            method: head.method?.into(),
            target: head.path?.into(),
            headers: head.headers.iter().map(name_and_value).collect(),
            body: received[body_start..].into(),
        };
        if request.body.len() >= request.header("content-length").parse().unwrap_or(0) {
            return Some(request);
        }
    }
}

fn name_and_value(header: &httparse::Header) -> (String, String) {
    let value = String::from_utf8_lossy(header.value);
    (header.name.to_lowercase(), value.into())
}

/// A port for a program to listen on. The system gives it to no other socket in the meantime.
pub fn free_port() -> u16 {
    loop {
        let port = fastrand::u16(UNASSIGNED_PORTS);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// A URL that refuses every connection.
pub fn refusing_url() -> String {
    // The near end of an open connection holds its port, and does not listen on it.
    static HOLDER: LazyLock<(TcpListener, TcpStream)> = LazyLock::new(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near_end = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        (listener, near_end)
    });
    let (_, near_end) = &*HOLDER;
    format!("https://{}", near_end.local_addr().unwrap())
}
