/* TCP connections on the container's loopback, carried over the host's stream. */
#ifndef GUEST_TUNNEL_H
#define GUEST_TUNNEL_H

/* With no host attached, a connection to a listener is closed at once, and not left to wait. */
void tunnels_refuse_unattended(void);

#endif
