#include "libclient/cli/commands/health_check.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"

namespace muster::cli {

std::optional<CheckRules> CheckRules::from(const Arguments& arguments) {
  using std::chrono::seconds;
  arguments.need("--check", {"--check-interval", "--check-timeout", "--rise", "--fall"});
  if (!arguments.has("--check")) return std::nullopt;
  if (arguments.text("--check")->empty()) arguments.refuse("--check is empty, so it would always pass");
  return CheckRules{.shell_line = *arguments.text("--check"),
                    .interval = arguments.positive_duration("--check-interval").value_or(seconds(2)),
                    .timeout = arguments.positive_duration("--check-timeout").value_or(seconds(5)),
                    .rise = arguments.number("--rise", 1).value_or(1),
                    .fall = arguments.number("--fall", 1).value_or(2)};
}

HealthCheck::HealthCheck(CheckRules rules, std::string_view consequence, Client& client, Signals& signals)
    : rules_(std::move(rules)),
      consequence_(consequence),
      client_(client),
      signals_(signals),
      null_device_(must(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null")) {}

void HealthCheck::step() {
  try {
    if (running_ && running_->outcome()) {
      count(*running_->outcome());
      running_.reset();
    }
    if (now() < due()) return;
    next_start_ = now() + rules_.interval;
    running_.emplace(Launch{.program = {"/bin/sh", "-c", rules_.shell_line},
                            .role = Role::kBackground,
                            .input = null_device_.get(),
                            .output = null_device_.get(),
                            .deadline = now() + rules_.timeout,
                            .linger = std::min(rules_.timeout / 10, kNoticeDelay)},
                     client_, signals_);
  } catch (const Failure& failure) {
    // A host too busy to start a check is unhealthy, but that is no reason to stop its service.
    report(failure.what());
    running_.reset();
    count({.exit_code = failure.status()});
  }
}

void HealthCheck::count(const Outcome& outcome) {
  passes_ = outcome.succeeded() ? passes_ + 1 : 0;
  failures_ = outcome.succeeded() ? 0 : failures_ + 1;
  if (passes_ == rules_.rise) {
    if (failing()) report("the check passes");
    health_ = Health::kPassing;
  } else if (failures_ >= rules_.fall && (passing() || (!failing() && now() >= start_period_end_))) {
    report(fmt::format("the check {}; {}", outcome_text(outcome), consequence_));
    health_ = Health::kFailing;
  }
}

}  // namespace muster::cli
