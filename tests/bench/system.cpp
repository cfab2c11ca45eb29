#include "tests/bench/system.h"

#include <stdexcept>
#include <thread>

#include "tests/support/process.h"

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

std::string first_line_of(std::vector<std::string> args) {
  const test::Finished finished = test::run({.args = std::move(args)});
  return finished.status == 0 ? finished.out.substr(0, finished.out.find('\n')) : "";
}

}  // namespace muster::bench
