// muster load.
#include <fmt/format.h>

#include <list>
#include <random>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/jobs/differences.h"
#include "libclient/cli/jobs/job_client.h"
#include "libclient/cli/jobs/progress.h"
#include "libclient/cli/jobs/read_files.h"
#include "libclient/cli/jobs/worker.h"
#include "libclient/cli/process/signals.h"

namespace muster::cli {
namespace {

using Slices = std::span<const Spool::Slice>;

/// Three workers keep the database busy while one of them is claiming or finishing a task.
constexpr int kLoadWorkers = 3;
/// An attempt fails only when load is killed or disconnected. The input is not at fault, so many are allowed.
constexpr std::int64_t kLoadAttempts = 100;

/// Even this many of the longest keys fit in one job.
constexpr std::int64_t kDeletionsPerJob = 100'000;

/// One of the jobs that a load runs.
struct LoadJob {
  std::string spec;
  std::size_t tasks = 0;
  /// Gives the rows of a task, counted from 0, with their full keys.
  std::function<std::vector<base::Row>(std::size_t, RowCounts&)> rows;
};

class LoadWork final : public Work {
 public:
  LoadWork(const LoadJob& job, const Assignment& task) : job_(job), number_(task.number), prefix_(task.prefix) {}

  Step next() override {
    if (number_ > job_.tasks) return Failed{"the plan does not match the files"};
    if (staged_) return counts_;
    staged_ = true;
    if (number_ == 0) return std::vector<std::string>(job_.tasks);
    std::vector<base::Row> rows = job_.rows(number_ - 1, counts_);
    // The agent puts the job's prefix back before each key.
    for (base::Row& row : rows) row.key = row.key == prefix_ ? "/" : row.key.substr(prefix_.size());
    return rows;
  }

 private:
  const LoadJob& job_;
  std::size_t number_;
  std::string prefix_;
  bool staged_ = false;
  RowCounts counts_;
};

/// Groups the slices so that each group is within the limits of one job. It always gives at least one group.
std::vector<Slices> chunks_of(Slices slices) {
  std::vector<Slices> chunks;
  do {
    std::size_t count = 0;
    for (std::size_t keys = 0, bytes = 0; count < std::min(slices.size(), base::kMaxJobTasks); ++count) {
      keys += slices[count].keys;
      bytes += slices[count].bytes;
      if (keys > base::kMaxJobKeys || bytes > base::kMaxJobBytes) break;
    }
    chunks.push_back(slices.first(count));
    slices = slices.subspan(count);
  } while (!slices.empty());
  return chunks;
}

class Load {
 public:
  explicit Load(const Arguments& arguments) : arguments_(arguments) {}

  int run() {
    const std::vector<Slices> chunks = chunks_of(spool_.slices());
    if (config_.replace && !arguments_.has(kAllowEmptyOption.name)) refuse_to_replace_with_nothing();
    config_.all = config_.all || (config_.replace && arguments_.has(kAllowEmptyOption.name));
    if (arguments_.has("--dry-run")) return dry_run(chunks.size() + (config_.replace && chunks.size() > 1 ? 1 : 0));
    // A later job must not find bad rows when an earlier one has already committed.
    if (chunks.size() > 1) {
      if (const RowCounts all = count_rows(); !all.passes(config_.max_filter_ratio)) refuse_quality(all);
      config_.max_filter_ratio = 1;
    }
    config_.max_attempts = kLoadAttempts;
    // If the first of several jobs replaced the prefix, the keys of the others would be missing until those committed.
    const bool delete_afterwards = config_.replace && chunks.size() > 1;
    if (delete_afterwards) config_.replace = config_.all = false;
    Client client(arguments_);
    Signals signals;
    try {
      for (const Slices chunk : chunks) run_job(client, signals, loading_job(chunk));
      for (bool more = delete_afterwards; more;)
        more = run_job(client, signals, deleting_job(client))["good"] == kDeletionsPerJob;
    } catch (...) {
      if (jobs_done_ > 0)
        report(fmt::format("jobs finished so far: {}; run it again with --label {} for the rest", jobs_done_,
                           base::quote(label_)));
      throw;
    }
    return kDone;
  }

