// status, agents, sessions and locks.
#include <fmt/format.h>

#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/table.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/operators/words.h"

namespace muster::cli {
namespace {

using std::to_string;

/// Prints `items` as JSON lines or as a table. `as_row` also gets the database's time, to tell ages by.
template <class Item>
int print_items(const Arguments& arguments, Client& client, std::span<const Item> items, Table::Row headings,
                auto as_json, auto as_row) {
  if (arguments.json()) {
    for (const Item& item : items) print_json(as_json(item));
    return kDone;
  }
  const std::int64_t now_ms = client.database_time_ms();
  Table table(std::move(headings));
  for (const Item& item : items) table.add(as_row(item, now_ms));
  table.print();
  return kDone;
}

void print_status(const muster_agent_status& agent, const char* socket, bool as_json) {
  const std::vector<std::string> risks(agent.accepted_risks, agent.accepted_risks + agent.accepted_risk_count);
  Json status{{"ready", agent.ready},
              {"problem", agent.problem},
              {"grants_resume_in_ms", agent.grants_resume_in_ms},
              {"database", agent.database},
              {"namespace", agent.namespace_name},
              {"registry", id_text(agent.registry)},
              {"revision", agent.revision},
              {"keys", agent.keys},
              {"bytes", agent.bytes},
              {"log_bytes", agent.log_bytes},
              {"max_log_bytes", agent.max_log_bytes},
              {"agent", id_text(agent.agent)},
              {"host", agent.host},
              {"socket", socket},
              {"version", agent.version},
              {"clients", agent.clients},
              {"accepted_risks", risks},
              {"heartbeat_age_ms", agent.heartbeat_age_ms}};
  if (agent.max_log_bytes == 0) {
    for (const char* unknown : {"log_bytes", "max_log_bytes"}) status.erase(unknown);
  }
  if (as_json) return print_json(status);
  Table table;
  for (const auto& [name, value] : status.items()) {
    if (name == "ready") {
      table.add({name, agent.ready ? "yes" : "no"});
    } else if (name == "heartbeat_age_ms") {
      if (agent.registry != 0) table.add({"heartbeat", age_text(Millis(agent.heartbeat_age_ms)) + " ago"});
    } else if (name == "grants_resume_in_ms") {
      if (agent.grants_resume_in_ms != 0) table.add({"locks", grant_pause_text(Millis(agent.grants_resume_in_ms))});
    } else if (name == "accepted_risks") {
      for (const std::string& risk : risks) table.add({"accepted risk", risk});
    } else if (name != "problem" || !agent.ready) {
      table.add({name, value.is_string() ? value.get<std::string>() : json_text(value)});
    }
  }
  table.print();
}

int run_status(const Arguments& arguments) {
  Client client(arguments);
  const Reply reply = client.ask(muster_get_status, nullptr);
  const char* socket = muster_socket_path(client.get());
  print_status(*reply->agent, socket, arguments.json());
  if (reply->agent->ready || !arguments.has("--ready")) return kDone;
  flush_output();
  throw Failure(kUnavailable,
                fmt::format("the agent at {} is not ready: {}; see its log", socket, reply->agent->problem));
}

int run_agents(const Arguments& arguments) {
  Client client(arguments);
  const Reply reply = client.ask(muster_agents, nullptr);
  const auto as_json = [](const muster_agent_info& agent) -> Json {
    return {{"agent", id_text(agent.agent)},
            {"alive", agent.alive},
            {"host", agent.host},
            {"pid", agent.pid},
            {"version", agent.version},
            {"started_ms", agent.started_ms},
            {"heartbeat_age_ms", agent.heartbeat_age_ms},
            {"revision", agent.revision},
            {"sessions", agent.sessions}};
  };
  const auto as_row = [](const muster_agent_info& agent, std::int64_t now_ms) -> Table::Row {
    return {id_text(agent.agent),
            agent.alive ? "alive" : "silent",
            agent.host,
            to_string(agent.pid),
            agent.version,
            age_text(Millis(now_ms - agent.started_ms)),
            age_text(Millis(agent.heartbeat_age_ms)) + " ago",
            to_string(agent.revision),
            to_string(agent.sessions)};
  };
  return print_items(arguments, client, std::span(reply->agents, reply->count),
                     {"AGENT", "STATE", "HOST", "PID", "VERSION", "AGE", "HEARTBEAT", "REVISION", "SESSIONS"}, as_json,
                     as_row);
}

int run_sessions(const Arguments& arguments) {
  Client client(arguments);
  const Reply reply = client.ask(muster_sessions, nullptr);
  const auto as_json = [](const muster_session_info& session) {
    return author_json(session.client, {{"session", id_text(session.session)},
                                        {"agent", id_text(session.agent)},
                                        {"evicted", session.evicted},
                                        {"silent_ms", session.silent_ms},
                                        {"ends_in_ms", session.ends_in_ms},
                                        {"session_timeout_ms", session.session_timeout_ms},
                                        {"time_ms", session.time_ms},
                                        {"keys", session.keys},
                                        {"locks", session.locks}});
  };
  const auto as_row = [](const muster_session_info& session, std::int64_t now_ms) -> Table::Row {
    const char* const unless_evicted = session.silent_ms != 0 ? "silent" : "active";
    return {id_text(session.session),
            session.evicted ? "evicted" : unless_evicted,
            session.client.name,
            user_text(session.client),
            session.client.host,
            to_string(session.client.pid),
            age_text(Millis(now_ms - session.time_ms)),
            age_text(Millis(session.session_timeout_ms)),
            to_string(session.keys),
            to_string(session.locks),
            id_text(session.agent),
            outlook_text(session)};
  };
  return print_items(
      arguments, client, std::span(reply->sessions, reply->count),
      {"SESSION", "STATE", "NAME", "USER", "HOST", "PID", "AGE", "TIMEOUT", "KEYS", "LOCKS", "AGENT", "NOTE"}, as_json,
      as_row);
}

int run_locks(const Arguments& arguments) {
  const std::string path = arguments.key("PATH");
  Client client(arguments);
  Reply reply =
      client.database_is_away() ? nullptr : client.ask_unless(MUSTER_UNAVAILABLE, muster_locks, path.c_str(), nullptr);
  const bool cached = !reply;
  if (cached) {
    const muster_options options{.flags = MUSTER_CACHED};
    reply = client.ask(muster_locks, path.c_str(), &options);
    client.report_cached("these locks are");
  }
  const auto as_json = [&](const muster_contender& contender) {
    Json object = contender_json(contender, false);
    object.update({{"election", contender.election},
                   {"evicted", contender.evicted},
                   {"silent_ms", contender.silent_ms},
                   {"ends_in_ms", contender.ends_in_ms},
                   {"cached", cached}});
    return object;
  };
  const auto as_row = [](const muster_contender& contender, std::int64_t now_ms) -> Table::Row {
    const muster_entry& entry = contender.entry;
    return {entry.key,
            contender.held ? "held" : "waiting",
            age_text(Millis(now_ms - contender.since_ms)),
            to_string(entry.revision),
            contender.shared ? "shared" : to_string(contender.limit),
            entry.author.name,
            user_text(entry.author),
            entry.author.host,
            to_string(entry.author.pid),
            id_text(entry.session),
            outlook_text(contender)};
  };
  return print_items(arguments, client, std::span(reply->locks, reply->count),
                     {"LOCK", "STATE", "FOR", "TOKEN", "LIMIT", "NAME", "USER", "HOST", "PID", "SESSION", "NOTE"},
                     as_json, as_row);
}

}  // namespace

Command status_command() {
  return {.name = "status",
          .summary = "Show the agent's database, namespace and health",
          .description =
              R"(The agent answers even with its database down. Hosts that show the same registry id share their keys
and locks. `accepted_risks` lists the risks that the agent's operator has accepted by a flag.
`log_bytes` is the size of the namespace's log, and `max_log_bytes` its limit.

After a failover of the database that may have lost commits, no lock is granted for a while. A
`locks` line then says for how much longer, as does `grants_resume_in_ms` in JSON, which is
otherwise 0.)",
          .options = {{"--ready", "", "Exit 69 unless the agent can serve writes now"}},
          .example = "muster status --ready",
          .run = run_status};
}

