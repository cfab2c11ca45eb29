#include <fmt/core.h>

#include <optional>
#include <span>

#include "agent/store/driver.h"
#include "agent/store/mysql_connection.h"
#include "agent/store/mysql_text.h"
#include "agent/store/page.h"
#include "agent/store/password.h"

namespace muster::store {
namespace {

/// muster_begin_append refuses with this error, plus the outcome.
constexpr unsigned kRefusal = 30'000;

/// Each call is one query of procedures from sql/mysql, unless it is too long for the server or is refused.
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
  template <class... Values>
  Task<MysqlReply> call(std::string_view procedure, const Values&... values) {
    sql_.clear();
    write_call(sql_, procedure, values...);
    return db_->query(sql_);
  }

  /// Takes the first host that is writable.
  Task<> connect() {
    reactor_.allow(kPasswordCommandTime + kCallTime);
    std::function<std::optional<std::string>()> fetch = [options = options_] { return fetch_password(options); };
    const std::optional<std::string> password = co_await reactor_.offload(std::move(fetch));

    std::string problems;
    Trouble::Cause cause = Trouble::Cause::kPassing;
    for (std::size_t host = 0; host < url_.hosts(); ++host) {
      try {
        co_await connect_to(host, password);
        co_return;
      } catch (const Trouble& trouble) {
        db_.reset();
        problems += fmt::format("{}{}: {}", host == 0 ? "" : "; ", url_.describe_host(host), trouble.what());
        cause = std::max(cause, trouble.cause());
      }
    }
    throw Trouble(problems, cause);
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
    MysqlReply reply = co_await call("muster_join", options_.space, join.registry, caller_.agent, caller_.epoch,
                                     join.beat, join.host, join.pid, join.version);
    core::Tail tail = joined_tail(reply[0]);
    registry_ = tail.registry;
    co_return tail;
  }

  Task<core::Tail> read_after(core::Revision after) {
    sql_ = fmt::format("CALL muster_read({}, {}, {}, NULL)", number(registry_), number(caller_.agent), after);
    MysqlReply reply = co_await db_->query(sql_);
    co_return tail_from(reply, 0);
  }

  Task<core::Answer> run(const core::Read& read) { co_return co_await read_after(read.after); }

  Task<core::Answer> run(const core::Heartbeat& heartbeat) {
    MysqlReply reply = co_await call("muster_heartbeat", registry_, caller_.agent, caller_.epoch, heartbeat.beat,
                                     heartbeat.applied, heartbeat.after, heartbeat.only);
    core::Tail tail = tail_from(reply, 2);
    if (reply[0].integer(0) != 0) tail.outcome = core::Outcome::kFenced;
    for (MysqlRows& row = reply[1]; row; row.next()) tail.agents.push_back(agent_row(row));
    co_return tail;
  }

  /// Replaces the spool from `place` on, in as many queries as the server's packet size calls for.
  Task<> upload(core::BatchId batch, std::size_t place, std::span<const core::Event> changes) {
    const std::string mine = fmt::format("registry = {} AND agent = {}", number(registry_), number(caller_.agent));
    // With this much of a value, a row is at most half a query.
    const std::size_t part_bytes = db_->max_query_bytes() / 5;
    // Only this batch's rows from here on are in the way, but at the start those of older batches go too.
    sql_ = fmt::format("DELETE FROM muster_spool WHERE {}", mine);
    if (place > 0) sql_ += fmt::format(" AND batch = {} AND place >= {}", number(batch), place);
    co_await db_->query(sql_);

    while (!changes.empty()) {
      sql_ = "INSERT INTO muster_spool VALUES ";
      std::string_view rest;
      for (; !changes.empty() && rest.empty() && sql_.size() < part_bytes; changes = changes.subspan(1)) {
        rest = changes[0].record.value();
        sql_ += '(';
        write_literals(sql_, registry_, place++, batch, caller_.agent);
        write_change(sql_, changes[0], take_part(rest, part_bytes));
        sql_ += ',';
      }
      sql_.pop_back();
      co_await db_->query(sql_);
      while (!rest.empty()) {
        sql_ = "UPDATE muster_spool SET value = CONCAT(value, ";
        write_literal(sql_, take_part(rest, part_bytes));
        sql_ += fmt::format(") WHERE {} AND batch = {} AND place = {}", mine, number(batch), place - 1);
        co_await db_->query(sql_);
      }
    }
  }

