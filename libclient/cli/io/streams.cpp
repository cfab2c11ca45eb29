#include "libclient/cli/io/streams.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "libclient/base/limits.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

[[noreturn]] void fail_on_output() {
  if (errno == EPIPE) fail_on_closed_output();
  throw Failure(kUnknownOutcome, fmt::format("cannot write the output: {}; check where it goes", std::strerror(errno)));
}

}  // namespace

void print(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) fail_on_output();
}

void print_line(std::string_view line) {
  print(line);
  print("\n");
}

void flush_output() {
  if (std::fflush(stdout) != 0) fail_on_output();
}

void fail_on_closed_output() { throw Failure(signal_status(SIGPIPE), ""); }

bool output_is_terminal() { return isatty(STDOUT_FILENO) == 1; }

void report(std::string_view message) { std::fputs(("muster: " + without_controls(message) + "\n").c_str(), stderr); }

std::string read_input(std::string_view what, std::size_t limit_bytes) {
  if (isatty(STDIN_FILENO) == 1) report(fmt::format("reading {} from the terminal; end it with Ctrl-D", what));
  std::string input;
  std::array<char, 64 * base::kKiB> buffer;
  while (std::feof(stdin) == 0) {
    input.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stdin));
    if (std::ferror(stdin) != 0) {
      throw Failure(kRefused, fmt::format("cannot read {} from standard input: {}; give it a file or a pipe", what,
                                          std::strerror(errno)));
    }
    if (input.size() > limit_bytes) {
      throw Failure(kRefused, fmt::format("{} is over the limit of {} MiB; split it", what, limit_bytes / base::kMiB));
    }
  }
  return input;
}

}  // namespace muster::cli
