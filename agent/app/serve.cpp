// The agent as a service: its socket, its signals, and what it logs.
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sysexits.h>

#include <csignal>

#include "agent/app/commands.h"
#include "agent/app/engine.h"
#include "agent/app/systemd.h"
#include "agent/io/listener_watch.h"
#include "agent/io/server.h"
#include "agent/monitor/monitor.h"
#include "agent/protocol/msgpack/front_end.h"
#include "agent/protocol/zookeeper/front_end.h"

namespace muster::agent {
namespace {

using namespace std::chrono_literals;

/// Kept from clients, so that the agent can always reach the database again.
constexpr rlim_t kReservedDescriptors = 32;
/// How long clients have to read their goodbyes.
constexpr auto kGoodbyeTimeout = 1s;
/// An outage is logged when it starts, and then this often.
constexpr auto kOutageReminder = 60s;

/// How many clients there are file descriptors for.
std::size_t raise_descriptor_limit(const Options& options) {
  const rlim_t reserved = kReservedDescriptors + (options.metrics ? monitor::HttpServer::kMaxConnections : 0);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return std::max(limit.rlim_cur, reserved + 1) - reserved;
}

class Service {
 public:
  Service(uv_loop_t& loop, Engine& engine, io::Listener& listener, const Options& options, const OptionTexts& flags)
      : loop_(loop),
        engine_(engine),
        options_(options),
        flags_(flags),
        gateway_(engine.core()),
        server_(loop, gateway_, [&engine] { engine.wake(); }),
        listener_watch_(loop, listener, [this](int fd) { server_.accept_from(fd, front_end_); }),
        terminate_(loop, SIGTERM, [this] { shut_down(); }),
        interrupt_(loop, SIGINT, [this] { shut_down(); }),
        hang_up_(loop, SIGHUP, [this] { reload_rules(); }),
        last_call_(loop, [this] { uv_stop(&loop_); }),
        systemd_(loop) {
    server_.accept_from(listener.fd(), front_end_);
    engine.before_wait([this] { return run_round(); });
    engine.observe_calls([this](const core::Call& call, const core::Answer& answer, base::Duration took) {
      if (monitor_) monitor_->observe(call, answer, took);
      if (const auto* failure = std::get_if<core::Failure>(&answer)) log_failure(*failure);
    });
  }

  void serve_zookeeper(Descriptor listening) {
    zookeeper_socket_ = std::move(listening);
    zookeeper_.emplace(options_.zookeeper->port, engine_.core().services().timers.now());
    server_.accept_from(zookeeper_socket_.get(), *zookeeper_);
  }

  void serve_metrics(Descriptor listening) {
    monitor_.emplace(loop_, engine_.core(), options_.core, std::move(listening), [this] { engine_.wake(); });
  }

 private:
  bool run_round() {
    const bool flushed = server_.flush();
    if (!ready_ && engine_.core().status().ready()) announce_ready();
    if (engine_.core().failed()) uv_stop(&loop_);
    if (engine_.core().stopping()) {
      server_.stop_accepting();
      // A ZooKeeper client that is refused tries the next agent at once.
      zookeeper_socket_ = {};
    }
    if (engine_.core().finished()) {
      if (server_.empty()) uv_stop(&loop_);
      if (!std::exchange(finished_, true)) last_call_.set(kGoodbyeTimeout);
    }
    return flushed;
  }

  void announce_ready() {
    ready_ = true;
    SystemdNotifier::ready();
    const core::Status status = engine_.core().status();
    if (!std::exchange(was_ready_, true)) {
      spdlog::info("serving the namespace '{}' of {} on {}, at revision {} with {} keys", options_.core.namespace_name,
                   engine_.core().settings().database, options_.socket.path, status.revision, status.keys);
    } else if (std::exchange(outage_logged_, false)) {
      spdlog::info("in touch with the database again");
    }
  }

