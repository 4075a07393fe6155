//! Which requests are taken, and how the others are refused.

use super::*;

for_models!(all: a_refusal_can_be_read_although_input_is_unread);

#[test]
fn bad_requests_get_their_status_and_end_the_connection() {
    let post = |fields| request("POST", "/cgi-bin/any", fields);
    let cases = [
        ("hello\r\n".into(), 400),
        ("GET /\r\n".into(), 400),
        ("GET / HTTP/1.1\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\nHost: a/b\r\n\r\n".into(), 400),
        ("GET / HTTP/2.0\r\n\r\n".into(), 505),
        ("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\nHost: a:b:c\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\nHost: [a]\r\n\r\n".into(), 400),
        ("GET / HTTP/1.1\r\nHost: a:8o\r\n\r\n".into(), 400),
        ("GET / HTTP/1.2\r\n\r\n".into(), 400),
        (post("Transfer-Encoding: chunked, gzip\r\n"), 400),
        (post("Transfer-Encoding: gzip\r\n"), 400),
        (request("BREW", "/", ""), 501),
        (request("get", "/", ""), 501),
        (request("GET", &"/".repeat(16 * 1024), ""), 414),
        (format!("GET {}", "/".repeat(17 * 1024)), 414),
        (request("GET", "/", &format!("Cookie: {}\r\n", "c".repeat(64 * 1024))), 431),
        (request("GET", "/", &"A: b\r\n".repeat(128)), 431),
        (post("Host: another\r\n"), 400),
        (post("Name : value\r\n"), 400),
        (post("Name: folded\r\n value\r\n"), 400),
        (post("Content-Length: 1\r\nContent-Length: 2\r\n"), 400),
        (post("Content-Length: 1, 2\r\n"), 400),
        (post("Content-Length: +1\r\n"), 400),
        (post("Content-Length:\r\n"), 400),
        (post("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"), 400),
        (post("Transfer-Encoding: chunked, chunked\r\n"), 400),
        (post("Transfer-Encoding: gzip, chunked\r\n"), 501),
        (post("Content-Length: 33554433\r\nExpect: 100-continue\r\n"), 413),
        (post("Content-Length: 99999999999999999999999\r\n"), 413),
        (post("Expect: miracles\r\n"), 417),
    ];
    let site = Site::new("poll", "--quiet");
    for (request, status) in cases {
        let client = site.server.connect();
        client.send(&request);
        assert_eq!(Response::read(&client).status, status, "{request:.200}");
        assert_eq!(client.read_rest(), b"");
    }
}

#[test]
fn unusual_requests_are_taken() {
    let cases = [
        "\r\nGET /hello.txt HTTP/1.0\n\n".into(),
        "GET http://localhost/hello.txt HTTP/1.1\nhOsT:[::1]:80 \n\n".into(),
        request("GET", &format!("/hello.txt?{}", "q".repeat(16_000)), ""),
        request("GET", "/hello.txt", &format!("Cookie: {}\r\n", "c".repeat(500)).repeat(127)),
        request("GET", "/hello.txt", "Content-Length: 0, 0\r\n"),
        "\r\nGET /hello.txt HTTP/1.2\r\nHost: a:\r\n\r\n".into(),
    ];
    let site = Site::new("poll", "--quiet");
    for request in cases {
        assert_eq!(ask(&site.server, &request).text(), "hello\n", "{request:.200}");
    }
}

#[test]
fn a_body_is_never_taken_for_a_request() {
    let site = Site::new("poll", "");
    let inner = request("GET", "/nothing", "");
    let outer = request("GET", "/hello.txt", &format!("Content-Length: {}\r\n", inner.len()));
    let client = site.server.connect();
    client.send(outer + &inner);
    assert_eq!(Response::read(&client).text(), "hello\n");
    assert_eq!(client.read_rest(), b"");
}

fn a_refusal_can_be_read_although_input_is_unread(model: &str) {
    let site = Site::with_scripts(model, "--quiet", &[("any", "")]);
    let cases = [
        ("/hello.txt", "Content-Length: 4000000\r\n", 405),
        ("/hello.txt", "Content-Length: 400000000\r\n", 413),
        ("/cgi-bin/any", "Transfer-Encoding: chunked\r\n", 400),
    ];
    for (target, fields, status) in cases {
        let client = site.server.connect();
        client.send(request("POST", target, fields) + &"x".repeat(4_000_000));
        let response = Response::read(&client);
        assert_eq!(response.status, status);
        assert_eq!(response.field("Allow"), (status == 405).then_some("GET, HEAD, OPTIONS"));
        assert_eq!(client.read_rest(), b"");
    }
}
