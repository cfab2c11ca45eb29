#include "agent/store/common/reactor.h"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <condition_variable>
#include <mutex>

#include "agent/store/common/store_error.h"

namespace muster::store {
namespace {

constexpr int kTimedOut = -1;
/// A wait looks this often at whether its request is still leaving.
constexpr std::chrono::milliseconds kProgressInterval{500};

}  // namespace

/// All that the loop and the worker share. It holds one job: a newer one replaces one that was given up on.
struct Reactor::Mailbox {
  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return job || done == nullptr; });
      if (done == nullptr) return;
      std::function<void()> running = std::exchange(job, {});
      busy = true;
      lock.unlock();
      running();
      running = {};
      lock.lock();
      busy = false;
      changed.notify_all();
      if (done != nullptr) uv_async_send(done);
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::function<void()> job;
  uv_async_t* done = nullptr;  ///< None once the reactor is gone.
  bool busy = false;
};

Reactor::Reactor(uv_loop_t& loop, std::function<void()> stepped, std::function<void()> idle_input)
    : loop_(loop),
      stepped_(std::move(stepped)),
      idle_input_(std::move(idle_input)),
      alarm_(loop, [this] { on_alarm(); }),
      job_done_(
          [this] {
            if (!waiter_) return stepped_();
            if (wanted_ == 0) resume(0);
          },
          [&](uv_async_t* uv) { return uv_async_init(&loop, uv, Handle<uv_async_t>::call); }),
      mailbox_(std::make_shared<Mailbox>()) {
  mailbox_->done = job_done_.get();
}

Reactor::~Reactor() {
  if (!worker_.joinable()) return;
  std::unique_lock lock(mailbox_->mutex);
  mailbox_->done = nullptr;
  mailbox_->changed.notify_all();
  // A name look-up or a connect cannot be interrupted, and must not hold up the agent's exit.
  const bool idle = mailbox_->changed.wait_for(lock, std::chrono::milliseconds(500), [&] { return !mailbox_->busy; });
  lock.unlock();
  idle ? worker_.join() : worker_.detach();
}

void Reactor::allow(std::chrono::milliseconds time) {
  allowed_ = time;
  deadline_ = std::chrono::steady_clock::now() + time;
}

// Not with a timer: that takes a millisecond, or else libuv runs one that keeps starting itself without ever polling.
void Reactor::step_soon() { uv_async_send(job_done_.get()); }

void Reactor::watch(int socket) {
  poll_.emplace(loop_, socket, [this](int events) { on_socket(events); });
  socket_ = socket;
}

void Reactor::unwatch() { poll_.reset(); }

void Reactor::submit(std::function<void()> job) {
  if (!worker_.joinable()) worker_ = std::thread([mailbox = mailbox_] { mailbox->serve(); });
  {
    const std::lock_guard lock(mailbox_->mutex);
    mailbox_->job = std::move(job);
  }
  mailbox_->changed.notify_all();
}

void Reactor::suspend(std::coroutine_handle<> waiter, int events) {
  waiter_ = waiter;
  wanted_ = events;
  // Each change costs system calls, so the socket stays polled for reading between calls.
  if (poll_) poll_->want(events);
  unsent_ = 0;
  set_alarm();
}

void Reactor::set_alarm() {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - std::chrono::steady_clock::now());
  alarm_.set(std::clamp(left, std::chrono::milliseconds(1), kProgressInterval));
}

/// The kernel takes megabytes of a request at once, and no event says that they are leaving.
bool Reactor::is_draining() {
  const int before = unsent_;
  return ioctl(socket_, SIOCOUTQ, &unsent_) == 0 && unsent_ < before;
}

int Reactor::outcome() const {
  if (ready_ != kTimedOut) return ready_;
  throw StoreError(fmt::format("the database did not answer within {:.0f} s (see --db-timeout)",
                               static_cast<double>(allowed_.count()) / 1e3));
}

void Reactor::resume(int ready) {
  ready_ = ready;
  std::exchange(waiter_, {}).resume();
  stepped_();
}

void Reactor::on_socket(int events) {
  if (waiter_) {
    allow(allowed_);
    return resume(events);
  }
  poll_->want(UV_READABLE);
  if ((events & UV_READABLE) != 0) idle_input_();
}

void Reactor::on_alarm() {
  if (!waiter_) return stepped_();
  if (wanted_ != 0 && is_draining()) allow(allowed_);
  if (std::chrono::steady_clock::now() < deadline_) return set_alarm();
  // If it was this process that stalled, the reply is there.
  pollfd input{.fd = socket_, .events = POLLIN};
  if (wanted_ != 0 && poll(&input, 1, 0) > 0) return on_socket(UV_READABLE);
  resume(kTimedOut);
}

}  // namespace muster::store
