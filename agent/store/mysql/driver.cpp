#include "agent/store/common/driver.h"

#include <fmt/format.h>

#include <optional>
#include <span>

#include "agent/store/common/page.h"
#include "agent/store/common/password.h"
#include "agent/store/mysql/chunk.h"
#include "agent/store/mysql/connection.h"

namespace muster::store {
namespace {

/// What a chunk leaves of a packet, with room for the other parameters.
constexpr std::size_t kMaxConditionBytes = (kMysqlPacketBytes - MysqlChunk::kMaxBytes) * 3 / 4;

/// Each call is one procedure of sql/mysql, in one round trip, unless its changes are too many for one chunk.
class MysqlDriver final : public Driver {
 public:
  MysqlDriver(Reactor& reactor, const Options& options) : reactor_(reactor), options_(options), url_(options.url) {}

  Task<core::Answer> perform(const core::Call& call) override {
    caller_ = call.caller;
    return std::visit([this](const auto& what) { return run(what); }, call.what);
  }

  void disconnect() override { db_.reset(); }
  std::string describe() const override { return url_.describe(); }

 private:
  /// Takes the first host that is writable.
  Task<> connect() {
    reactor_.allow(kPasswordCommandTime + kCallTime);
    std::function<std::optional<std::string>()> fetch = [options = options_] { return fetch_password(options); };
    const std::optional<std::string> password = co_await reactor_.offload(std::move(fetch));

    std::string problems;
    StoreError::Cause cause = StoreError::Cause::kTransient;
    for (std::size_t host = 0; host < url_.hosts(); ++host) {
      try {
        co_await connect_to(host, password);
        co_return;
      } catch (const StoreError& error) {
        db_.reset();
        problems += fmt::format("{}{}: {}", host == 0 ? "" : "; ", url_.describe_host(host), error.what());
        cause = std::max(cause, error.cause());
      }
    }
    throw StoreError(problems, cause);
  }

  Task<> connect_to(std::size_t host, const std::optional<std::string>& password) {
    // The library's own timeout is for each address and each step of logging in.
    reactor_.allow(4 * kHostTime);
    std::function<MysqlHandle()> dial = [url = url_, host, password] { return url.connect(host, password); };
    MysqlHandle handle = co_await reactor_.offload(std::move(dial));
    db_.emplace(reactor_, std::move(handle));
    reactor_.allow(kCallTime);
    co_await db_->configure();
  }

  Task<core::Answer> run(const core::Join& join) {
    co_await connect();
    co_await db_->prepare_schema(options_.migrate);
    reactor_.allow(kCallTime);
    MysqlReply reply = co_await db_->call("join", options_.namespace_name, join.registry, caller_.agent, caller_.epoch,
                                          join.heartbeat_count, join.host, join.pid, join.version);
    core::Joined joined = joined_row(reply[0]);
    registry_ = joined.registry;
    co_return joined;
  }

  Task<core::Answer> run(const core::Read& read) {
    MysqlReply reply = co_await db_->call("read", registry_, caller_.agent, read.after);
    co_return tail_from(reply, 0, read.after);
  }

  Task<core::Answer> run(const core::Heartbeat& heartbeat) {
    MysqlReply reply =
        co_await db_->call("heartbeat", registry_, caller_.agent, caller_.epoch, heartbeat.heartbeat_count,
                           heartbeat.applied, heartbeat.after, heartbeat.only);
    core::HeartbeatResult result{.fenced = reply[0].integer(0) != 0, .log = tail_from(reply, 2, heartbeat.after)};
    for (MysqlRows& row = reply[1]; row; row.next()) result.agents.push_back(agent_row(row));
    co_return result;
  }

  /// Replaces the spool from `place` on with the chunk.
  Task<MysqlReply> spool_chunk(core::BatchId batch, std::size_t place) {
    return db_->call("spool", registry_, caller_.agent, batch, place, chunk_.events, chunk_.marks, chunk_.entries,
                     chunk_.values);
  }

