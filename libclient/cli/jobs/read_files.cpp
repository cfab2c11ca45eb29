#include "libclient/cli/jobs/read_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <filesystem>
#include <map>
#include <set>

#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/jobs/input/formats.h"
#include "libclient/cli/jobs/progress.h"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

/// Lists the files to load from a directory, in order of name and without hidden ones.
std::vector<std::string> files_below(const std::string& directory, bool any_extension) {
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(directory); entry != fs::end(entry); ++entry) {
    const std::string& path = entry->path().native();
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && (any_extension || has_known_extension(path))) {
      files.push_back(path);
    } else if (!entry->is_directory() || entry->is_symlink()) {
      report(fmt::format("{} skipped: it is not a .jsonl, .ndjson, .json, .csv, .tsv or .env file", path));
    }
  }
  if (files.empty()) throw Failure(kRefused, fmt::format("the directory {} has no file to load", directory));
  std::ranges::sort(files);
  return files;
}

/// Finds a missing file before any time is spent on the others.
std::vector<std::string> files_named(const Arguments& arguments) {
  if (std::ranges::count(arguments.operands(), "-") > 1) arguments.refuse("standard input can be read only once");
  std::vector<std::string> files;
  for (const std::string& operand : arguments.operands()) {
    try {
      if (operand == "-" || !fs::is_directory(operand)) {
        if (operand != "-" && access(operand.c_str(), R_OK) != 0) {
          throw fs::filesystem_error("", std::error_code(errno, std::generic_category()));
        }
        files.push_back(operand);
      } else {
        std::ranges::move(files_below(operand, arguments.has("--format")), std::back_inserter(files));
      }
    } catch (const fs::filesystem_error& error) {
      throw Failure(kRefused, fmt::format("cannot read {}: {}; nothing was written", operand, error.code().message()));
    }
  }
  return files;
}

Descriptor open_input(const std::string& path) {
  if (path == "-" && isatty(STDIN_FILENO) == 1) report("reading rows from the terminal; end them with Ctrl-D");
  const int fd = path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0)
    throw Failure(kRefused, fmt::format("cannot read {}: {}; nothing was written", path, std::strerror(errno)));
  return Descriptor(fd);
}

bool lies_under(std::string_view source_key, std::string_view root) {
  std::string key(source_key);
  return !base::normalize(key) && base::within(key, root);
}

/// Decides, for the rows of one file, whether --prefix goes before their keys. Putting it before keys that already
/// have it is nearly always a mistake, and with --replace that mistake deletes the real keys.
class PrefixRule {
 public:
  PrefixRule(const Arguments& arguments, const Source& source)
      : source_(source), prefix_(arguments.key("--prefix")), chosen_(arguments.text(kKeysOption.name)) {}

  /// Whether the row's key is used as it stands.
  bool is_full(const SourceRow& row) {
    if (prefix_ == "/" || chosen_ == "relative" || !row.problem.empty()) return false;
    // No export writes a key that ends with a slash, so a script has made that one relative.
    const bool made_relative = row.exported && row.key.ends_with('/');
    const bool under = !made_relative && lies_under(row.key, prefix_);
    if (chosen_ == "full" && !under) {
      source_.refuse(fmt::format("has the key {} at line {}, which is not under {}", base::quote(row.key), row.line,
                                 base::quote(prefix_)));
    }
    (under ? some_under_ : some_outside_) = true;
    const bool full = under && (row.exported || chosen_);
    some_full_ |= full;
    return full;
  }

  bool some_full() const { return some_full_; }

  /// Call it after the last row.
  void refuse_if_ambiguous() const {
    if (some_full_ && some_outside_) {
      source_.refuse(
          fmt::format("has keys both under {0} and outside it; drop --prefix to put them back where they were, or "
                      "give --keys relative to put {0} before them all",
                      base::quote(prefix_)));
    }
    if (some_under_ && !some_full_ && !some_outside_) {
      source_.refuse(
          fmt::format("has only keys that already start with {}; give --keys full to use them as they are, or "
                      "--keys relative to put the prefix before them again",
                      base::quote(prefix_)));
    }
  }

