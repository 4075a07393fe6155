//go:debug multipathtcp=0

// An echo server in Go, with a goroutine for each client. With the argument "splice" it leaves the
// copying to io.Copy, which between two sockets on Linux is splice. A last argument unix:PATH is
// where it listens, in place of a free port.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
)

var buffers = sync.Pool{New: func() any { return new([64 * 1024]byte) }}

func echo(client net.Conn, splice bool) {
	defer client.Close()
	if splice {
		io.Copy(client, client)
		return
	}
	buffer := buffers.Get().(*[64 * 1024]byte)
	defer buffers.Put(buffer)
	for {
		count, err := client.Read(buffer[:])
		if err != nil {
			return
		}
		if _, err := client.Write(buffer[:count]); err != nil {
			return
		}
	}
}

func setReno(_, _ string, socket syscall.RawConn) (err error) {
	socket.Control(func(fd uintptr) {
		err = syscall.SetsockoptString(int(fd), syscall.IPPROTO_TCP, syscall.TCP_CONGESTION, "reno")
	})
	return err
}

// The listener has the options that rawloop gives its own. Nagle is off by default.
func listen(argument string) (net.Listener, error) {
	if strings.HasPrefix(argument, "unix:") {
		defer fmt.Fprintln(os.Stderr, "listening on", argument)
		return net.Listen("unix", argument[len("unix:"):])
	}
	// Keep-alive probes would cost four more calls for each client.
	config := net.ListenConfig{KeepAlive: -1, Control: setReno}
	listener, err := config.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	if err == nil {
		fmt.Fprintln(os.Stderr, "listening on port", listener.Addr().(*net.TCPAddr).Port)
	}
	return listener, err
}

func main() {
	listener, err := listen(os.Args[len(os.Args)-1])
	if err != nil {
		panic(err)
	}
	for {
		if client, err := listener.Accept(); err == nil {
			go echo(client, len(os.Args) > 1 && os.Args[1] == "splice")
		}
	}
}
