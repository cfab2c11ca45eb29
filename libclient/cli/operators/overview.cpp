#include "libclient/cli/operators/overview.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "libclient/cli/io/table.h"
#include "libclient/cli/jobs/job_client.h"
#include "libclient/cli/operators/words.h"

namespace muster::cli {
namespace {

using Style = Screen::Line::Style;

constexpr Millis kShortPeriod(5000);
constexpr Millis kLongPeriod(60'000);
/// Revisions jump by at least this much after a failover or a restore, with nothing written.
constexpr std::int64_t kRevisionJump = 1'000'000;

template <class Item>
std::vector<const Item*> items_of(const Reply& reply, const Item* muster_result::* array) {
  std::vector<const Item*> items;
  for (std::size_t index = 0; reply && index < reply->count; ++index) items.push_back((*reply).*array + index);
  return items;
}

bool is_troubled(const muster_contender& contender) { return contender.evicted || contender.silent_ms != 0; }

void sort_by_urgency(std::vector<const muster_contender*>& contenders) {
  std::ranges::stable_sort(contenders, {},
                           [](const auto* each) { return std::pair(!is_troubled(*each), each->since_ms); });
}

}  // namespace

struct Overview::Part {
  struct Row {
    Table::Row cells;
    bool troubled = false;
  };

  /// Its heading, and as many rows as `room` allows.
  void show(std::size_t room, std::vector<Screen::Line>& lines) const {
    Table::Row titles = headings;
    titles.front() +=
        room < rows.size() ? fmt::format(" ({} of {})", room, rows.size()) : fmt::format(" ({})", rows.size());
    if (!problem.empty()) titles = {headings.front() + ": " + problem};
    if (rows.empty()) titles.resize(1);
    Table table(titles);
    for (const Row& row : std::span(rows).first(room)) table.add(row.cells);
    const std::vector<std::string> texts = table.take_lines();
    lines.push_back({""});
    lines.push_back({texts.front(), Style::kHeading});
    for (std::size_t row = 0; row < room; ++row) {
      lines.push_back({texts[row + 1], rows[row].troubled ? Style::kWarning : Style::kPlain});
    }
  }

