//! What clients make the server hold is given back, and having none to give costs only them.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};
use std::os::fd::AsRawFd;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrIn, setsockopt, sockopt};

use crate::support::*;

for_models!(event:
    memory_that_stuck_clients_held_goes_back,
    a_failed_allocation_costs_one_client,
    a_reset_that_comes_with_data_frees_the_socket,
);
for_models!(@each running_out_of_memory_for_threads_costs_one_client: threads);

/// Clients that send much and never read. Small segments keep the kernel's buffers small, so that
/// the server is left holding most of each read.
fn stuck_clients(server: &Server, count: usize) -> Vec<TcpStream> {
    let connect = |_| {
        let (family, kind) = (AddressFamily::Inet, SockType::Stream);
        let socket = socket::socket(family, kind, SockFlag::empty(), None).unwrap();
        nix::fcntl::fcntl(&socket, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC)).unwrap();
        setsockopt(&socket, sockopt::RcvBuf, &4096).unwrap();
        setsockopt(&socket, sockopt::SndBuf, &100_000).unwrap();
        #[cfg(target_os = "linux")]
        setsockopt(&socket, sockopt::TcpMaxSeg, &1460).unwrap();
        let address = SockaddrIn::from(SocketAddrV4::new(Ipv4Addr::LOCALHOST, server.port));
        socket::connect(socket.as_raw_fd(), &address).unwrap();
        let client = TcpStream::from(socket);
        client.set_nonblocking(true).unwrap();
        client.reset_on_close();
        client
    };
    let clients: Vec<_> = (0..count).map(connect).collect();
    let block = vec![b'x'; 400_000];
    for _ in 0..3 {
        // Each read is then a large one, as on a busy server.
        server.while_suspended(|| clients.iter().for_each(|mut client| _ = client.write(&block)));
        assert_settles(server.pid());
    }
    clients
}

fn anonymous_bytes(server: &Server) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    number_after("RssAnon:", &status) * 1024
}

fn memory_that_stuck_clients_held_goes_back(model: &str) {
    let Some(_turn) = many_descriptors().filter(|_| has_proc()) else { return };
    let server = Server::echo(model, "--quiet");
    let stuck = stuck_clients(&server, 600);
    // These outlive the others, and must not keep their memory from going.
    let _polite = server.crowd(100);
    let held = anonymous_bytes(&server);
    assert!(held > 16 << 20, "only {held} bytes were held");
    drop(stuck);
    eventually("the memory goes back", || anonymous_bytes(&server) < 12 << 20);
}

fn a_failed_allocation_costs_one_client(model: &str) {
    let Some(_turn) = many_descriptors().filter(|_| has_proc()) else { return };
    let arguments = format!("servers 0 --model {model} --quiet");
    let mut server = Server::start(rawloop_after("ulimit -v 12000", &arguments));
    let polite = server.crowd(1);
    let stuck = stuck_clients(&server, 300);
    server.wait_for("out of memory");
    polite[0].echoes("still served\n");
    drop(stuck);
    assert_settles(server.pid());
    server.crowd(1);
    server.stop();
}

fn running_out_of_memory_for_threads_costs_one_client(model: &str) {
    if has_proc() {
        let arguments = format!("servers 0 --model {model} --quiet");
        let mut server = Server::start(rawloop_after("ulimit -v 12000", &arguments));
        let polite = server.crowd(1);
        let _stuck = stuck_clients(&server, 60);
        server.wait_for("out of memory");
        polite[0].echoes("still served\n");
        server.stop();
    }
}

fn a_reset_that_comes_with_data_frees_the_socket(model: &str) {
    if !has_proc() {
        return;
    }
    let root = Scratch::new();
    let mut command = rawloop(&format!("http 0 --quiet --idle-timeout 0 --model {model}"));
    command.arg(&root.0);
    let server = Server::start(command);
    assert_settles(server.pid());
    let before = socket_count(server.pid());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        // A refused client's input is discarded, so no reply goes out to discover the reset.
        let clients: Vec<_> = (0..8).map(|_| server.connect()).collect();
        for client in &clients {
            client.send("BAD\r\n\r\n");
            client.read_rest();
            (0..8).for_each(|_| client.send([b'y'; 60_000]));
        }
        server.while_suspended(|| {
            for mut client in clients {
                client.set_nonblocking(true).unwrap();
                let _ = client.write(&vec![b'y'; random.usize(100_000..400_000)]);
                client.reset();
            }
        });
    }
    eventually("every dead socket is closed", || socket_count(server.pid()) <= before);
}
