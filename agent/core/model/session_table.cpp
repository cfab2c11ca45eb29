#include "agent/core/model/session_table.h"

namespace muster::core {

SessionTable::SessionTable(const Replica& replica)
    : replica_(replica),
      subscriptions_{replica.updated.subscribe([this](const Event& event, const Record&) { update(event); }),
                     replica.replaced.subscribe([this] { rebuild(); })} {}

const SessionDetail* SessionTable::find(SessionId session) const {
  const auto found = details_.find(session);
  return found == details_.end() ? nullptr : &found->second;
}

void SessionTable::add(const Record& record) {
  std::optional<SessionDetail> detail = session_detail(record);
  if (!detail) return replica_.report_unreadable(record);
  by_agent_[detail->agent].insert(record.owner());
  details_[record.owner()] = std::move(*detail);
}

void SessionTable::remove(SessionId session) {
  const auto removed = details_.extract(session);
  if (!removed) return;
  const auto sessions = by_agent_.find(removed.mapped().agent);
  sessions->second.erase(session);
  if (sessions->second.empty()) by_agent_.erase(sessions);
}

void SessionTable::update(const Event& event) {
  if (event.record.kind() != Kind::kSession) return;
  remove(event.record.owner());
  if (event.action != Action::kDelete) add(event.record);
}

void SessionTable::rebuild() {
  details_.clear();
  by_agent_.clear();
  for (const Record& record : replica_.records().with_prefix(Kind::kSession)) add(record);
}

}  // namespace muster::core
