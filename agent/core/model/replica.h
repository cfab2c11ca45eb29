// A namespace's records in memory, at one revision.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <string_view>
#include <tuple>
#include <vector>

#include "agent/core/model/record.h"

namespace muster::core {

using RecordName = std::pair<Kind, std::string_view>;

/// Records in the order of kind and key, and by owner.
class Records {
 public:
  Record find(Kind kind, std::string_view key) const;

  /// The first record of this kind whose key is not below `key`.
  Record first_from(Kind kind, std::string_view key) const;

  /// Appends the records whose keys start with these bytes, in order.
  void collect(Kind kind, std::string_view prefix, std::vector<Record>& out) const;
  std::vector<Record> with_prefix(Kind kind, std::string_view prefix = {}) const;
  /// Whether more than `count` keys lie below `path`. It looks at no more than that.
  bool has_more_below(std::string_view path, std::size_t count) const;
  std::vector<Record> owned_by(SessionId owner) const;

  /// Whatever was there before, which makes replaying events harmless. Returns the version that it displaced.
  Record apply(const Record& record, Action action);

  std::size_t keys() const { return keys_; }
  std::size_t key_bytes() const { return key_bytes_; }

 private:
  /// A new version has the same name, so it can take the old one's place without disturbing the order.
  struct Slot {
    mutable Record record;
  };
  struct ByName {
    using is_transparent = void;
    static RecordName name(const Slot& slot) { return {slot.record.kind(), slot.record.key()}; }
    static RecordName name(RecordName name) { return name; }
    absl::weak_ordering operator()(const auto& left, const auto& right) const {
      const auto order = name(left) <=> name(right);
      if (order == 0) return absl::weak_ordering::equivalent;
      return order < 0 ? absl::weak_ordering::less : absl::weak_ordering::greater;
    }
  };

  void count(const Record& record, bool present);

  absl::btree_set<Slot, ByName> all_;
  absl::btree_map<SessionId, absl::btree_set<Slot, ByName>> owned_;
  std::size_t keys_ = 0;
  std::size_t key_bytes_ = 0;
};

/// Keeps something derived from the records in step with them.
class Observer {
 public:
  virtual ~Observer() = default;

  /// The replica has just taken `event`, which displaced `previous`. Its transaction may have more.
  virtual void applied(const Event& /*event*/, const Record& /*previous*/) {}
  /// The replica has taken the last event of a transaction.
  virtual void settled() {}
  /// The replica was replaced whole, with no events for the difference.
  virtual void reloaded() {}
};

/// Holds only what is committed. Whoever applies events gives it whole transactions before anyone reads it again.
class Replica {
 public:
  /// Observers are told in the order that they were added.
  void observe(Observer& observer) { observers_.push_back(&observer); }

  bool loaded() const { return loaded_; }
  const Records& records() const { return records_; }
  Position position() const { return position_; }
  Revision revision() const { return position_.revision; }

  /// The revision of the latest rewind's marker, or 0. What a client saw below it may never have happened.
  Revision floor() const;

  void apply(const Event& event);
  void replace(Records records, Position position);

 private:
  std::vector<Observer*> observers_;
  Records records_;
  Position position_;
  bool loaded_ = false;
};

}  // namespace muster::core
