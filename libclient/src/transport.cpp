#include "libclient/src/transport.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#include <cerrno>
#include <ctime>
#include <system_error>

namespace muster::client {

Transport::Transport() {
  epoll_event event{.events = EPOLLIN};
  if (!epoll_.open([] { return epoll_create1(EPOLL_CLOEXEC); }) ||
      !timer_.open([] { return timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK); }) ||
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, timer_.get(), &event) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make the three descriptors that a client needs");
  }
}

int Transport::connect(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  epoll_event event{.events = EPOLLIN};
  if (!socket_.open([] { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }) ||
      ::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket_.get(), &event) != 0) {
    const int error = errno;
    socket_.close();
    return error;
  }
  events_ = EPOLLIN;
  return 0;
}

void Transport::close() {
  // While a duplicate is open, closing alone would leave the socket in the set.
  if (socket_) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  socket_.close();
  full_ = false;
}

std::optional<std::string_view> Transport::read() {
  const ssize_t size = recv(socket_.get(), buffer_.get(), kReadBytes, 0);
  if (size > 0) return std::string_view(buffer_.get(), static_cast<std::size_t>(size));
  if (size == 0 || errno == ECONNRESET) return std::nullopt;
  return std::string_view();
}

std::size_t Transport::write(std::string_view bytes) {
  const ssize_t size = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  // A broken connection is left for read to find, after the agent's last words.
  full_ = size < 0 ? errno == EAGAIN : static_cast<std::size_t>(size) < bytes.size();
  return size < 0 ? 0 : static_cast<std::size_t>(size);
}

void Transport::listen(bool for_input) {
  epoll_event event{.events = (for_input ? EPOLLIN : 0U) | (full_ ? EPOLLOUT : 0U)};
  // A hang-up is reported whatever is asked for. Once is enough while nobody here would read it.
  if (event.events == 0) event.events = EPOLLONESHOT;
  if (!socket_ || event.events == events_) return;
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket_.get(), &event) == 0) events_ = event.events;
}

void Transport::set_alarm(Time at) {
  itimerspec setting{};
  if (at != kNever) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(at.time_since_epoch());
    setting.it_value = {seconds.count(), (at.time_since_epoch() - seconds).count()};
  }
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  alarm_ = at;
}

void Transport::wait() const {
  epoll_event event{};
  epoll_wait(epoll_.get(), &event, 1, -1);
}

void Transport::wait_on(int socket, bool for_room, milliseconds longest) {
  pollfd interest{.fd = socket, .events = static_cast<short>(for_room ? POLLIN | POLLOUT : POLLIN)};
  poll(&interest, 1, static_cast<int>(longest.count()));
}

}  // namespace muster::client
