#include "agent/store/common/driver.h"

#include <fmt/format.h>

#include <optional>
#include <thread>

#include "agent/store/common/page.h"
#include "agent/store/common/page_size.h"
#include "agent/store/common/password.h"
#include "agent/store/postgres/chunk.h"
#include "agent/store/postgres/connection.h"
#include "agent/store/postgres/interests.h"

namespace muster::store {
namespace {

using On = core::Dependency::On;

/// The server copies a reply many times, and each byte of a larger one costs it twice as much, in page faults. A whole
/// fleet catches up with each heartbeat, so that takes small pages, unless this many of them are not enough.
constexpr std::int64_t kSmallPageBytes = 96 * base::kKiB;
constexpr int kSmallPages = 16;

auto only(On what, const std::vector<core::Dependency>& dependencies) {
  return dependencies | std::views::filter([what](const core::Dependency& any) { return any.on == what; });
}

auto all_but(On what, const std::vector<core::Dependency>& dependencies) {
  return dependencies | std::views::filter([what](const core::Dependency& any) { return any.on != what; });
}

/// One of the arrays of keys that muster_breaks takes.
std::string keys_of(auto dependencies) {
  return postgres_array(dependencies,
                        [](const core::Dependency& read) { return static_cast<char>(read.kind) + read.key; });
}

void add_dependencies(Arguments& arguments, const std::vector<core::Dependency>& dependencies) {
  arguments.keep("existences", keys_of(only(On::kExistence, dependencies)));
  arguments.keep("records", keys_of(only(On::kRecord, dependencies)))
      .keep("prefixes", keys_of(only(On::kPrefix, dependencies)));
  arguments.keep("owners", postgres_array(only(On::kOwner, dependencies), &core::Dependency::owner));
}

void add_expected(Arguments& arguments, const std::vector<core::ExpectedHeartbeat>& expected) {
  arguments.keep("expected_agents", postgres_array(expected, &core::ExpectedHeartbeat::agent));
  arguments.keep("expected_counts", postgres_array(expected, &core::ExpectedHeartbeat::heartbeat_count));
}

void add_silences(Arguments& arguments, const std::vector<core::Heartbeat::SilentAgent>& silent) {
  using Silent = core::Heartbeat::SilentAgent;
  arguments.keep("silent_agents", postgres_array(silent, &Silent::agent));
  arguments.keep("silent_counts", postgres_array(silent, &Silent::heartbeat_count));
  arguments.keep("silent_ms", postgres_array(silent, [](const Silent& each) { return each.silence.duration_ms; }));
  arguments.keep("silent_as_of", postgres_array(silent, [](const Silent& each) { return each.silence.as_of; }));
}

/// Each call is one procedure of sql/postgres, in one round trip.
class PostgresDriver final : public Driver {
 public:
  PostgresDriver(Reactor& reactor, const Options& options)
      : reactor_(reactor), options_(options), url_(options.url, options.connect_time) {}

  Task<core::Answer> perform(const core::Call& call) override {
    arguments_.caller = call.caller;
    if (db_ && call.interests != session_.interests) co_await declare(call.interests);
    asked_at_ = std::chrono::steady_clock::now();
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
    session_ = {};
  }

  std::string describe() const override { return url_.describe(); }
  void read_idle_input() override { db_->read_input(); }
  bool take_notification() override { return db_ && db_->take_notification(); }

 private:
  using Interests = decltype(core::Call::interests);

  /// What is forgotten with the connection.
  struct Session {
    std::int64_t server = 0;  ///< When the server started, in its own form.
    Interests interests;
    bool notifications_arrive = false;
    /// No event after the first of these revisions, and up to the second, breaks an interest.
    core::Revision quiet_after = 0;
    core::Revision quiet_until = 0;
    Stems spooled_stems;
    bool spool_had_no_space = false;
    int small_pages_left = 0;
  };

  Arguments& start() { return arguments_.start().add("server", session_.server); }
  Arguments& start_page() {
    return start().add("page_bytes",
                       std::min(page_size_.bytes(), session_.small_pages_left > 0 ? kSmallPageBytes : INT64_MAX));
  }
  Arguments& start_read(const core::Read& read) {
    return start_page().add(read).add("page_events", std::min(read.max_events, core::kPageRows));
  }

  const std::vector<core::Dependency>& interests() const {
    static const std::vector<core::Dependency> none;
    return session_.interests ? *session_.interests : none;
  }