  /// Spools all but the last chunk of the changes, which it leaves in `chunk_`, and gives that one's place.
  Task<std::size_t> spool_all_but_last(core::BatchId batch, std::size_t place, std::span<const core::Event> changes) {
    while (true) {
      chunk_.pack(changes);
      changes = changes.subspan(chunk_.events);
      if (changes.empty()) co_return place;
      co_await spool_chunk(batch, place);
      place += chunk_.events;
    }
  }

  Task<core::Answer> run(const core::Spool& spool) {
    const std::size_t place = co_await spool_all_but_last(spool.batch, spool.offset, spool.changes);
    co_await spool_chunk(spool.batch, place);
    co_return core::Spooled();
  }

  Task<core::Answer> run(const core::Append& append) {
    std::string expected_heartbeats;
    for (const auto& [agent, beat] : append.expected_heartbeats)
      expected_heartbeats += fmt::format("{}:{},", number(agent), beat);
    // If the dependencies cannot be sent, any event conflicts. That gives the turn, so the next try gets through.
    MysqlBreaks breaks(append.dependencies);
    if (breaks.condition.size() > kMaxConditionBytes) breaks.condition = "TRUE";

    const std::size_t spooled = co_await spool_all_but_last(append.batch, append.spooled, append.changes);
    MysqlReply reply =
        co_await db_->call("append", registry_, caller_.agent, caller_.epoch, append.base.revision, append.base.batch,
                           append.batch, spooled, append.floor, append.reservation.count(), expected_heartbeats,
                           breaks.marks, breaks.condition, chunk_.events, chunk_.marks, chunk_.entries, chunk_.values);
    const MysqlRows& tried = reply[0];
    core::AppendResult result{static_cast<core::Outcome>(tried.integer(4))};
    result.log = reply.sets.size() == 1 ? empty_tail(tried) : tail_from(reply, 1, append.base.revision);
    if (result.outcome == core::Outcome::kCommitted) {
      result.first = tried.integer(0) - number(spooled + chunk_.events) + 1;
      result.commit_ms = tried.integer(3);
    }
    co_return result;
  }

  Task<core::Answer> run(const core::Scan& scan) {
    MysqlReply reply = co_await db_->call("scan", registry_, scan.kind, scan.key);
    core::RecordPage records{.checkpoint = position_row(reply[0]), .more = reply[0].integer(2) != 0};
    PageBuilder page(authors_);
    for (MysqlRows& row = reply[1]; row && page.add(records, record_row(row));) row.next();
    co_return records;
  }

  Task<core::Answer> run(const core::Compact& tidy) {
    MysqlReply reply = co_await db_->call("tidy", registry_, tidy.cutoff_ms, stride_.events());
    for (const core::ExpectedHeartbeat& silent : tidy.forget)
      co_await db_->call("forget", registry_, silent.agent, silent.heartbeat_count);
    stride_.folded(reply[0].integer(1), reply[0].integer(2));
    co_return core::Compacted{reply[0].integer(0) != 0};
  }

  /// Takes apart what muster_read gives, which starts at this result set.
  core::LogPage tail_from(MysqlReply& reply, std::size_t set, core::Revision after) {
    core::LogPage tail = empty_tail(reply[set]);
    if (set + 1 == reply.sets.size()) return tail;
    const core::Revision goal = reply[set].integer(4);
    PageBuilder page(authors_);
    for (MysqlRows& chunk = reply[set + 1]; chunk; chunk.next()) {
      const auto event = [&](core::Revision revision) {
        StoredRow row = unpack_event(chunk.bytes(4), chunk.bytes(5), revision - chunk.integer(0));
        row.revision = revision;
        row.batch = chunk.integer(2);
        row.time_ms = chunk.integer(3);
        return row;
      };
      if (!page.add_chunk(tail, after, chunk.integer(0), chunk.integer(1), event, goal)) break;
    }
    return tail;
  }

  Reactor& reactor_;
  Options options_;
  MysqlUrl url_;
  std::optional<MysqlConnection> db_;
  MysqlChunk chunk_;
  core::Caller caller_;
  core::RegistryId registry_{};
  core::AuthorTable authors_;
  FoldStride stride_;
};

}  // namespace

std::unique_ptr<Driver> make_mysql_driver(Reactor& reactor, const Options& options) {
  return std::make_unique<MysqlDriver>(reactor, options);
}

}  // namespace muster::store
