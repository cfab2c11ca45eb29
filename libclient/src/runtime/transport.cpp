#include "libclient/src/runtime/transport.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#include <cerrno>
#include <ctime>
#include <mutex>
#include <set>
#include <system_error>

namespace muster::client {

/// Every Transport in the process. A fork takes the mutex, so it never sees a descriptor half opened or half closed.
struct Transport::All {
  std::mutex mutex;
  std::set<Transport*> transports;
};

/// It is never destroyed, since the library's threads may outlive main.
Transport::All& Transport::all() {
  static All* const instance = [] {
    const auto in_child = [] {
      for (Transport* transport : all().transports) transport->close_descriptors();
      all().mutex.unlock();
    };
    if (pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); }, in_child) != 0) throw std::bad_alloc();
    return new All;
  }();
  return *instance;
}

Transport::Transport(bool with_signal) {
  const std::lock_guard no_fork(all().mutex);
  epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  timer_ = Descriptor(timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK));
  if (with_signal) signal_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  epoll_event event{.events = EPOLLIN};
  if (!epoll_ || !timer_ || (with_signal && !signal_) ||
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, timer_.get(), &event) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make the descriptors that a client needs");
  }
  all().transports.insert(this);
}

Transport::~Transport() {
  const std::lock_guard no_fork(all().mutex);
  all().transports.erase(this);
  close_descriptors();
}

int Transport::connect(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  epoll_event event{.events = EPOLLIN};
  const std::lock_guard no_fork(all().mutex);
  socket_ = Descriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket_ || ::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket_.get(), &event) != 0) {
    const int error = errno;
    socket_ = {};
    return error;
  }
  events_ = EPOLLIN;
  return 0;
}

void Transport::close() {
  // While a duplicate is open, closing alone would leave the socket in the set.
  if (socket_) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  const std::lock_guard no_fork(all().mutex);
  socket_ = {};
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
  // A broken connection is left for read to find, so that the agent's last messages are still received.
  full_ = size < 0 ? errno == EAGAIN : static_cast<std::size_t>(size) < bytes.size();
  return size < 0 ? 0 : static_cast<std::size_t>(size);
}

void Transport::listen(bool for_input) {
  epoll_event event{.events = (for_input ? EPOLLIN : 0U) | (full_ ? EPOLLOUT : 0U)};
  // epoll reports a hang-up even if no event is asked for. While nothing is read, it must not report it over and over.
  if (event.events == 0) event.events = EPOLLONESHOT;
  if (!socket_ || event.events == events_) return;
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket_.get(), &event) == 0) events_ = event.events;
}

void Transport::set_alarm(Time at) {
  itimerspec setting{};
  if (at != kNever) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(at.time_since_epoch());
    setting.it_value = {seconds.count(), std::chrono::nanoseconds(at.time_since_epoch() - seconds).count()};
  }
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  alarm_ = at;
}

void Transport::set_signal(bool raised) {
  if (raised == signal_raised_) return;
  signal_raised_ = raised;
  eventfd_t count = 1;
  if (raised) {
    eventfd_write(signal_.get(), count);
  } else {
    eventfd_read(signal_.get(), &count);
  }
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
