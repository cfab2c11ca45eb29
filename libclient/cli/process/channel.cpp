#include "libclient/cli/process/channel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "libclient/cli/failure.h"

namespace muster::cli {
namespace {

/// A message as sendmsg and recvmsg take it, with room for one descriptor.
struct Packet {
  explicit Packet(Message& message) : payload{&message, sizeof message} {}

  iovec payload;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &payload, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

std::pair<Channel, Channel> Channel::make_pair() {
  std::array<int, 2> ends{};
  must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
  return {Channel(ends[0]), Channel(ends[1])};
}

void Channel::send(Message message) const {
  Packet packet(message);
  if (message.socket >= 0) {
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &message.socket, sizeof(int));
  } else {
    packet.header.msg_controllen = 0;
  }
  sendmsg(fd(), &packet.header, MSG_NOSIGNAL);
}

std::optional<Message> Channel::receive() const {
  Message message;
  Packet packet(message);
  ssize_t size = recvmsg(fd(), &packet.header, MSG_CMSG_CLOEXEC);
  // If the peer exited with messages unread, one ECONNRESET comes before the messages that it had sent.
  if (size < 0 && errno == ECONNRESET) size = recvmsg(fd(), &packet.header, MSG_CMSG_CLOEXEC);
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  if (size != sizeof message) return Message{Message::Kind::kPeerGone};
  message.socket = -1;
  if (cmsghdr* rights = CMSG_FIRSTHDR(&packet.header)) std::memcpy(&message.socket, CMSG_DATA(rights), sizeof(int));
  return message;
}

}  // namespace muster::cli
