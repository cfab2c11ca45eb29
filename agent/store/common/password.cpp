#include "agent/store/common/password.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <system_error>
#include <thread>

#include "agent/store/common/store_error.h"
#include "libclient/base/descriptor.h"

namespace muster::store {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

constexpr std::size_t kMaxPasswordBytes = 65'536;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

/// Gives nothing if the input fails, or does not end within the deadline and the limit.
std::optional<std::string> read_to_end(const Descriptor& input, Deadline deadline) {
  std::string text;
  while (text.size() <= kMaxPasswordBytes) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    pollfd readable{.fd = input.get(), .events = POLLIN};
    if (left.count() <= 0) break;
    if (poll(&readable, 1, static_cast<int>(left.count())) <= 0) continue;
    std::array<char, 4096> buffer;
    const ssize_t size = read(input.get(), buffer.data(), buffer.size());
    if (size == 0) return text;
    if (size < 0) break;
    text.append(buffer.data(), size);
  }
  return std::nullopt;
}

std::string read_password_file(const std::string& path, Deadline deadline) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string problem = file ? "it is not a file of at most 64 KiB" : std::generic_category().message(errno);
  if (const auto text = file ? read_to_end(file, deadline) : std::nullopt) return *text;
  throw settings_error(fmt::format("cannot read --db-password-file {}: {}", path, problem));
}

StoreError start_error(int error) {
  return StoreError("cannot start --db-password-command: " + std::generic_category().message(error));
}

/// Starts the command in a process group of its own. Its standard error is dropped, since that may show the secret.
pid_t spawn_shell(const std::string& command, const Descriptor& output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  const char* arguments[] = {"sh", "-c", command.c_str(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, "/bin/sh", &files, &attributes, const_cast<char**>(arguments), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw start_error(error);
  return child;
}

std::string run_password_command(const std::string& command, Deadline deadline) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw start_error(errno);
  const Descriptor output(ends[0]);
  const pid_t child = spawn_shell(command, Descriptor(ends[1]));
  const std::optional<std::string> text = read_to_end(output, deadline);

  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (!text || std::chrono::steady_clock::now() >= deadline) kill(-child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (!text || !WIFEXITED(status)) {
    throw StoreError(
        fmt::format("--db-password-command did not finish within {} s and 64 KiB", kPasswordCommandTime.count()));
  }
  if (const int code = WEXITSTATUS(status); code != 0) {
    // A command that ran may do better next time: the service that it asks may be starting too.
    const bool never_ran = code == 126 || code == 127;
    throw StoreError(fmt::format("--db-password-command exited with status {}; run it by hand to see why", code),
                     never_ran ? StoreError::Cause::kSettings : StoreError::Cause::kTransient);
  }
  return *text;
}

/// Drops what an editor or a shell adds around a password: a byte order mark, line endings and blank lines.
std::string password_in(std::string_view text) {
  // The drivers take C strings, and would send only what comes before the NUL.
  if (text.find('\0') != std::string::npos) {
    throw settings_error("the password has a NUL byte, as UTF-16 text does; save it as UTF-8");
  }
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text = text.substr(0, text.find_first_of("\r\n", text.find_last_not_of(" \t\r\n") + 1));
  text.remove_prefix(text.find_last_of("\r\n", text.find_first_not_of(" \t\r\n")) + 1);

  // Either can be meant, but is more often a mistake that the server's refusal would not explain.
  static std::atomic_flag warned;
  const bool doubtful = text.empty() || absl::ascii_isblank(text.front()) || absl::ascii_isblank(text.back());
  if (doubtful && !warned.test_and_set()) {
    spdlog::warn("the password {}",
                 text.empty() ? "is empty" : "starts or ends with a space, which counts as part of it");
  }
  return std::string(text);
}

}  // namespace

std::optional<std::string> fetch_password(const Options& options) {
  if (options.password_file.empty() && options.password_command.empty()) return std::nullopt;
  const Deadline deadline = std::chrono::steady_clock::now() + kPasswordCommandTime;
  const std::string text = options.password_file.empty() ? run_password_command(options.password_command, deadline)
                                                         : read_password_file(options.password_file, deadline);
  return password_in(text);
}

}  // namespace muster::store
