// load and export.
#include <fmt/format.h>

#include <list>
#include <random>

#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/jobs/input/formats.h"
#include "libclient/cli/jobs/intake.h"
#include "libclient/cli/jobs/job_client.h"
#include "libclient/cli/jobs/progress.h"
#include "libclient/cli/jobs/worker.h"
#include "libclient/cli/process/signals.h"

namespace muster::cli {
namespace {

using Slices = std::span<const Spool::Slice>;

/// Enough to keep the database busy while one of them claims or finishes.
constexpr int kLoadWorkers = 3;
/// Only being killed or cut off uses up an attempt at a load, and neither says anything against the input.
constexpr std::int64_t kLoadAttempts = 100;

/// The plan is one task for each slice, and task N loads the Nth.
class SliceWork final : public Work {
 public:
  SliceWork(const Spool& spool, Slices slices, const Assignment& task)
      : spool_(spool), slices_(slices), number_(task.number), prefix_(task.prefix) {}

  Step next() override {
    if (number_ > slices_.size()) return Failed{"the plan does not match the files"};
    if (staged_) return tally_;
    staged_ = true;
    if (number_ == 0) return std::vector<std::string>(slices_.size());
    std::vector<base::Row> rows = spool_.read(slices_[number_ - 1], tally_);
    // The agent puts the job's prefix back before each key.
    for (base::Row& row : rows) row.key = row.key == prefix_ ? "/" : row.key.substr(prefix_.size());
    return rows;
  }

 private:
  const Spool& spool_;
  Slices slices_;
  std::size_t number_;
  std::string prefix_;
  bool staged_ = false;
  Tally tally_;
};

/// Runs of slices, each within the limits of one job. There is always at least one.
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
    if (arguments_.has("--dry-run")) return rehearse(chunks.size());
    // A later job must not find bad rows when an earlier one has already committed.
    if (chunks.size() > 1) {
      if (const Tally all = tally(); !all.passes(config_.max_filter_ratio)) refuse_quality(all);
      config_.max_filter_ratio = 1;
    }
    config_.max_attempts = kLoadAttempts;
    Client client(arguments_);
    Signals signals;
    for (std::size_t done = 0; done < chunks.size(); ++done) {
      try {
        run_job(client, signals, done == 0 ? label_ : fmt::format("{}.{}", label_, done + 1), chunks[done]);
      } catch (...) {
        if (done > 0) {
          report(fmt::format("{} of {} jobs are loaded; run it again with --label {} for the rest", done, chunks.size(),
                             base::quote(label_)));
        }
        throw;
      }
      config_.replace = false;
    }
    return kDone;
  }

 private:
  Tally tally() const {
    Tally all;
    for (const Spool::Slice& slice : spool_.slices()) spool_.read(slice, all);
    return all;
  }

  void refuse_to_replace_with_nothing() const {
    if (!intake_.empty_file && spool_.repeats() == 0) return;
    // Rows whose keys collide are known to be bad only now.
    const Tally all = tally();
    if (!all.passes(config_.max_filter_ratio) || (!intake_.empty_file && all.good > 0)) return;
    report_bad_rows(bad_rows_json(all.native_bad_rows()), all.bad);
    throw Failure(
        kRefused,
        fmt::format(
            "{} has no key to write, so --replace would only delete; check what wrote it, or give --allow-empty",
            intake_.empty_file.value_or("the input")));
  }

  [[noreturn]] void refuse_quality(const Tally& all) const {
    report_bad_rows(bad_rows_json(all.native_bad_rows()), all.bad);
    throw Failure(kNo, fmt::format("{} of {} rows are bad, and the max filter ratio is {}; nothing was written",
                                   all.bad, all.good + all.bad, config_.max_filter_ratio));
  }

  std::int64_t count_replaced() const {
    std::int64_t count = 0;
    Client(arguments_).list(prefix_, MUSTER_KEYS_ONLY, [&](const muster_result& page) {
      count += std::ranges::count_if(std::span(page.entries, page.count), [&](const muster_entry& entry) {
        return entry.session == 0 && !spool_.has(entry.key);
      });
    });
    return count;
  }

  int rehearse(std::size_t jobs) const {
    const Tally all = tally();
    const Json bad_rows = bad_rows_json(all.native_bad_rows());
    const std::int64_t replaced = config_.replace ? count_replaced() : 0;
    if (arguments_.json()) {
      print_json({{"dry_run", true},
                  {"good", all.good},
                  {"bad", all.bad},
                  {"deleted", replaced},
                  {"jobs", jobs},
                  {"bad_rows", bad_rows}});
    } else {
      print_line(fmt::format("dry run: {} good, {} bad{}{}; nothing was written", all.good, all.bad,
                             config_.replace ? fmt::format(", {} to delete", replaced) : "",
                             jobs > 1 ? fmt::format(", in {} jobs", jobs) : ""));
    }
    flush_output();
    if (!all.passes(config_.max_filter_ratio)) refuse_quality(all);
    report_bad_rows(bad_rows, all.bad);
    return kDone;
  }