  Task<> declare(Interests wanted) {
    const bool was_listening = session_.interests != nullptr;
    session_.interests = std::move(wanted);
    session_.quiet_until = 0;
    if (!db_->direct()) co_return;
    const bool listening = session_.interests != nullptr;
    if (listening != was_listening) {
      // If this connection hears its own notification, it will hear the others too.
      const std::string listen = fmt::format("LISTEN muster_{0}_{1}; NOTIFY muster_{0}_{1}",
                                             number(arguments_.registry), number(arguments_.caller.agent));
      const std::string command = listening ? listen : "UNLISTEN *";
      db_->take_echo();
      co_await db_->script(command);
      if (listening) session_.notifications_arrive = db_->take_echo();
    }
    start().keep("names", postgres_array(all_but(On::kDelete, interests()), interest_name));
    arguments_.keep("delete_names", postgres_array(only(On::kDelete, interests()), interest_name));
    co_await db_->call("declare", arguments_);
  }

  Task<> connect() {
    // The backend of a Join that has just failed gets time to exit, since the one before it may be stuck.
    const std::chrono::milliseconds pause(joining_ ? 100 : 0);
    reactor_.allow(kPasswordCommandTime + url_.connect_time());
    std::function<PostgresHandle()> dial = [url = url_, options = options_, pause] {
      std::this_thread::sleep_for(pause);
      return url.connect(fetch_password(options));
    };
    joining_ = false;
    PostgresHandle handle = co_await reactor_.offload(std::move(dial));
    joining_ = true;
    db_.emplace(reactor_, std::move(handle));
    reactor_.allow(options_.call_time);
  }

  Task<core::Answer> run(const core::Join& join) {
    enum Column : std::uint8_t { kFailovers = 4, kStarted, kServerId, kWaitsForStandby, kDurability };
    co_await connect();
    Findings findings;
    co_await db_->inspect(findings);
    std::vector<std::string> accepted_risks = require_fit(std::move(findings), options_);
    co_await db_->configure(backend_);
    co_await db_->prepare_schema(options_.migrate);

    reactor_.allow(options_.call_time);
    arguments_.registry = join.registry;
    arguments_.start().add("namespace", options_.namespace_name).add(join).add("capacity_bytes", join.capacity_bytes);
    arguments_.add("lossy_server", lossy_server_).add("failovers", failovers_).add("direct", db_->direct());
    const PostgresFields reply = co_await db_->call("join", arguments_);
    db_->require_durability(reply.bytes(kDurability));
    joining_ = false;
    core::Joined joined = joined_row(reply, std::move(accepted_risks));
    arguments_.registry = joined.registry;
    joined.failovers = failovers_ = reply.integer(kFailovers);
    session_.server = reply.integer(kStarted);
    session_.notifications_arrive = db_->direct();
    lossy_server_ = reply.integer(kWaitsForStandby) != 0 ? "" : reply.bytes(kServerId);
    co_return joined;
  }

  Task<core::Answer> run(const core::Read& read) { return read.only_if_woken ? poll(read) : read_page(read); }

  Task<core::Answer> read_page(const core::Read& read) {
    const PostgresFields reply = co_await db_->call("read", start_read(read));
    co_return timed_page_from(reply, read.after);
  }

  /// The core's `after` moves only with its heartbeats, so this remembers which events it has already had checked.
  Task<core::Answer> poll(const core::Read& read) {
    if (read.after < session_.quiet_after) session_.quiet_until = 0;
    session_.quiet_after = read.after;
    start_read(read).add("checked", std::max(read.after, session_.quiet_until));
    arguments_.keep("records", keys_of(only(On::kRecord, interests())));
    arguments_.keep("prefixes", keys_of(all_but(On::kRecord, interests())));
    const PostgresFields reply = co_await db_->call("poll", arguments_);
    session_.quiet_until = reply.integer(0);
    if (session_.quiet_until >= 0) co_return core::LogPage{.skipped = true};
    co_return timed_page_from(reply.record(1), read.after);
  }

  Task<core::Answer> run(const core::Heartbeat& heartbeat) {
    session_.small_pages_left = kSmallPages;
    add_silences(start_page().add(heartbeat), heartbeat.silent);
    const PostgresFields reply = co_await db_->call("heartbeat", arguments_);
    const PostgresFields fleet = reply.record(2);
    core::HeartbeatResult result{.fenced = reply.integer(0) != 0,
                                 .log = timed_page_from(reply.record(1), heartbeat.after),
                                 .log_bytes = fleet.integer(1),
                                 .least_capacity_bytes = fleet.integer(2)};
    for (const PostgresFields& agent : fleet.records(0)) result.agents.push_back(agent_row(agent));
    co_return result;
  }

