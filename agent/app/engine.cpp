#include "agent/app/engine.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <fstream>

#include "libclient/base/clock.h"

namespace muster::agent {
namespace {

/// Flushing can make work, which can need flushing. After this many flushes, the loop reads sockets again.
constexpr int kMaxFlushes = 4;

std::uint64_t secure_random() {
  std::uint64_t number = 0;
  if (uv_random(nullptr, nullptr, &number, sizeof number, 0, nullptr) != 0) std::abort();
  return number;
}

/// The wall clock only makes older agents likely to be lower. Nothing depends on it.
core::AgentId new_agent_id() {
  constexpr unsigned kRandomBits = 31;
  const std::uint64_t seconds = static_cast<std::uint32_t>(std::time(nullptr));
  return static_cast<core::AgentId>(seconds << kRandomBits | secure_random() >> (64 - kRandomBits) | 1U);
}

std::string host_name() {
  std::array<char, UV_MAXHOSTNAMESIZE> name{};
  std::size_t size = name.size();
  uv_os_gethostname(name.data(), &size);
  return name.data();
}

/// The first 32 bits of the kernel's random id for this boot, or 0 if it has none.
std::int64_t boot_number() {
  std::uint32_t number = 0;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> std::hex >> number;
  return number;
}

void log_warning(const std::string& message) { spdlog::warn("{}", message); }

}  // namespace

Engine::Engine(uv_loop_t& loop)
    : now_(boot_time<base::Instant>()),
      alarm_(loop, [this] { alarm_at_ = base::kNever; }),
      before_wait_(loop, [this] { run_round(); }) {}

base::Result<std::unique_ptr<Engine>> Engine::open(uv_loop_t& loop, const Options& options) {
  auto engine = std::make_unique<Engine>(loop);
  auto store =
      store::open(loop, options.store,
                  {.answered = [self = engine.get()](core::Answer answer) { self->answered(std::move(answer)); },
                   .notified = [self = engine.get()] { self->core_->notified(); }});
  if (!store) return store.error();
  engine->store_ = std::move(*store);

  core::Settings settings = options.core;
  settings.agent = new_agent_id();
  settings.host = host_name();
  settings.boot = boot_number();
  settings.uid = ::getuid();
  settings.pid = ::getpid();
  settings.database = engine->store_->describe();
  engine->core_ =
      std::make_unique<core::Agent>(std::move(settings), core::Environment{secure_random, log_warning}, engine->now_);
  engine->core_->set_rules(options.rules);
  return engine;
}

void Engine::wake() {
  now_ = boot_time<base::Instant>();
  core_->advance(now_);
}

void Engine::answered(core::Answer answer) {
  wake();
  if (observe_) observe_(*call_, answer, now_ - call_started_);
  core_->answered(std::move(answer));
}

void Engine::start_call() {
  const core::Call* call = core_->next_call();
  if (call == nullptr) return;
  call_ = call;
  call_started_ = now_;
  store_->start(*call);
}

void Engine::run_round() {
  wake();
  // The call goes first, so that the database works while the replies are written.
  bool busy = true;
  for (int flushes = 0; busy && flushes < kMaxFlushes; ++flushes) {
    start_call();
    busy = flush_ && flush_();
  }
  // An alarm that rings early costs only one round, so an alarm that is set is only ever made earlier.
  const base::Instant next = busy ? now_ : core_->next_wake();
  if (next >= alarm_at_) return;
  alarm_at_ = next;
  alarm_.set(std::chrono::ceil<std::chrono::milliseconds>(std::max(next, now_) - now_));
}

}  // namespace muster::agent
