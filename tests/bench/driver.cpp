#include "tests/bench/driver.h"

#include <sys/epoll.h>

#include <array>
#include <stdexcept>

namespace muster::bench {
namespace {

/// A condition that another thread makes true is noticed this late at most.
constexpr std::chrono::nanoseconds kPollTime = std::chrono::milliseconds(2);

}  // namespace

void check(bool holds, std::string_view otherwise) {
  if (!holds) throw std::runtime_error(std::string(otherwise));
}

Descriptor Driver::new_epoll() {
  Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  test::require(static_cast<bool>(epoll), "make an epoll descriptor");
  return epoll;
}

Client& Driver::connect(ClientOptions options) {
  return *clients_.emplace_back(open(addresses_[clients_.size() % addresses_.size()], options));
}

void Driver::until(const std::function<bool()>& condition, Seconds patience) {
  const auto deadline = Clock::now() + patience;
  while (!condition() && !stopped_) {
    poll(kPollTime);
    if (Clock::now() > deadline) fail("no answer came in time");
  }
  throw_if_stopped();
}

void Driver::throw_if_stopped() {
  if (!stopped_) return;
  close();
  const std::lock_guard lock(mutex_);
  throw std::runtime_error(failure_);
}

void Driver::idle_until(Clock::time_point end) {
  for (auto now = Clock::now(); now < end && !stopped_; now = Clock::now()) poll(std::min(end - now, kPollTime));
  throw_if_stopped();
}

std::string Driver::call(Client& client, Op op, const std::string& key, std::string_view value) {
  std::string found;
  std::atomic<bool> answered = false;
  const Done done = [&](std::string_view answer) {
    found = answer;
    answered = true;
  };
  client.send(op, key, value, done);
  until([&] { return answered.load(); });
  return found;
}

void Driver::watch(Client& client, const std::string& key, const Done& on_value) {
  std::atomic<bool> watching = false;
  const Done ready = [&](std::string_view) { watching = true; };
  client.watch(key, on_value, ready);
  until([&] { return watching.load(); });
}

void Driver::fail(std::string_view why) {
  const std::lock_guard lock(mutex_);
  if (!stopped_.exchange(true)) failure_ = why;
}

void Driver::on_readable(int fd, std::function<void()> action) {
  epoll_event event{.events = EPOLLIN, .data = {.ptr = &readers_.emplace_back(std::move(action))}};
  test::require(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0, "watch a descriptor");
}

void Driver::poll(std::chrono::nanoseconds longest) {
  if (!deferred_.empty()) {
    for (const auto& action : std::exchange(deferred_, {})) action();
    return;
  }
  const timespec timeout{.tv_nsec = longest.count()};
  std::array<epoll_event, 256> events;
  const int count = epoll_pwait2(epoll_.get(), events.data(), events.size(), &timeout, nullptr);
  for (int index = 0; index < count; ++index) (*static_cast<std::function<void()>*>(events[index].data.ptr))();
}

void Driver::close() {
  stopped_ = true;
  clients_.clear();
}

}  // namespace muster::bench
