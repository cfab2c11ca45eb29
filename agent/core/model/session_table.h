// The sessions that have records, on every agent.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include "agent/core/model/formats/session_record.h"
#include "agent/core/model/replica.h"

namespace muster::core {

/// A session whose record this agent cannot read is not in the table, so the agent neither resumes nor reaps it.
class SessionTable {
 public:
  explicit SessionTable(const Replica& replica);

  const SessionDetail* find(SessionId session) const;
  const absl::btree_map<SessionId, SessionDetail>& all() const { return details_; }
  const absl::btree_map<AgentId, absl::btree_set<SessionId>>& by_agent() const { return by_agent_; }

 private:
  void add(const Record& record);
  void remove(SessionId session);
  void update(const Event& event);
  void rebuild();

  const Replica& replica_;
  absl::btree_map<SessionId, SessionDetail> details_;
  absl::btree_map<AgentId, absl::btree_set<SessionId>> by_agent_;
  Subscriptions subscriptions_;
};

}  // namespace muster::core
