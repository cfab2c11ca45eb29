// A batch being planned: the changes so far, and all that they were computed from.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <any>
#include <optional>
#include <vector>

#include "agent/core/commit/tree_keeper.h"
#include "agent/core/model/replica.h"
#include "agent/core/model/store_calls.h"

namespace muster::core {

/// Reads see the replica with the changes so far on top. The batch comes to depend on each read, so the store refuses
/// it if another agent has made any of them stale. A draft holds many transactions, and the last one is open.
class Draft {
 public:
  explicit Draft(const Replica& replica);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  Record get(Kind kind, std::string_view key, Dependency::On on = Dependency::On::kRecord);
  /// The records are in the order of their keys.
  std::vector<Record> with_prefix(Kind kind, std::string_view prefix);
  /// The key `root` and all below it, in order.
  std::vector<Record> subtree(std::string_view root);
  std::vector<Record> owned_by(SessionId owner);

  /// These read without making the batch depend on it, for a caller that has made it depend on something wider.
  Record peek(Kind kind, std::string_view key) const;
  std::vector<Record> peek_prefix(Kind kind, std::string_view prefix) const;
  void depend(Dependency::On on, Kind kind, std::string_view key, SessionId owner = {});

  /// `previous` is what a read of this draft gave for the same key.
  void put(Record record, const Record& previous);
  /// The delete has the given `detail`, such as a Cause's, or else the record's own.
  void erase(const Record& previous, AuthorPtr author, std::string_view detail = {});

  /// Like `put`, but it takes the place of the open transaction's own earlier put of the record, if there is one. It is
  /// for bookkeeping, and does not count towards `put_bytes`.
  void amend(Record record, const Record& previous);
  TreeKeeper& tree() { return tree_; }

  /// How many changes of the open transaction would come before the next one, and before an amendment of this record.
  std::int64_t next_step() const { return std::ssize(shadowed_); }
  std::int64_t step_of_amendment(Kind kind, std::string_view key) const;
  /// The version in the lineage of a record that a read gave, or the one that it will get.
  std::int64_t version_of(const Record& record) const;

  /// Working state that the operations of this draft share. It is not rolled back. All must ask for the same type.
  template <class State>
  State& scratch() {
    return scratch_.has_value() ? std::any_cast<State&>(scratch_) : scratch_.emplace<State>();
  }

  void expect_heartbeat(ExpectedHeartbeat silence) { append_.expected_heartbeats.push_back(silence); }
  void raise_floor(Revision floor) { append_.floor = std::max(append_.floor, floor); }

  /// The open transaction needs the changes so far to be committed first, and must begin the next batch.
  void postpone() { postponed_ = true; }
  bool postponed() const { return postponed_; }

  /// Takes back the open transaction's changes. The batch still depends on its reads, since its refusal rests on them.
  void roll_back();
  /// Gives the number of its changes.
  std::size_t end_transaction();

  /// The namespace's size before the open transaction, and with it.
  const Usage& usage_before() const { return usage_at_begin_; }
  const Usage& usage() const { return usage_; }
  /// The bytes of the records that the open transaction has put.
  std::size_t put_bytes() const { return put_bytes_; }

  /// About how much there is to send.
  std::size_t bytes() const { return bytes_; }
  /// The same, with what was taken back, since that took as long to plan.
  std::size_t planned_bytes() const { return bytes_ + undone_bytes_; }
  static std::size_t bytes_of(const Event& change);

  Append finish() && { return std::move(append_); }

 private:
  void change(Record record, Action action, const Record& previous);
  Record version(std::size_t change) const;
  std::size_t first_open_change() const { return append_.changes.size() - shadowed_.size(); }
  std::optional<std::size_t> open_put(Kind kind, std::string_view key) const;

  const Records& records_;
  Append append_;
  /// The latest change of each record. Each name views the record of that name's first change.
  absl::btree_map<RecordName, std::size_t> latest_;
  /// For each change of the open transaction, the earlier change of the same record, or else itself.
  std::vector<std::size_t> shadowed_;
  /// For each change, the version that its record will have.
  std::vector<std::int64_t> versions_;
  /// Records that were amended, and whose keys `latest_` still views.
  std::vector<Record> amended_;
  /// The owners of the records that were put. It spares a search of `latest_` for each of the other sessions that end.
  absl::btree_set<SessionId> owners_;
  TreeKeeper tree_{*this};
  std::any scratch_;
  Usage usage_;
  Usage usage_at_begin_;
  std::size_t put_bytes_ = 0;
  std::size_t deleted_value_bytes_ = 0;  ///< In the open transaction.
  std::size_t bytes_ = 0;
  std::size_t undone_bytes_ = 0;
  bool postponed_ = false;
};

}  // namespace muster::core
