// Reading and changing a session's record as part of a transaction.
#pragma once

#include "agent/core/commit/draft.h"
#include "agent/core/model/lock_table.h"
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

/// Removes a place in a lock's queue. The delete says how long the contender waited and held, for the lock's history.
inline void erase_contender(Draft& draft, const LockTable& locks, const Record& record, const Cause& cause) {
  Tenure tenure{record.revision(), record.time_ms()};
  if (const Contender* contender = locks.find(lock_of(record), record.revision())) {
    tenure.held = contender->held;
    if (contender->grant_seen) tenure.granted_ms = contender->since_ms;
  }
  draft.erase(record, record.author(), departure_detail(cause, tenure));
}

/// Removes a record of any kind that a session owns.
inline void erase_owned(Draft& draft, const LockTable& locks, const Record& record, const AuthorPtr& author,
                        const Cause& cause) {
  if (record.kind() == Kind::kLock) return erase_contender(draft, locks, record, cause);
  draft.erase(record, author, cause.detail());
}

/// Removes a session, with all that it owns. If it was evicted, that is the cause, whatever ended it afterwards.
inline void end_session(Draft& draft, const LockTable& locks, SessionId session, const AuthorPtr& author, Cause cause) {
  if (const Record own = draft.get(Kind::kSession, session_key(session))) {
    if (Cause eviction = cause_of(own); !eviction.name.empty()) cause = std::move(eviction);
  }
  for (const Record& record : draft.owned_by(session)) erase_owned(draft, locks, record, author, cause);
}

}  // namespace muster::core
