#include "tests/bench/system.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <thread>

#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace muster::bench {

void await(const std::function<bool()>& condition, std::string_view what) {
  const auto deadline = Clock::now() + Driver::kPatience;
  while (!condition()) {
    if (Clock::now() > deadline) throw std::runtime_error("gave up waiting for " + std::string(what));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void await_first_write(const System& system, const Server& server) {
  const auto writes = [&] {
    try {
      const auto driver = system.driver(server.addresses());
      driver->call(driver->connect({.alone = true}), Op::kPut, "/bench", "ready");
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  };
  await(writes, system.traits().title + " to take a write");
}

/// test::Process would add a fork of this whole program, and up to a millisecond of polling, to the time.
std::pair<Seconds, std::string> time_process(std::vector<std::string> args) {
  std::vector<char*> argv(args.size() + 1);
  std::ranges::transform(args, argv.begin(), [](std::string& arg) { return arg.data(); });
  std::array<char*, 1> no_environment{};
  const Descriptor output(memfd_create("output", MFD_CLOEXEC));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t pid = 0;
  int status = -1;
  const auto start = Clock::now();
  if (posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), no_environment.data()) == 0) waitpid(pid, &status, 0);
  const Seconds elapsed = Clock::now() - start;
  posix_spawn_file_actions_destroy(&actions);
  check(status == 0, args[0] + " failed");
  return {elapsed, test::read_file("/proc/self/fd/" + std::to_string(output.get()))};
}

std::string first_line_of(std::vector<std::string> args) {
  const test::Finished finished = test::run({.args = std::move(args)});
  return finished.status == 0 ? finished.out.substr(0, finished.out.find('\n')) : "";
}

}  // namespace muster::bench
