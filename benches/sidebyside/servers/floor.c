/* A canned server: floor PORT ORIGIN_PORT ORIGIN_FILES
 *
 * It answers /siteN/CACHING/SIZE/... with the origin's one file of that size, from memory if it is
 * small and by sendfile if not. A path that says "uncacheable" or "/new" is relayed to the origin
 * instead, on a connection for each client. It parses, checks and stores nothing, so its cost is
 * what the sockets alone take. It trusts its client to send one whole request at a time.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LARGEST_COPY = 32 << 10, PIECE = 256 << 10, MOST_BODIES = 64, MOST_SOCKETS = 1 << 15 };

struct body {
    long size;
    int file;
    /* The head, and then a small body. */
    char *text;
    size_t length;
};

struct peer {
    /* The other side of a relay, or 0. */
    int other;
    int is_origin;
    /* What this socket has yet to take: bytes, and then the rest of a file. */
    char *unsent;
    size_t unsent_length;
    const struct body *body;
    off_t offset;
};

static struct body bodies[MOST_BODIES];
static struct peer peers[MOST_SOCKETS];
static char piece[PIECE + 1];
static int poller, origin_port, files;

static void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        exit(1);
    }
}

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static int stream_socket(void) {
    int on = 1, fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    return fd;
}

static void watch(int fd) {
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.fd = fd}};
    require(fd < MOST_SOCKETS && !epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static void hang_up(int fd) {
    for (int both[] = {fd, peers[fd].other}, i = 0; i < 2 && both[i]; i++) {
        free(peers[both[i]].unsent);
        peers[both[i]] = (struct peer){0};
        close(both[i]);
    }
}

static const struct body *body_of(long size) {
    struct body *body = bodies;
    while (body->text && body->size != size) {
        require(++body < bodies + MOST_BODIES, "too many sizes");
    }
    if (!body->text) {
        char name[32];
        snprintf(name, sizeof name, "%ld", size);
        *body = (struct body){size, openat(files, name, O_RDONLY), malloc(LARGEST_COPY + 64), 0};
        require(body->file >= 0, name);
        body->length = sprintf(body->text, "HTTP/1.1 200 OK\r\nContent-Length: %ld\r\n\r\n", size);
        if (size <= LARGEST_COPY) {
            body->length += read(body->file, body->text + body->length, size);
        }
    }
    return body;
}

/* Gives whether the socket took it all. The rest is kept. */
static int send_or_keep(int fd, const char *bytes, size_t length, int flags) {
    ssize_t sent = send(fd, bytes, length, flags);
    size_t left = length - (sent < 0 ? 0 : sent);
    char *kept = left ? memcpy(malloc(left), bytes + length - left, left) : NULL;
    free(peers[fd].unsent);
    peers[fd].unsent = kept;
    peers[fd].unsent_length = left;
    return !left;
}

/* Gives whether nothing is left to send. */
static int catch_up(int fd) {
    struct peer *peer = &peers[fd];
    if (peer->unsent && !send_or_keep(fd, peer->unsent, peer->unsent_length, 0)) {
        return 0;
    }
    if (peer->body) {
        sendfile(fd, peer->body->file, &peer->offset, peer->body->size - peer->offset);
        peer->body = peer->offset < peer->body->size ? peer->body : NULL;
    }
    return !peer->body;
}

static void relay_answer(int origin) {
    int client = peers[origin].other;
    ssize_t length = PIECE;
    while (length == PIECE && !peers[client].unsent) {
        if ((length = recv(origin, piece, PIECE, 0)) > 0) {
            send_or_keep(client, piece, length, 0);
        }
    }
}

static void answer(int fd) {
    ssize_t length = recv(fd, piece, PIECE, 0);
    if (length <= 0) {
        return;
    }
    piece[length] = 0;
    char *size = strchr(piece, '/');
    for (int segment = 0; size && segment < 2; segment++) {
        size = strchr(size + 1, '/');
    }
    if (size && !strstr(piece, "uncacheable") && !strstr(piece, "/new")) {
        const struct body *body = body_of(atol(size + 1));
        int is_large = body->size > LARGEST_COPY;
        send_or_keep(fd, body->text, body->length, is_large ? MSG_MORE : 0);
        peers[fd].body = is_large ? body : NULL;
        peers[fd].offset = 0;
        catch_up(fd);
        return;
    }
    if (!peers[fd].other) {
        int origin = stream_socket();
        struct sockaddr_in address = loopback(origin_port);
        require(!connect(origin, (struct sockaddr *)&address, sizeof address), "connect");
        fcntl(origin, F_SETFL, O_NONBLOCK);
        watch(origin);
        peers[origin] = (struct peer){.other = fd, .is_origin = 1};
        peers[fd].other = origin;
    }
    send_or_keep(peers[fd].other, piece, length, 0);
}

static void serve(int fd, unsigned events) {
    struct peer *peer = &peers[fd];
    if (events & (EPOLLRDHUP | EPOLLERR)) {
        if (peer->is_origin) {
            relay_answer(fd);
        }
        hang_up(fd);
    } else if (peer->is_origin) {
        if (events & EPOLLIN) {
            relay_answer(fd);
        }
    } else if (peer->unsent || peer->body) {
        if (catch_up(fd) && peer->other) {
            relay_answer(peer->other);
        }
    } else if (events & EPOLLIN) {
        answer(fd);
    }
}

int main(int count, char **arguments) {
    require(count == 4, "usage: floor PORT ORIGIN_PORT ORIGIN_FILES");
    signal(SIGPIPE, SIG_IGN);
    origin_port = atoi(arguments[2]);
    files = open(arguments[3], O_RDONLY);
    poller = epoll_create1(0);
    int on = 1, listener = stream_socket();
    struct sockaddr_in address = loopback(atoi(arguments[1]));
    setsockopt(listener, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
    require(!bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
    require(!listen(listener, 4096) && !fcntl(listener, F_SETFL, O_NONBLOCK), "listen");
    watch(listener);
    for (struct epoll_event events[256];;) {
        int ready = epoll_wait(poller, events, 256, -1);
        for (struct epoll_event *event = events; event < events + ready; event++) {
            if (event->data.fd != listener) {
                serve(event->data.fd, event->events);
                continue;
            }
            for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
                watch(fd);
            }
        }
    }
}
