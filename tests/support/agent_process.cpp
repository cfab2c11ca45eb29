#include "tests/support/agent_process.h"

#include <csignal>
#include <stdexcept>

#include "libclient/wire/admin_messages.h"
#include "libclient/wire/session_messages.h"
#include "tests/support/raw_client.h"

namespace muster::test {

AgentProcess::AgentProcess(std::string database_url, AgentOptions options)
    : url_(std::move(database_url)), options_(std::move(options)) {
  start();
}

bool AgentProcess::ready() const {
  RawClient client(socket_);
  client.send(wire::Hello{.name = "readiness"});
  const auto status = client.call(wire::Status{}, std::chrono::seconds(5));
  return status && status->ready;
}

void AgentProcess::wait_until_ready() {
  if (!eventually([&] { return !process_->running() || ready(); }) || !process_->running()) {
    throw std::runtime_error("the agent did not become ready: " + log());
  }
}

void AgentProcess::start() {
  Command command{.args = {built("muster-agent"), "--db", url_, "--socket", socket_}, .env = options_.env};
  command.args.insert(command.args.end(), options_.flags.begin(), options_.flags.end());
  if (process_) earlier_log_ = log();
  process_.emplace(command);
  if (options_.wait) wait_until_ready();
}

int AgentProcess::stop() {
  process_->signal(SIGTERM);
  const std::optional<int> status = process_->wait();
  if (!status) throw std::runtime_error("the agent did not stop: " + log());
  return *status;
}

void AgentProcess::restart() {
  stop();
  start();
}

}  // namespace muster::test
