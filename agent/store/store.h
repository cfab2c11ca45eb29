// A database, as the agent sees it. agent/core/model/store_calls.h says what each call must do.
#pragma once

#include <uv.h>

#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "agent/core/model/store_calls.h"
#include "agent/store/finding.h"
#include "libclient/base/result.h"

namespace muster::store {

/// When a Join creates or upgrades the tables, and puts back the views and routines.
enum class Migrate { kNever, kIfOld, kAlways };

struct Options {
  std::string url;
  std::string namespace_name = "default";
  std::string password_file;  ///< Read again for each connection, as is the command's output.
  std::string password_command;
  std::chrono::seconds connect_time{3};  ///< How long it may take to connect to one address.
  std::chrono::seconds call_time{3};     ///< How long a call may go with no byte arriving or leaving.
  Migrate migrate = Migrate::kIfOld;
  std::set<std::string, std::less<>> accepted_risks;
};

/// One connection, driven by a libuv loop that it never blocks. Every call has a deadline. After its destructor the
/// loop must run once more, to finish closing handles.
class Store {
 public:
  /// Both run on the loop, and never from inside `start`. They may call `start`.
  struct Listener {
    std::function<void(core::Answer)> answered;
    std::function<void()> notified;  ///< Another agent may have committed.
  };

  virtual ~Store() = default;

  /// Begins a call, which is answered exactly once. The previous one has been answered. `call` outlives the answer.
  virtual void start(const core::Call& call) = 0;

  /// Which database this is, for people, with no secret in it.
  virtual std::string describe() const = 0;
};

/// Checks the options, and connects to nothing yet.
base::Result<std::unique_ptr<Store>> open(uv_loop_t& loop, const Options& options, Store::Listener listener);

struct Report {
  std::string database;  ///< As `Store::describe` gives it.
  Findings findings;
};

/// Connects, and finds out whether an agent with these options could use the database. It changes nothing, and blocks
/// until it is done. A failure to connect is one of the findings.
base::Result<Report> check(const Options& options);

/// The SQL that creates the schema, and the grants that an agent needs.
base::Result<std::string> schema_text(std::string_view dialect, bool only_fence);

}  // namespace muster::store
