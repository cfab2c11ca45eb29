#include <fcntl.h>
#include <unistd.h>

#include "libclient/cli/arguments.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/manual/manual.h"
#include "libclient/cli/process/signals.h"

namespace muster::cli {
namespace {

/// If one of the standard three were closed, the agent's socket would take its number and receive our output.
void occupy_standard_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) must(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  }
}

int dispatch(const Arguments& arguments) {
  if (arguments.has("--version")) {
    print_line("muster " MUSTER_VERSION_TEXT);
    return kDone;
  }
  if (arguments.has("--help")) {
    print(help_text(arguments.name()));
    return kDone;
  }
  const Command* command = find_command(arguments.name());
  if (command == nullptr) arguments.refuse("name a command");
  return command->run(arguments);
}

}  // namespace
}  // namespace muster::cli

int main(int argc, char** argv) {
  using namespace muster::cli;
  try {
    occupy_standard_descriptors();
    end_on_signals_as_init();
    const int status = dispatch(Arguments({argv + 1, argv + argc}));
    flush_output();
    return status;
  } catch (const Interrupted&) {
    const sigset_t interrupt = signal_set({SIGINT});
    sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
    raise(SIGINT);
    return signal_status(SIGINT);
  } catch (const Failure& failure) {
    if (*failure.what() != '\0') report(failure.what());
    return failure.status();
  } catch (const std::exception& error) {
    report(error.what());
    return kSystemFault;
  }
}