 private:
  RowCounts count_rows() const {
    RowCounts all;
    for (const Spool::Slice& slice : spool_.slices()) spool_.read(slice, all);
    return all;
  }

  void refuse_to_replace_with_nothing() const {
    if (!input_.empty_file && spool_.repeats() == 0) return;
    // Rows whose keys collide are known to be bad only now.
    const RowCounts all = count_rows();
    if (!all.passes(config_.max_filter_ratio) || (!input_.empty_file && all.good > 0)) return;
    report_bad_rows(bad_rows_json(all.native_bad_rows()), all.bad);
    throw Failure(
        kRefused,
        fmt::format(
            "{} has no key to write, so --replace would only delete; check what wrote it, or give --allow-empty",
            input_.empty_file.value_or("the input")));
  }

  [[noreturn]] void refuse_quality(const RowCounts& all) const {
    report_bad_rows(bad_rows_json(all.native_bad_rows()), all.bad);
    throw Failure(kNo, fmt::format("{} of {} rows are bad, and the max filter ratio is {}; nothing was written",
                                   all.bad, all.good + all.bad, config_.max_filter_ratio));
  }

  /// Calls `on_key` with each key that --replace deletes.
  void list_replaced(Client& client, const std::function<void(const char*)>& on_key) const {
    client.list(prefix_, MUSTER_KEYS_ONLY, [&](const muster_result& page) {
      for (const muster_entry& entry : std::span(page.entries, page.count)) {
        if (entry.session == 0 && !spool_.has(entry.key)) on_key(entry.key);
      }
    });
  }

  LoadJob loading_job(Slices slices) const {
    return {fmt::format("{} slices of {}", slices.size(), spool_.slices().size()), slices.size(),
            [this, slices](std::size_t task, RowCounts& counts) { return spool_.read(slices[task], counts); }};
  }

  /// It has one task, so that an attempt that is made again starts from a new listing.
  LoadJob deleting_job(Client& client) const {
    return {"delete the other keys", 1, [this, &client](std::size_t /*task*/, RowCounts& counts) {
              std::vector<base::Row> rows;
              list_replaced(client, [&](const char* key) {
                if (std::ssize(rows) < kDeletionsPerJob) rows.push_back({key, "", true});
              });
              counts.good = std::ssize(rows);
              return rows;
            }};
  }

  /// Counts the keys of each kind, and lists those that the options ask for.
  Json count_differences() const {
    std::array<std::int64_t, names(Difference{}).size()> counts{};
    const bool lists_all = arguments_.has("--list-all");
    const bool lists = lists_all || arguments_.has("--list");
    const auto note = [&](Difference difference, std::string_view key) {
      ++counts.at(static_cast<std::size_t>(difference));
      if (!(difference == Difference::kUnchanged ? lists_all : lists)) return;
      if (arguments_.json()) return print_json({{"key", key}, {"difference", base::name_of(difference)}});
      print_line(fmt::format("{:9} {}", base::name_of(difference), key));
    };
    Client client(arguments_);
    compare_rows(client, spool_, note);
    if (config_.replace) list_replaced(client, [&](const char* key) { note(Difference::kDeleted, key); });
    Json object;
    for (std::size_t kind = 0; kind < counts.size(); ++kind) object[names(Difference{}).at(kind)] = counts.at(kind);
    return object;
  }

  /// Checking files takes no agent, unless the options ask about keys.
  std::optional<Json> count_differences_if_possible() const {
    if (config_.replace || arguments_.has("--list") || arguments_.has("--list-all")) return count_differences();
    try {
      const std::string socket = Client::socket_path(arguments_);
      if (access(socket.c_str(), F_OK) != 0) throw Failure(kUnavailable, "there is no agent at " + socket);
      return count_differences();
    } catch (const Failure& failure) {
      if (failure.status() != kUnavailable && failure.status() != kDenied) throw;
      report(fmt::format("the files were checked, but not compared with the keys: {}", failure.what()));
      return std::nullopt;
    }
  }

