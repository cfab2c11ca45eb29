#include "agent/core/session_table.h"

namespace muster::core {

const SessionDetail* SessionTable::find(SessionId session) const {
  const auto found = details_.find(session);
  return found == details_.end() ? nullptr : &found->second;
}

std::optional<SessionDetail> SessionTable::read(Draft& draft, SessionId session) const {
  const Record record = draft.get(Kind::kSession, session_key(session));
  if (!record) return std::nullopt;
  return record.revision() == 0 ? session_detail(record) : details_.at(session);
}

void SessionTable::add(const Record& record) {
  const SessionDetail& detail = details_[record.owner()] = session_detail(record);
  by_agent_[detail.agent].insert(record.owner());
}

void SessionTable::applied(const Event& event, const Record& previous) {
  if (event.record.kind() != Kind::kSession) return;
  if (previous) {
    const auto sessions = by_agent_.find(details_.at(previous.owner()).agent);
    sessions->second.erase(previous.owner());
    if (sessions->second.empty()) by_agent_.erase(sessions);
    details_.erase(previous.owner());
  }
  if (event.action != Action::kDelete) add(event.record);
}

void SessionTable::reloaded() {
  details_.clear();
  by_agent_.clear();
  for (const Record& record : replica_.records().with_prefix(Kind::kSession)) add(record);
}

void end_session(Draft& draft, SessionId session, const AuthorPtr& author) {
  for (const Record& record : draft.owned_by(session)) draft.erase(record, author);
}

void update_session(Draft& draft, SessionId session, const SessionDetail& detail) {
  const Record previous = draft.get(Kind::kSession, session_key(session));
  draft.put(make_session_record(session, detail, previous.author()), previous);
}

}  // namespace muster::core
