/* An echo server on libuv. All clients read into one buffer, and a reply is tried at once. Only
 * what the socket refuses is copied, and that client is not read until it has gone. */
#include <signal.h>
#include <uv.h>

#include "listen.h"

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

/* libuv's type for a Unix socket is the pipe. */
static uv_stream_t *new_stream(uv_handle_type type)
{
    void *stream = malloc(uv_handle_size(type));
    check(type == UV_TCP ? uv_tcp_init(uv_default_loop(), stream) : uv_pipe_init(uv_default_loop(), stream, 0), "init");
    return stream;
}

static void on_connection(uv_stream_t *listener, int status)
{
    uv_stream_t *client = new_stream(listener->type);
    if (status < 0 || uv_accept(listener, client) < 0 || uv_read_start(client, lend_buffer, on_read) < 0)
        finish(client);
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    const char *path = unix_path(argc, argv);
    void *listener = new_stream(path ? UV_NAMED_PIPE : UV_TCP);
    int socket = listen_at(path);
    check(path ? uv_pipe_open(listener, socket) : uv_tcp_open(listener, socket), "open");
    check(uv_listen(listener, 4096, on_connection), "uv_listen");
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
