#include "libclient/cli/commands/health_check.h"
#include "libclient/cli/commands/registration.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/process/child.h"

namespace muster::cli {
namespace {

/// SIGTERM is held back until the key is out, so that new work stops coming first, but for no longer than this.
constexpr Millis kLongestSignalDelay(500);

int run_register(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  const std::optional<CheckRules> rules = CheckRules::from(arguments);
  const Millis linger = arguments.duration("--linger").value_or(kDefaultLinger);
  Client client(arguments);
  Registration registration(client, key, *arguments.text("VALUE"));
  Signals signals;
  std::optional<Child> service;
  std::optional<HealthCheck> health;
  if (rules) health.emplace(*rules, client, signals);

  bool leaving = false;  // After SIGTERM or the command's end, the key stays out.
  Time sigterm_due = kNever;
  for (;;) {
    while (const auto signal = signals.next()) {
      if (!service) {
        if (signal->ends()) return arguments.program().empty() ? kDone : signals.status_for(signal->number);
      } else if (signal->number == SIGTERM) {
        leaving = true;
        sigterm_due = std::min(sigterm_due, now() + kLongestSignalDelay);
        muster_announce_close(client.get());
      } else {
        service->forward(*signal);
      }
    }
    if (service && service->outcome()) return service->exit_status();
    if (service && service->command_ended()) leaving = true;

    registration.step(!leaving && (!health || health->passing()));
    if (sigterm_due != kNever && (!registration.removing() || !client.in_touch() || now() >= sigterm_due)) {
      service->forward({SIGTERM});
      sigterm_due = kNever;
    }
    if (leaving) health.reset();
    // With a check the command starts at once, since the check needs it. Without one it starts once the key is put.
    if (!service && !arguments.program().empty() && (rules || registration.was_put())) {
      service.emplace(Launch{.program = arguments.program(), .grace = grace_for(client), .linger = linger}, client,
                      signals);
    }

    client.wait({signals.fd(), service ? service->fd() : -1, health ? health->fd() : -1},
                std::min({registration.due(), sigterm_due, health ? health->due() : kNever}));
    if (health) health->step();
  }
}

}  // namespace

Command register_command() {
  return {.name = "register",
          .operands = {"KEY", "VALUE"},
          .wraps = true,
          .summary = "Hold an ephemeral key while a command runs",
          .description =
              R"(Puts the key, waiting if another session has it, and then runs `CMD`. With no `CMD`, it holds the key
until SIGTERM, SIGINT, SIGHUP or SIGQUIT. On SIGTERM it takes the key out before it forwards the
signal, so that new work stops coming first, but waits at most half a second for that. It never stops
the command over a lost session: it puts the key back, as it does if someone deletes it.

With `--check`, the command starts at once, and the key is there only while the check passes. The
check is a line for `/bin/sh`, and passes by exiting 0. Its standard output is discarded.)",
          .options = {{"--check", "CMD", "Hold the key only while this line of shell succeeds"},
                      {"--check-interval", "D", "The time from the start of one check to the next (default: 2s)"},
                      {"--check-timeout", "D", "Kill a check after D, and count it as failed (default: 5s)"},
                      {"--rise", "N", "Put the key after N passes in a row (default: 1)"},
                      {"--fall", "N", "Take it out after N failures in a row (default: 2)"},
                      kLingerOption},
          .example =
              "muster register /services/web/a 127.0.0.1:8080 \\\n"
              "  --check 'curl -fs http://127.0.0.1:8080/health' -- ./server",
          .run = run_register};
}

}  // namespace muster::cli