  int dry_run(std::size_t jobs) const {
    const RowCounts all = count_rows();
    const Json bad_rows = bad_rows_json(all.native_bad_rows());
    const std::optional<Json> counts = count_differences_if_possible();
    if (arguments_.json()) {
      Json object{{"dry_run", true}, {"good", all.good}, {"bad", all.bad}};
      object.update(counts.value_or(Json{{"deleted", 0}}));
      object.update({{"jobs", jobs}, {"bad_rows", bad_rows}});
      print_json(object);
    } else {
      const auto count = [&](const char* name) { return counts->at(name).get<std::int64_t>(); };
      const std::string keys = counts
                                   ? fmt::format(", {} to add, {} to change, {} unchanged, {} to delete",
                                                 count("added"), count("changed"), count("unchanged"), count("deleted"))
                                   : "";
      print_line(fmt::format("dry run: {} good, {} bad{}{}; nothing was written", all.good, all.bad, keys,
                             jobs > 1 ? fmt::format(", in {} jobs", jobs) : ""));
    }
    flush_output();
    if (!all.passes(config_.max_filter_ratio)) refuse_quality(all);
    report_bad_rows(bad_rows, all.bad);
    return kDone;
  }

  Reply submit(Client& client, const std::string& label, const std::string& spec) const {
    muster_job_config config = config_;
    config.spec = bytes_of(spec);
    muster_result* result = nullptr;
    const muster_status status =
        muster_job_submit(client.get(), label.c_str(), type_.c_str(), &config, nullptr, &result);
    if (status == MUSTER_CONDITION) {
      throw Failure(kNo, fmt::format("the label {} belongs to a job with different files or options; nothing was "
                                     "written; choose another label",
                                     base::quote(label)));
    }
    check(status);
    return Reply(result);
  }

  /// Runs the next job to its end, and gives it as JSON.
  Json run_job(Client& client, Signals& signals, const LoadJob& plan) {
    const std::string label = jobs_done_ == 0 ? label_ : fmt::format("{}.{}", label_, jobs_done_ + 1);
    const Reply submitted = submit(client, label, plan.spec);
    const muster_job& found = *submitted->job;
    const bool repeated = !submitted->created && found.state >= MUSTER_JOB_COMMITTED;
    if (!submitted->created && !repeated) report(fmt::format("carrying on with the job {}", base::quote(label)));

    Json job = work_until_end(client, signals, found, plan);
    const std::string message = fmt::format("{}: FINISHED earlier with the same files; nothing was written", label);
    if (!repeated) {
      print_outcome(arguments_, job);
    } else if (arguments_.json()) {
      job["repeated"] = true;
      print_json(job);
      report(message);
    } else {
      print_line(message);
    }
    ++jobs_done_;
    return job;
  }

  /// Works on the job until it ends.
  Json work_until_end(Client& client, Signals& signals, const muster_job& job, const LoadJob& plan) const {
    auto reached = static_cast<std::size_t>(job.tasks_done);
    const auto start = [&](const Assignment& task) {
      if (task.number > 0) reached = std::min(reached + 1, plan.tasks);
      return std::make_unique<LoadWork>(plan, task);
    };
    std::list<Worker> workers;
    while (std::ssize(workers) < kLoadWorkers)
      workers.emplace_back(client, type_, muster_task_config{.job = job.id}, start);
    const JobEnd end(client, job.id);
    Progress progress;
    WaitReason notice;
    for (Time last_connected = now(); !end.job();) {
      std::ranges::for_each(workers, &Worker::advance);
      progress.show([&] {
        if (end.committed()) return std::string("committed: waiting for every agent to have it");
        if (reached == plan.tasks && std::ranges::none_of(workers, &Worker::busy)) return std::string("committing");
        return fmt::format("loading: task {} of {}", reached, plan.tasks);
      });
      client.wait({signals.fd()}, now() + Progress::kInterval);
      if (const std::optional<Signal> signal = signals.next_ending()) interrupt(client, signals, job, *signal);
      if (client.in_touch()) last_connected = now();
      if (!progress.wanted())
        notice.update(reason_for_waiting(client, end, std::ranges::any_of(workers, &Worker::busy)));
      if (now() > last_connected + client.session_timeout() + request_timeout_) {
        throw Failure(kUnknownOutcome, fmt::format("the agent or its database is out of reach; run this again with "
                                                   "--label {} to carry the job on",
                                                   base::quote(label_)));
      }
    }
    return *end.job();
  }

