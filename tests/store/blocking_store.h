// A store that a test can call like a function.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/io/loop.h"
#include "agent/store/store.h"

namespace muster::test {

using What = core::CallBody;

/// One agent's store, on a loop of its own.
class BlockingStore {
 public:
  /// Throws if the options are refused.
  explicit BlockingStore(const store::Options& options, std::int64_t agent = 1);
  BlockingStore(const BlockingStore&) = delete;

  core::Answer ask(What what);
  /// Throws on a Failure.
  template <class Request>
  Request::Answer call(Request request) {
    return std::get<typename Request::Answer>(succeeded(ask(std::move(request))));
  }
  core::RecordPage scan(core::Kind kind = core::Kind::kData, std::string key = "");

  /// Joins with the next epoch.
  core::Answer try_join();
  core::Joined join();

  /// A batch with a new id, computed from the head of the log.
  core::Append batch(std::vector<core::Event> changes);
  /// Throws unless it commits. Gives the place of the last change.
  core::Position commit(std::vector<core::Event> changes);
  /// Every page of the log after a revision.
  std::vector<core::Event> log_after(core::Revision after);
  /// Until there is no more to do.
  void compact(std::int64_t cutoff_ms = 0);

  /// Sets the interests of the calls that follow. By default they take in every key.
  void watch(std::vector<core::Dependency> wanted = {{core::Dependency::On::kPrefix}}) {
    interests = std::make_shared<const std::vector<core::Dependency>>(std::move(wanted));
  }

  /// Runs the loop without waiting, and gives how many notifications have come.
  int notifications();
  std::string describe() const { return store_->describe(); }

  core::Caller caller;
  std::shared_ptr<const std::vector<core::Dependency>> interests;
  std::int64_t capacity_bytes = 0;

 private:
  static core::Answer succeeded(core::Answer answer);

  Loop loop_;
  std::unique_ptr<store::Store> store_;
  std::optional<core::Answer> answer_;
  int notifications_ = 0;
};

/// A change that is a transaction by itself, by the client "writer".
core::Event change(core::Action action, core::RecordFields fields);
core::Event add(std::string_view key, std::string_view value = "");
core::Event update(std::string_view key, std::string_view value = "");
core::Event erase(std::string_view key);

/// Adds of /k/000000 and on.
std::vector<core::Event> many_adds(std::size_t count, std::size_t first = 0, std::string_view value = "v");

}  // namespace muster::test
