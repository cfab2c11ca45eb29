// A batch being planned: the changes so far, and all that they were computed from.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <vector>

#include "agent/core/model/replica.h"
#include "agent/core/model/store_calls.h"

namespace muster::core {

/// Reads see the replica with the changes so far on top. Each read is noted, so that the store refuses the batch if
/// another agent has made it stale.
class Draft {
 public:
  Draft(const Replica& replica, std::uint64_t number);

  /// It tells an agent's drafts apart.
  std::uint64_t number() const { return number_; }

  Record get(Kind kind, std::string_view key, Dependency::On on = Dependency::On::kRecord);
  /// In key order.
  std::vector<Record> with_prefix(Kind kind, std::string_view prefix);
  /// The key `root` and all below it, in order.
  std::vector<Record> subtree(std::string_view root);
  std::vector<Record> owned_by(SessionId owner);

  /// Reads that are not noted, for a caller that has noted something wider.
  Record peek(Kind kind, std::string_view key) const;
  std::vector<Record> peek_prefix(Kind kind, std::string_view prefix) const;
  void depend(Dependency::On on, Kind kind, std::string_view key, SessionId owner = {});

  /// `previous` is what a read of this draft gave for the same key.
  void put(Record record, const Record& previous);
  void erase(const Record& previous, AuthorPtr author);

  /// Adds a record whose value is a list, and whose key starts with the name of its series. If that is all that the
  /// transaction changes, and the one before ended with the same series and author, the two become one transaction, and
  /// one record under the earlier key. Until then `peek` finds both, and no other read does.
  void add_to_series(Record record, std::size_t name_bytes);

  void expect_heartbeat(ExpectedHeartbeat silence) { append_.expected_heartbeats.push_back(silence); }
  void raise_floor(Revision floor) { append_.floor = std::max(append_.floor, floor); }

  /// The open transaction needs the changes so far to be committed first, and must begin the next batch.
  void postpone() { postponed_ = true; }
  bool postponed() const { return postponed_; }

  /// Takes back the open transaction's changes. Its reads stay noted, since its refusal rests on them.
  void roll_back();
  struct Transaction {
    bool writes = false;
    std::size_t changes = 0;  ///< None if it was joined to the one before.
  };
  Transaction end_transaction();

  /// The namespace's size with the changes so far.
  struct Usage {
    std::size_t keys = 0;
    std::size_t bytes = 0;
  };
  Usage usage() const { return usage_; }

  /// About how much there is to send.
  std::size_t bytes() const { return bytes_; }
  /// The same with what was taken back, which took as long to plan.
  std::size_t planned_bytes() const { return bytes_ + undone_bytes_; }
  static std::size_t bytes_of(const Event& change);

  Append finish() &&;

 private:
  void change(Record record, Action action, const Record& previous);
  Record version(std::size_t change) const;
  bool continues_series() const;

  const Records& records_;
  std::uint64_t number_;
  Append append_;
  /// The latest change of each record. A name views the record of the first.
  absl::btree_map<RecordName, std::size_t> latest_;
  /// For each change of the open transaction, the earlier change of the same record, or else itself.
  std::vector<std::size_t> shadowed_;
  /// The owners of the records that were put. Thousands of other sessions can end without a search of `latest_` each.
  absl::btree_set<SessionId> owners_;
  /// Whether each change of a closed transaction is joined to the one before.
  std::vector<bool> joined_;
  /// The series of the open transaction's last change, and of the last closed transaction's, with its size so far.
  std::string_view series_;
  std::string_view last_series_;
  std::size_t series_bytes_ = 0;
  Usage usage_;
  Usage usage_at_begin_;
  std::size_t bytes_ = 0;
  std::size_t undone_bytes_ = 0;
  bool postponed_ = false;
};

}  // namespace muster::core
