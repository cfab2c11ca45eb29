#include "tests/support/process.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <sstream>
#include <stdexcept>

#include "tests/support/temp_dir.h"

namespace muster::test {
namespace {

Descriptor memory_file(std::string_view content) {
  Descriptor file(memfd_create("muster-test", MFD_CLOEXEC));
  require(file && pwrite(file.get(), content.data(), content.size(), 0) == std::ssize(content), "make a memory file");
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string content_of(const Descriptor& file) {
  struct stat status{};
  fstat(file.get(), &status);
  std::string content(status.st_size, '\0');
  require(pread(file.get(), content.data(), content.size(), 0) == status.st_size, "read a process's output");
  return content;
}

std::vector<std::string> environment_of(const Command& command) {
  std::vector<std::string> all;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!text.starts_with("MUSTER_") && !command.env.contains(text.substr(0, text.find('=')))) all.push_back(text);
  }
  for (const auto& [name, value] : command.env) all.emplace_back(name).append("=").append(value);
  return all;
}

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](const auto& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

pid_t spawn(const Command& command, int input, int out, int err) {
  const std::vector<std::string> environment = environment_of(command);
  const std::vector<char*> envp = pointers_to(environment);
  const std::vector<char*> argv = pointers_to(command.args);
  const std::string complaint = "cannot run " + command.args.at(0) + "\n";
  // Opened beforehand, since the other user may have no way into the build directory.
  const Descriptor program(command.user ? open(argv[0], O_PATH | O_CLOEXEC) : -1);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child != 0) return child;

  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGPIPE, SIGINT, SIGQUIT, SIGHUP}) std::signal(number, SIG_DFL);
  const auto& user = command.user;
  const bool prepared = dup2(input, 0) == 0 && dup2(out, 1) == 1 && dup2(err, 2) == 2 &&
                        (command.directory.empty() || chdir(command.directory.c_str()) == 0) &&
                        (!user || (setgroups(0, nullptr) == 0 && setgid(user->gid) == 0 && setuid(user->uid) == 0)) &&
                        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
  if (prepared) {
    execvpe(argv[0], argv.data(), envp.data());
    if (program) fexecve(program.get(), argv.data(), envp.data());
  }
  std::ignore = ::write(2, complaint.data(), complaint.size());
  _exit(127);
}

/// The kernel kills the child when the *thread* that made it ends, so any but the main one hands the job to a thread
/// that lasts as long as the child.
pid_t spawn_from_lasting_thread(const Command& command, int input, int out, int err) {
  if (gettid() == getpid()) return spawn(command, input, out, err);
  std::promise<pid_t> promise;
  std::future<pid_t> spawned = promise.get_future();
  std::thread([&, started = std::move(promise)]() mutable {
    const pid_t child = spawn(command, input, out, err);
    started.set_value(child);
    siginfo_t ignored;
    while (waitid(P_PID, child, &ignored, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
  }).detach();
  return spawned.get();
}

struct ProcessState {
  char state = 'X';
  pid_t parent = 0;
};

ProcessState state_of(pid_t pid) {
  const std::string stat = read_file("/proc/" + std::to_string(pid) + "/stat");
  ProcessState found;
  std::istringstream(stat.substr(stat.rfind(')') + 1)) >> found.state >> found.parent;
  return found;
}

bool is_gone(pid_t pid) { return std::string_view("XZ").find(state_of(pid).state) != std::string_view::npos; }

std::vector<pid_t> family_of(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0) children.emplace(state_of(pid).parent, pid);
  }
  std::vector<pid_t> family{root};
  for (std::size_t index = 0; index < family.size(); ++index) {
    for (auto [at, end] = children.equal_range(family[index]); at != end; ++at) family.push_back(at->second);
  }
  return family;
}

}  // namespace

std::optional<User> unprivileged_user() {
  constexpr User kNobody{65534, 65534};
  return geteuid() == 0 ? std::optional(kNobody) : std::nullopt;
}

Process::Process(const Command& command) : out_(memory_file("")), err_(memory_file("")) {
  Descriptor input = memory_file(command.input);
  if (command.interactive) {
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "make a socket pair");
    input = Descriptor(ends[0]);
    input_ = Descriptor(ends[1]);
  }
  pid_ = spawn_from_lasting_thread(command, input.get(), out_.get(), err_.get());
  require(pid_ > 0, "start " + command.args[0]);
}

std::vector<pid_t> Process::family() const { return family_of(pid_); }

std::string Process::out() const { return content_of(out_); }
std::string Process::err() const { return content_of(err_); }

void Process::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

void Process::freeze() const {
  if (status_) return;
  signal(SIGSTOP);  // First, so that it makes no more children.
  std::ignore = eventually([&] { return state_of(pid_).state == 'T' || is_gone(pid_); });
  for (const pid_t member : family_of(pid_)) ::kill(member, SIGSTOP);
}

void Process::thaw() const {
  if (status_) return;
  for (const pid_t member : family_of(pid_)) ::kill(member, SIGCONT);
}

void Process::kill() {
  if (!running()) return;
  signal(SIGSTOP);
  const std::vector<pid_t> family = family_of(pid_);
  for (const pid_t member : family) ::kill(member, SIGKILL);
  wait();
  std::ignore = eventually([&] { return std::ranges::all_of(family, is_gone); });
}

std::optional<int> Process::wait(std::chrono::milliseconds deadline) {
  int raw = 0;
  if (!status_ && eventually([&] { return waitpid(pid_, &raw, WNOHANG) == pid_; }, deadline)) {
    status_ = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
  }
  return status_;
}

Finished run(const Command& command, std::chrono::milliseconds deadline) {
  Process process(command);
  const std::optional<int> status = process.wait(deadline);
  if (!status) throw std::runtime_error(command.args[0] + " did not end in time: " + process.out() + process.err());
  return {*status, process.out(), process.err()};
}

std::string run_checked(const Command& command, std::chrono::milliseconds deadline) {
  const Finished finished = run(command, deadline);
  if (finished.status != 0) throw std::runtime_error(command.args[0] + " failed: " + finished.out + finished.err);
  return finished.out;
}

std::string built(std::string_view program) {
  const char* other = std::getenv("MUSTER_TEST_BIN");
  return std::string(other != nullptr ? other : MUSTER_BIN_DIR) + "/" + std::string(program);
}

}  // namespace muster::test
