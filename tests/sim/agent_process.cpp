#include "tests/sim/agent_process.h"

namespace muster::sim {

AgentProcess::AgentProcess(Scheduler& scheduler, Database& database, const Ledger& ledger, std::size_t host,
                           const core::Settings& settings)
    : Process(scheduler, fmt::format("agent{}", static_cast<std::int64_t>(settings.agent))),
      database_(database),
      ledger_(ledger) {
  line_ = {.host = host,
           .name = name,
           .answered =
               [this](core::Answer answer) {
                 post([this, answer = std::move(answer)]() mutable { agent_->answered(std::move(answer)); });
               },
           .notified = [this] { post([this] { agent_->notified(); }); }};
  core::Environment environment{
      .random = [this] { return scheduler_.random.bits(); },
      .warn = [this](const std::string& text) { scheduler_.trace("{} logs: {}", name, text); }};
  agent_ = std::make_unique<core::Agent>(settings, std::move(environment), scheduler.now() + clock_ahead());
  gateway_.emplace(*agent_);
  scheduler.trace("{} starts on host {}", name, host);
  poke();
}

void AgentProcess::post(std::function<void()> action) {
  if (!alive()) return;
  posted_.push_back(std::move(action));
  wake_at(scheduler_.now());
}

void AgentProcess::connect(std::shared_ptr<Socket> socket) {
  backlog_.push_back(std::move(socket));
  poke();
}

void AgentProcess::drop_a_socket() {
  post([this] {
    if (sockets_.empty()) return;
    const auto chosen = static_cast<std::ptrdiff_t>(scheduler_.random.below(sockets_.size()));
    close_socket(std::next(sockets_.begin(), chosen)->first, false);
  });
}

void AgentProcess::declare_restored() {
  post([this] { agent_->declare_restored([] {}); });
}

void AgentProcess::shut_down() {
  stopping_ = true;
  for (const auto& socket : std::exchange(backlog_, {})) socket->replies.close();
  post([this] { agent_->shut_down(); });
}

void AgentProcess::crash() {
  scheduler_.trace("{} is gone", name);
  for (const auto& socket : std::exchange(backlog_, {})) socket->replies.close();
  for (const auto& [id, socket] : std::exchange(sockets_, {})) socket->replies.close();
  die();
  gateway_.reset();
  agent_.reset();
}

void AgentProcess::run() {
  agent_->advance(scheduler_.now() + clock_ahead());
  for (const auto& action : std::exchange(posted_, {})) action();
  for (auto& socket : std::exchange(backlog_, {})) {
    const bool is_native = socket->protocol == Protocol::kMuster;
    const protocol::ConnectionId id =
        is_native ? gateway_->accept(front_end_, {}) : gateway_->accept(zookeeper_, {.address = "10.0.0.1"});
    sockets_[id] = std::move(socket);
  }
  read_sockets();
  if (const core::Call* call = agent_->next_call()) database_.call(line_, *call);

  for (const protocol::ConnectionId id : std::exchange(blocked_, {})) write_socket(id);
  for (auto ready = gateway_->take_needing_flush(); !ready.empty(); ready = gateway_->take_needing_flush()) {
    for (const protocol::ConnectionId id : ready) write_socket(id);
  }
  // Flushing can take a message that was paused, and so make work for the store.
  if (const core::Call* call = agent_->next_call()) database_.call(line_, *call);
  check_replica();
  // Like the real one, it does not wait for clients that will not read their goodbye.
  if (agent_->finished() && (sockets_.empty() || scheduler_.random.one_in(4))) return crash();
  const Instant next = agent_->next_wake();
  wake_at(next == base::kNever ? next : std::max(next, scheduler_.now() + clock_ahead()) - clock_ahead());
}

void AgentProcess::read_sockets() {
  for (auto next = sockets_.begin(); next != sockets_.end();) {
    const auto& [id, socket] = *next++;
    if (const std::string bytes = socket->requests.read(); !bytes.empty()) {
      gateway_->receive(id, bytes);
    } else if (socket->requests.ended()) {
      close_socket(id, true);
    }
  }
}

void AgentProcess::write_socket(protocol::ConnectionId id) {
  const auto socket = sockets_.find(id);
  if (socket == sockets_.end()) return;
  for (;;) {
    const protocol::Traffic traffic = gateway_->traffic(id);
    if (traffic.close) return close_socket(id, false);
    if (traffic.output.empty()) return;
    const std::size_t taken = socket->second->replies.write(traffic.output);
    if (taken == 0) break;
    gateway_->sent(id, taken);
  }
  if (std::ranges::count(blocked_, id) == 0) blocked_.push_back(id);
}

void AgentProcess::close_socket(protocol::ConnectionId id, bool by_client) {
  sockets_.extract(id).mapped()->replies.close();
  gateway_->closed(id, by_client);
}

void AgentProcess::check_replica() {
  const core::Replica& replica = agent_->replica();
  if (std::exchange(checked_, replica.position()) == replica.position()) return;
  const Moment& truth = ledger_.at(checked_);
  std::vector<core::Record> records;
  for (int kind = 0; kind <= std::max(static_cast<int>(core::Kind::kMarker),
                                      truth.records.empty() ? 0 : static_cast<int>(truth.records.back().kind()));
       ++kind) {
    replica.records().collect(static_cast<core::Kind>(kind), {}, records);
  }
  const auto same = [](const core::Record& own, const core::Record& real) {
    // The agent frees a part's rows as soon as it begins to read the transaction that deletes it.
    const bool freed = own.kind() == core::Kind::kPart && own.value().empty() && own.revision() == real.revision();
    return (freed || shows(entry_of(own), real)) && own.detail() == real.detail();
  };
  if (!std::ranges::equal(records, truth.records, same) || (truth.previous != nullptr && !truth.event.last)) {
    throw Violation("replicas agree", "{} differs from the database at revision {}", name, checked_.revision);
  }
}

}  // namespace muster::sim
