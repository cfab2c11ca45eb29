#include "agent/store/common/driver.h"

#include <fmt/format.h>

#include <optional>

#include "agent/store/common/page.h"
#include "agent/store/common/password.h"
#include "agent/store/postgres/chunk.h"
#include "agent/store/postgres/connection.h"

namespace muster::store {
namespace {

/// Adds the four arrays of muster_conflicts.
void add_dependencies(Arguments& arguments, const std::vector<core::Dependency>& dependencies) {
  using enum core::Dependency::On;
  const auto on = [&](core::Dependency::On what) {
    return dependencies | std::views::filter([what](const core::Dependency& any) { return any.on == what; });
  };
  const auto name = [](const core::Dependency& read) { return static_cast<char>(read.kind) + read.key; };
  arguments.keep("existences", postgres_array(on(kExistence), name)).keep("records", postgres_array(on(kRecord), name));
  arguments.keep("prefixes", postgres_array(on(kPrefix), name));
  arguments.keep("owners", postgres_array(on(kOwner), &core::Dependency::owner));
}

void add_expected(Arguments& arguments, const std::vector<core::ExpectedHeartbeat>& expected) {
  arguments.keep("expected_agents", postgres_array(expected, &core::ExpectedHeartbeat::agent));
  arguments.keep("expected_counts", postgres_array(expected, &core::ExpectedHeartbeat::heartbeat_count));
}

/// Each call is one procedure of sql/postgres, in one round trip.
class PostgresDriver final : public Driver {
 public:
  PostgresDriver(Reactor& reactor, const Options& options)
      : reactor_(reactor), options_(options), url_(options.url, options.connect_time) {}

  Task<core::Answer> perform(const core::Call& call) override {
    arguments_.caller = call.caller;
    if (db_ && db_->direct() && call.listen != listening_) co_await set_listening(call.listen);
    core::Answer answer = co_await std::visit([this](const auto& what) { return run(what); }, call.what);
    co_return answer;
  }

  Task<> check(Findings& findings) override {
    co_await connect();
    co_await db_->inspect(findings);
    reactor_.allow(kCheckTime);
    co_await db_->check(options_.migrate, findings);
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
    // If this connection hears its own notification, it will hear the others too.
    const std::string start = fmt::format("LISTEN muster_{0}; NOTIFY muster_{0}", number(arguments_.registry));
    const std::string command = wanted ? start : "UNLISTEN *";
    db_->take_echo();
    co_await db_->script(command);
    co_await db_->call("listen", arguments_.start().add("listens", wanted));
    listening_ = wanted;
    notifications_arrive_ = wanted && db_->take_echo();
  }

  Task<> connect() {
    reactor_.allow(kPasswordCommandTime + url_.connect_time());
    std::function<PostgresHandle()> dial = [url = url_, options = options_] {
      return url.connect(fetch_password(options));
    };
    PostgresHandle handle = co_await reactor_.offload(std::move(dial));
    db_.emplace(reactor_, std::move(handle));
    reactor_.allow(options_.call_time);
  }

  Task<core::Answer> run(const core::Join& join) {
    co_await connect();
    Findings findings;
    co_await db_->inspect(findings);
    std::vector<std::string> accepted_risks = require_fit(std::move(findings), options_);
    co_await db_->set_up(options_.migrate);

    reactor_.allow(options_.call_time);
    arguments_.registry = join.registry;
    arguments_.start().add("namespace", options_.namespace_name).add(join);
    const PostgresFields reply = co_await db_->call("join", arguments_);
    arguments_.registry = core::RegistryId{reply.integer(0)};
    co_return joined_row(reply, std::move(accepted_risks));
  }

  Task<core::Answer> run(const core::Read& read) {
    const PostgresFields reply = co_await db_->call("read", arguments_.start().add(read));
    co_return page_from(reply, read.after);
  }

  Task<core::Answer> run(const core::Heartbeat& heartbeat) {
    const PostgresFields reply = co_await db_->call("heartbeat", arguments_.start().add(heartbeat));
    core::HeartbeatResult result{.fenced = reply.integer(0) != 0, .log = page_from(reply.record(1), heartbeat.after)};
    for (const PostgresFields& agent : reply.records(2)) result.agents.push_back(agent_row(agent));
    co_return result;
  }

  Task<core::Answer> run(const core::Spool& spool) {
    add_chunk(arguments_.start().add("batch", spool.batch).add("offset", spool.offset), spool.changes);
    co_await db_->call("spool", arguments_);
    co_return core::Spooled();
  }

  Task<core::Answer> run(const core::Append& append) {
    add_chunk(arguments_.start().add(append).add("spooled", append.spooled), append.changes);
    add_expected(arguments_, append.expected_heartbeats);
    add_dependencies(arguments_, append.dependencies);
    const PostgresFields reply = co_await db_->call("append", arguments_);
    co_return append_result(reply, page_from(reply.record(3), append.base.revision));
  }

  Task<core::Answer> run(const core::Scan& scan) {
    arguments_.start().add("kind", scan.kind).add("key", scan.key);
    const PostgresFields reply = co_await db_->call("scan", arguments_);
    core::RecordPage page{position_row(reply)};
    PageBuilder builder(authors_);
    for (const PostgresFields& row : reply.records(2)) builder.add(page, record_row(row));
    co_return page;
  }

  Task<core::Answer> run(const core::Compact& compact) {
    add_expected(arguments_.start(), compact.forget);
    arguments_.add("cutoff_ms", compact.cutoff_ms).add("max_events", compaction_size_.events());
    const PostgresFields reply = co_await db_->call("compact", arguments_);
    compaction_size_.adjust(reply.integer(1), reply.integer(2));
    co_return core::Compacted{reply.integer(0) != 0};
  }

  /// Takes apart what muster_page gives.
  core::LogPage page_from(const PostgresFields& reply, core::Revision after) {
    db_->require_durability(reply.bytes(6));
    core::LogPage page = empty_page(reply);
    page.notifications = notifications_arrive_;
    const core::Revision goal = reply.integer(4);
    PageBuilder builder(authors_);
    for (PostgresFields& row : reply.records(5)) {
      const PostgresChunk chunk(std::move(row));
      const auto event = [&](core::Revision revision) { return chunk.event(revision); };
      if (!builder.add_chunk(page, after, chunk.first(), chunk.last(), event, goal)) break;
    }
    return page;
  }

  Reactor& reactor_;
  Options options_;
  PostgresUrl url_;
  std::optional<PostgresConnection> db_;
  Arguments arguments_;
  core::AuthorTable authors_;
  CompactionSize compaction_size_;
  bool listening_ = false;
  bool notifications_arrive_ = false;
};

}  // namespace

std::unique_ptr<Driver> make_postgres_driver(Reactor& reactor, const Options& options) {
  return std::make_unique<PostgresDriver>(reactor, options);
}

}  // namespace muster::store
