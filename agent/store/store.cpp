#include "agent/store/store.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <optional>

#include "agent/store/common/address.h"
#include "agent/store/common/driver.h"
#include "agent/store/common/inspection.h"

namespace muster::store {
namespace {

/// Throws StoreError if the options can never work.
std::unique_ptr<Driver> make_driver(Reactor& reactor, const Options& options) {
  constexpr std::size_t kMaxNamespaceBytes = 255;
  if (const auto advice = advice_for_foreign_url(options.url))
    throw StoreError(fmt::format("bad database URL: {}", *advice));
  const std::size_t colon = options.url.find(':');
  const std::optional<Dialect> dialect = dialect_named(std::string_view(options.url).substr(0, colon));
  if (!dialect || (dialect != Dialect::kSqlite && options.url.find("://") != colon) || colon == std::string::npos) {
    throw StoreError("the database URL must start with postgres://, postgresql://, mysql://, mariadb:// or sqlite:");
  }
  if (options.namespace_name.empty() || options.namespace_name.size() > kMaxNamespaceBytes) {
    throw StoreError(fmt::format("a namespace's name must have 1 to {} bytes", kMaxNamespaceBytes));
  }
  if (!options.password_file.empty() && !options.password_command.empty()) {
    throw StoreError("give --db-password-file or --db-password-command, not both");
  }
  try {
    if (dialect == Dialect::kPostgres) return make_postgres_driver(reactor, options);
    return dialect == Dialect::kMysql ? make_mysql_driver(reactor, options) : make_sqlite_driver(reactor, options);
  } catch (const StoreError& error) {
    throw StoreError(fmt::format("bad database URL: {}", error.what()));
  }
}

/// What all stores share: deadlines, turning StoreError into a Failure, and calling the listener only from the loop.
class DrivenStore final : public Store {
 public:
  DrivenStore(uv_loop_t& loop, const Options& options, Listener listener)
      : call_time_(options.call_time),
        listener_(std::move(listener)),
        reactor_(
            loop, [this] { deliver(); }, [this] { read_idle_input(); }),
        driver_(make_driver(reactor_, options)) {}

  ~DrivenStore() override {
    task_.reset();
    driver_->disconnect();
  }

  void start(const core::Call& call) override {
    has_interests_ = call.interests != nullptr;
    reactor_.allow(time_for(call));
    task_.emplace(answer(call)).begin();
    if (task_->done()) reactor_.step_soon();
  }

  std::string describe() const override { return driver_->describe(); }

 private:
  /// A proxy may take a large request at once and pass it on slowly, and a large batch takes long to check.
  std::chrono::milliseconds time_for(const core::Call& call) {
    constexpr std::size_t kSlowBytesPerSecond = core::kPageBytes / 8;
    const auto* spool = std::get_if<core::Spool>(&call.what);
    const auto* append = std::get_if<core::Append>(&call.what);
    if (spool == nullptr && append == nullptr) return call_time_;
    std::size_t bytes = 0;
    for (const core::Event& change : spool != nullptr ? spool->changes : append->changes)
      bytes += change.record.bytes();
    const std::chrono::seconds time = call_time_ + std::chrono::seconds(bytes / kSlowBytesPerSecond);
    if (spool != nullptr) spooled_bytes_ = (spool->offset == 0 ? 0 : spooled_bytes_) + bytes;
    if (append == nullptr || append->spooled == 0) return time;
    return time + call_time_ + std::chrono::seconds(append->spooled / 10'000 + spooled_bytes_ / core::kPageBytes);
  }

  Task<core::Answer> answer(const core::Call& call) {
    try {
      // An agent that joins again has lost track, so it starts from a new connection.
      if (std::holds_alternative<core::Join>(call.what)) {
        driver_->disconnect();
      } else if (broken_) {
        throw StoreError(*broken_);
      }
      core::Answer answer = co_await driver_->perform(call);
      if (const auto* joined = std::get_if<core::Joined>(&answer)) log_new_risks(joined->accepted_risks);
      broken_.reset();
      has_worked_ = true;
      co_return answer;
    } catch (const StoreError& error) {
      drop(error);
      using enum StoreError::Cause;
      co_return core::Failure{.message = error.what(),
                              .fatal = error.cause() == kFatal || (error.cause() == kSettings && !has_worked_),
                              .lasting = error.cause() != kTransient};
    }
  }

  void log_new_risks(const std::vector<std::string>& risks) {
    for (const std::string& risk : risks) {
      if (logged_risks_.insert(risk).second)
        spdlog::warn("the database has the risk {}, which --accept-risk accepts", risk);
    }
  }

  void drop(const StoreError& error) {
    driver_->disconnect();
    broken_ = error.what();
  }

  void deliver() {
    if (!task_ || !task_->done()) return;
    core::Answer answer = task_->await_resume();
    task_.reset();
    listener_.answered(std::move(answer));
    // This comes after the answer, because it may be about a commit that the answer is too old to show.
    pass_on_notification();
  }

  void read_idle_input() {
    try {
      driver_->read_idle_input();
      pass_on_notification();
    } catch (const StoreError& error) {
      drop(error);
      if (has_interests_) listener_.notified();  // The call that this prompts reports the failure.
    }
  }

  void pass_on_notification() {
    if (driver_->take_notification() && has_interests_) listener_.notified();
  }

  std::chrono::seconds call_time_;
  Listener listener_;
  Reactor reactor_;
  std::unique_ptr<Driver> driver_;
  std::optional<Task<core::Answer>> task_;
  std::optional<std::string> broken_ = "not connected";
  std::set<std::string> logged_risks_;
  std::size_t spooled_bytes_ = 0;
  bool has_worked_ = false;
  bool has_interests_ = false;
};

base::Error invalid(std::string message) { return {base::Code::kInvalid, std::move(message)}; }

}  // namespace

base::Result<std::unique_ptr<Store>> open(uv_loop_t& loop, const Options& options, Store::Listener listener) try {
  return std::unique_ptr<Store>(std::make_unique<DrivenStore>(loop, options, std::move(listener)));
} catch (const StoreError& error) {
  return invalid(error.what());
}

base::Result<Report> check(const Options& options) try {
  Loop loop;
  // Any input that comes while nothing waits for it is read by the next statement.
  Reactor reactor(loop.get(), [] {}, [] {});
  const std::unique_ptr<Driver> driver = make_driver(reactor, options);
  Report report{driver->describe()};
  Task<> task = driver->check(report.findings);
  for (task.begin(); !task.done();) uv_run(&loop.get(), UV_RUN_ONCE);
  try {
    task.await_resume();
  } catch (const StoreError& error) {
    const bool passing = error.cause() == StoreError::Cause::kTransient;
    report.findings.push_back({report.findings.empty() ? "connection" : "schema", error.what(),
                               passing ? Finding::Verdict::kWait : Finding::Verdict::kRefused});
  }
  apply_accepted_risks(report.findings, options);
  return report;
} catch (const StoreError& error) {
  return invalid(error.what());
}

base::Result<std::string> schema_text(std::string_view dialect, bool only_fence) {
  const std::optional<Dialect> known = dialect_named(dialect);
  if (!known) return invalid("the dialect must be postgres, mysql, mariadb or sqlite");
  if (!only_fence) return printed_schema(*known);
  if (*known == Dialect::kSqlite) return invalid("SQLite has no stored routines, so the fence needs postgres or mysql");
  return printed_fence(*known);
}

}  // namespace muster::store