  Reply submit(Client& client, const std::string& label, Slices slices) const {
    const std::string spec = fmt::format("{} slices of {}", slices.size(), spool_.slices().size());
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

  void run_job(Client& client, Signals& signals, const std::string& label, Slices slices) const {
    const Reply submitted = submit(client, label, slices);
    const muster_job& found = *submitted->job;
    const bool repeated = !submitted->created && found.state >= MUSTER_JOB_COMMITTED;
    if (!submitted->created && !repeated) report(fmt::format("carrying on with the job {}", base::quote(label)));

    Json job = see_through(client, signals, found, slices);
    if (!repeated) return conclude(arguments_, job);
    const std::string news = fmt::format("{}: FINISHED earlier with the same files; nothing was written", label);
    job["repeated"] = true;
    arguments_.json() ? print_json(job) : print_line(news);
    if (arguments_.json()) report(news);
  }

  /// Works on the job until it ends.
  Json see_through(Client& client, Signals& signals, const muster_job& job, Slices slices) const {
    auto reached = static_cast<std::size_t>(job.tasks_done);
    const auto start = [&](const Assignment& task) {
      if (task.number > 0) reached = std::min(reached + 1, slices.size());
      return std::make_unique<SliceWork>(spool_, slices, task);
    };
    std::list<Worker> workers;
    while (std::ssize(workers) < kLoadWorkers) workers.emplace_back(client, type_, job.id, start);
    const JobEnd end(client, job.id);
    Progress progress;
    WaitReason notice;
    for (Time in_touch_at = now(); !end.job();) {
      std::ranges::for_each(workers, &Worker::advance);
      progress.show([&] {
        if (end.committed()) return std::string("committed: waiting for every agent to have it");
        if (reached == slices.size() && std::ranges::none_of(workers, &Worker::busy)) return std::string("committing");
        return fmt::format("loading: task {} of {}", reached, slices.size());
      });
      client.wait({signals.fd()}, now() + Progress::kInterval);
      if (const std::optional<Signal> signal = signals.next_ending()) interrupt(client, signals, job, *signal);
      if (is_connected(client)) in_touch_at = now();
      notice.update(reason_for_waiting(client, end, std::ranges::any_of(workers, &Worker::busy)), &progress);
      if (now() > in_touch_at + client.session_timeout() + patience_) {
        throw Failure(kUnknownOutcome, fmt::format("the agent or its database is out of reach; run this again with "
                                                   "--label {} to carry the job on",
                                                   base::quote(label_)));
      }
    }
    return *end.job();
  }

  static std::string reason_for_waiting(const Client& client, const JobEnd& end, bool busy) {
    if (!is_connected(client)) return "";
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
  const Millis patience_ = arguments_.positive_duration("--timeout").value_or(base::kDefaultRequestTimeout);
  const std::string label_ = arguments_.has("--label") ? *arguments_.text("--label")
                                                       : "load-" + id_text(std::mt19937_64(std::random_device()())());
  Spool spool_{arguments_.key("--prefix")};
  const Intake intake_ = read_files(arguments_, spool_);
  /// The job's prefix. With no --prefix, --replace restores exactly the subtree that was exported.
  const std::string prefix_ = arguments_.has("--replace") && !arguments_.has("--prefix")
                                  ? intake_.export_root.value_or("/")
                                  : arguments_.key("--prefix");
  muster_job_config config_ = job_config(arguments_, prefix_);
  /// Only a process that has read the same bytes has the workers for this type.
  const std::string type_ = "load-" + intake_.digest;
};

int run_load(const Arguments& arguments) {
  // This finds a mistake in the options before any time is spent on the input. An export may yet give the prefix.
  job_config(arguments, arguments.has("--prefix") ? arguments.key("--prefix") : "");
  return Load(arguments).run();
}

int run_export(const Arguments& arguments) {
  const std::string path = arguments.key("PATH");
  std::int64_t keys = 0;
  bool begun = false;
  Client(arguments).list(path, 0, [&](const muster_result& page) {
    if (!begun) print_json({{kExportMark, "begin"}, {"root", path}});
    begun = true;
    for (const muster_entry& entry : std::span(page.entries, page.count)) {
      if (entry.session != 0) continue;
      Json row{{"key", entry.key}};
      set_value(row, view_of(entry.value));
      print_json(row);
      ++keys;
    }
  });
  print_json({{kExportMark, "end"}, {"keys", keys}});
  if (keys == 0) report(fmt::format("there is no persistent key at or below {}", base::quote(path)));
  return kDone;
}

}  // namespace

Command load_command() {
  return {.name = "load",
          .operands = {"FILE..."},
          .summary = "Load keys from files, all at once or not at all",
          .description =
              R"(`FILE` is a file, a directory, or `-` for standard input. It holds JSON Lines as `export` writes, CSV
or TSV with `key` and `value` columns, a JSON object of settings, `.env` lines, or a dump from
`consul kv export` or `etcdctl get --prefix -w json`, and may be compressed with gzip. If two rows
have one key, the later wins. With an export, `--replace` restores exactly the subtree that was exported.

It returns once even a cached read on any connected host sees the keys. A bad row is reported with its
file, line and reason, and by default cancels the job (exit 1), as Ctrl-C does. A file that is missing,
empty, cut short, ambiguous or past a limit is refused (exit 65).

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
                      {"--dry-run", "", "Read and check the files, and write nothing"},
                      {"--chunked", "", "Load over 250,000 keys or 128 MiB, as several jobs that each appear at once"}},
          .example = "muster load flags.csv --prefix /flags --replace\nconsul kv export | muster load - --dry-run",
          .run = run_load};
}

Command export_command() {
  return {
      .name = "export",
      .operands = {"[PATH]"},
      .summary = "Print the persistent keys, for load to read",
      .description =
          R"(Prints `{"key", "value"}` for each persistent key at or below `PATH` (default `/`), sorted, and all from
one revision. A value that is not UTF-8 comes as `value_base64`. The first and last lines are
`{"muster_export": ...}`, by which `load` knows `PATH` and notices a file that was cut short.)",
      .example = "muster export /config > config.jsonl",
      .run = run_export};
}

}  // namespace muster::cli
