// libuv's loop and handles, with owners.
#pragma once

#include <uv.h>

#include <chrono>
#include <functional>
#include <memory>
#include <system_error>
#include <utility>

namespace muster {

inline void check_uv(int status) {
  if (status < 0) throw std::system_error(-status, std::generic_category(), "libuv");
}

/// It outlives its handles, and finishes closing them.
class Loop {
 public:
  Loop() { check_uv(uv_loop_init(&loop_)); }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() {
    uv_run(&loop_, UV_RUN_NOWAIT);
    uv_loop_close(&loop_);
  }

  uv_loop_t& get() { return loop_; }
  void run() { uv_run(&loop_, UV_RUN_DEFAULT); }

 private:
  uv_loop_t loop_;
};

/// A handle and its callback. Both live until libuv has closed the handle, so the callback may destroy its owner.
template <class Uv, class... Arguments>
class Handle {
 public:
  using Callback = std::function<void(Arguments...)>;

  /// `init` initialises the handle, and gives libuv's status.
  Handle(Callback callback, const std::function<int(Uv*)>& init) {
    auto block = std::make_unique<Block>(Uv{}, std::move(callback));
    check_uv(init(&block->uv));
    block->uv.data = block.get();
    block_.reset(block.release());
  }

  Uv* get() const { return &block_->uv; }
  static void call(Uv* uv, Arguments... arguments) { static_cast<Block*>(uv->data)->callback(arguments...); }

 private:
  struct Block {
    Block(Uv its_uv, Callback its_callback) : uv(its_uv), callback(std::move(its_callback)) {}

    Uv uv;
    Callback callback;
  };
  struct Close {
    void operator()(Block* block) const {
      uv_close(reinterpret_cast<uv_handle_t*>(&block->uv),
               [](uv_handle_t* uv) { delete static_cast<Block*>(uv->data); });
    }
  };

  std::unique_ptr<Block, Close> block_;
};

class Alarm : Handle<uv_timer_t> {
 public:
  Alarm(uv_loop_t& loop, Callback ring)
      : Handle(std::move(ring), [&](uv_timer_t* uv) { return uv_timer_init(&loop, uv); }) {}

  /// Replaces any earlier setting.
  void set(std::chrono::milliseconds delay) {
    uv_update_time(get()->loop);
    uv_timer_start(get(), call, static_cast<std::uint64_t>(delay.count()), 0);
  }
};

class Signal : Handle<uv_signal_t> {
 public:
  Signal(uv_loop_t& loop, int number, Callback caught)
      : Handle(std::move(caught), [&](uv_signal_t* uv) { return uv_signal_init(&loop, uv); }) {
    check_uv(uv_signal_start(get(), [](uv_signal_t* uv, int /*number*/) { call(uv); }, number));
  }
};

/// Runs each time that the loop is about to wait.
class BeforeWait : Handle<uv_prepare_t> {
 public:
  BeforeWait(uv_loop_t& loop, Callback run)
      : Handle(std::move(run), [&](uv_prepare_t* uv) { return uv_prepare_init(&loop, uv); }) {
    uv_prepare_start(get(), call);
  }
};

/// Reports a socket's readiness as UV_READABLE and UV_WRITABLE. It must go before the socket is closed.
class Poll : Handle<uv_poll_t, int> {
 public:
  Poll(uv_loop_t& loop, int fd, Callback ready)
      : Handle(std::move(ready), [&](uv_poll_t* uv) { return uv_poll_init(&loop, uv, fd); }) {}

  /// After an error the socket is reported as both, so that using it gives the reason, and this must be called again.
  void want(int events) {
    const bool unchanged = std::exchange(wanted_, events) == events;
    if (unchanged && uv_is_active(reinterpret_cast<uv_handle_t*>(get())) != 0) return;
    uv_poll_start(get(), events, [](uv_poll_t* uv, int status, int ready) {
      call(uv, status < 0 ? UV_READABLE | UV_WRITABLE : ready);
    });
  }

 private:
  int wanted_ = 0;
};

}  // namespace muster
