// slow-flushes PROGRAM [ARG...] runs a program, and makes each of its flushes take 2 ms more.
//
// It does for the peers what systems/slow_flush.c does for the databases. A Go program makes its own system calls, so a
// preloaded library cannot slow them. Here the kernel holds each flush until a second process lets it go on.
#include <seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>
#include <vector>

namespace {

void delay_flushes(int listener) {
  seccomp_notif* call = nullptr;
  seccomp_notif_resp* answer = nullptr;
  if (seccomp_notify_alloc(&call, &answer) != 0) std::abort();
  for (;; std::memset(call, 0, sizeof *call)) {
    // This fails if the caller was interrupted meanwhile, and then it calls again.
    if (seccomp_notify_receive(listener, call) != 0) continue;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    *answer = {.id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    seccomp_notify_respond(listener, answer);
  }
}

}  // namespace

int main(int argc, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (argc < 2 || seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(fsync), 0) != 0 ||
      seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(fdatasync), 0) != 0 ||
      seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1) != 0 || seccomp_load(filter) != 0) {
    std::fputs("slow-flushes: it needs a program to run, and a kernel with seccomp's notifications\n", stderr);
    return 1;
  }
  if (fork() == 0) {
    // The signal comes when the thread that forked has gone, which is the program's main thread.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    constexpr int kFlushesAtOnce = 4;
    std::vector<std::jthread> threads(kFlushesAtOnce);
    for (std::jthread& thread : threads) thread = std::jthread(delay_flushes, seccomp_notify_fd(filter));
  }
  execvp(argv[1], argv + 1);
  std::perror(argv[1]);
  return 1;
}
