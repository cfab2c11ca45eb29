// File descriptors that a forked child does not keep.
#pragma once

#include <cstdint>
#include <functional>

namespace muster::client {

/// Owns a descriptor, or none. A child closes its copy as it is forked: a socket left open there would keep the session
/// alive after its process has died.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  /// Takes what `create` returns, with no fork in between. If that is negative it gives false, and keeps errno.
  bool open(const std::function<int()>& create);
  void close();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Differs between a process and each child that it forks after opening a Descriptor. Unlike getpid, it is free.
std::uint64_t fork_depth();

}  // namespace muster::client
