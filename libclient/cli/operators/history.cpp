#include "libclient/cli/operators/history.h"

#include <fmt/format.h>

#include <map>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/operators/words.h"

namespace muster::cli {
namespace {

/// A contender's time at a lock. In each field, 0 stands for what has not happened or is not known.
struct Turn {
  const muster_entry& entry;
  muster_tenure tenure;
  const muster_event* end = nullptr;  ///< It is null while the contender is still there.
};

Json turn_json(const Turn& turn) {
  const auto or_null = [](std::int64_t number) { return number != 0 ? Json(number) : Json(); };
  const muster_event* const end = turn.end;
  return author_json(turn.entry.author,
                     {{"key", turn.entry.key},
                      {"token", or_null(turn.tenure.token)},
                      {"held", end == nullptr || end->tenure != nullptr ? Json(turn.tenure.held) : Json()},
                      {"joined_ms", or_null(turn.tenure.joined_ms)},
                      {"granted_ms", or_null(turn.tenure.granted_ms)},
                      {"ended_ms", or_null(end != nullptr ? turn.entry.time_ms : 0)},
                      {"cause", end != nullptr && *end->cause != '\0' ? Json(end->cause) : Json()},
                      {"by", end != nullptr && end->by != nullptr ? author_json(*end->by) : Json()},
                      {"session", id_text(turn.entry.session)}});
}

std::string ending_text(const Turn& turn) {
  if (turn.end == nullptr) return turn.tenure.held ? "still holds" : "still waits";
  const std::string cause = cause_text(*turn.end);
  if (cause == "released" && !turn.tenure.held) return "gave up";
  return cause.empty() ? "?" : cause;
}

Table::Row turn_row(const Turn& turn, std::int64_t now_ms) {
  const auto span_text = [](std::int64_t from_ms, std::int64_t to_ms) {
    return from_ms != 0 && to_ms != 0 ? age_text(Millis(to_ms - from_ms)) : "?";
  };
  const auto& [entry, tenure, end] = turn;
  const std::int64_t until_ms = end != nullptr ? entry.time_ms : now_ms;
  const bool only_waited = !tenure.held && (end == nullptr || end->tenure != nullptr);
  return {entry.key,
          tenure.joined_ms != 0 ? time_text(tenure.joined_ms) : "?",
          span_text(tenure.joined_ms, tenure.held ? tenure.granted_ms : until_ms),
          only_waited ? "-" : span_text(tenure.granted_ms, until_ms),
          tenure.token != 0 ? std::to_string(tenure.token) : "?",
          entry.author.name,
          user_text(entry.author),
          entry.author.host,
          std::to_string(entry.author.pid),
          ending_text(turn)};
}

}  // namespace

HistoryPrinter::HistoryPrinter(const Arguments& arguments, Table::Row headings)
    : path_(arguments.key("PATH")), json_(arguments.json()), table_(std::move(headings)) {}

void HistoryPrinter::read(Client& client, muster_options options, const Watch::Handler& on_event) {
  options.flags |= MUSTER_HISTORY;
  bool complete = false;
  const Watch watch(client, path_, options, [&](const muster_event& event) {
    if (event.entry != nullptr) return on_event(event);
    complete = event.type == MUSTER_EVENT_END;
    horizon_revision_ = event.horizon_revision;
    horizon_time_ms_ = event.horizon_time_ms;
  });
  while (!complete) {
    client.wait();
    if (!complete) client.require_database();
  }
}

void HistoryPrinter::add_row(Table::Row row) {
  constexpr std::size_t kRowsAlignedTogether = 10'000;
  table_.add(std::move(row));
  if (++lines_ % kRowsAlignedTogether == 0) table_.print();
}

void HistoryPrinter::add_json(const Json& object) {
  ++lines_;
  print_json(object);
}

void HistoryPrinter::finish() {
  if (!json_) table_.print();
  flush_output();
  if (horizon_time_ms_ != 0) {
    report(fmt::format("looked back to revision {}, at {}; older events are no longer kept", horizon_revision_,
                       time_text(horizon_time_ms_)));
  } else if (horizon_revision_ != 0) {
    report(fmt::format("events before revision {} are no longer kept, and there are none since", horizon_revision_));
  } else if (lines_ == 0) {
    report(fmt::format("found no events at or below {}", base::quote(path_)));
  }
}

int print_lock_history(const Arguments& arguments, std::int64_t from_revision) {
  HistoryPrinter printer(arguments,
                         {"LOCK", "JOINED", "WAITED", "HELD", "TOKEN", "NAME", "USER", "HOST", "PID", "END"});
  const std::string path = arguments.key("PATH");
  Client client(arguments);
  // The present comes first. Whoever leaves before the history is read is then in both, and not in neither.
  const Reply present = client.ask(muster_locks, path.c_str(), nullptr);
  const std::int64_t now_ms = client.database_time_ms();
  std::map<std::int64_t, const muster_contender*> by_token;
  for (const muster_contender& each : std::span(present->locks, present->count)) by_token[each.entry.revision] = &each;

  const auto add = [&](const Turn& turn) {
    if (arguments.json()) return printer.add_json(turn_json(turn));
    printer.add_row(turn_row(turn, now_ms));
  };
  printer.read(client, {.flags = MUSTER_LOCKS, .from_revision = from_revision}, [&](const muster_event& event) {
    const muster_tenure tenure = event.tenure != nullptr ? *event.tenure : muster_tenure{};
    by_token.erase(tenure.token);
    add({*event.entry, tenure, &event});
  });
  for (const auto& [token, contender] : by_token) {
    const bool grant_known = contender->held && !contender->grant_unseen;
    add({contender->entry, {token, contender->entry.time_ms, contender->held, grant_known ? contender->since_ms : 0}});
  }
  printer.finish();
  return kDone;
}

}  // namespace muster::cli
