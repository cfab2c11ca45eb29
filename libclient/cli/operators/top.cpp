#include <unistd.h>

#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/operators/overview.h"
#include "libclient/cli/process/signals.h"

namespace muster::cli {
namespace {

/// It looks twice, since a rate takes two samples.
int print_once(Client& client, Overview& overview, Millis interval) {
  constexpr std::size_t kHeight = 100;
  overview.refresh();
  for (const Time until = now() + interval; now() < until;) client.wait({}, until);
  overview.refresh();
  for (const Screen::Line& line : overview.lines(kHeight)) print_line(line.text);
  return kDone;
}

int show_live(Client& client, Overview& overview, Millis interval, Screen& screen) {
  Signals signals;
  Time due = now();
  for (bool changed = true;;) {
    if (now() >= due) {
      overview.refresh();
      due = now() + interval;
      changed = true;
    }
    if (changed) screen.draw(overview.lines(screen.measure()));
    changed = false;
    client.wait({signals.fd(), STDIN_FILENO}, due);
    while (const auto signal = signals.next()) {
      if (signal->ends()) return signals.status_for(signal->number);
      changed |= signal->number == SIGWINCH;
    }
    // A terminal that has hung up stays readable for ever.
    if (screen.take_keys().find('q') != std::string::npos || isatty(STDIN_FILENO) != 1) return kDone;
  }
}

int run_top(const Arguments& arguments) {
  if (arguments.json()) arguments.refuse("top has no JSON; 'muster locks', 'muster agents' and 'muster job ls' have");
  const Millis interval = arguments.positive_duration("--interval").value_or(Millis(1000));
  const std::string path = arguments.key("PATH");
  Client client(arguments);
  client.keep_quiet();
  Overview overview(client, path);
  const std::unique_ptr<Screen> screen = arguments.has("--once") ? nullptr : Screen::open();
  return screen ? show_live(client, overview, interval, *screen) : print_once(client, overview, interval);
}

}  // namespace

Command top_command() {
  return {.name = "top",
          .operands = {"[PATH]"},
          .summary = "Watch agents, leaders, locks, writes and jobs",
          .description =
              R"(Fills the terminal with the namespace's rate of writes, its agents, its leaders, its longest holds and
waits, and its running jobs, until `q` or Ctrl-C. Whatever is silent or evicted comes first, in bold.
`PATH` narrows the locks and leaders. The rate counts every change, to keys, locks, sessions and jobs.

It goes on through an outage, with the locks from the agent's memory. Without a terminal that
`TERM` describes, it is as with `--once`.)",
          .options = {{"--interval", "D", "The time between looks (default: 1s)"},
                      {"--once", "", "Print one view of up to 100 lines after the first interval, and exit"}},
          .example = "muster top",
          .run = run_top};
}

}  // namespace muster::cli
