#include "parcel.h"

#include <string.h>
#include <sys/socket.h>

struct wrapping {
  struct msghdr message;
  struct iovec vector;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(PARCEL_FDS * sizeof(int))];
};

static struct msghdr *wrap(struct wrapping *wrapping, const struct parcel *parcel) {
  *wrapping = (struct wrapping){.vector = {.iov_base = parcel->bytes, .iov_len = parcel->size}};
  wrapping->message.msg_iov = &wrapping->vector;
  wrapping->message.msg_iovlen = 1;
  wrapping->message.msg_control = wrapping->control;
  wrapping->message.msg_controllen = CMSG_SPACE(parcel->fd_count * sizeof(int));
  return &wrapping->message;
}

bool parcel_send(int socket, const struct parcel *parcel) {
  struct wrapping wrapping;
  struct msghdr *message = wrap(&wrapping, parcel);
  struct cmsghdr *rights = (struct cmsghdr *)(void *)wrapping.control;
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(parcel->fd_count * sizeof(int));
  memcpy(CMSG_DATA(rights), parcel->fds, parcel->fd_count * sizeof(int));
  return sendmsg(socket, message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)parcel->size;
}

bool parcel_receive(int socket, struct parcel *parcel) {
  struct wrapping wrapping;
  parcel->fd_count = PARCEL_FDS;
  struct msghdr *message = wrap(&wrapping, parcel);
  ssize_t size = recvmsg(socket, message, MSG_CMSG_CLOEXEC);
  struct cmsghdr *rights = size > 0 ? CMSG_FIRSTHDR(message) : NULL;
  if (!rights || rights->cmsg_type != SCM_RIGHTS) return false;
  parcel->size = (size_t)size;
  parcel->fd_count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
  memcpy(parcel->fds, CMSG_DATA(rights), parcel->fd_count * sizeof(int));
  return !(message->msg_flags & (MSG_TRUNC | MSG_CTRUNC));
}
