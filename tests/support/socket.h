// File descriptors, and sockets on this machine.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace muster::test {

/// Throws with `what` and errno unless `done`.
void require(bool done, const std::string& what);

/// Owns a file descriptor, or none.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// Each gives no descriptor on failure.
Fd connect_unix(const std::string& path);
Fd connect_loopback(int port);
Fd listen_loopback(int port);

/// A loopback port that is free. It is below the ephemeral range, so no client takes it while its server restarts.
int free_port();

/// Whether all was sent. It blocks if the socket does.
bool send_all(const Fd& socket, std::string_view bytes);

}  // namespace muster::test
