#include "agent/store/common/driver.h"

#include "agent/store/sqlite/file.h"
#include "agent/store/sqlite/fitness.h"
#include "agent/store/sqlite/url.h"

namespace muster::store {
namespace {

/// A copy that shares no record with the original, and so can go to another thread.
core::Call detached(core::Call call) {
  std::visit(
      [](auto& what) {
        if constexpr (requires { what.changes; }) {
          for (core::Event& change : what.changes) change.record = core::Record(change.record.fields());
        }
      },
      call.what);
  return call;
}

/// Hands each call to the worker thread.
class SqliteDriver final : public Driver {
 public:
  SqliteDriver(Reactor& reactor, const std::string& path, const Options& options)
      : reactor_(reactor), path_(path), migrate_(options.migrate), file_(std::make_shared<SqliteFile>(path, options)) {}

  Task<core::Answer> perform(const core::Call& call) override {
    if (std::holds_alternative<core::Join>(call.what)) reactor_.allow(kMigrationTime);
    return reactor_.offload<core::Answer>([file = file_, copy = detached(call)] { return file->perform(copy); });
  }

  Task<> check(Findings& findings) override {
    check_sqlite_file(path_, migrate_, findings);
    co_return;
  }

  void disconnect() override {}  // The next Join opens the file anew.
  std::string describe() const override { return "sqlite:" + path_; }

 private:
  Reactor& reactor_;
  std::string path_;
  Migrate migrate_;
  std::shared_ptr<SqliteFile> file_;
};

}  // namespace

std::unique_ptr<Driver> make_sqlite_driver(Reactor& reactor, const Options& options) {
  return std::make_unique<SqliteDriver>(reactor, sqlite_path(options.url), options);
}

}  // namespace muster::store
