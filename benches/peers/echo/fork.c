/* An echo server on glibc, with a process for each client. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "listen.h"

static void reap(int signal)
{
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
    errno = saved;
}

static void echo(int client)
{
    static char buffer[64 * 1024];
    ssize_t count;
    /* A blocking send is short only if the client has gone. */
    while ((count = recv(client, buffer, sizeof buffer, 0)) > 0 && send(client, buffer, count, MSG_NOSIGNAL) == count) {}
}

int main(int argc, char **argv)
{
    sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = reap, .sa_flags = SA_RESTART | SA_NOCLDSTOP }, NULL);
    int listener = listen_at(unix_path(argc, argv));
    for (;;) {
        int client = accept(listener, NULL, NULL);
        if (client < 0)
            continue;
        if (fork() == 0) {
            close(listener);
            echo(client);
            _exit(0);
        }
        close(client);
    }
}
