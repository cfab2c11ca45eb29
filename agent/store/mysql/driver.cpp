#include "agent/store/common/driver.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <optional>
#include <random>
#include <span>

#include "agent/store/common/page.h"
#include "agent/store/common/page_size.h"
#include "agent/store/common/password.h"
#include "agent/store/mysql/chunk.h"
#include "agent/store/mysql/connection.h"
#include "agent/store/mysql/fitness.h"
#include "agent/store/mysql/poll.h"

namespace muster::store {
namespace {

/// A condition may use what a chunk leaves of a packet, less some room for the other parameters.
constexpr std::size_t kMaxConditionBytes = (kMysqlPacketBytes - MysqlChunk::kMaxBytes) * 3 / 4;

std::string random_connection_name() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}", source(), source(), source());
}

/// Each call is one procedure of sql/mysql, in one round trip, unless its changes are too many for one chunk.
class MysqlDriver final : public Driver {
 public:
  MysqlDriver(Reactor& reactor, const Options& options)
      : reactor_(reactor), options_(options), url_(options.url, options.connect_time) {}

  Task<core::Answer> perform(const core::Call& call) override {
    arguments_.caller = call.caller;
    poll_.set_interests(call.interests);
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
  /// How much of the log had been pruned at some time, and where the last of those chunks lay.
  struct Pruning {
    std::int64_t total_bytes = 0;
    core::Revision first = 0;
    core::Revision last = 0;
  };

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
    co_await db_->replace_last_connection(connection_name_);
    co_await db_->set_up(options_.migrate);
    reactor_.allow(options_.call_time);
    arguments_.registry = join.registry;
    arguments_.start().add("namespace", options_.namespace_name).add(join);
    arguments_.add("capacity_bytes", join.capacity_bytes).keep("server", mysql_server_id(db_->facts()));
    const bool synchronous = commits_wait_for_replica(db_->facts());
    arguments_.add("synchronous", synchronous).add("lossy_server", lossy_server_);
    MysqlReply reply = co_await db_->call("join", arguments_);
    lossy_server_ = synchronous ? "" : mysql_server_id(db_->facts());
    arguments_.registry = core::RegistryId{reply[0].integer(0)};
    // The log may not be the one that these knew.
    poll_ = {};
    unpurged_.reset();
    core::Joined joined = joined_row(reply[0], require_fit(findings, options_));
    joined.failovers = reply[0].integer(4);
    co_return joined;
  }

  /// Calls a procedure that gives a page, with the arguments so far.
  Task<MysqlReply> call_for_page(std::string_view name, IfFull if_full = IfFull::kThrow) {
    const auto started_at = std::chrono::steady_clock::now();
    MysqlReply reply = co_await db_->call(name, arguments_.add("max_bytes", page_size_.bytes()), if_full);
    if (!reply.sets.empty())
      page_size_.adjust(reply.sets.back().size_in_bytes(), std::chrono::steady_clock::now() - started_at);
    co_return reply;
  }

  Task<core::Answer> run(const core::Read& read) {
    if (read.only_if_woken) {
      const bool woken = co_await poll_.is_woken(*db_, arguments_, read.after);
      if (!woken) co_return core::LogPage{.skipped = true};
    }
    arguments_.start().add(read).add("max_events", std::min(read.max_events, core::kPageRows));
    MysqlReply reply = co_await call_for_page("read");
    co_return page_from(reply, 0, read.after);
  }

  Task<core::Answer> run(const core::Heartbeat& heartbeat) {
    std::vector<std::int64_t> silences;
    for (const auto& [agent, count, silence] : heartbeat.silent) {
      silences.insert(silences.end(), {number(agent), count, silence.duration_ms, silence.as_of});
    }
    arguments_.start().add(heartbeat).keep("silences", fmt::format("[{}]", fmt::join(silences, ",")));
    MysqlReply reply = co_await call_for_page("heartbeat");
    core::HeartbeatResult result{.fenced = reply[0].integer(0) != 0,
                                 .log = page_from(reply, 2, heartbeat.after),
                                 .log_bytes = reply[0].integer(1),
                                 .least_capacity_bytes = reply[0].integer(2)};
    for (MysqlRows& row = reply[1]; row; row.next()) result.agents.push_back(agent_row(row));
    co_return result;
  }

  Arguments& arguments_with_chunk() {
    arguments_.start().add("events", chunk_.events).add("event_mask", chunk_.event_mask);
    arguments_.add("bytes", chunk_.stored_bytes()).add("key_range", chunk_.key_range);
    return arguments_.add("entries", chunk_.entries).add("vals", chunk_.values);
  }

