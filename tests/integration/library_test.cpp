// What muster.h promises about threads, callbacks, forks and bad arguments.
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <latch>
#include <thread>

#include "tests/integration/registry.h"

namespace muster::test {
namespace {

class Library : public Registry {
 protected:
  Transcript told_;
};

std::ptrdiff_t entries_in(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

TEST(Opening, SaysWhereItLookedForTheAgent) {
  const TempDir directory;
  const std::string path = directory / "none.sock";
  const muster_config config{.socket_path = path.c_str(), .timeout_ms = 30};
  muster_client* client = nullptr;
  EXPECT_EQ(muster_open(&config, &client), MUSTER_UNAVAILABLE);
  EXPECT_EQ(client, nullptr);
  EXPECT_THAT(muster_last_error(), HasSubstr(path));

  const std::string too_long = directory / std::string(108, 's');
  EXPECT_THROW(Client({.socket_path = too_long}), Error);
}

TEST_F(Library, RefusesBadArgumentsWithoutCallingDone) {
  muster_client* const client = client_.native();
  const muster_step odd_flag{MUSTER_OP_GET, "/a", {}, MUSTER_RECURSIVE};
  EXPECT_EQ(muster_get(nullptr, "/a", nullptr, nullptr), MUSTER_INVALID);
  EXPECT_EQ(muster_get(client, nullptr, nullptr, nullptr), MUSTER_INVALID);
  EXPECT_EQ(muster_put(client, "/a", {nullptr, 1}, nullptr, nullptr), MUSTER_INVALID);
  EXPECT_EQ(muster_txn(client, nullptr, 1, nullptr, 0, nullptr, nullptr), MUSTER_INVALID);
  EXPECT_EQ(muster_txn(client, &odd_flag, 1, nullptr, 0, nullptr, nullptr), MUSTER_INVALID);
  EXPECT_EQ(muster_watch_open(client, "/a", nullptr, nullptr, nullptr, nullptr), MUSTER_INVALID);
  EXPECT_EQ(muster_lock_acquire(nullptr, 0, nullptr, nullptr), MUSTER_INVALID);
  EXPECT_EQ(muster_list_more(client, 7, nullptr, nullptr), MUSTER_HISTORY_GONE);
  EXPECT_EQ(muster_process(client), MUSTER_INVALID);
  EXPECT_THAT(client_.get("/a", {.flags = MUSTER_EPHEMERAL}), Is(MUSTER_INVALID));
  EXPECT_THAT(client_.get("/a", {.timeout = -2ms}), Is(MUSTER_INVALID));
  EXPECT_THAT(client_.get("/..", told_.outcome("bad")), Is(MUSTER_INVALID));
  ASSERT_OK(client_.get("/a", told_.outcome("good")));
  EXPECT_EQ(told_.wait(1), Lines{"good not_found"});
}

TEST_F(Library, RefusesAFieldOfALaterRelease) {
  muster_client* const client = client_.native();
  const muster_options options{.reserved = {1}};
  const muster_step step{.op = MUSTER_OP_PUT, .key = "/a", .reserved = {0, 1}};
  const muster_lock_config config{.reserved = {1}};
  muster_lock* lock = nullptr;
  EXPECT_EQ(muster_put(client, "/a", {}, &options, nullptr), MUSTER_UNSUPPORTED);
  EXPECT_EQ(muster_txn(client, &step, 1, nullptr, 0, nullptr, nullptr), MUSTER_UNSUPPORTED);
  EXPECT_EQ(muster_lock_open(client, "/a", &config, &lock), MUSTER_UNSUPPORTED);
  EXPECT_THAT(client_.get("/a"), Is(MUSTER_NOT_FOUND));
}

TEST_F(Library, PipelinedRequestsTakeEffectInOrderAndCompleteOnce) {
  constexpr int kRounds = 1500;
  std::atomic<int> completions = 0;
  for (int round = 0; round < kRounds; ++round) {
    const std::string value = std::to_string(round);
    const auto written = [&](const muster_result& result) {
      EXPECT_EQ(result.status, MUSTER_OK) << result.message;
      ++completions;
    };
    const auto read = [&, value](const muster_result& result) {
      EXPECT_EQ(result.entry != nullptr ? result.entry->value.data : result.message, value);
      ++completions;
    };
    ASSERT_OK(client_.put("/a", value, {.done = written}));
    if (round % 15 == 0) {
      ASSERT_OK(client_.get("/a", {.done = read}));
    }
  }
  EXPECT_TRUE(eventually([&] { return completions == kRounds + kRounds / 15; })) << completions;
}

TEST_F(Library, ClosingCompletesOpenRequestsAndFreesItsThreadsAndDescriptors) {
  ASSERT_OK(client_.register_key("/taken", ""));
  const auto descriptors = entries_in("/proc/self/fd");
  const auto threads = entries_in("/proc/self/task");
  {
    const Client client = connect(agent_, {.on_state = [](muster_state /*state*/) {}});
    ASSERT_OK(client.register_key("/taken", "", told_.outcome("register")));
    ASSERT_OK(client.get("/taken"));
  }
  EXPECT_EQ(told_.lines(), Lines{"register closed"});
  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
  EXPECT_TRUE(eventually([&] { return entries_in("/proc/self/task") <= threads; }));
}

TEST_F(Library, ACallbackMayBlockOnTheLibraryAndCloseIt) {
  std::optional<Client> client = connect(agent_);
  ASSERT_OK(client->register_key("/a", "1"));
  std::latch submitted(1);
  const auto done = [&](const muster_result& /*result*/) {
    submitted.wait();
    told_.add(std::string(client->get("/a").value()));
    client.reset();
    told_.add("closed");
  };
  ASSERT_OK(client->status({.done = done}));
  submitted.count_down();
  EXPECT_EQ(told_.wait(2), (Lines{"1", "closed"}));
  EXPECT_THAT(client_.get("/a"), Is(MUSTER_NOT_FOUND));
}

TEST_F(Library, StuckCallbacksDoNotStarveTheSession) {
  std::latch stuck(1);
  const Client client = connect(agent_, {.session_timeout = 6s, .on_state = [&](muster_state) { stuck.wait(); }});
  const Lock lock(client, "/l");
  EXPECT_OK(lock.acquire());
  EXPECT_OK(client.status({.done = [&](const muster_result& /*result*/) { stuck.wait(); }}));
  for (int renewal = 0; renewal < 2; ++renewal) {
    const std::int64_t deadline_ms = lock.deadline_ms();
    EXPECT_TRUE(eventually([&] { return lock.deadline_ms() > deadline_ms + 100; }));
  }
  stuck.count_down();
}

TEST_F(Library, WithNoThreadCallbacksRunOnlyInProcess) {
  const auto threads = entries_in("/proc/self/task");
  const Client client = connect(agent_, {.flags = MUSTER_NO_THREAD, .on_state = told_.states()});
  const Watch watch = client.watch("/", told_.events());
  ASSERT_OK(client.put("/a", "1"));
  EXPECT_EQ(told_.lines(), Lines{});
  EXPECT_LE(entries_in("/proc/self/task"), threads);

  const auto loop_until = [&](const std::string& line) {
    pollfd readable{muster_fd(client.native()), POLLIN};
    while (std::ranges::count(told_.lines(), line) == 0) {
      ASSERT_GE(muster_timeout_ms(client.native()), 0);
      ASSERT_EQ(poll(&readable, 1, static_cast<int>(kPatience.count())), 1);
      ASSERT_EQ(muster_process(client.native()), MUSTER_OK);
    }
  };
  loop_until("add /a=1");
  agent_.restart();
  loop_until("reconnected");
  EXPECT_EQ(told_.lines(), (Lines{"connected", "add /a=1", "suspended", "reconnected"}));
}

TEST_F(Library, WithNoCallbackThreadsTheSessionLivesOnWhileCallbacksWaitForProcess) {
  const Client client = connect(agent_, {.session_timeout = 6s, .flags = MUSTER_NO_CALLBACK_THREADS});
  const Lock lock(client, "/l");
  ASSERT_OK(lock.acquire());
  const Watch watch = client.watch("/a", told_.events());
  pollfd readable{muster_fd(client.native()), POLLIN};
  EXPECT_EQ(poll(&readable, 1, 0), 0);

  ASSERT_OK(client_.put("/a", "1"));
  ASSERT_EQ(poll(&readable, 1, static_cast<int>(kPatience.count())), 1);
  const std::int64_t deadline_ms = lock.deadline_ms();
  EXPECT_TRUE(eventually([&] { return lock.deadline_ms() > deadline_ms + 100; }));
  EXPECT_EQ(told_.lines(), Lines{});

  ASSERT_EQ(muster_process(client.native()), MUSTER_OK);
  EXPECT_EQ(told_.lines(), Lines{"add /a=1"});
  EXPECT_EQ(poll(&readable, 1, 0), 0);
}

TEST_F(Library, AnInterruptedCallReturnsAndItsRequestGoesOn) {
  const Lock holder(client_, "/l");
  ASSERT_OK(holder.acquire());
  std::atomic<bool> stop = false;
  const muster_config config{.socket_path = agent_.socket().c_str(), .user = &stop, .interrupted = [](void* user) {
                               return static_cast<std::atomic<bool>*>(user)->load();
                             }};
  muster_client* client = nullptr;
  muster_lock* lock = nullptr;
  ASSERT_EQ(muster_open(&config, &client), MUSTER_OK);
  ASSERT_EQ(muster_lock_open(client, "/l", nullptr, &lock), MUSTER_OK);
  stop = true;
  EXPECT_EQ(muster_lock_acquire(lock, MUSTER_FOREVER, nullptr, nullptr), MUSTER_UNKNOWN_OUTCOME);
  EXPECT_OK(holder.release());
  EXPECT_TRUE(eventually([&] { return muster_lock_token(lock) != 0; }));
  muster_close(client);
}

TEST_F(Library, APausedWatchGoesOnWithNoGap) {
  const Watch watch = client_.watch("/", told_.events());
  const Transcript other;
  const Watch unpaused = client_.watch("/", other.events());
  muster_watch_pause(watch.get(), true);
  ASSERT_OK(client_.put("/a", "1"));
  ASSERT_OK(client_.put("/b", "2"));
  const Lines both{"add /a=1", "add /b=2"};
  EXPECT_EQ(other.wait(2), both);
  EXPECT_EQ(told_.lines(), Lines{});
  muster_watch_pause(watch.get(), false);
  EXPECT_EQ(told_.wait(2), both);
}

// Blocked callers, the callback thread and the I/O thread all take turns at the socket.
TEST_F(Library, ThreadsThatShareAClientEachGetTheirOwnAnswersAcrossARestart) {
  constexpr int kThreads = 4;
  std::atomic<bool> restarted = false;
  std::latch started(kThreads);
  const auto work = [&](const std::string& key) {
    EXPECT_OK(client_.put(key, key));
    started.count_down();
    for (int rounds_after = 0; rounds_after < 100; rounds_after += restarted ? 1 : 0) {
      const auto answer = std::make_shared<std::promise<std::string>>();
      const auto done = [answer](const muster_result& result) {
        answer->set_value(result.entry != nullptr ? result.entry->value.data : result.message);
      };
      EXPECT_OK(client_.get(key, {.flags = MUSTER_CACHED, .done = done}));
      EXPECT_EQ(client_.get(key, {.flags = MUSTER_CACHED}).value(), key);
      EXPECT_EQ(answer->get_future().get(), key);
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int number = 0; number < kThreads; ++number) threads.emplace_back(work, "/" + std::to_string(number));
  started.wait();
  agent_.restart();
  restarted = true;
}

TEST_F(Library, AHandleInAForkedChildFailsAtOnceAndTheParentsLockStands) {
  const Lock lock(client_, "/l");
  const std::int64_t token = lock.acquire().or_throw()->token;
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = muster_lock_release(lock.native(), nullptr) == MUSTER_CLOSED && lock.token() == 0 &&
                         muster_get(client_.native(), "/a", nullptr, nullptr) == MUSTER_CLOSED;
    muster_lock_close(lock.native());
    muster_close(client_.native());
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(lock.token(), token);
  EXPECT_OK(client_.put("/a", "", {.conditions = {{.test = MUSTER_IF_LOCK, .key = "/l", .token = token}}}));
}

TEST_F(Library, TheSocketHookSeesEachConnectionAndAChildDoesNotKeepIt) {
  struct Hook {
    Transcript told;
    std::atomic<int> fd;
  } hook;
  const auto on_socket = [](int fd, void* user) {
    static_cast<Hook*>(user)->fd = fd;
    static_cast<Hook*>(user)->told.add(fd >= 0 ? "open" : "closed");
  };
  const muster_config config{.socket_path = agent_.socket().c_str(), .on_socket = on_socket, .user = &hook};
  muster_client* client = nullptr;
  ASSERT_EQ(muster_open(&config, &client), MUSTER_OK);
  const pid_t child = fork();
  if (child == 0) _exit(dup(hook.fd) < 0 ? 0 : 1);
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);

  agent_.kill();
  agent_.start();
  EXPECT_EQ(muster_get_status(client, nullptr, nullptr), MUSTER_OK);
  muster_close(client);
  EXPECT_THAT(hook.told.lines(), testing::IsSupersetOf({"open", "closed", "open", "closed"}));
  EXPECT_EQ(hook.fd, -1);
}

}  // namespace
}  // namespace muster::test