  static std::string reason_for_waiting(const Client& client, const JobEnd& end, bool busy) {
    if (!client.in_touch()) return "";
    if (end.committed()) return kWaitingToPublish;
    return busy ? "" : "for the job to commit, or for another 'muster load' of the same label to finish its tasks";
  }

  [[noreturn]] static void interrupt(Client& client, Signals& signals, const muster_job& job, Signal signal) {
    const bool cancelled = muster_job_cancel(client.get(), nullptr, job.id, nullptr, nullptr) == MUSTER_OK;
    report(cancelled ? fmt::format("the job {} is CANCELLED, and wrote nothing", base::quote(job.label))
                     : fmt::format("{}; see 'muster job show' for {}", muster_last_error(), base::quote(job.label)));
    throw Failure(signals.status_for(signal.number), "");
  }

  const Arguments& arguments_;
  const Millis request_timeout_ = arguments_.positive_duration("--timeout").value_or(base::kDefaultRequestTimeout);
  const std::string label_ = arguments_.has("--label") ? *arguments_.text("--label")
                                                       : "load-" + id_text(std::mt19937_64(std::random_device()())());
  Spool spool_{arguments_.key("--prefix")};
  const InputSummary input_ = read_files(arguments_, spool_);
  /// The job's prefix. With no --prefix, --replace restores exactly the subtree that was exported.
  const std::string prefix_ = arguments_.has("--replace") && !arguments_.has("--prefix")
                                  ? input_.export_root.value_or("/")
                                  : arguments_.key("--prefix");
  muster_job_config config_ = job_config(arguments_, prefix_);
  /// Only a process that has read the same bytes has the workers for this type.
  const std::string type_ = "load-" + input_.digest;
  int jobs_done_ = 0;
};

int run_load(const Arguments& arguments) {
  arguments.need("--dry-run", {"--list", "--list-all"});
  // This finds a mistake in the options before any time is spent on the input. An export may yet give the prefix.
  job_config(arguments, arguments.has("--prefix") ? arguments.key("--prefix") : "");
  return Load(arguments).run();
}

}  // namespace

Command load_command() {
  return {
      .name = "load",
      .operands = {"FILE..."},
      .summary = "Load keys from files, all at once or not at all",
      .description =
          R"(`FILE` is a file, a directory, or `-` for standard input. It holds JSON Lines as `export` writes, CSV
or TSV with `key` and `value` columns, a JSON object of settings, `.env` lines, or a dump from
`consul kv export` or `etcdctl get --prefix -w json`, and may be compressed with gzip. If two rows
have one key, the later wins. With an export, `--replace` restores exactly the subtree that was exported.

It writes only the keys that differ, and returns once even a cached read on any connected host sees
them. A bad row is reported with its file, line and reason, and by default cancels the job (exit 1), as
Ctrl-C does. A file that is missing, empty, cut short, ambiguous or past a limit is refused (exit 65).

With `--label`, running it again carries on a load that was killed, and writes nothing if that
finished. The same label with other files or options is an error.)",
      .options = {kPrefixOption,
                  kReplaceOption,
                  kReplaceAllOption,
                  kAllowEmptyOption,
                  kKeysOption,
                  {"--label", "L", "The job's label (default: a new one)"},
                  {"--format", "F", "jsonl, json, csv, tsv, env, consul or etcd (default: by name and content)"},
                  kRatioOption,
                  kJobTimeoutOption,
                  {"--dry-run", "", "Check the files, count the keys that differ, and write nothing"},
                  {"--list", "", "With --dry-run, list the keys that would be added, changed or deleted"},
                  {"--list-all", "", "The same, with the unchanged keys too"},
                  {"--chunked", "", "Load over 250,000 keys or 128 MiB, as several jobs that each appear at once"}},
      .example = "muster load flags.csv --prefix /flags --replace\nconsul kv export | muster load - --dry-run --list",
      .run = run_load};
}

}  // namespace muster::cli