 private:
  const Source& source_;
  std::string prefix_;
  std::optional<std::string> chosen_;
  bool some_under_ = false;
  bool some_outside_ = false;
  bool some_full_ = false;
};

struct FileSummary {
  bool writes_a_key = false;
  bool has_full_keys = false;
};

/// Adds to `roots` the path of each export in the file, and an empty one if a row lies in no export with a known path.
FileSummary spool_file(const Arguments& arguments, Source& source, const Format& format, Spool& spool,
                       std::set<std::string>& roots) {
  const bool one_job = !arguments.has("--chunked");
  const std::size_t earlier_repeats = spool.repeats();
  std::map<std::string_view, std::size_t> notes;
  std::string root;
  FileSummary summary;
  PrefixRule prefix_rule(arguments, source);
  Progress progress;
  const auto add = [&](const SourceRow& row) {
    const std::size_t earlier_keys = spool.keys();
    spool.add(row, prefix_rule.is_full(row));
    if (spool.keys() > earlier_keys) {
      summary.writes_a_key |= !row.erase;
      if (!row.exported || root.empty() || !lies_under(row.key, root)) roots.emplace();
    }
    progress.show([&] { return fmt::format("reading: {} rows", spool.rows()); });
    if (!one_job || (spool.keys() <= base::kMaxJobKeys && spool.bytes() <= base::kMaxJobBytes)) return;
    source.refuse(fmt::format("takes the job past its limit of {} at line {}; --chunked loads it as several jobs",
                              spool.keys() > base::kMaxJobKeys ? "250,000 keys" : "128 MiB", row.line));
  };
  const auto begin_export = [&](const std::string& path) {
    root = path;
    if (base::normalize(root)) root.clear();
    roots.insert(root);
  };
  spool.begin_file(source.name());
  format.read(source, {.row = add,
                       .note = [&](std::string_view what) { ++notes[what]; },
                       .export_root = begin_export,
                       .options = {.format_is_guessed = !arguments.has("--format"),
                                   .replace = arguments.has("--replace"),
                                   .allow_empty = arguments.has(kAllowEmptyOption.name)}});
  prefix_rule.refuse_if_ambiguous();
  summary.has_full_keys = prefix_rule.some_full();
  progress.clear();
  if (spool.repeats() > earlier_repeats)
    notes["rows with the same key as an earlier row"] = spool.repeats() - earlier_repeats;
  for (const auto& [what, count] : notes) report(fmt::format("{}: {}: {}", source.name(), what, count));
  return summary;
}

}  // namespace

InputSummary read_files(const Arguments& arguments, Spool& spool) {
  const Format* const chosen = find_format(arguments.text("--format").value_or(""));
  if (chosen == nullptr && arguments.has("--format")) arguments.refuse(fmt::format("--format is {}", kFormatNames));
  if (const auto keys = arguments.text(kKeysOption.name); keys && keys != "full" && keys != "relative") {
    arguments.refuse("--keys is full or relative");
  }
  const Owned<XXH3_state_t, XXH3_freeState> state(XXH3_createState());
  if (!state) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  const auto digest = [&](std::string_view bytes) { XXH3_128bits_update(state.get(), bytes.data(), bytes.size()); };

  InputSummary input;
  std::set<std::string> roots;
  for (const std::string& path : files_named(arguments)) {
    Source source(path == "-" ? "standard input" : path, open_input(path), digest);
    // Most likely, whatever should have written it failed.
    if (source.peek().empty()) source.refuse("is empty; check what wrote it");
    refuse_if_not_text(source);
    const Format& format = chosen != nullptr ? *chosen : guess_format(source);
    const std::size_t earlier_rows = spool.rows();
    const FileSummary summary = spool_file(arguments, source, format, spool, roots);
    if (!summary.writes_a_key) input.empty_file = source.name();
    if (spool.rows() == earlier_rows && !arguments.has("--replace")) report(source.name() + " has no rows");
    digest(fmt::format("\n{} {}\n{}", format.name, spool.rows(), summary.has_full_keys ? "full keys\n" : ""));
  }
  spool.finish_slice();
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  input.digest = fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  if (roots.size() == 1 && !roots.begin()->empty()) input.export_root = *roots.begin();
  return input;
}

}  // namespace muster::cli
