// Virtual time and chance. All that happens in a run follows from its seed.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "libclient/base/timers.h"

namespace muster::sim {

using namespace std::chrono_literals;
using base::Duration;
using base::Instant;

/// A broken promise. It ends the run.
class Violation : public std::runtime_error {
 public:
  template <class... Arguments>
  Violation(std::string_view check, fmt::format_string<Arguments...> format, Arguments&&... arguments)
      : std::runtime_error(std::string(check) + ": " + fmt::format(format, std::forward<Arguments>(arguments)...)) {}
};

/// The standard's distributions differ between libraries, and a seed must replay anywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  std::size_t below(std::size_t bound) { return bits() % bound; }
  bool one_in(std::size_t chances) { return below(chances) == 0; }
  Duration between(Duration least, Duration most) { return least + Duration(below((most - least).count() + 1)); }
  /// Short times are as likely as long ones.
  Duration up_to(Duration most) { return between(1us, std::max(most / (1U << below(6)), 1us)); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <class T>
  const T& pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

/// How often each thing of note has happened, to show that the runs reach what they are meant to.
using Tally = std::map<std::string_view, std::int64_t>;

class Scheduler {
 public:
  /// `trace` is null unless lines are wanted.
  Scheduler(std::uint64_t seed, Tally& tally, std::vector<std::string>* trace)
      : random(seed), tally_(tally), trace_(trace) {}

  Instant now() const { return now_; }
  void after(Duration delay, std::function<void()> action) { due_.emplace(now_ + delay, std::move(action)); }

  /// Does the earliest action, unless it is due after `end`.
  bool step(Instant end) {
    if (due_.empty() || due_.begin()->first > end) {
      now_ = end;
      return false;
    }
    const auto next = due_.extract(due_.begin());
    now_ = next.key();
    next.mapped()();
    return true;
  }

  void count(std::string_view what) { ++tally_[what]; }
  bool tracing() const { return trace_ != nullptr; }

  template <class... Arguments>
  void trace(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    if (!tracing()) return;
    const std::chrono::duration<double> elapsed = now_ - kStart;
    trace_->push_back(fmt::format("{:10.6f} ", elapsed.count()) +
                      fmt::format(format, std::forward<Arguments>(arguments)...));
  }

  Random random;

 private:
  friend class Process;
  static constexpr Instant kStart{1h};

  Instant now_ = kStart;
  std::multimap<Instant, std::function<void()>> due_;
  Tally& tally_;
  std::vector<std::string>* trace_;
};

/// Something that sleeps until it is woken, and can be frozen or killed. It is kept to the end of the run, dead or not,
/// so that anything may point to it.
class Process {
 public:
  Process(Scheduler& scheduler, std::string its_name) : name(std::move(its_name)), scheduler_(scheduler) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  virtual ~Process() = default;

  bool alive() const { return alive_; }
  bool running() const { return alive_ && scheduler_.now() >= thaws_at_; }

  Instant ran_at() const { return ran_at_; }

  /// Wakes it after the kernel's usual delay.
  void poke() { wake_at(scheduler_.now() + scheduler_.random.between(10us, 300us)); }
  void freeze(Duration length) { thaws_at_ = std::max(thaws_at_, scheduler_.now() + length); }

  const std::string name;

 protected:
  /// One round of its loop.
  virtual void run() = 0;

  void wake_at(Instant when) {
    when = std::max({when, thaws_at_, scheduler_.now()});
    if (!alive_ || when == base::kNever || (alarm_ && (*alarm_)->first <= when)) return;
    if (alarm_) scheduler_.due_.erase(*alarm_);
    alarm_ = scheduler_.due_.emplace(when, [this] { wake(); });
  }
  void die() { alive_ = false; }

  Scheduler& scheduler_;

 private:
  void wake() {
    constexpr int kMaxRoundsAtOnce = 1000;
    alarm_.reset();
    if (!running()) return wake_at(thaws_at_);
    rounds_ = std::exchange(ran_at_, scheduler_.now()) == scheduler_.now() ? rounds_ + 1 : 0;
    if (rounds_ == kMaxRoundsAtOnce) throw Violation("no busy loop", "{} never sleeps", name);
    run();
  }

  bool alive_ = true;
  Instant thaws_at_;
  std::optional<decltype(Scheduler::due_)::iterator> alarm_;
  Instant ran_at_;
  int rounds_ = 0;
};

}  // namespace muster::sim
