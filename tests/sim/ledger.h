// What really happened: every commit, with the state after it. It shares no logic with the agent's replica.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "agent/core/model/record.h"
#include "agent/protocol/msgpack/answers.h"

namespace muster::sim {

/// The namespace just after one event. Rewinds make a tree of these.
struct Moment {
  core::Event event;  ///< Has no record in the first moment.
  const Moment* previous = nullptr;
  std::vector<core::Record> records;  ///< By kind and key.
  bool lost = false;                  ///< To a rewind.

  core::Revision revision() const { return previous != nullptr ? event.record.revision() : 0; }
  core::Record find(core::Kind kind, std::string_view key) const;
  std::vector<core::Record> subtree(std::string_view root) const;
  /// The lock's contenders, in order.
  std::vector<core::Record> queue(std::string_view lock) const;
  bool holds(std::string_view lock, core::Revision token) const;
  /// Whether `earlier` is this moment, or leads to it.
  bool follows(const Moment& earlier) const;
};

/// The moments after `before`, up to and including `last`, which follows it.
std::vector<const Moment*> between(const Moment& before, const Moment& last);

/// Whether a message shows exactly this record.
bool shows(const wire::Entry& entry, const core::Record& record);

class Ledger {
 public:
  const Moment& head() const { return *head_; }
  /// The moment that a message names. It is a violation if there is none.
  const Moment& at(core::Position position) const;

  /// Adds an event, and checks that it fits the state before it.
  void add(const core::Event& event);
  void rewind(core::Revision revision);
  int rewinds() const { return rewinds_; }
  int restores = 0;  ///< The rewinds that were not failovers.

 private:
  std::deque<Moment> moments_{1};
  std::multimap<core::Revision, Moment*> by_revision_;
  const Moment* head_ = &moments_.front();
  int rewinds_ = 0;
};

inline wire::Entry entry_of(const core::Record& record) { return *protocol::to_wire(core::Lookup{record}).entry; }

}  // namespace muster::sim
