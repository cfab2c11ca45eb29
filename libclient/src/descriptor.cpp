#include "libclient/src/descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

namespace muster::client {
namespace {

std::atomic<std::uint64_t> forks_above{0};

struct OpenDescriptors {
  std::mutex mutex;
  std::vector<int> fds;
};

OpenDescriptors& open_descriptors();

void close_in_child() {
  OpenDescriptors& all = open_descriptors();
  for (const int fd : all.fds) ::close(fd);
  all.fds.clear();
  ++forks_above;
  all.mutex.unlock();
}

/// Never destroyed, since the library's threads may outlive main.
OpenDescriptors& open_descriptors() {
  static OpenDescriptors* const all = [] {
    const int error = pthread_atfork([] { open_descriptors().mutex.lock(); }, [] { open_descriptors().mutex.unlock(); },
                                     close_in_child);
    if (error != 0) throw std::bad_alloc();
    return new OpenDescriptors;
  }();
  return *all;
}

}  // namespace

bool Descriptor::open(const std::function<int()>& create) {
  close();
  OpenDescriptors& all = open_descriptors();
  const std::lock_guard guard(all.mutex);
  int& slot = all.fds.emplace_back();
  slot = fd_ = create();
  if (fd_ < 0) all.fds.pop_back();
  return fd_ >= 0;
}

void Descriptor::close() {
  if (fd_ < 0) return;
  OpenDescriptors& all = open_descriptors();
  const std::lock_guard guard(all.mutex);
  std::erase(all.fds, fd_);
  ::close(std::exchange(fd_, -1));
}

std::uint64_t fork_depth() { return forks_above.load(std::memory_order_relaxed); }

}  // namespace muster::client
