// A file descriptor that closes itself.
#pragma once

#include <unistd.h>

namespace muster::store {

class Descriptor {
 public:
  /// Takes what `open` and its like return, failure included.
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

}  // namespace muster::store
