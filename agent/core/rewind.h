// Declaring that the database has lost writes, so that nobody goes on trusting what they saw before.
#pragma once

#include <functional>
#include <memory>

#include "agent/core/pipeline.h"

namespace muster::core {

/// An operation that writes the rewind marker well above `seen` and evicts every session. It does nothing if there is a
/// marker above `seen` already, since many agents and clients notice the same rewind.
std::unique_ptr<Operation> make_rewind(Context& context, Revision seen, std::function<void()> done);

/// Makes revisions go on above `seen`, and changes nothing else.
void skip_revisions(Draft& draft, Revision seen, Revision head, const AuthorPtr& author);

}  // namespace muster::core
