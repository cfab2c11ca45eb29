#include "agent/store/common/driver.h"

#include <fmt/format.h>

#include <optional>
#include <span>

#include "agent/store/common/page.h"
#include "agent/store/common/password.h"
#include "agent/store/mysql/chunk.h"
#include "agent/store/mysql/connection.h"
#include "agent/store/mysql/fitness.h"

namespace muster::store {
namespace {

/// A condition may use what a chunk leaves of a packet, less some room for the other parameters.
constexpr std::size_t kMaxConditionBytes = (kMysqlPacketBytes - MysqlChunk::kMaxBytes) * 3 / 4;

/// Each call is one procedure of sql/mysql, in one round trip, unless its changes are too many for one chunk.
class MysqlDriver final : public Driver {
 public:
  MysqlDriver(Reactor& reactor, const Options& options)
      : reactor_(reactor), options_(options), url_(options.url, options.connect_time) {}

  Task<core::Answer> perform(const core::Call& call) override {
    arguments_.caller = call.caller;
    return std::visit([this](const auto& what) { return run(what); }, call.what);
  }

  Task<> check(Findings& findings) override {
    try {
      co_await connect(findings);
    } catch (const StoreError&) {
      // A host that was inspected and found unfit has more to tell, unless other hosts' problems would go unsaid.
      if (findings.empty() || url_.hosts() > 1) {
        findings.clear();
        throw;
      }
    }
    reactor_.allow(kCheckTime);
    co_await db_->check(options_.migrate, findings);
  }

  void disconnect() override { db_.reset(); }
  std::string describe() const override { return url_.describe(); }

 private:
  /// Takes the first host that is fit, and gives what was found on it.
  Task<> connect(Findings& findings) {
    reactor_.allow(kPasswordCommandTime + options_.call_time);
    std::function<std::optional<std::string>()> fetch = [options = options_] { return fetch_password(options); };
    const std::optional<std::string> password = co_await reactor_.offload(std::move(fetch));

    std::string problems;
    StoreError::Cause cause = StoreError::Cause::kTransient;
    for (std::size_t host = 0; host < url_.hosts(); ++host) {
      try {
        co_await connect_to(host, password, findings);
        require_fit(findings, options_);
        co_return;
      } catch (const StoreError& error) {
        problems += fmt::format("{}{}: {}", host == 0 ? "" : "; ", url_.describe_host(host), error.what());
        cause = std::max(cause, error.cause());
      }
    }
    throw StoreError(problems, cause);
  }

  Task<> connect_to(std::size_t host, const std::optional<std::string>& password, Findings& findings) {
    db_.reset();
    // The library's own timeout is for each address and each step of logging in.
    reactor_.allow(4 * options_.connect_time);
    std::function<MysqlHandle()> dial = [url = url_, host, password] { return url.connect(host, password); };
    MysqlHandle handle = co_await reactor_.offload(std::move(dial));
    db_.emplace(reactor_, std::move(handle));
    reactor_.allow(options_.call_time);
    co_await db_->inspect(findings);
  }

  Task<core::Answer> run(const core::Join& join) {
    Findings findings;
    co_await connect(findings);
    co_await db_->set_up(options_.migrate);
    reactor_.allow(options_.call_time);
    arguments_.registry = join.registry;
    arguments_.start().add("namespace", options_.namespace_name).add(join);
    MysqlReply reply = co_await db_->call("join", arguments_);
    arguments_.registry = core::RegistryId{reply[0].integer(0)};
    co_return joined_row(reply[0], require_fit(findings, options_));
  }

  Task<core::Answer> run(const core::Read& read) {
    MysqlReply reply = co_await db_->call("read", arguments_.start().add(read));
    co_return page_from(reply, 0, read.after);
  }

  Task<core::Answer> run(const core::Heartbeat& heartbeat) {
    MysqlReply reply = co_await db_->call("heartbeat", arguments_.start().add(heartbeat));
    core::HeartbeatResult result{.fenced = reply[0].integer(0) != 0, .log = page_from(reply, 2, heartbeat.after)};
    for (MysqlRows& row = reply[1]; row; row.next()) result.agents.push_back(agent_row(row));
    co_return result;
  }

  Arguments& arguments_with_chunk() {
    arguments_.start().add("events", chunk_.events).add("event_mask", chunk_.event_mask);
    return arguments_.add("entries", chunk_.entries).add("vals", chunk_.values);
  }