  void log_failure(const core::Failure& failure) {
    const auto now = std::chrono::steady_clock::now();
    const bool was_serving = std::exchange(ready_, false);
    const std::string_view database = engine_.core().settings().database;
    SystemdNotifier::waiting(failure.message);
    if (failure.fatal) {
      spdlog::error("{}: {}", database, failure.message);
    } else if (now >= next_reminder_ || (was_serving && now >= next_reminder_ - kOutageReminder + 10s)) {
      spdlog::warn("{}: {}; trying again", database, failure.message);
      outage_logged_ = true;
      next_reminder_ = now + kOutageReminder;
    } else {
      spdlog::debug("{}: {}", database, failure.message);
    }
  }

  void shut_down() {
    SystemdNotifier::stopping();
    engine_.wake();
    engine_.core().shut_down();
  }

  void reload_rules() {
    base::Result<Options> fresh = resolve_options(flags_);
    if (!fresh) return spdlog::error("the access rules stay as they were: {}", fresh.error().message);
    // A file caught half written has no rules, and that must not open everything to everyone.
    if (fresh->rules.empty() && has_rules_) {
      return spdlog::error(
          "the access rules stay as they were: the file has none; to run with none, restart the agent");
    }
    has_rules_ = !fresh->rules.empty();
    spdlog::info("{} access rules are in force; other options change only with a restart", fresh->rules.size());
    engine_.wake();
    engine_.core().set_rules(std::move(fresh->rules));
  }

  uv_loop_t& loop_;
  Engine& engine_;
  const Options& options_;
  const OptionTexts& flags_;
  protocol::MsgpackFrontEnd front_end_;
  std::optional<protocol::ZooKeeperFrontEnd> zookeeper_;
  Descriptor zookeeper_socket_;
  protocol::Gateway gateway_;
  io::Server server_;
  io::ListenerWatch listener_watch_;
  Signal terminate_;
  Signal interrupt_;
  Signal hang_up_;
  Alarm last_call_;
  SystemdNotifier systemd_;
  std::optional<monitor::Monitor> monitor_;
  bool has_rules_ = !options_.rules.empty();
  bool ready_ = false;
  bool was_ready_ = false;
  bool outage_logged_ = false;
  bool finished_ = false;
  std::chrono::steady_clock::time_point next_reminder_;
};

}  // namespace

int serve(const Options& options, const OptionTexts& flags) {
#ifdef M_ARENA_MAX
  // glibc would reserve 64 MiB of address space for the store's thread, which RLIMIT_AS counts as used.
  ::mallopt(M_ARENA_MAX, 1);
#endif
  Options fitted = options;
  fitted.core.max_connections = std::min(options.core.max_connections, raise_descriptor_limit(options));
  Loop loop;
  const auto engine = Engine::open(loop.get(), fitted);
  if (!engine) return report(engine.error());
  auto listener = inherit_or_listen(options.socket);
  if (!listener) return report(listener.error());
  fitted.socket.path = listener->path();
  Service service(loop.get(), **engine, *listener, fitted, flags);
  if (options.metrics) {
    base::Result<Descriptor> listening = io::listen_on(*options.metrics, "--metrics");
    if (!listening) return report(listening.error());
    service.serve_metrics(std::move(*listening));
  }
  if (options.zookeeper) {
    base::Result<Descriptor> listening = io::listen_on(*options.zookeeper, "--zookeeper");
    if (!listening) return report(listening.error());
    service.serve_zookeeper(std::move(*listening));
    spdlog::info("listening for ZooKeeper's clients on port {}, with {} as their root", options.zookeeper->port,
                 options.core.zookeeper_root);
  }
  if (options.dev) {
    fmt::print("export MUSTER_SOCKET='{}'\n", absl::StrReplaceAll(listener->path(), {{"'", "'\\''"}}));
    std::fflush(stdout);
  }
  loop.run();
  return (*engine)->core().failed() ? EX_UNAVAILABLE : EX_OK;
}

}  // namespace muster::agent
