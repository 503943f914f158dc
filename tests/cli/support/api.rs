//! Plain requests to a control plane, for what polls it too often to start kubectl each time.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use rustls::{ClientConnection, StreamOwned};

use super::{ControlPlane, Value};

const JSON: &str = "application/json";

/// As an administrator. What does not exist is null.
impl ControlPlane {
    pub fn read(&self, path: &str) -> Value {
        self.request("GET", path, JSON, "")
    }

    pub fn patch(&self, path: &str, patch: &Value) {
        let media_type = "application/merge-patch+json";
        self.request("PATCH", path, media_type, &patch.to_string());
    }

    pub fn replace(&self, path: &str, object: &Value) {
        self.request("PUT", path, JSON, &object.to_string());
    }

    pub fn delete(&self, path: &str) {
        self.request("DELETE", path, JSON, "");
    }

    fn request(&self, method: &str, path: &str, media_type: &str, body: &str) -> Value {
        let length = body.len();
        let request = format!(
            "{method} {path} HTTP/1.0\r\n\
             authorization: Bearer admin\r\n\
             content-type: {media_type}\r\n\
             content-length: {length}\r\n\r\n{body}"
        );
        let answer = String::from_utf8(self.exchange(request.as_bytes())).unwrap();
        let (_, body) = answer.split_once("\r\n\r\n").unwrap_or_default();

        let object: Value = serde_json::from_str(body).unwrap_or_default();
        if object["status"] == "Failure" {
            return Value::Null;
        }
        object
    }

    /// Sends one request of HTTP/1.0, which keeps the answer in one piece.
    pub(super) fn exchange(&self, request: &[u8]) -> Vec<u8> {
        let host = "127.0.0.1".try_into().unwrap();
        let tls = ClientConnection::new(self.client_tls.clone(), host).unwrap();
        let socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let mut stream = StreamOwned::new(tls, socket);
        stream.write_all(request).unwrap();

        // The server may hang up without TLS's goodbye.
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).ok();
        answer
    }
}

/// Those of a list.
pub fn items(list: &Value) -> &[Value] {
    list["items"].as_array().map_or(&[], Vec::as_slice)
}
