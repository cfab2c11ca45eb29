#include "agent/core/rewind.h"

#include "agent/core/session_table.h"

namespace muster::core {
namespace {

/// Others may have seen a little further than whoever notices first.
constexpr Revision kRewindJump = 1'000'000;

class Rewind final : public Operation {
 public:
  Rewind(Context& context, Revision seen, std::function<void()> done)
      : Operation(Mode::kWrite, kNever), context_(context), seen_(seen), done_(std::move(done)) {}

  void plan(Draft& draft) override {
    const Record marker = draft.get(Kind::kMarker, kRewoundKey);
    if (marker && marker.revision() > seen_) return;
    draft.raise_floor(seen_ + kRewindJump);
    if (marker && marker.revision() == 0) return;

    // Evicted and not ended, so that each holder is told before its lock goes to anyone else.
    for (const Record& session : draft.with_prefix(Kind::kSession, {})) {
      SessionDetail detail = session_detail(session);
      if (!std::exchange(detail.evicted, true)) update_session(draft, session.owner(), detail);
    }
    draft.put(Record({.kind = Kind::kMarker, .key = kRewoundKey, .author = context_.self}), marker);
  }

  void finish() override { done_(); }

 private:
  Context& context_;
  Revision seen_;
  std::function<void()> done_;
};

}  // namespace

void skip_revisions(Draft& draft, Revision seen, Revision head, const AuthorPtr& author) {
  if (seen <= head) return;
  draft.raise_floor(seen + kRewindJump);
  draft.put(Record({.kind = Kind::kMarker, .key = "skipped", .author = author}), draft.get(Kind::kMarker, "skipped"));
}

std::unique_ptr<Operation> make_rewind(Context& context, Revision seen, std::function<void()> done) {
  return std::make_unique<Rewind>(context, seen, std::move(done));
}

}  // namespace muster::core
