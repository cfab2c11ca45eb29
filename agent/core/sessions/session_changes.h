// Reading and changing a session's record as part of a transaction.
#pragma once

#include "agent/core/commit/draft.h"
#include "agent/core/model/session_table.h"

namespace muster::core {

/// The session as the draft has it. The transaction comes to depend on its record.
inline std::optional<SessionDetail> read_session(Draft& draft, const SessionTable& table, SessionId session) {
  const Record record = draft.get(Kind::kSession, session_key(session));
  if (!record) return std::nullopt;
  // The table has a committed record already parsed.
  const SessionDetail* known = record.committed() ? table.find(session) : nullptr;
  return known != nullptr ? *known : session_detail(record);
}

/// Changes the detail of a session that the draft has.
inline void update_session(Draft& draft, SessionId session, const SessionDetail& detail) {
  const Record previous = draft.get(Kind::kSession, session_key(session));
  draft.put(make_session_record(session, detail, previous.author()), previous);
}

/// Removes a session, with all that it owns.
inline void end_session(Draft& draft, SessionId session, const AuthorPtr& author) {
  for (const Record& record : draft.owned_by(session)) draft.erase(record, author);
}

}  // namespace muster::core