  /// Replaces the spool from `offset` on with the chunk. Once a batch has found no space, the rest of it is not sent.
  Task<> spool_chunk(core::BatchId batch, std::size_t offset) {
    if (offset == 0) spool_is_full_ = false;
    if (spool_is_full_) co_return;
    MysqlReply reply = co_await db_->call("spool", arguments_with_chunk().add("batch", batch).add("offset", offset),
                                          IfFull::kRollBack);
    spool_is_full_ = reply.full;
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
    if (spooled == 0 || !spool_is_full_) {
      arguments_with_chunk().add(append).add("spooled", spooled).add("expected_heartbeats", expected);
      arguments_.add("breaking_mask", breaks.event_mask).add("breaks", breaks.condition);
      MysqlReply reply = co_await call_for_page("append", IfFull::kRollBack);
      if (!reply.full) co_return append_result(reply[0], page_from(reply, 1, append.base.revision));
    }
    co_await db_->call("drop_spool", arguments_.start().add("from", 0));
    const core::Read read{append.base.revision};
    core::Answer log = co_await run(read);
    co_return core::AppendResult{.outcome = core::Outcome::kNoSpace, .log = std::get<core::LogPage>(std::move(log))};
  }

  Task<core::Answer> run(const core::Scan& scan) {
    arguments_.start().add("kind", scan.kind).add("key", scan.key);
    MysqlReply reply = co_await call_for_page("scan");
    core::RecordPage page{.checkpoint = position_row(reply[0]), .more = reply[0].integer(2) != 0};
    PageBuilder builder(authors_);
    for (MysqlRows& row = reply[1]; row && builder.add(page, checkpoint_row(row));) row.next();
    co_return page;
  }

  Task<core::Answer> run(const core::Compact& compact) {
    const std::int64_t purged_bytes = co_await newly_purged_bytes();
    arguments_.start().add("cutoff_ms", compact.cutoff_ms).add("max_events", compaction_size_.events(compact));
    arguments_.add("keep_bytes", compact.keep_bytes).add("purged_bytes", purged_bytes);
    MysqlReply reply = co_await db_->call("compact", arguments_, IfFull::kRollBack);
    bool more = false;
    if (reply.full) {
      spdlog::warn("the database's disk is too full to bring the checkpoint up to date");
      reply = co_await db_->call("prune", arguments_);
    } else {
      more = reply[0].integer(0) != 0;
      compaction_size_.adjust(reply[0].integer(1), reply[0].integer(2));
    }
    for (const auto& [agent, count] : compact.forget) {
      co_await db_->call("forget", arguments_.start().add("silent_agent", agent).add("count", count));
    }
    const MysqlRows& pruned = reply[reply.sets.size() - 1];
    if (!unpurged_ && pruned.integer(1) > pruned.integer(2)) {
      unpurged_ = {pruned.integer(1), pruned.integer(3), pruned.integer(4)};
    }
    co_return core::Compacted{more || pruned.integer(0) != 0};
  }

  /// Gives the total of an earlier pruning if InnoDB has now purged it, and otherwise 0.
  Task<std::int64_t> newly_purged_bytes() {
    if (!unpurged_) co_return 0;
    const Pruning pruning = *unpurged_;
    const bool purged = co_await db_->is_purged(arguments_.registry, pruning.first, pruning.last);
    if (!purged) co_return 0;
    unpurged_.reset();
    co_return pruning.total_bytes;
  }

  /// Takes apart what muster_read gives, which starts at this result set.
  core::LogPage page_from(MysqlReply& reply, std::size_t set, core::Revision after) {
    enum Column : std::uint8_t { kLastRevision, kEvents, kBatch, kTime, kEntries, kValues };
    core::LogPage page = empty_page(reply[set]);
    if (set + 1 == reply.sets.size()) return page;
    const core::Revision goal = reply[set].integer(4);
    PageBuilder builder(authors_);
    for (MysqlRows& chunk = reply[set + 1]; chunk; chunk.next()) {
      const core::Revision last = chunk.integer(kLastRevision);
      const core::Revision first = last - chunk.integer(kEvents) + 1;
      const auto event = [&](core::Revision revision) {
        StoredRow row = unpack_event(chunk.bytes(kEntries), chunk.bytes(kValues), revision - first);
        row.revision = revision;
        row.batch = chunk.integer(kBatch);
        row.time_ms = chunk.integer(kTime);
        return row;
      };
      if (!builder.add_chunk(page, after, first, last, event, goal)) break;
    }
    return page;
  }

  Reactor& reactor_;
  Options options_;
  MysqlUrl url_;
  std::optional<MysqlConnection> db_;
  Arguments arguments_;
  std::string connection_name_ = random_connection_name();
  std::string lossy_server_;  ///< The server of the last Join, if its commits waited for no replica.
  MysqlChunk chunk_;
  bool spool_is_full_ = false;
  MysqlPoll poll_;
  PageSize page_size_;
  std::optional<Pruning> unpurged_;
  core::AuthorTable authors_;
  CompactionSize compaction_size_;
};

}  // namespace

std::unique_ptr<Driver> make_mysql_driver(Reactor& reactor, const Options& options) {
  return std::make_unique<MysqlDriver>(reactor, options);
}

}  // namespace muster::store
