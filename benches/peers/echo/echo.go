//go:debug multipathtcp=0

// An echo server in Go, with a goroutine for each client. With the argument "splice" it leaves the
// copying to io.Copy, which between two sockets on Linux is splice.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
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

func main() {
	// Keep-alive probes would cost four more calls for each client. Nagle is off by default.
	config := net.ListenConfig{KeepAlive: -1}
	listener, err := config.Listen(context.Background(), "tcp4", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Fprintln(os.Stderr, "go: listening on port", listener.Addr().(*net.TCPAddr).Port)
	for {
		if client, err := listener.Accept(); err == nil {
			go echo(client, len(os.Args) > 1 && os.Args[1] == "splice")
		}
	}
}
