/* An echo server on libuv. All clients read into one buffer, and a reply is tried at once. Only
 * what the socket refuses is copied, and that client is not read until it has gone. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

static void on_read(uv_stream_t *client, ssize_t count, const uv_buf_t *buffer);

static void lend_buffer(uv_handle_t *client, size_t suggested, uv_buf_t *buffer)
{
    static char shared[64 * 1024];
    *buffer = uv_buf_init(shared, sizeof shared);
}

static void finish(uv_stream_t *client) { uv_close((uv_handle_t *)client, (uv_close_cb)free); }

static void on_written(uv_write_t *request, int status)
{
    if (status < 0 || uv_read_start(request->handle, lend_buffer, on_read) < 0)
        finish(request->handle);
    free(request);
}

static void on_read(uv_stream_t *client, ssize_t count, const uv_buf_t *buffer)
{
    if (count < 0)
        finish(client);
    if (count <= 0)
        return;
    uv_buf_t reply = uv_buf_init(buffer->base, count);
    int sent = uv_try_write(client, &reply, 1);
    if (sent == count)
        return;
    sent = sent < 0 ? 0 : sent; /* a real error comes again, from uv_write */
    uv_write_t *request = malloc(sizeof *request + count - sent);
    reply = uv_buf_init(memcpy(request + 1, buffer->base + sent, count - sent), count - sent);
    uv_read_stop(client);
    if (uv_write(request, client, &reply, 1, on_written) < 0) {
        free(request);
        finish(client);
    }
}

static void on_connection(uv_stream_t *listener, int status)
{
    uv_stream_t *client = malloc(sizeof(uv_tcp_t));
    uv_tcp_init(listener->loop, (uv_tcp_t *)client);
    if (status < 0 || uv_accept(listener, client) < 0 || uv_read_start(client, lend_buffer, on_read) < 0)
        finish(client);
}

int main(void)
{
    uv_tcp_t listener;
    struct sockaddr_in address;
    int length = sizeof address;
    signal(SIGPIPE, SIG_IGN);
    uv_ip4_addr("127.0.0.1", 0, &address);
    if (uv_tcp_init(uv_default_loop(), &listener) || uv_tcp_bind(&listener, (struct sockaddr *)&address, 0) ||
        uv_tcp_nodelay(&listener, 1) || uv_listen((uv_stream_t *)&listener, 4096, on_connection) ||
        uv_tcp_getsockname(&listener, (struct sockaddr *)&address, &length))
        return 1;
    fprintf(stderr, "libuv: listening on port %d\n", ntohs(address.sin_port));
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
