// An agent under a memory cap, with a client that must be served whatever the others do.
#pragma once

#include <sys/resource.h>

#include <thread>

#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"
#include "tests/faults/observers.h"
#include "tests/faults/usage.h"
#include "tests/support/database.h"

namespace muster::test {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kMemoryIsMeasurable = false;
#else
inline constexpr bool kMemoryIsMeasurable = true;
#endif

inline long peak_mib(const Process& process) { return kMemoryIsMeasurable ? memory_kib(process, "VmHWM") / 1024 : 0; }

class CappedAgent : public AgentProcess {
 public:
  explicit CappedAgent(std::vector<std::string> flags = {})
      : AgentProcess(Database::shared().fresh(), {.flags = std::move(flags)}) {
    if (kMemoryIsMeasurable) set_limit(RLIMIT_DATA, 512 * base::kMiB);
  }

  /// Gives the limit that it had.
  rlim_t set_limit(decltype(RLIMIT_DATA) resource, rlim_t most) {
    rlimit limit{};
    require(prlimit(process().pid(), resource, nullptr, &limit) == 0, "read a limit");
    const rlim_t before = std::exchange(limit.rlim_cur, most);
    require(prlimit(process().pid(), resource, &limit, nullptr) == 0, "set a limit");
    return before;
  }

  void expect_peak_below_mib(long most) {
    ASSERT_TRUE(process().running()) << log();
    EXPECT_LT(peak_mib(process()), most);
  }
};

/// Holds a lock with a short timeout, and writes all the while. It fails the test if a heartbeat is held up, or a write
/// is held up for longer than the 3 s that are promised.
class Bystander {
 public:
  explicit Bystander(const AgentProcess& agent) : client_(connect(agent, {.session_timeout = 6s})) {
    lock_.lock();
    thread_ = std::jthread([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(50ms)) expect_service();
    });
  }

  ~Bystander() {
    thread_ = {};
    expect_service();
  }

  void expect_service() const {
    const Result put = client_.put("/bystander", "", {.timeout = 3s});
    EXPECT_TRUE(put) << put.message();
    const Result status = client_.status();
    EXPECT_TRUE(status && status->agent->ready);
    EXPECT_NE(lock_.token(), 0);
  }

 private:
  Client client_;
  Lock lock_{client_, "/bystander"};
  std::jthread thread_;
};

template <class Request>
std::string encoded(const Request& request, std::size_t times = 1) {
  std::string bytes;
  for (std::size_t id = 1; id <= times; ++id) wire::write_request(bytes, id + 1, request);
  return bytes;
}

inline wire::Txn repeated(const base::Step& step, std::size_t times) {
  return {.then_steps = std::vector(times, step), .timeout_ms = kPatience.count()};
}

inline void fill(RawClient& client, const std::string& path, int thousands) {
  for (int part = 0; part < thousands; ++part) {
    wire::Txn txn = repeated({base::Verb::kPut}, 1000);
    for (int index = 0; index < 1000; ++index)
      txn.then_steps[index].key = path + "/" + std::to_string(1000 * part + index);
    ASSERT_TRUE(client.call(txn));
  }
}

}  // namespace muster::test