Command agents_command() {
  return {.name = "agents",
          .summary = "List the agents, and which are alive",
          .description = "Shows each agent of this namespace, with the age of its last heartbeat.",
          .example = "muster agents",
          .run = run_agents};
}

Command sessions_command() {
  return {.name = "sessions",
          .summary = "List the sessions that own something",
          .description =
              R"(Shows each session that has an ephemeral key, or that holds or waits for a lock, on any host. Its
state is `active`, `silent` or `evicted`, and for the last two a note says when it will end.)",
          .example = "muster sessions",
          .run = run_sessions};
}

Command locks_command() {
  return {.name = "locks",
          .operands = {"[PATH]"},
          .summary = "Show who holds each lock and who waits",
          .description =
              R"(Shows the locks and elections at or below `PATH` (default `/`), each with its queue in order. `--json`
prints `{"key", "held", "token", "limit", "since_ms", "session", "name", "host", "uid", "pid"}`,
and `user`, `election`, `evicted`, `silent_ms`, `ends_in_ms` and `cached`.

A note marks a contender that is evicted or silent, and says about when its session will end. It is
silent once its agent has been for 3 s, or its own process for a quarter of its session timeout.

If the database is away, the list comes from the agent's memory. `muster` then says on standard
error how old it is, and `cached` is true.)",
          .example = "muster locks /locks/backup",
          .run = run_locks};
}

}  // namespace muster::cli
