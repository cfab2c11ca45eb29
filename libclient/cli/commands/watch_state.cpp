#include "libclient/cli/commands/watch_state.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <map>

#include "libclient/cli/background_watch.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/process/child.h"

namespace muster::cli {
namespace {

constexpr Millis kFirstRunRetry(1000);
constexpr Millis kLongestRunRetry(60'000);
constexpr Millis kLongRun(5000);
constexpr Millis kFallbackRetry(1000);

bool output_is_closed() {
  pollfd output{STDOUT_FILENO, 0};
  return poll(&output, 1, 0) > 0;
}

/// A copy of a subtree, and the time at which the command should next be run with it.
class SubtreeState {
 public:
  explicit SubtreeState(Millis debounce) : debounce_(debounce) {}

  /// Takes the subtree from the agent's memory, to stand in until the watch's snapshot comes.
  void load_cached(Client& client, const std::string& path) {
    std::map<std::string, std::string> listed;
    client.list(path, MUSTER_CACHED, [&](const muster_result& page) {
      for (const muster_entry& entry : std::span(page.entries, page.count)) {
        listed[entry.key] = json_text(entry_json(entry));
      }
    });
    entries_ = std::move(listed);
    cached_ = whole_ = true;
    latest_ = now();
  }

  bool cached() const { return cached_; }

  void apply(const muster_event& event) {
    if (event.type == MUSTER_EVENT_RESET || cached_) {
      entries_.clear();
      cached_ = whole_ = false;
    }
    if (event.type == MUSTER_EVENT_SYNCED) {
      whole_ = true;
      latest_ = now();
    } else if (event.type == MUSTER_EVENT_DELETE) {
      entries_.erase(event.entry->key);
    } else if (event.entry != nullptr) {
      entries_[event.entry->key] = json_text(entry_json(*event.entry));
    }
    quiet_ = now() + debounce_;
    latest_ = std::min(latest_, now() + kMostDebounces * debounce_);
  }

  Time due() const { return whole_ ? std::min(quiet_, latest_) : kNever; }

  /// Makes a run due by `time` at the latest, even if nothing changes.
  void repeat_by(Time time) { latest_ = std::min(latest_, time); }

  /// The state as a JSON array. Nothing is due until the next event.
  std::string take() {
    quiet_ = latest_ = kNever;
    std::string text = "[";
    for (const auto& [key, json] : entries_) text.append(text.size() > 1 ? "," : "").append(json);
    return text += "]\n";
  }

 private:
  static constexpr int kMostDebounces = 10;  ///< So that changes without end cannot put off a run for ever.

  Millis debounce_;
  std::map<std::string, std::string> entries_;
  bool whole_ = false;
  bool cached_ = false;
  Time quiet_ = kNever;
  Time latest_ = kNever;
};

/// The state goes in a file and not a pipe, so that `muster` never waits for a command that does not read it.
Descriptor memory_file(std::string_view content) {
  Descriptor file(must(memfd_create("state", MFD_CLOEXEC), "make a file in memory"));
  for (std::size_t done = 0; done < content.size();) {
    done += must(pwrite(file.get(), content.data() + done, content.size() - done, static_cast<off_t>(done)),
                 "write a file in memory");
  }
  return file;
}

/// It does nothing if the database is there, or the agent has nothing in memory to give.
void fall_back_to_memory(Client& client, const std::string& path, SubtreeState& state) try {
  if (!client.database_is_away()) return;
  state.load_cached(client, path);
  client.report_cached("the command gets the keys");
} catch (const Failure& failure) {
  if (failure.status() != kUnavailable) throw;
}

}  // namespace

int watch_state(const Arguments& arguments) {
  const std::string path = arguments.key("PATH");
  SubtreeState state(arguments.duration("--debounce").value_or(Millis(100)));
  const std::optional<Millis> run_timeout = arguments.positive_duration("--run-timeout");
  Client client(arguments);
  BackgroundWatch watch(client, path, MUSTER_SNAPSHOT, [&](const muster_event& event) { state.apply(event); });
  Signals signals;
  std::optional<Child> handler;
  std::optional<Signal> ending;
  Millis retry_delay = kFirstRunRetry;
  Time notice_time = kNever;
  Time fallback_time = now();
  for (;;) {
    watch.step();
    if (watch.started() || state.cached()) fallback_time = kNever;
    if (now() >= fallback_time) {
      fall_back_to_memory(client, path, state);
      fallback_time = now() + kFallbackRetry;
    }
    client.wait({signals.fd(), handler ? handler->fd() : -1},
                std::min({handler ? notice_time : state.due(), watch.due(), fallback_time}));
    while (const auto signal = signals.next()) {
      if (handler) handler->forward(*signal);
      if (signal->ends()) ending = signal;
    }
    if (handler) {
      const std::optional<Outcome> outcome = handler->outcome();
      if (!outcome) {
        if (now() < notice_time) continue;
        report(fmt::format("the command has been running for {}, and changes wait for it; --run-timeout sets a limit",
                           age_text(kLongRun)));
        notice_time = kNever;
        continue;
      }
      handler.reset();
      if (outcome->signal == SIGPIPE && output_is_closed()) fail_on_closed_output();
      if (outcome->succeeded()) {
        retry_delay = kFirstRunRetry;
      } else if (!ending) {
        report(fmt::format("the command {}; it runs again within {}", outcome_text(*outcome), age_text(retry_delay)));
        state.repeat_by(now() + retry_delay);
        retry_delay = std::min(2 * retry_delay, kLongestRunRetry);
      }
    }
    if (ending) return signals.status_for(ending->number);
    if (now() >= state.due()) {
      const Descriptor input = memory_file(state.take());
      must(state.cached() ? setenv("MUSTER_CACHED", "1", 1) : unsetenv("MUSTER_CACHED"), "set MUSTER_CACHED");
      Launch launch{
          .program = arguments.program(), .role = Role::kHandler, .input = input.get(), .grace = grace_for(client)};
      if (run_timeout) launch.deadline = now() + *run_timeout + launch.grace;
      handler.emplace(std::move(launch), client, signals);
      notice_time = now() + kLongRun;
    }
  }
}

}  // namespace muster::cli
