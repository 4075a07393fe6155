/* The listener of the two peers in C. It has the options that rawloop gives its own. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

static void check(int result, const char *call)
{
    if (result < 0) {
        perror(call);
        exit(1);
    }
}

/* On the Unix socket at `path`, or with none on a free port. */
static int listen_at(const char *path)
{
    int listener = socket(path ? AF_UNIX : AF_INET, SOCK_STREAM, 0);
    if (path) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        strncpy(address.sun_path, path, sizeof address.sun_path - 1);
        check(bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
        check(listen(listener, 4096), "listen");
        fprintf(stderr, "listening on unix:%s\n", path);
        return listener;
    }
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t length = sizeof address;
    check(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)), "TCP_NODELAY");
    check(setsockopt(listener, IPPROTO_TCP, TCP_CONGESTION, "reno", 4), "TCP_CONGESTION");
    check(bind(listener, (struct sockaddr *)&address, length), "bind");
    check(listen(listener, 4096), "listen");
    check(getsockname(listener, (struct sockaddr *)&address, &length), "getsockname");
    fprintf(stderr, "listening on port %d\n", ntohs(address.sin_port));
    return listener;
}

/* The PATH of a last argument unix:PATH, or NULL. */
static const char *unix_path(int argc, char **argv)
{
    return strncmp(argv[argc - 1], "unix:", 5) == 0 ? argv[argc - 1] + 5 : NULL;
}