  static std::string_view take_part(std::string_view& bytes, std::size_t size) {
    return std::exchange(bytes, bytes.substr(std::min(size, bytes.size()))).substr(0, size);
  }

  Task<core::Answer> run(const core::Spool& spool) {
    co_await upload(spool.batch, spool.offset, spool.changes);
    co_return core::Tail();
  }

  void write_append(const core::Append& append, std::size_t spooled, std::span<const core::Event> changes) {
    std::string silences;
    for (const auto& [agent, beat] : append.silences) silences += fmt::format("{}:{},", number(agent), beat);
    // If the dependencies cannot be sent, any event conflicts. That gives the turn, so the next try gets through.
    std::string breaks = breaking_condition(append.dependencies);
    if (breaks.size() > db_->max_query_bytes() / 2) breaks = "TRUE";

    sql_.clear();
    write_call(sql_, "muster_begin_append", registry_, caller_.agent, caller_.epoch, append.base.revision,
               append.base.batch, append.batch, spooled, changes.size(), append.floor, append.turn.count(), silences,
               breaks);
    const std::string before = fmt::format("({},@muster_next+", number(registry_));
    const std::string after = fmt::format(",{},@muster_now", number(append.batch));
    for (std::size_t index = 0; index < changes.size(); ++index) {
      sql_.append(index == 0 ? "INSERT INTO muster_log VALUES " : ",").append(before);
      write_literals(sql_, index);
      sql_ += after;
      write_change(sql_, changes[index], changes[index].record.value());
    }
    if (!changes.empty()) sql_ += ';';
    write_call(sql_, "muster_end_append", registry_, caller_.agent, append.base.revision, spooled);
  }

  Task<core::Answer> run(const core::Append& append) {
    std::size_t spooled = append.spooled;
    write_append(append, spooled, append.changes);
    if (sql_.size() > db_->max_query_bytes()) {
      co_await upload(append.batch, spooled, append.changes);
      spooled += append.changes.size();
      write_append(append, spooled, {});
    }
    MysqlReply reply = co_await db_->query(sql_, kRefusal + static_cast<unsigned>(core::Outcome::kConflict),
                                           kRefusal + static_cast<unsigned>(core::Outcome::kFenced));
    if (reply.error != 0) {
      core::Tail refused = co_await read_after(append.base.revision);
      refused.outcome = static_cast<core::Outcome>(reply.error - kRefusal);
      co_return refused;
    }

    const MysqlRows& commit = reply[0];
    core::Tail tail{.head = commit.integer(0) - number(spooled) + number(append.spooled + append.changes.size()) - 1,
                    .oldest = commit.integer(2),
                    .anchor = append.base.batch,
                    .now_ms = commit.integer(1)};
    if (commit.integer(3) != append.base.revision) tail = tail_from(reply, 1);
    tail.outcome = core::Outcome::kCommitted;
    tail.first = commit.integer(0) - number(spooled);
    tail.commit_ms = commit.integer(1);
    co_return tail;
  }

  Task<core::Answer> run(const core::Scan& scan) {
    MysqlReply reply = co_await call("muster_scan", registry_, scan.kind, scan.key);
    core::RecordPage records{.more = reply[0].integer(0) != 0};
    PageBuilder page(authors_);
    for (MysqlRows& row = reply[1]; row && page.add(records, record_row(row));) row.next();
    co_return records;
  }

  Task<core::Answer> run(const core::Tidy& tidy) {
    sql_.clear();
    write_call(sql_, "muster_tidy", registry_, tidy.cutoff_ms, stride_.events());
    for (const auto& [agent, beat] : tidy.forget) write_call(sql_, "muster_forget", registry_, agent, beat);
    MysqlReply reply = co_await db_->query(sql_);
    stride_.folded(reply[0].integer(1), reply[0].integer(2));
    core::Tail tail{.more = reply[0].integer(0) != 0};
    co_return tail;
  }

  /// Takes apart what muster_read gives, which starts at this result set.
  core::Tail tail_from(MysqlReply& reply, std::size_t set) {
    core::Tail tail = empty_tail(reply[set]);
    if (set + 1 == reply.sets.size()) return tail;
    const core::Revision goal = reply[set].integer(4);
    PageBuilder page(authors_);
    for (MysqlRows& row = reply[set + 1]; row && page.add(tail, event_row(row), goal);) row.next();
    return tail;
  }

  Reactor& reactor_;
  Options options_;
  MysqlUrl url_;
  std::optional<MysqlConnection> db_;
  std::string sql_;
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
