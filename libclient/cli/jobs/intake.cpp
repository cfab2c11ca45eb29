#include "libclient/cli/jobs/intake.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <xxhash.h>

#include <filesystem>
#include <map>

#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/jobs/input/formats.h"
#include "libclient/cli/jobs/progress.h"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

/// In order of name, and without hidden ones.
std::vector<std::string> files_below(const std::string& directory, bool any_extension) {
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(directory); entry != fs::end(entry); ++entry) {
    const std::string& path = entry->path().native();
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && (any_extension || has_known_extension(path))) {
      files.push_back(path);
    } else if (!entry->is_directory() || entry->is_symlink()) {
      report(fmt::format("{} skipped: it is not a .jsonl, .ndjson, .csv, .tsv or .json file", path));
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

/// Gives how many things of each kind were left out.
std::map<std::string_view, std::int64_t> spool_file(Source& source, const Format& format, bool one_job, Spool& spool) {
  std::map<std::string_view, std::int64_t> notes;
  Progress progress;
  const auto add = [&](const SourceRow& row) {
    spool.add(row);
    progress.show([&] { return fmt::format("reading: {} rows", spool.rows()); });
    if (!one_job || (spool.keys() <= base::kMaxJobKeys && spool.bytes() <= base::kMaxJobBytes)) return;
    source.refuse(fmt::format("takes the job past its limit of {} at line {}; --chunked loads it as several jobs",
                              spool.keys() > base::kMaxJobKeys ? "250,000 keys" : "128 MiB", row.line));
  };
  spool.begin_file(source.name());
  format.read(source, {add, [&](std::string_view what) { ++notes[what]; }});
  return notes;
}

}  // namespace

std::string take_in(const Arguments& arguments, Spool& spool) {
  const Format* const chosen = find_format(arguments.text("--format").value_or(""));
  if (chosen == nullptr && arguments.has("--format")) arguments.refuse("--format is jsonl, csv, tsv, consul or etcd");
  const std::unique_ptr<XXH3_state_t, ReleaseWith<XXH3_freeState>> state(XXH3_createState());
  if (!state) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  const auto digest = [&](std::string_view bytes) { XXH3_128bits_update(state.get(), bytes.data(), bytes.size()); };

  for (const std::string& path : files_named(arguments)) {
    Source source(path == "-" ? "standard input" : path, open_input(path), digest);
    // Most likely, whatever should have written it failed. With --replace it would delete everything.
    if (source.peek().empty()) source.refuse("is empty; check what wrote it");
    const Format& format = chosen != nullptr ? *chosen : guess_format(source);
    for (const auto& [what, count] : spool_file(source, format, !arguments.has("--chunked"), spool)) {
      report(fmt::format("{}: {}: {}", source.name(), what, count));
    }
    digest(fmt::format("\n{} {}\n", format.name, spool.rows()));
  }
  spool.seal();
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace muster::cli