  /// Replaces the spool from `offset` on with the chunk.
  Task<MysqlReply> spool_chunk(core::BatchId batch, std::size_t offset) {
    return db_->call("spool", arguments_with_chunk().add("batch", batch).add("offset", offset));
  }

  /// Spools all but the last chunk of the changes, which it leaves in `chunk_`, and gives that one's offset.
  Task<std::size_t> spool_all_but_last(core::BatchId batch, std::size_t offset, std::span<const core::Event> changes) {
    while (true) {
      chunk_.pack(changes);
      changes = changes.subspan(chunk_.events);
      if (changes.empty()) co_return offset;
      co_await spool_chunk(batch, offset);
      offset += chunk_.events;
    }
  }

  Task<core::Answer> run(const core::Spool& spool) {
    const std::size_t offset = co_await spool_all_but_last(spool.batch, spool.offset, spool.changes);
    co_await spool_chunk(spool.batch, offset);
    co_return core::Spooled();
  }

  Task<core::Answer> run(const core::Append& append) {
    std::string expected;
    for (const auto& [agent, count] : append.expected_heartbeats)
      expected += fmt::format("{}[{},{}]", expected.empty() ? "" : ",", number(agent), count);
    expected = "[" + expected + "]";
    // If the dependencies cannot be sent, any event conflicts. That gives a reservation, so the next try gets through.
    MysqlBreaks breaks(append.dependencies);
    if (breaks.condition.size() > kMaxConditionBytes) breaks.condition = "TRUE";

    const std::size_t spooled = co_await spool_all_but_last(append.batch, append.spooled, append.changes);
    arguments_with_chunk().add(append).add("spooled", spooled).add("expected_heartbeats", expected);
    arguments_.add("breaking_mask", breaks.event_mask).add("breaks", breaks.condition);
    MysqlReply reply = co_await db_->call("append", arguments_);
    co_return append_result(reply[0], page_from(reply, 1, append.base.revision));
  }

  Task<core::Answer> run(const core::Scan& scan) {
    MysqlReply reply = co_await db_->call("scan", arguments_.start().add("kind", scan.kind).add("key", scan.key));
    core::RecordPage page{.checkpoint = position_row(reply[0]), .more = reply[0].integer(2) != 0};
    PageBuilder builder(authors_);
    for (MysqlRows& row = reply[1]; row && builder.add(page, record_row(row));) row.next();
    co_return page;
  }

  Task<core::Answer> run(const core::Compact& compact) {
    arguments_.start().add("cutoff_ms", compact.cutoff_ms).add("max_events", compaction_size_.events());
    MysqlReply reply = co_await db_->call("compact", arguments_);
    for (const auto& [agent, count] : compact.forget) {
      co_await db_->call("forget", arguments_.start().add("silent_agent", agent).add("count", count));
    }
    compaction_size_.adjust(reply[0].integer(1), reply[0].integer(2));
    co_return core::Compacted{reply[0].integer(0) != 0};
  }

  /// Takes apart what muster_read gives, which starts at this result set.
  core::LogPage page_from(MysqlReply& reply, std::size_t set, core::Revision after) {
    enum Column : std::uint8_t { kFirstRevision, kLastRevision, kBatch, kTime, kEntries, kValues };
    core::LogPage page = empty_page(reply[set]);
    if (set + 1 == reply.sets.size()) return page;
    const core::Revision goal = reply[set].integer(4);
    PageBuilder builder(authors_);
    for (MysqlRows& chunk = reply[set + 1]; chunk; chunk.next()) {
      const auto event = [&](core::Revision revision) {
        StoredRow row =
            unpack_event(chunk.bytes(kEntries), chunk.bytes(kValues), revision - chunk.integer(kFirstRevision));
        row.revision = revision;
        row.batch = chunk.integer(kBatch);
        row.time_ms = chunk.integer(kTime);
        return row;
      };
      if (!builder.add_chunk(page, after, chunk.integer(kFirstRevision), chunk.integer(kLastRevision), event, goal))
        break;
    }
    return page;
  }

  Reactor& reactor_;
  Options options_;
  MysqlUrl url_;
  std::optional<MysqlConnection> db_;
  Arguments arguments_;
  MysqlChunk chunk_;
  core::AuthorTable authors_;
  CompactionSize compaction_size_;
};

}  // namespace

std::unique_ptr<Driver> make_mysql_driver(Reactor& reactor, const Options& options) {
  return std::make_unique<MysqlDriver>(reactor, options);
}

}  // namespace muster::store
