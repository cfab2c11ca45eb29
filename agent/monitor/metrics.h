// The agent's figures, for Prometheus. docs/deploying.md lists them.
#pragma once

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <string>

#include "agent/core/agent.h"
#include "agent/core/support/settings.h"

namespace muster::monitor {

class Metrics {
 public:
  explicit Metrics(const core::Settings& settings);

  void observe(const core::Call& call, const core::Answer& answer, base::Duration took);

  /// In Prometheus's text format.
  std::string text(const core::Stats& stats) const;

 private:
  const core::Settings& settings_;
  prometheus::Registry registry_;
  prometheus::Histogram& commit_seconds_;
  prometheus::Histogram& batch_changes_;
  prometheus::Counter& conflicts_;
  prometheus::Counter& busy_;
  prometheus::Counter& failures_;
  prometheus::Counter& connections_;
  prometheus::Counter& writes_;
};

}  // namespace muster::monitor
