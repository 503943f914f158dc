//! Stands between the binary and the API server, to record what passes and to break it.

use std::sync::{Arc, Mutex};

use super::{
    Project, Value,
    http::{self, Request},
    json, plane,
};

/// Each request with the body of its answer.
#[derive(Clone, Default)]
pub struct Traffic(Arc<Mutex<Vec<(Request, Value)>>>);

impl Traffic {
    /// All that has passed since the last call.
    pub fn take(&self) -> Vec<(Request, Value)> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn take_dry_runs(&self) -> Vec<(Request, Value)> {
        let mut exchanges = self.take();
        exchanges.retain(|(request, _)| request.is_dry_run());
        exchanges
    }

    /// Without the attempts that a busy server turned away, whose number no test can know.
    pub fn take_answered_dry_runs(&self) -> Vec<(Request, Value)> {
        let mut exchanges = self.take_dry_runs();
        exchanges.retain(|(_, answer)| !says_try_again(answer));
        exchanges
    }

    fn note(&self, request: Request, answer: &[u8]) {
        let body = json_body(answer).unwrap_or_default();
        self.0.lock().unwrap().push((request, body));
    }
}

fn json_body(answer: &[u8]) -> Option<Value> {
    let answer = String::from_utf8_lossy(answer);
    let (_, body) = answer.split_once("\r\n\r\n")?;
    serde_json::from_str(body).ok()
}

fn says_try_again(answer: &Value) -> bool {
    let reason = answer["reason"].as_str().unwrap_or_default();
    let message = answer["message"].as_str().unwrap_or_default();
    [
        "TooManyRequests",
        "ServiceUnavailable",
        "ServerTimeout",
        "Timeout",
    ]
    .contains(&reason)
        || message.contains("failed calling webhook")
}

/// The API server's own answer.
pub fn forward(request: &Request) -> Vec<u8> {
    // Without compression, the answer can be read.
    let mut head = format!("{} {} HTTP/1.0\r\n", request.method, request.target);
    for (name, value) in request.without_header("accept-encoding").headers {
        head += &format!("{name}: {value}\r\n");
    }
    // kubectl sends no token over plain HTTP.
    if request.header("user-agent").starts_with("kubectl") {
        head += "authorization: Bearer ci\r\n";
    }
    head += "\r\n";

    plane().exchange(&[head.as_bytes(), &request.body].concat())
}

/// Answers that the API server gave once, to be given again at once.
///
/// A test with a short timeout replays them, so that only the request that it stalls is slow.
#[derive(Clone, Default)]
pub struct Replay(Arc<Mutex<Vec<Recorded>>>);

struct Recorded {
    request: Request,
    answer: Vec<u8>,
}

impl Replay {
    pub fn answer(&self, request: &Request) -> Vec<u8> {
        // Each proxy has a port of its own.
        let key = request.without_header("host");
        if let Some(answer) = self.recall(&key) {
            return answer;
        }

        let answer = forward(request);
        if !says_try_again(&json_body(&answer).unwrap_or_default()) {
            let recorded = Recorded {
                request: key,
                answer: answer.clone(),
            };
            self.0.lock().unwrap().push(recorded);
        }
        answer
    }

    fn recall(&self, request: &Request) -> Option<Vec<u8>> {
        let all = self.0.lock().unwrap();
        let recorded = all.iter().find(|recorded| recorded.request == *request)?;
        Some(recorded.answer.clone())
    }
}

impl Project {
    /// Makes the binary talk to `handler`, as the user `token`.
    pub fn through(
        &mut self,
        token: &str,
        handler: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Traffic {
        let traffic = Traffic::default();
        let log = traffic.clone();
        let url = http::serve(move |request| {
            let answer = handler(&request);
            log.note(request, &answer);
            answer
        });

        self.use_kubeconfig(&json!({"server": url}), &json!({"token": token}));
        traffic
    }

    pub fn record(&mut self) -> Traffic {
        self.through("ci", forward)
    }

    /// The hook gives a cluster only seconds for its first answer, which a busy one can miss.
    pub fn answer_first_contact_at_once(&mut self) {
        let version = plane().admin(&["get", "--raw=/version"], "");
        self.through("ci", move |request| {
            if request.path() == "/version" {
                return http::response(200, "content-type: application/json\r\n", &version);
            }
            forward(request)
        });
    }
}
