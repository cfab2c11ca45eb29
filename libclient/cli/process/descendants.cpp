#include "libclient/cli/process/descendants.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <charconv>
#include <filesystem>
#include <map>
#include <vector>

#include "libclient/base/descriptor.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/process/signals.h"

namespace muster::cli {
namespace {

/// 0 unless `text` starts with a number.
pid_t leading_pid(std::string_view text) {
  pid_t pid = 0;
  std::from_chars(text.begin(), text.end(), pid);
  return pid;
}

/// 0 if the process has gone.
pid_t parent_of(const std::filesystem::path& process) {
  const Descriptor file(open((process / "stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> buffer;
  const ssize_t size = read(file.get(), buffer.data(), buffer.size());
  // The form is "pid (name) S parent ...", and the name may hold anything.
  const std::string_view stat(buffer.data(), std::max<ssize_t>(size, 0));
  const std::size_t name_end = stat.rfind(')');
  if (name_end == std::string_view::npos) return 0;
  return leading_pid(stat.substr(std::min(name_end + std::string_view(") S ").size(), stat.size())));
}

}  // namespace

void adopt_orphans() {
  std::error_code error;
  if (leading_pid(std::filesystem::read_symlink("/proc/self", error).native()) != getpid()) {
    throw Failure(kSystemFault, "cannot supervise a command without this PID namespace's /proc; mount it");
  }
  must(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
}

std::vector<pid_t> descendants_of(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error); entry != end(entry); entry.increment(error)) {
    const pid_t pid = leading_pid(entry->path().filename().native());
    if (pid > 0) children.emplace(parent_of(entry->path()), pid);
  }
  std::vector<pid_t> found{root};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = children.extract(found[next])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

void signal_descendants(pid_t root, std::initializer_list<int> signals) {
  for (const pid_t pid : descendants_of(root)) {
    for (const int signal : signals) kill(pid, signal);
  }
}

void kill_descendants() {
  const sigset_t child_ended = signal_set({SIGCHLD});
  constexpr timespec kRescanInterval{.tv_nsec = 20'000'000};
  for (pid_t reaped = 0; (reaped = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
    if (reaped > 0) continue;
    signal_descendants(getpid(), {SIGKILL});
    sigtimedwait(&child_ended, nullptr, &kRescanInterval);
  }
}

}  // namespace muster::cli
