// What is written when the database has lost writes, so that nobody goes on trusting what they saw before.
#pragma once

#include "agent/core/commit/draft.h"

namespace muster::core {

/// A revision above any that lost commits can have had, when nobody knows how far they went.
Revision beyond_lost_revisions(Revision head, std::int64_t now_ms);

/// Evicts every session, and writes the rewind marker well above `seen`. Many agents notice the same rewind, so this
/// does nothing if there is a marker above `seen` already.
void plan_rewind(Draft& draft, Revision seen, const AuthorPtr& author);

/// Makes revisions go on well above `seen`, and changes nothing else.
void plan_skip(Draft& draft, Revision seen, const AuthorPtr& author);

}  // namespace muster::core
