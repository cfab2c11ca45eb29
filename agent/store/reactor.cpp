#include "agent/store/reactor.h"

#include <fmt/core.h>
#include <poll.h>

#include <condition_variable>
#include <mutex>

#include "agent/store/trouble.h"

namespace muster::store {
namespace {

constexpr int kTimedOut = -1;

template <class Uv>
Reactor& reactor_of(Uv* handle) {
  return *static_cast<Reactor*>(handle->data);
}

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
      timer_(new uv_timer_t{.data = this}),
      job_done_(new uv_async_t{.data = this}),
      mailbox_(std::make_shared<Mailbox>()) {
  uv_timer_init(&loop, timer_.get());
  uv_async_init(&loop, job_done_.get(), [](uv_async_t* handle) {
    Reactor& self = reactor_of(handle);
    if (self.waiter_ && self.wanted_ == 0) self.resume(0);
  });
  uv_unref(reinterpret_cast<uv_handle_t*>(job_done_.get()));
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

void Reactor::step_soon() {
  // Not 0: libuv would run a timer that keeps starting itself without ever polling.
  uv_timer_start(timer_.get(), [](uv_timer_t* handle) { reactor_of(handle).stepped_(); }, 1, 0);
}

void Reactor::watch(int socket) {
  auto handle = std::make_unique<uv_poll_t>(uv_poll_t{.data = this});
  if (const int error = uv_poll_init(&loop_, handle.get(), socket); error != 0) {
    throw Trouble(fmt::format("cannot watch the connection: {}", uv_strerror(error)));
  }
  uv_unref(reinterpret_cast<uv_handle_t*>(handle.get()));
  poll_.reset(handle.release());
  socket_ = socket;
  polled_ = 0;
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
  poll_for(events);
  uv_update_time(&loop_);
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - std::chrono::steady_clock::now());
  uv_timer_start(
      timer_.get(), [](uv_timer_t* handle) { reactor_of(handle).on_deadline(); },
      std::max<std::int64_t>(left.count(), 1), 0);
}

int Reactor::outcome() const {
  if (ready_ != kTimedOut) return ready_;
  throw Trouble(
      fmt::format("the database did not answer within {:.0f} s", static_cast<double>(allowed_.count()) / 1e3));
}

void Reactor::resume(int ready) {
  uv_timer_stop(timer_.get());
  ready_ = ready;
  std::exchange(waiter_, {}).resume();
  stepped_();
}

/// Each change costs system calls, so the socket stays polled for reading between calls.
void Reactor::poll_for(int events) {
  if (!poll_ || events == std::exchange(polled_, events)) return;
  uv_poll_start(poll_.get(), events,
                [](uv_poll_t* handle, int status, int ready) { reactor_of(handle).on_socket(status, ready); });
}

void Reactor::on_socket(int status, int events) {
  if (status < 0) polled_ = 0;  // libuv has stopped polling. The driver learns what is wrong when it reads.
  if (waiter_) {
    resume(status < 0 ? wanted_ : events);
  } else {
    poll_for(UV_READABLE);
    idle_input_();
  }
}

void Reactor::on_deadline() {
  // If it was this process that stalled, the reply is there.
  pollfd input{.fd = socket_, .events = POLLIN};
  resume(wanted_ != 0 && poll(&input, 1, 0) > 0 ? UV_READABLE : kTimedOut);
}

}  // namespace muster::store
