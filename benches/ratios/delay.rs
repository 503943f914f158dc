//! A proxy on loopback that puts the API server a round trip away.

use std::{
    io::Read,
    net::{Shutdown, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use crate::support::http;

pub const ROUND_TRIP: Duration = Duration::from_millis(30);

/// Returns its port. A new connection is held for a whole round trip, as TCP's handshake would be.
pub fn delay_proxy(upstream: u16) -> u16 {
    http::listen(move |client| {
        thread::sleep(ROUND_TRIP);
        let server = TcpStream::connect(("127.0.0.1", upstream)).unwrap();

        let to_client = client.try_clone().unwrap();
        let from_server = server.try_clone().unwrap();
        thread::spawn(move || relay(from_server, to_client));
        relay(client, server);
    })
}

/// Bytes on their way.
struct Delayed {
    due: Instant,
    bytes: Vec<u8>,
}

/// Holds every chunk for half the round trip, and reads on meanwhile.
fn relay(mut from: TcpStream, to: TcpStream) {
    const CHUNK_BYTES: usize = 256 * 1024;

    let (queue, queued) = mpsc::channel();
    thread::spawn(move || deliver(queued, to));

    let mut chunk = vec![0; CHUNK_BYTES];
    while let Ok(size @ 1..) = from.read(&mut chunk) {
        let due = Instant::now() + ROUND_TRIP / 2;
        queue
            .send(Delayed {
                due,
                bytes: chunk[..size].to_vec(),
            })
            .ok();
    }
}

fn deliver(queued: mpsc::Receiver<Delayed>, mut to: TcpStream) {
    to.set_nodelay(true).unwrap();
    for delayed in queued {
        thread::sleep(delayed.due.saturating_duration_since(Instant::now()));
        http::send(&mut to, &delayed.bytes);
    }
    to.shutdown(Shutdown::Write).ok();
}
