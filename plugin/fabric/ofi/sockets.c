/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Closing a listening port on sockets. The provider forgets a connection that it has accepted but
 * not yet heard from, and leaks its descriptor. And a forked child's copies would keep the others
 * open, hiding the close from the peers. Both kinds are bound to the port's own address.
 */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/fabric/ofi/backend.h"

struct own_socket {
    struct own_socket *next;
    int fd;
    struct stat identity;
};

static bool is_bound_to(int fd, const struct ir_address *address)
{
    struct sockaddr_storage bound = {0};
    socklen_t length = sizeof(bound);
    int type = 0;
    socklen_t type_length = sizeof(type);

    return !getsockname(fd, (struct sockaddr *)&bound, &length) && length == address->length &&
           !memcmp(&bound, address->bytes, length) &&
           !getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_length) && type == SOCK_STREAM;
}

static struct own_socket *shut_down_sockets(const struct ir_address *address)
{
    struct own_socket *found = NULL;
    DIR *descriptors = opendir("/proc/self/fd");

    if (!descriptors)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct stat identity;
        if (entry->d_name[0] == '.' || !is_bound_to(fd, address) || fstat(fd, &identity))
            continue;
        shutdown(fd, SHUT_RDWR);
        struct own_socket *socket = malloc(sizeof(*socket));
        if (socket) {
            *socket = (struct own_socket){.next = found, .fd = fd, .identity = identity};
            found = socket;
        }
    }
    closedir(descriptors);
    return found;
}

/* If the provider did close it, another thread may have the number by now. */
static void close_if_left(const struct own_socket *socket)
{
    struct stat now;

    if (!fstat(socket->fd, &now) && now.st_dev == socket->identity.st_dev &&
        now.st_ino == socket->identity.st_ino)
        close(socket->fd);
}

void ir_ofi_free_socket_port(struct ofi_port *port)
{
    struct own_socket *sockets = shut_down_sockets(&port->base.address);

    ir_ofi_free_port(port);
    for (struct own_socket *next; sockets; sockets = next) {
        next = sockets->next;
        close_if_left(sockets);
        free(sockets);
    }
}
