// The sessions that have records, on every agent.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <optional>

#include "agent/core/draft.h"
#include "agent/core/layout.h"

namespace muster::core {

class SessionTable final : public Observer {
 public:
  explicit SessionTable(const Replica& replica) : replica_(replica) {}

  const SessionDetail* find(SessionId session) const;
  const absl::btree_map<AgentId, absl::btree_set<SessionId>>& by_agent() const { return by_agent_; }

  /// The session as `draft` has it, noted as a read.
  std::optional<SessionDetail> read(Draft& draft, SessionId session) const;

  void applied(const Event& event, const Record& previous) override;
  void reloaded() override;

 private:
  void add(const Record& record);

  const Replica& replica_;
  absl::btree_map<SessionId, SessionDetail> details_;
  absl::btree_map<AgentId, absl::btree_set<SessionId>> by_agent_;
};

/// Removes a session with all that it owns.
void end_session(Draft& draft, SessionId session, const AuthorPtr& author);

/// Changes the detail of a session that `draft` has.
void update_session(Draft& draft, SessionId session, const SessionDetail& detail);

}  // namespace muster::core
