#include "agent/store/common/driver.h"

#include <fmt/format.h>

#include <optional>

#include "agent/store/common/page.h"
#include "agent/store/common/password.h"
#include "agent/store/postgres/chunk.h"
#include "agent/store/postgres/connection.h"

namespace muster::store {
namespace {

void add_expected_heartbeats(PostgresParameters& parameters,
                             const std::vector<core::ExpectedHeartbeat>& expected_heartbeats) {
  parameters.array(expected_heartbeats, &core::ExpectedHeartbeat::agent)
      .array(expected_heartbeats, &core::ExpectedHeartbeat::heartbeat_count);
}

/// Each call is one procedure or function of sql/postgres, in one round trip.
class PostgresDriver final : public Driver {
 public:
  PostgresDriver(Reactor& reactor, const Options& options) : reactor_(reactor), options_(options), url_(options.url) {}

  Task<core::Answer> perform(const core::Call& call) override {
    caller_ = call.caller;
    if (db_ && db_->direct() && call.listen != listening_) co_await set_listening(call.listen);
    core::Answer answer = co_await std::visit([this](const auto& what) { return run(what); }, call.what);
    co_return answer;
  }

  void disconnect() override {
    db_.reset();
    listening_ = false;
    notifications_arrive_ = false;
  }

  std::string describe() const override { return url_.describe(); }
  void read_idle_input() override { db_->read_input(); }
  bool take_notification() override { return db_ && db_->take_notification(); }

 private:
  Task<> set_listening(bool wanted) {
    // Hearing its own notification proves that they arrive.
    const std::string start = fmt::format("LISTEN muster_{0}; NOTIFY muster_{0}", number(registry_));
    const std::string command = wanted ? start : "UNLISTEN *";
    db_->take_echo();
    co_await db_->script(command);
    co_await db_->call("listen", parameters_.reset(registry_, caller_.agent, wanted));
    listening_ = wanted;
    notifications_arrive_ = wanted && db_->take_echo();
  }

  Task<core::Answer> run(const core::Join& join) {
    reactor_.allow(kPasswordCommandTime + url_.connect_time());
    std::function<PostgresHandle()> connect = [url = url_, options = options_] {
      return url.connect(fetch_password(options));
    };
    PostgresHandle handle = co_await reactor_.offload(std::move(connect));
    db_.emplace(reactor_, std::move(handle));
    reactor_.allow(kCallTime);
    co_await db_->set_up(options_.migrate);

    reactor_.allow(kCallTime);
    parameters_.reset(options_.namespace_name, join.registry, caller_.agent, caller_.epoch, join.heartbeat_count,
                      join.host, join.pid, join.version);
    const PostgresResult result = co_await db_->call("join", parameters_);
    core::Joined joined = joined_row(result.reply());
    registry_ = joined.registry;
    co_return joined;
  }

  Task<core::Answer> run(const core::Read& read) {
    const PostgresResult result = co_await db_->call("read", parameters_.reset(registry_, caller_.agent, read.after));
    co_return tail_from(result.reply(), read.after);
  }

  Task<core::Answer> run(const core::Heartbeat& heartbeat) {
    parameters_.reset(registry_, caller_.agent, caller_.epoch, heartbeat.heartbeat_count, heartbeat.applied,
                      heartbeat.after, heartbeat.only);
    const PostgresResult result = co_await db_->call("heartbeat", parameters_);
    const PostgresFields reply = result.reply();
    core::HeartbeatResult answer{.fenced = reply.integer(0) != 0,
                                 .log = tail_from(PostgresFields::of_record(reply.bytes(1)), heartbeat.after)};
    const auto agents = PostgresFields::of_array(reply.bytes(2));
    for (const std::string_view agent : agents.all())
      answer.agents.push_back(agent_row(PostgresFields::of_record(agent)));
    co_return answer;
  }

  Task<core::Answer> run(const core::Spool& spool) {
    add_chunk(parameters_.reset(registry_, caller_.agent, caller_.epoch, spool.batch, spool.offset), spool.changes);
    co_await db_->call("spool", parameters_);
    co_return core::Spooled();
  }

  Task<core::Answer> run(const core::Append& append) {
    parameters_.reset(registry_, caller_.agent, caller_.epoch, append.base.revision, append.base.batch, append.batch,
                      append.spooled, append.floor, append.reservation.count());
    add_expected_heartbeats(parameters_, append.expected_heartbeats);
    add_dependencies(parameters_, append.dependencies);
    add_chunk(parameters_, append.changes);
    const PostgresResult result = co_await db_->call("append", parameters_);
    const PostgresFields reply = result.reply();
    core::LogPage tail{.head = reply.integer(1) + number(append.spooled + append.changes.size()) - 1,
                       .oldest = reply.integer(3),
                       .start_batch = append.base.batch,
                       .now_ms = reply.integer(2),
                       .notifications = notifications_arrive_};
    if (!reply.bytes(4).empty()) tail = tail_from(PostgresFields::of_record(reply.bytes(4)), append.base.revision);
    core::AppendResult answer{static_cast<core::Outcome>(reply.integer(0)), reply.integer(1), reply.integer(2),
                              std::move(tail)};
    co_return answer;
  }

  Task<core::Answer> run(const core::Scan& scan) {
    parameters_.reset(registry_, static_cast<std::int16_t>(scan.kind), scan.key);
    const PostgresResult result = co_await db_->call("scan", parameters_);
    const PostgresFields reply = result.reply();
    core::RecordPage records{position_row(reply)};
    PageBuilder page(authors_);
    const auto rows = PostgresFields::of_array(reply.bytes(2));
    for (const std::string_view row : rows.all()) page.add(records, record_row(PostgresFields::of_record(row)));
    co_return records;
  }

  Task<core::Answer> run(const core::Compact& tidy) {
    add_expected_heartbeats(parameters_.reset(registry_, tidy.cutoff_ms, stride_.events()), tidy.forget);
    const PostgresResult result = co_await db_->call("tidy", parameters_);
    const PostgresFields reply = result.reply();
    stride_.folded(reply.integer(1), reply.integer(2));
    co_return core::Compacted{reply.integer(0) != 0};
  }

  /// Takes apart what muster_tail gives.
  core::LogPage tail_from(const PostgresFields& reply, core::Revision after) {
    core::LogPage tail = empty_tail(reply);
    tail.notifications = notifications_arrive_;
    PageBuilder page(authors_);
    const auto chunks = PostgresFields::of_array(reply.bytes(5));
    for (const std::string_view bytes : chunks.all()) {
      const PostgresChunk chunk(bytes);
      const auto event = [&](core::Revision revision) { return chunk.event(revision); };
      if (!page.add_chunk(tail, after, chunk.first(), chunk.last(), event, reply.integer(4))) break;
    }
    return tail;
  }

  Reactor& reactor_;
  Options options_;
  PostgresUrl url_;
  std::optional<PostgresConnection> db_;
  PostgresParameters parameters_;
  core::Caller caller_;
  core::RegistryId registry_{};
  core::AuthorTable authors_;
  FoldStride stride_;
  bool listening_ = false;
  bool notifications_arrive_ = false;
};

}  // namespace

std::unique_ptr<Driver> make_postgres_driver(Reactor& reactor, const Options& options) {
  return std::make_unique<PostgresDriver>(reactor, options);
}

}  // namespace muster::store
