#include "tests/unit/core_fixture.h"

#include "tests/sim/transcript.h"

namespace muster::core {
namespace {

constexpr Duration kTick = 10ms;
constexpr Duration kPingInterval = 250ms;
constexpr int kMaxRounds = 100'000;
constexpr auto kNoise = std::to_array<std::string_view>(
    {"batch", "time_ms", "since_ms", "grant_unseen", "author", "secret", "registry", "message", "reason", "version",
     "session", "session_timeout_ms", "lease_ms", "watch", "limit", "created", "created_ms"});

}  // namespace

CoreTest::Client::Client(CoreTest& test, Node& node, Peer peer)
    : test_(test), node_(node), id_(node.gateway->accept(test.front_end_, std::move(peer))) {}

Lines CoreTest::Client::heard() {
  test_.run();
  return std::exchange(heard_, {});
}

std::string CoreTest::Client::line() {
  std::string joined;
  for (const std::string& part : heard()) joined += (joined.empty() ? "" : "; ") + part;
  return joined;
}

void CoreTest::Client::close(bool by_client) {
  open_ = false;
  node_.gateway->closed(id_, by_client);
}

wire::Hello CoreTest::Client::resumption(std::vector<base::LockHandle> locks) const {
  wire::Hello hello{.name = "test", .session_timeout_ms = timeout_ms, .resume = known};
  hello.resume->owns = true;
  hello.resume->locks = std::move(locks);
  return hello;
}

bool CoreTest::Client::read(std::size_t most_bytes) {
  if (!open_ || !reading || node_.reach == Reach::kStopped) return false;
  const protocol::Traffic traffic = node_.gateway->traffic(id_);
  if (traffic.close) {
    heard_.emplace_back("closed");
    close(false);
  }
  if (traffic.close || traffic.output.empty()) return traffic.close;
  const std::string_view taken = traffic.output.substr(0, most_bytes);
  input_ += taken;
  node_.gateway->sent(id_, taken.size());

  base::Parser parser(base::kMaxReplyBytes, base::kMaxReplyValues);
  std::string_view rest = input_;
  for (auto parsed = parser.parse(rest); parsed.value != nullptr; parsed = parser.parse(rest)) {
    note(wire::open_envelope(*parsed.value).value());
    rest.remove_prefix(parsed.size);
  }
  input_.erase(0, input_.size() - rest.size());
  return true;
}

void CoreTest::Client::note(const wire::Envelope& message) {
  const std::string_view method =
      message.kind == wire::Envelope::Kind::kReply ? methods_.at(message.id) : message.method;
  if (message.error != nullptr) {
    base::Mismatch mismatch;
    EXPECT_TRUE(base::decode(*message.error, last_error, mismatch));
  } else {
    if (const Position at = *wire::read<Position>(*message.body); at.batch != BatchId{}) known.seen = at;
    if (method == "ping") {
      lease_ms = wire::read<wire::PingReply>(*message.body)->lease_ms;
      return;
    }
    if (method == "hello") {
      const wire::HelloReply reply = *wire::read<wire::HelloReply>(*message.body);
      known = {
          .session = reply.session, .secret = std::string(reply.secret), .registry = reply.registry, .seen = reply.at};
      timeout_ms = reply.session_timeout_ms;
    }
  }
  const std::string text = sim::render(message.error != nullptr ? *message.error : *message.body, kNoise);
  heard_.push_back(std::string(method) + (text.empty() ? "" : ": " + text));
}

CoreTest::Node& CoreTest::start(Settings settings, Reach reach) {
  settings.agent = static_cast<AgentId>(nodes_.size() + 1);
  Environment environment{.random = [this] { return random_(); },
                          .warn = [this](const std::string& text) { warnings_.push_back(text); }};
  Node& node =
      nodes_.emplace_back(Node{std::make_unique<Agent>(std::move(settings), environment, now_), nullptr, reach});
  node.gateway = std::make_unique<protocol::Gateway>(*node.agent);
  run();
  return node;
}

CoreTest::Client& CoreTest::dial(Node& node, Peer peer) { return clients_.emplace_back(*this, node, std::move(peer)); }

CoreTest::Client& CoreTest::connect(Node& node, std::chrono::milliseconds timeout, Peer peer) {
  Client& client = dial(node, std::move(peer));
  client.ask(wire::Hello{.name = "test", .session_timeout_ms = timeout.count()});
  return client;
}

void CoreTest::serve(Node& node) {
  if (node.call == nullptr) node.call = node.agent->next_call();
  const Call& call = *std::exchange(node.call, nullptr);
  const bool appending = std::holds_alternative<Append>(call.what);
  Answer answer = Failure{.message = "cut off", .lasting = node.reach == Reach::kLockedOut};
  if (appending && node.reach == Reach::kDiskFull) {
    answer = store_.report(call, AppendResult{Outcome::kNoSpace});
  } else if (node.reach != Reach::kCut && node.reach != Reach::kLockedOut) {
    answer = store_.execute(call);
  }
  node.interests = call.interests ? call.interests->size() : 0;
  ++node.calls[sim::render(call)];
  if (appending) node.appended.push_back(sim::render(call) + ": " + sim::render(answer));
  if (appending && node.reach == Reach::kLossy) {
    node.reach = Reach::kCut;
    answer = Failure{"the reply was lost"};
  }
  node.agent->answered(std::move(answer));
}

void CoreTest::plant(RecordFields fields, Action action) {
  const Caller stranger{AgentId{1000}, 1};
  store_.execute({stranger, Join{}});
  if (!fields.author) fields.author = make_author("later", "host", 0, 0);
  const Position head = store_.durable_log().empty() ? Position{} : store_.durable_log().back().position();
  const BatchId batch{head.revision + 1};
  store_.execute({stranger, Append{.base = head, .batch = batch, .changes = {{Record(fields), batch, action, true}}}});
}

bool CoreTest::step(Node& node) {
  if (node.reach == Reach::kStopped) return false;
  node.agent->advance(now_);
  node.gateway->take_needing_flush();
  if (node.call == nullptr) node.call = node.agent->next_call();
  if (node.call == nullptr) {
    EXPECT_GT(node.agent->next_wake(), now_) << "the agent has nothing to do, and will not sleep";
  }
  if (node.call == nullptr || node.reach == Reach::kSlow) return false;
  serve(node);
  return true;
}

void CoreTest::run() {
  for (int round = 0; round < kMaxRounds; ++round) {
    bool busy = false;
    for (Node& node : nodes_) busy = step(node) || busy;
    for (Client& client : clients_) busy = client.read() || busy;
    busy = step_others() || busy;
    if (!busy) return;
  }
  FAIL() << "the agents never come to rest";
}

void CoreTest::pass(Duration duration) {
  run();
  for (const Instant end = now_ + duration; now_ < end;) {
    now_ += kTick;
    store_.now_ms += to_ms(kTick);
    run();
    if (now_.time_since_epoch() % kPingInterval != Duration{}) continue;
    for (Client& client : clients_) {
      const bool able = client.open_ && client.timeout_ms != 0 && client.node_.reach != Reach::kStopped;
      if (able && client.pinging) client.send(wire::Ping{});
    }
    run();
  }
}

}  // namespace muster::core
