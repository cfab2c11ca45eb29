// The part of a store that knows one kind of database.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "agent/core/model/store_calls.h"
#include "agent/store/common/reactor.h"
#include "agent/store/common/store_error.h"
#include "agent/store/common/task.h"
#include "agent/store/store.h"

namespace muster::store {

inline constexpr std::chrono::seconds kMigrationTime{60};
inline constexpr std::chrono::seconds kCheckTime{30};
/// An Append that cannot lock the counter row in this time is busy. MySQL can only wait whole seconds, and waits one.
inline constexpr std::chrono::milliseconds kBusyAfter{500};

/// `perform` does what agent/core/model/store_calls.h says, or throws StoreError. The call outlives its task. Only a
/// Join comes while there is no connection.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual Task<core::Answer> perform(const core::Call& call) = 0;
  /// Connects, and adds all that it can find out without changing anything. What it has added stays if it throws.
  virtual Task<> check(Findings& findings) = 0;
  virtual void disconnect() = 0;
  virtual std::string describe() const = 0;

  /// Reads what the server sent unasked. From most servers that is only ever a goodbye.
  virtual void read_idle_input() { throw StoreError("the server closed the connection"); }
  /// Whether a notification of another agent's commit has come since this was last asked.
  virtual bool take_notification() { return false; }
};

// Each throws StoreError if the options can never work.
std::unique_ptr<Driver> make_postgres_driver(Reactor& reactor, const Options& options);
std::unique_ptr<Driver> make_mysql_driver(Reactor& reactor, const Options& options);
std::unique_ptr<Driver> make_sqlite_driver(Reactor& reactor, const Options& options);

/// The rows of a query, as text. NULL is empty.
using TextRows = std::vector<std::vector<std::string>>;

/// An id or another enum as it is stored.
template <class Enum>
constexpr std::int64_t number(Enum value) {
  return static_cast<std::int64_t>(value);
}

}  // namespace muster::store
