#include "tests/store/blocking_store.h"

#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <limits>
#include <stdexcept>

namespace muster::test {
namespace {

/// Large, so that every bit of an id has to survive.
std::int64_t new_id() {
  static std::atomic<std::int64_t> last = std::numeric_limits<std::int64_t>::max();
  return --last;
}

}  // namespace

BlockingStore::BlockingStore(const store::Options& options, std::int64_t agent) : caller{core::AgentId{agent}} {
  std::signal(SIGPIPE, SIG_IGN);
  auto opened =
      store::open(loop_.get(), options,
                  {[this](core::Answer answer) { answer_ = std::move(answer); }, [this] { ++notifications_; }});
  if (!opened) throw std::runtime_error(opened.error().message);
  store_ = std::move(*opened);
}

core::Answer BlockingStore::ask(What what) {
  const core::Call call{caller, std::move(what), interests};
  store_->start(call);
  if (answer_) throw std::logic_error("the store answered from inside start");
  while (!answer_) uv_run(&loop_.get(), UV_RUN_ONCE);
  return std::exchange(answer_, {}).value();
}

core::Answer BlockingStore::succeeded(core::Answer answer) {
  if (const auto* failure = std::get_if<core::Failure>(&answer)) throw std::runtime_error(failure->message);
  return answer;
}

core::RecordPage BlockingStore::scan(core::Kind kind, std::string key) {
  return call(core::Scan{kind, std::move(key)});
}

core::Answer BlockingStore::try_join() {
  ++caller.epoch;
  return ask(core::Join{.registry = core::RegistryId{new_id()},
                        .host = "host",
                        .pid = 7,
                        .version = "1.2",
                        .capacity_bytes = capacity_bytes});
}

core::Joined BlockingStore::join() { return std::get<core::Joined>(succeeded(try_join())); }

core::Append BlockingStore::batch(std::vector<core::Event> changes) {
  const core::Revision head = call(core::Read{std::numeric_limits<core::Revision>::max() / 2}).head;
  return {.base = {head, call(core::Read{head}).start_batch},
          .batch = core::BatchId{new_id()},
          .changes = std::move(changes)};
}

core::Position BlockingStore::commit(std::vector<core::Event> changes) {
  const core::Append append = batch(std::move(changes));
  const core::AppendResult result = call(append);
  if (result.outcome != core::Outcome::kCommitted) throw std::runtime_error("the batch was not committed");
  return {result.first + std::ssize(append.changes) - 1, append.batch};
}

std::vector<core::Event> BlockingStore::log_after(core::Revision after) {
  std::vector<core::Event> events;
  for (bool more = true; more;) {
    const core::LogPage page = call(core::Read{events.empty() ? after : events.back().record.revision()});
    events.insert(events.end(), page.events.begin(), page.events.end());
    more = page.more;
  }
  return events;
}

void BlockingStore::compact(std::int64_t cutoff_ms) {
  while (call(core::Compact{.cutoff_ms = cutoff_ms}).more) continue;
}

int BlockingStore::notifications() {
  uv_run(&loop_.get(), UV_RUN_NOWAIT);
  return notifications_;
}

core::Event change(core::Action action, core::RecordFields fields) {
  static const core::AuthorPtr writer = core::make_author("writer", "hôst", 1000, 42);
  if (!fields.author) fields.author = writer;
  return {.record = core::Record(std::move(fields)), .action = action, .last = true};
}

core::Event add(std::string_view key, std::string_view value) {
  return change(core::Action::kAdd, {.key = key, .value = value});
}

core::Event update(std::string_view key, std::string_view value) {
  return change(core::Action::kUpdate, {.key = key, .value = value});
}

core::Event erase(std::string_view key) { return change(core::Action::kDelete, {.key = key}); }

std::vector<core::Event> many_adds(std::size_t count, std::size_t first, std::string_view value) {
  std::vector<core::Event> changes;
  changes.reserve(count);
  for (std::size_t index = 0; index < count; ++index)
    changes.push_back(add(fmt::format("/k/{:06}", first + index), value));
  return changes;
}

}  // namespace muster::test
