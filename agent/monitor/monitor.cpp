#include "agent/monitor/monitor.h"

#include "agent/monitor/metrics.h"

namespace muster::monitor {

Monitor::Monitor(uv_loop_t& loop, const core::Agent& agent, const core::Settings& settings, Descriptor listening,
                 std::function<void()> wake)
    : agent_(agent),
      wake_(std::move(wake)),
      metrics_(std::make_unique<Metrics>(settings)),
      server_(loop, std::move(listening), [this](std::string_view path) { return page(path); }) {}

Monitor::~Monitor() = default;

void Monitor::observe(const core::Call& call, const core::Answer& answer, base::Duration took) {
  metrics_->observe(call, answer, took);
}

Page Monitor::page(std::string_view path) const {
  wake_();
  if (path == "/metrics") return {200, metrics_->text(agent_.stats()), "text/plain; version=0.0.4; charset=utf-8"};
  if (path == "/livez") return {200, "alive\n"};
  // The reason names the database and its user, which are not for everyone who can reach this port.
  if (path == "/readyz")
    return agent_.status().ready() ? Page{200, "ready\n"} : Page{503, "not ready; muster status says why\n"};
  return {404, "there are /metrics, /livez and /readyz\n"};
}

}  // namespace muster::monitor
