#include "libclient/cli/commands/health_check.h"
#include "libclient/cli/commands/registration.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/process/child.h"

namespace muster::cli {
namespace {

/// The drain starts once the key is out, so that new work stops coming first, or else this long after SIGTERM.
constexpr Millis kLongestRemoval(500);

int run_register(const Arguments& arguments) {
  const std::string key = arguments.key("KEY");
  const std::optional<CheckRules> rules = CheckRules::from(arguments);
  const Millis linger = arguments.duration("--linger").value_or(kDefaultLinger);
  const Millis drain = arguments.duration("--drain").value_or(Millis(0));
  if (arguments.has("--drain") && arguments.program().empty()) arguments.refuse("--drain needs a command after '--'");
  Client client(arguments);
  // With a check the command does not wait for the key, so it need not wait for the database either.
  if (!rules) client.require_database();
  Registration registration(client, key, *arguments.text("VALUE"));
  Signals signals;
  std::optional<Child> service;
  std::optional<HealthCheck> health;
  if (rules) health.emplace(*rules, "the key stays out until it passes", client, signals);

  bool leaving = false;  // After SIGTERM or the command's end, the key stays out.
  Time removal_due = kNever;
  Time drain_end = kNever;  // There is one drain, however many signals come.
  Time sigterm_due = kNever;
  for (;;) {
    while (const auto signal = signals.next()) {
      if (!service) {
        if (signal->ends()) return arguments.program().empty() ? kDone : signals.status_for(signal->number);
      } else if (signal->number == SIGTERM) {
        leaving = true;
        removal_due = std::min(removal_due, now() + kLongestRemoval);
        muster_announce_close(client.get());
      } else {
        service->forward(*signal);
      }
    }
    if (service && service->outcome()) return service->exit_status();
    if (service && service->command_ended()) leaving = true;

    registration.step(!leaving && (!health || health->passing()));
    if (removal_due != kNever && (!registration.removing() || !client.in_touch() || now() >= removal_due)) {
      // No work can be on its way to a command whose key was never there.
      drain_end = std::min(drain_end, now() + (registration.was_put() ? drain : Millis(0)));
      sigterm_due = drain_end;
      removal_due = kNever;
    }
    if (now() >= sigterm_due) {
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
                std::min({registration.due(), removal_due, sigterm_due, health ? health->due() : kNever}));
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

With `--drain`, the command goes on serving for that long between the key's removal and SIGTERM.
Allow enough for whatever watches the key to stop sending work, and for that work to end.

With `--check`, the command starts at once, even if the database is away, and the key is there only
while the check passes. The check is a line for `/bin/sh`, and passes by exiting 0. Its standard
output is discarded.)",
          .options = {{"--check", "CMD", "Hold the key only while this line of shell succeeds"},
                      kCheckIntervalOption,
                      kCheckTimeoutOption,
                      {"--rise", "N", "Put the key after N passes in a row (default: 1)"},
                      {"--fall", "N", "Take it out after N failures in a row (default: 2)"},
                      {"--drain", "D",
                       "After SIGTERM, wait D between taking the key out and passing the signal on (default: 0)"},
                      kLingerOption},
          .example =
              "muster register /services/web/a 127.0.0.1:8080 --drain 5s \\\n"
              "  --check 'curl -fs http://127.0.0.1:8080/health' -- ./server",
          .run = run_register};
}

}  // namespace muster::cli