  /// If there is no space for it, the Append says so.
  Task<core::Answer> run(const core::Spool& spool) {
    if (spool.offset == 0) {
      session_.spooled_stems = {};
      session_.spool_had_no_space = false;
    }
    if (session_.spool_had_no_space) co_return core::Spooled();
    session_.spooled_stems.add(spool.changes);
    add_chunk(start().add("batch", spool.batch).add("offset", spool.offset), spool.changes);
    try {
      co_await db_->call("spool", arguments_);
    } catch (const NoSpaceError&) {
      session_.spool_had_no_space = true;
    }
    co_return core::Spooled();
  }

  Task<core::Answer> run(const core::Append& append) {
    if (append.spooled == 0 || !session_.spool_had_no_space) {
      Stems stems = append.spooled > 0 ? session_.spooled_stems : Stems();
      stems.add(append.changes);
      add_chunk(start_page().add(append).add("spooled", append.spooled), append.changes);
      arguments_.keep("stems", stems.array()).add("has_deletes", stems.has_deletes());
      add_expected(arguments_, append.expected_heartbeats);
      add_dependencies(arguments_, append.dependencies);
      try {
        const PostgresFields reply = co_await db_->call("append", arguments_);
        co_return append_result(reply, page_from(reply.record(3), append.base.revision));
      } catch (const NoSpaceError&) {  // NOLINT(bugprone-empty-catch): a handler cannot await.
      }
    }
    const core::Spool nothing;
    if (append.spooled > 0) co_await run(nothing);
    const PostgresFields reply = co_await db_->call("read", start_read({.after = append.base.revision}));
    co_return core::AppendResult{.outcome = core::Outcome::kNoSpace, .log = page_from(reply, append.base.revision)};
  }

  Task<core::Answer> run(const core::Scan& scan) {
    const PostgresFields reply = co_await db_->call("scan", start_page().add("kind", scan.kind).add("key", scan.key));
    core::RecordPage page{.checkpoint = position_row(reply), .more = reply.integer(2) != 0};
    PageBuilder builder(authors_);
    for (const PostgresFields& row : reply.records(3)) builder.add(page, checkpoint_row(row));
    std::size_t bytes = 0;
    for (const core::Record& record : page.records) bytes += record.bytes();
    page_size_.adjust(bytes, std::chrono::steady_clock::now() - asked_at_);
    co_return page;
  }

  Task<core::Answer> run(const core::Compact& compact) {
    add_expected(start(), compact.forget);
    arguments_.add("cutoff_ms", compact.cutoff_ms).add("keep_bytes", compact.keep_bytes);
    const PostgresFields reply =
        co_await db_->call("compact", arguments_.add("max_events", compaction_size_.events(compact)));
    compaction_size_.adjust(reply.integer(1), reply.integer(2));
    co_return core::Compacted{reply.integer(0) != 0};
  }

  /// For a call that spends its time on the page, and so shows how fast the link is.
  core::LogPage timed_page_from(const PostgresFields& reply, core::Revision after) {
    page_size_.adjust(reply.bytes(5).size(), std::chrono::steady_clock::now() - asked_at_);
    core::LogPage page = page_from(reply, after);
    session_.small_pages_left = page.more ? std::max(session_.small_pages_left - 1, 0) : 0;
    return page;
  }

  /// Takes apart what muster_page gives.
  core::LogPage page_from(const PostgresFields& reply, core::Revision after) {
    db_->require_durability(reply.bytes(6));
    core::LogPage page = empty_page(reply);
    page.notifications = session_.notifications_arrive;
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
  Session session_;
  Arguments arguments_;
  core::AuthorTable authors_;
  CompactionSize compaction_size_;
  PageSize page_size_;
  std::chrono::steady_clock::time_point asked_at_;
  bool joining_ = false;      ///< Whether the latest connection has yet to join.
  std::string backend_;       ///< Which backend that connection had, unless it went through a pooler.
  std::string lossy_server_;  ///< The id of the server that was last joined, unless it waited for a standby.
  std::int64_t failovers_ = 0;
};

}  // namespace

std::unique_ptr<Driver> make_postgres_driver(Reactor& reactor, const Options& options) {
  return std::make_unique<PostgresDriver>(reactor, options);
}

}  // namespace muster::store
