#include "agent/core/greeter.h"

#include <fmt/format.h>

#include <algorithm>

#include "agent/core/jobs/attempts.h"
#include "agent/core/rewind.h"
#include "libclient/base/path.h"

namespace muster::core {
namespace {

/// On its clients' word, an agent moves revisions forward by about this much in each period at most.
constexpr Revision kMaxSkip = 100'000'000;
constexpr Duration kSkipPeriod = 1h;
constexpr std::size_t kMaxSecretBytes = 64;

std::optional<Error> check_hello(const wire::Hello& hello) {
  if (hello.version < 1) return Error{Code::kUnsupported, "this agent speaks version 1 of the protocol"};
  if (hello.name.size() > base::kMaxNameBytes) return Error{Code::kLimit, "a client's name is limited to 255 bytes"};
  if (!base::is_printable(hello.name)) {
    return Error{Code::kInvalid, "the client's name " + base::quote(hello.name) + " is not printable UTF-8"};
  }
  if (hello.session_timeout_ms < base::kMinSessionTimeout.count() ||
      hello.session_timeout_ms > base::kMaxSessionTimeout.count()) {
    return Error{Code::kLimit,
                 fmt::format("the session timeout is {} ms; it must be from 1 s to 1 h", hello.session_timeout_ms)};
  }
  if (const auto& resume = hello.resume;
      resume && (resume->session < SessionId{} || resume->secret.size() > kMaxSecretBytes ||
                 !base::is_printable(resume->secret))) {
    return Error{Code::kInvalid, "'resume' does not hold what an agent gave"};
  }
  return std::nullopt;
}

/// Takes the same time wherever they differ.
bool same_secret(std::string_view left, std::string_view right) {
  unsigned difference = left.size() == right.size() ? 0 : 1;
  for (std::size_t at = 0; at < std::min(left.size(), right.size()); ++at) difference |= left[at] == right[at] ? 0 : 1;
  return difference == 0;
}

}  // namespace

Greeter::Greeter(Context& context, Router& router, Pipeline& pipeline, Link& link, History& history, Sessions& sessions,
                 const SessionTable& table, const JobTable& jobs)
    : context_(context),
      pipeline_(pipeline),
      link_(link),
      history_(history),
      sessions_(sessions),
      table_(table),
      jobs_(jobs) {
  router.on(*this, &Greeter::hello);
}

void Greeter::hello(Request request, wire::Hello message) {
  if (auto error = check_hello(message)) return request.fail(*error);
  Connection& connection = request.connection();
  connection.author = make_author(message.name, context_.settings.host, connection.peer.uid, connection.peer.pid);
  if (const std::shared_ptr<Session> old = connection.session;
      old && (!message.resume || message.resume->session != old->id)) {
    sessions_.detach(connection);
    sessions_.release(*old);
  }
  if (!message.resume) {
    open_fresh(connection, message);
    return welcome(request, false, false);
  }

  connection.resuming = true;
  std::ranges::sort(message.resume->locks);
  const std::shared_ptr<Session> local = sessions_.find(message.resume->session);
  const bool known = local && local->open && same_secret(local->detail.secret, message.resume->secret);
  auto resumption = std::make_shared<Resumption>(Resumption{std::move(request), std::move(message)});
  if (known) {
    // From here its pings keep it from expiring, however long the database takes.
    sessions_.attach(connection, local);
    move(resumption);
  } else {
    pipeline_.after_sync([this, resumption] { verify(resumption); });
  }
}

void Greeter::verify(const ResumptionPtr& resumption) {
  const wire::Resume& resume = *resumption->hello.resume;
  const Position seen = resume.seen;
  if (seen.revision <= 0) return move(resumption);
  if ((resume.registry != RegistryId{} && resume.registry != link_.registry()) ||
      seen.revision < context_.replica.floor()) {
    resumption->rewound = true;
    return move(resumption);
  }
  if (seen.revision > context_.replica.revision()) return found_rewind(resumption);
  if (seen.batch == BatchId{}) return move(resumption);
  if (const Stretch* stretch = history_.from(seen.revision)) {
    return stretch->has(seen) ? move(resumption) : found_rewind(resumption);
  }
  if (seen.revision < history_.oldest()) return move(resumption);
  history_.fetch(seen.revision, [this, resumption] { verify(resumption); });
}

void Greeter::found_rewind(const ResumptionPtr& resumption) {
  resumption->rewound = true;
  context_.environment.log(Severity::kWarning,
                           "a client saw writes that the database no longer has; after a restore, run "
                           "`muster-agent restored`");
  const Revision head = context_.replica.revision();
  if (context_.now >= skip_limit_until_) {
    skip_limit_ = head + kMaxSkip;
    skip_limit_until_ = context_.now + kSkipPeriod;
  }
  const Revision seen = std::min(resumption->hello.resume->seen.revision, skip_limit_);
  pipeline_.submit(
      [this, seen](Draft& draft) { skip_revisions(draft, seen, context_.replica.revision(), context_.self); },
      [this, resumption] { move(resumption); });
}

void Greeter::move(const ResumptionPtr& resumption) {
  pipeline_.submit(
      [this, resumption](Draft& draft) {
        const wire::Resume& resume = *resumption->hello.resume;
        const std::optional<SessionDetail> detail = table_.read(draft, resume.session);
        resumption->overtaken = detail && detail->attempt > resume.attempt;
        resumption->resumed = !resumption->overtaken && plan_move(draft, resume, detail) && !resumption->rewound;
      },
      [this, resumption] { finish(*resumption); });
}

bool Greeter::plan_move(Draft& draft, const wire::Resume& resume, std::optional<SessionDetail> detail) const {
  if (!detail) return !resume.owns && resume.session != SessionId{};
  if (!same_secret(detail->secret, resume.secret)) return false;
  const AuthorPtr author = draft.peek(Kind::kSession, session_key(resume.session)).author();
  if (detail->evicted) {
    // A client that lists locks acts on them until it reads the reply, so that session waits out its timeout.
    if (resume.locks.empty()) end_session(draft, resume.session, author);
    return false;
  }
  if (detail->agent != context_.settings.agent || detail->attempt != resume.attempt) {
    detail->agent = context_.settings.agent;
    detail->attempt = resume.attempt;
    update_session(draft, resume.session, *detail);
  }
  for (const Record& record : draft.owned_by(resume.session)) {
    if (record.kind() == Kind::kLock && !std::ranges::binary_search(resume.locks, handle_of(record))) {
      draft.erase(record, author);
    }
  }
  drop_claims(draft, jobs_, resume.session, resume.locks, author);
  return true;
}

void Greeter::finish(Resumption& resumption) {
  Connection& connection = resumption.request.connection();
  const wire::Resume& resume = *resumption.hello.resume;
  connection.resuming = false;

  std::shared_ptr<Session> session = sessions_.find(resume.session);
  const bool ended_here = connection.session && connection.session->id == resume.session && !connection.session->open;
  if (session && (resumption.overtaken || !same_secret(session->detail.secret, resume.secret))) {
    session.reset();
  } else if (!session && resumption.resumed && !ended_here && table_.find(resume.session) == nullptr) {
    const std::chrono::milliseconds timeout(resumption.hello.session_timeout_ms);
    session = sessions_.add(resume.session, {context_.settings.agent, timeout, resume.secret}, connection.author);
  }
  const bool resumed = resumption.resumed && session && session->open;

  if (connection.left) {
    if (session && connection.closed_by_client && session->connection == nullptr) sessions_.release(*session);
    return;
  }
  if (resumed) {
    session->detail.attempt = resume.attempt;
    sessions_.attach(connection, session);
    sessions_.announce_resumed(session);
  } else {
    sessions_.detach(connection);
    if (session && session->connection == nullptr && resume.locks.empty()) sessions_.release(*session);
    open_fresh(connection, resumption.hello);
  }
  welcome(resumption.request, resumed, resumption.rewound);
}

void Greeter::open_fresh(Connection& connection, const wire::Hello& hello) {
  sessions_.attach(connection,
                   sessions_.add_fresh(std::chrono::milliseconds(hello.session_timeout_ms), connection.author));
}

void Greeter::welcome(Request& request, bool resumed, bool rewound) {
  const Session& session = *request.connection().session;
  const wire::PingReply lease = sessions_.lease(request.connection());
  wire::HelloReply reply{.session = session.id,
                         .session_timeout_ms = session.detail.timeout.count(),
                         .lease_ms = lease.lease_ms,
                         .in_touch = lease.in_touch,
                         .resumed = resumed,
                         .rewound = rewound,
                         .registry = lease.registry,
                         .at = lease.at};
  // The heartbeat has yet to quicken for a new session with a short timeout. No lease is better than one about to end.
  if (!resumed && reply.lease_ms < reply.session_timeout_ms / 2) reply.lease_ms = 0;
  for (const Record& record : context_.replica.records().owned_by(session.id)) {
    if (record.kind() == Kind::kLock) reply.locks.push_back(handle_of(record));
  }
  for (const auto& claim : jobs_.claims_of(session.id)) reply.locks.push_back(claim.name.second);
  request.reply_with([reply = std::move(reply), secret = session.detail.secret] {
    wire::HelloReply with_secret = reply;
    with_secret.secret = secret;
    return with_secret;
  });
}

}  // namespace muster::core