  Table::Row headings;
  std::string problem;
  std::vector<Row> rows;
};

/// After one request has found the agent or the database away, the others do not wait to find the same.
template <class Call, class... Parameters>
Overview::Answer Overview::fetch(Call call, Parameters... parameters) {
  if (!available_) return {nullptr, "not available"};
  muster_result* result = nullptr;
  const muster_status status = call(client_.get(), parameters..., &result);
  available_ = status != MUSTER_UNAVAILABLE;
  return {Reply(result), status == MUSTER_OK ? "" : muster_last_error()};
}

void Overview::refresh() {
  // These are answered from memory, so a short wait is enough, and keys are soon read again if the agent has gone.
  constexpr muster_options kAtOnce{.timeout_ms = 1000};
  constexpr muster_options kCached{.flags = MUSTER_CACHED, .timeout_ms = 1000};
  available_ = true;
  status_ = fetch(muster_get_status, &kAtOnce);
  const bool ready = status_.reply && status_.reply->agent->ready;
  locks_ = fetch(muster_locks, path_.c_str(), ready ? nullptr : &kCached);
  available_ = available_ && ready;
  agents_ = fetch(muster_agents, nullptr);
  jobs_ = fetch(muster_jobs, nullptr);
  // Those reads have brought the agent up to date, so its revision is now the namespace's.
  if (available_) status_ = fetch(muster_get_status, &kAtOnce);
  sample_revision();
}

void Overview::sample_revision() {
  if (!status_.reply || !status_.reply->agent->ready) return samples_.clear();
  const std::int64_t revision = status_.reply->agent->revision;
  const std::int64_t step = samples_.empty() ? 0 : revision - samples_.back().revision;
  if (step < 0 || step >= kRevisionJump) samples_.clear();
  samples_.push_back({now(), revision});
  while (samples_.size() > 2 && samples_[1].time <= now() - kLongPeriod) samples_.pop_front();
}

/// The changes a second over the last `period`, or as much of it as has been seen.
std::string Overview::rate_text(Millis period) const {
  if (samples_.size() < 2) return "-";
  const Sample& last = samples_.back();
  const Sample& first = *std::find_if(samples_.begin(), samples_.end() - 2,
                                      [&](const Sample& each) { return each.time >= last.time - period; });
  const double seconds = std::chrono::duration<double>(std::max(last.time - first.time, Millis(1))).count();
  return fmt::format("{:.1f}/s", static_cast<double>(last.revision - first.revision) / seconds);
}

std::string Overview::age_since(std::int64_t time_ms) const {
  return age_text(Millis(status_.reply->agent->time_ms - time_ms));
}

std::vector<Screen::Line> Overview::summary() const {
  if (!status_.reply) return {{without_controls(status_.problem), Style::kWarning}};
  const muster_agent_status& agent = *status_.reply->agent;
  std::vector<Screen::Line> lines{{fmt::format("namespace {} on {}", agent.namespace_name, agent.database)},
                                  {fmt::format("revision {}, keys {}, writes {}, and {} over a minute", agent.revision,
                                               agent.keys, rate_text(kShortPeriod), rate_text(kLongPeriod))}};
  if (!agent.ready) lines.push_back({fmt::format("no database: {}", agent.problem), Style::kWarning});
  if (!agent.ready && locks_.reply) {
    lines.push_back(
        {fmt::format("the locks are from the agent's memory, as of {} ago", age_text(Millis(agent.heartbeat_age_ms))),
         Style::kWarning});
  }
  if (agent.grants_resume_in_ms != 0) {
    lines.push_back({grant_pause_text(Millis(agent.grants_resume_in_ms)), Style::kWarning});
  }
  for (Screen::Line& line : lines) line.text = without_controls(line.text);
  return lines;
}

Overview::Part Overview::agents() const {
  Part part{{"AGENTS", "STATE", "HEARTBEAT", "SESSIONS", "VERSION", "AGE"}, agents_.problem};
  auto agents = items_of(agents_.reply, &muster_result::agents);
  std::ranges::stable_sort(agents, {},
                           [](const auto* each) { return std::pair(each->alive, std::string_view(each->host)); });
  for (const muster_agent_info* agent : agents) {
    part.rows.push_back(
        {{agent->host, agent->alive ? "alive" : "silent", age_text(Millis(agent->heartbeat_age_ms)) + " ago",
          std::to_string(agent->sessions), agent->version, age_since(agent->started_ms)},
         !agent->alive});
  }
  return part;
}

/// A list of locks has no values, so each is asked for once, and only if its row can be on the screen.
Overview::Part Overview::leaders(std::size_t most_rows) {
  Part part{{"LEADERS", "VALUE", "FOR", "STAND-BYS", "NAME", "HOST", "NOTE"}, locks_.problem};
  auto leaders = items_of(locks_.reply, &muster_result::locks);
  std::map<std::string_view, std::size_t> waiters;
  for (const muster_contender* each : leaders) waiters[each->entry.key] += each->held ? 0 : 1;
  std::erase_if(leaders, [](const auto* each) { return !each->held || !each->election; });
  sort_by_urgency(leaders);

  std::map<std::int64_t, std::string> values;
  for (const muster_contender* leader : leaders) {
    const muster_entry& entry = leader->entry;
    if (auto known = values_.extract(entry.revision)) {
      values.insert(std::move(known));
    } else if (part.rows.size() < most_rows) {
      const Reply reply = fetch(muster_leader, entry.key, nullptr).reply;
      if (reply) values[reply->leader->entry.revision] = abridged(view_of(reply->leader->entry.value));
    }
    part.rows.push_back(
        {{entry.key, values.contains(entry.revision) ? values[entry.revision] : "?", age_since(leader->since_ms),
          std::to_string(waiters[entry.key]), entry.author.name, entry.author.host, outlook_text(*leader)},
         is_troubled(*leader)});
  }
  values_ = std::move(values);
  return part;
}

Overview::Part Overview::contenders(bool held) const {
  Part part{{held ? "LONGEST HOLDS" : "LONGEST WAITS", "FOR", "NAME", "USER", "HOST", "PID", "NOTE"}, locks_.problem};
  auto contenders = items_of(locks_.reply, &muster_result::locks);
  std::erase_if(contenders, [&](const auto* each) { return each->held != held || each->election; });
  sort_by_urgency(contenders);
  for (const muster_contender* each : contenders) {
    const muster_author& author = each->entry.author;
    part.rows.push_back({{each->entry.key, age_since(each->since_ms), author.name, user_text(author), author.host,
                          std::to_string(author.pid), outlook_text(*each)},
                         is_troubled(*each)});
  }
  return part;
}

Overview::Part Overview::jobs() const {
  Part part{{"RUNNING JOBS", "STATE", "FOR", "TASKS DONE", "RUNNING", "TYPE"}, jobs_.problem};
  for (const muster_job* job : items_of(jobs_.reply, &muster_result::jobs)) {
    if (job->state >= MUSTER_JOB_FINISHED && !job->aborting) continue;
    part.rows.push_back(
        {{job->label, state_text(*job), age_since(job->submitted_ms),
          fmt::format("{} of {}", job->tasks_done, job->tasks), std::to_string(job->tasks_running), job->type}});
  }
  return part;
}

std::vector<Screen::Line> Overview::lines(std::size_t height) {
  std::vector<Screen::Line> lines = summary();
  if (!status_.reply) return lines;
  const std::array parts{agents(), leaders(height), contenders(/*held=*/true), contenders(/*held=*/false), jobs()};

  // Each part has a gap and a heading. The lines that are left go to the parts in turn, while any wants more.
  std::array<std::size_t, parts.size()> rooms{};
  std::size_t left = height - std::min(height, lines.size() + 2 * parts.size());
  for (std::size_t round = 0; round < height; ++round) {
    for (std::size_t part = 0; part < parts.size() && left > 0; ++part) {
      if (rooms[part] == parts[part].rows.size()) continue;
      ++rooms[part];
      --left;
    }
  }
  for (std::size_t part = 0; part < parts.size(); ++part) parts[part].show(rooms[part], lines);
  return lines;
}

}  // namespace muster::cli
