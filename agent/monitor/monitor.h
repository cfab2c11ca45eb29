// What --metrics turns on: /metrics, /livez and /readyz.
#pragma once

#include <functional>
#include <memory>

#include "agent/core/agent.h"
#include "agent/core/support/settings.h"
#include "agent/monitor/http_server.h"

namespace muster::monitor {

class Metrics;

/// It runs on the agent's event loop, so an answer to /livez proves that the loop is not stuck.
class Monitor {
 public:
  /// `wake` updates the core's clock, and is called before each request is answered.
  Monitor(uv_loop_t& loop, const core::Agent& agent, const core::Settings& settings, Descriptor listening,
          std::function<void()> wake);
  ~Monitor();

  void observe(const core::Call& call, const core::Answer& answer, base::Duration took);

 private:
  Page page(std::string_view path) const;

  const core::Agent& agent_;
  std::function<void()> wake_;
  std::unique_ptr<Metrics> metrics_;
  HttpServer server_;
};

}  // namespace muster::monitor
