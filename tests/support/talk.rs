//! A client's side of a conversation.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt};

use super::PATIENCE;

/// Long enough for a wrong reply to arrive. A slow machine can only make a check pass that way.
pub const MOMENT: Duration = Duration::from_millis(150);

pub fn connect_to(address: SocketAddr) -> TcpStream {
    let client = TcpStream::connect(address).unwrap();
    // On macOS these fail once the server has reset the connection, which the next read will tell.
    let _ = client.set_nodelay(true);
    let _ = client.set_read_timeout(Some(PATIENCE));
    let _ = client.set_write_timeout(Some(PATIENCE));
    client
}

/// What a test does with a connection.
pub trait Talk {
    fn send(&self, bytes: impl AsRef<[u8]>);
    /// The next bytes to arrive are these.
    fn expect(&self, bytes: impl AsRef<[u8]>);
    /// Sends these bytes and gets them back.
    fn echoes(&self, bytes: impl AsRef<[u8]>);
    /// Nothing arrives for a [`MOMENT`], and the connection stays open.
    fn expect_silence(&self);
    /// The server closes or resets without sending any more.
    fn expect_end(&self);
    /// Everything up to an orderly end.
    fn read_rest(&self) -> Vec<u8>;
    /// Sends `bytes` and half-closes, reading all the while, and gives all that came back.
    fn exchange(&self, bytes: &[u8]) -> Vec<u8>;
    /// Sends without reading until the server has stopped taking bytes, and gives what was sent.
    fn send_until_blocked(&self) -> Vec<u8>;
    /// Closes with a reset instead of a FIN.
    fn reset(self);
    /// Makes closing do that, whenever it comes.
    fn reset_on_close(&self);
}

impl Talk for TcpStream {
    #[track_caller]
    fn send(&self, bytes: impl AsRef<[u8]>) {
        { self }.write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    fn expect(&self, bytes: impl AsRef<[u8]>) {
        let mut got = vec![0; bytes.as_ref().len()];
        { self }.read_exact(&mut got).unwrap();
        assert_same(&got, bytes.as_ref());
    }

    #[track_caller]
    fn echoes(&self, bytes: impl AsRef<[u8]>) {
        self.send(&bytes);
        self.expect(&bytes);
    }

    #[track_caller]
    fn expect_silence(&self) {
        thread::sleep(MOMENT);
        self.set_nonblocking(true).unwrap();
        assert_eq!(self.peek(&mut [0]).map_err(|it| it.kind()), Err(ErrorKind::WouldBlock));
        self.set_nonblocking(false).unwrap();
    }

    #[track_caller]
    fn expect_end(&self) {
        let read = { self }.read(&mut [0; 64]).map_err(|it| it.kind());
        assert!(matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset)), "{read:?}");
    }

    #[track_caller]
    fn read_rest(&self) -> Vec<u8> {
        let mut rest = Vec::new();
        { self }.read_to_end(&mut rest).unwrap();
        rest
    }

    fn exchange(&self, bytes: &[u8]) -> Vec<u8> {
        thread::scope(|scope| {
            scope.spawn(|| {
                self.send(bytes);
                // On macOS this fails if the server has closed already.
                let _ = self.shutdown(Shutdown::Write);
            });
            self.read_rest()
        })
    }

    #[track_caller]
    fn send_until_blocked(&self) -> Vec<u8> {
        // Above what the kernel's four buffers can grow to.
        const UNBOUNDED: usize = 200 << 20;
        let (lines, mut sent, mut refusals) = (random_lines(7, 1 << 20), Vec::new(), 0);
        self.set_nonblocking(true).unwrap();
        while refusals < 15 {
            let next = &lines[sent.len() % lines.len()..];
            match { self }.write(next) {
                Ok(count) => {
                    sent.extend_from_slice(&next[..count]);
                    refusals = 0;
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::WouldBlock);
                    thread::sleep(MOMENT / 15);
                    refusals += 1;
                }
            }
            assert!(sent.len() < UNBOUNDED, "the server never stops reading");
        }
        self.set_nonblocking(false).unwrap();
        sent
    }

    fn reset(self) {
        self.reset_on_close();
    }

    fn reset_on_close(&self) {
        let at_once = nix::libc::linger { l_onoff: 1, l_linger: 0 };
        // On macOS this fails if the server has reset it first.
        let _ = setsockopt(self, sockopt::Linger, &at_once);
    }
}

/// `length` bytes of every value, with a line's end about every 256 and at the very end.
pub fn random_lines(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes[length - 1] = b'\n';
    bytes
}

/// Like `assert_eq`, but says where megabytes differ instead of printing them.
#[track_caller]
pub fn assert_same(got: &[u8], expected: &[u8]) {
    if got != expected {
        let at = got.iter().zip(expected).take_while(|(got, expected)| got == expected).count();
        let from_there =
            |bytes: &[u8]| bytes[at..bytes.len().min(at + 40)].escape_ascii().to_string();
        panic!(
            "got {} bytes and expected {}; from byte {at}, got \"{}\" and expected \"{}\"",
            got.len(),
            expected.len(),
            from_there(got),
            from_there(expected)
        );
    }
}
