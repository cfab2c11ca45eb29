#include <fmt/format.h>

#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/operators/words.h"

namespace muster::cli {
namespace {

/// The contenders of one lock, in order. They point into `reply`, which also has the locks below that one.
std::vector<const muster_contender*> queue_of(const Reply& reply, const std::string& key) {
  std::vector<const muster_contender*> queue;
  for (const muster_contender& contender : std::span(reply->locks, reply->count)) {
    if (contender.entry.key == key) queue.push_back(&contender);
  }
  return queue;
}

std::int64_t evict_session(Client& client, std::int64_t session) {
  const Reply reply = client.find(muster_evict, session, nullptr);
  if (reply) return reply->revision;
  throw Failure(kNo, fmt::format("there is no session {}; 'muster sessions' lists them", id_text(session)));
}

/// What becomes of the lock, now that the session of the holder with `token` is evicted.
std::string prospect_text(const std::vector<const muster_contender*>& queue, std::int64_t token) {
  if (queue.empty()) return "it has let go, and the lock is free";
  const auto next = std::ranges::find_if(queue, [&](const auto* each) { return each->entry.revision != token; });
  const std::string heir = next != queue.end() ? client_text((*next)->entry.author) : "";
  const muster_contender& first = *queue.front();
  if (first.entry.revision != token) return "it has let go, and the lock has passed to " + heir;
  const std::string result = heir.empty() ? "the lock will be free" : "the lock passes to " + heir;
  const std::string left = age_text(Millis(first.ends_in_ms));
  if (first.ends_in_ms == 0) return result + " once it has let go, or its session timeout has passed";
  if (first.silent_ms == 0)
    return fmt::format("it is being told to stop; {} once it has, or else in about {}", result, left);
  return fmt::format("it has been silent for {}, so {} in about {}", age_text(Millis(first.silent_ms)), result, left);
}

int evict_holder(const Arguments& arguments) {
  const std::string key = arguments.key("--lock");
  Client client(arguments);
  const Reply before = client.ask(muster_locks, key.c_str(), nullptr);
  std::vector<const muster_contender*> holders = queue_of(before, key);
  std::erase_if(holders, [](const muster_contender* each) { return !each->held; });
  if (holders.empty())
    throw Failure(kNo, fmt::format("nobody holds the lock {}; 'muster locks' lists them", base::quote(key)));
  if (holders.size() > 1) {
    throw Failure(kRefused,
                  fmt::format("the lock {} has {} holders; evict one by the session that 'muster locks' shows",
                              base::quote(key), holders.size()));
  }

  const muster_entry& holder = holders.front()->entry;
  const std::int64_t revision = evict_session(client, holder.session);
  report(fmt::format("evicted {}, with all the keys and locks of its session {}", client_text(holder.author),
                     id_text(holder.session)));
  // The eviction stands, even if the agent cannot now say more.
  if (const Reply after = client.try_ask(muster_locks, key.c_str(), nullptr)) {
    report(prospect_text(queue_of(after, key), holder.revision));
  }
  if (arguments.json()) print_json({{"session", id_text(holder.session)}, {"revision", revision}});
  return kDone;
}

int run_evict(const Arguments& arguments) {
  if (arguments.has("--lock") == arguments.has("SESSION")) arguments.refuse("evict needs either SESSION or --lock KEY");
  if (arguments.has("--lock")) return evict_holder(arguments);
  const std::string given = *arguments.text("SESSION");
  const std::int64_t session = parse_number<std::int64_t>(given, 16).value_or(0);
  if (given.size() != id_text(0).size() || session <= 0) {
    arguments.refuse(
        fmt::format("{} is not a session id, the 16 hex digits that 'muster sessions' shows", base::quote(given)));
  }
  Client client(arguments);
  const std::int64_t revision = evict_session(client, session);
  if (arguments.json()) print_json({{"session", id_text(session)}, {"revision", revision}});
  return kDone;
}

}  // namespace

Command evict_command() {
  return {.name = "evict",
          .operands = {"[SESSION]"},
          .summary = "End a session, with its keys and locks",
          .description =
              R"(Stops the session's renewals. It ends when its client has let go or its timeout has passed, so two
holders never overlap. The client may open a new session: `register` and `elect --rejoin` do. The
client's own message, its agent's log and `history` all say who evicted it.

With `--lock`, the session is that of the lock's holder, and `muster` says on standard error who gets
the lock next, and when. It exits 1 if nobody holds the lock, and 65 if several do.)",
          .options = {{"--lock", "KEY", "Evict the holder of this lock, or the leader of this election"}},
          .example = "muster evict --lock /leaders/scheduler",
          .run = run_evict};
}

}  // namespace muster::cli
