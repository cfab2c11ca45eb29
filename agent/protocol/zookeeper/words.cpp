#include "agent/protocol/zookeeper/words.h"

#include <fmt/format.h>

#include "agent/core/nodes/nodes.h"

namespace muster::protocol::zookeeper {
namespace {

/// Clients choose their features by the version of the protocol. Monitors insist on a date, and a build records none.
constexpr std::string_view kVersion = "3.8.0-muster-" MUSTER_VERSION_TEXT ", built on 01/01/1970 00:00 UTC";

double average_ms(const Latencies& latencies) {
  const std::chrono::duration<double, std::milli> total = latencies.total;
  return total.count() / static_cast<double>(std::max<std::size_t>(latencies.count, 1));
}

std::size_t outstanding(const core::Nodes& nodes) {
  std::size_t requests = 0;
  for (const auto& [id, each] : nodes.clients()) requests += each->client.requests;
  return requests;
}

std::string client_lines(const core::Nodes& nodes) {
  std::string text;
  for (const auto& [id, each] : nodes.clients()) {
    const core::Client& client = each->client;
    text += fmt::format(" /{}:{}[1](queued={},sid={:#x},to={})\n", client.principal.peer().address,
                        client.principal.peer().port, client.requests, static_cast<std::int64_t>(client.session->id),
                        client.session->detail.timeout.count());
  }
  return text + '\n';
}

std::string summary(core::Nodes& nodes, const Port& port) {
  return fmt::format(
      "Latency min/avg/max: {}/{:.4f}/{}\nReceived: {}\nSent: {}\nConnections: {}\nOutstanding: {}\nZxid: {:#x}\n"
      "Mode: standalone\nNode count: {}\n",
      core::to_ms(port.latencies.least), average_ms(port.latencies), core::to_ms(port.latencies.most), port.received,
      port.sent, nodes.clients().size(), outstanding(nodes), nodes.reads().zxid(), nodes.reads().size().nodes);
}

std::string measurements(const core::Services& core, const Port& port) {
  const core::TreeSize size = core.nodes.reads().size();
  std::string text;
  const auto add = [&](std::string_view name, const auto& value) { text += fmt::format("zk_{}\t{}\n", name, value); };
  add("version", kVersion);
  add("server_state", "standalone");
  add("avg_latency", fmt::format("{:.4f}", average_ms(port.latencies)));
  add("max_latency", core::to_ms(port.latencies.most));
  add("min_latency", core::to_ms(port.latencies.least));
  add("packets_received", port.received);
  add("packets_sent", port.sent);
  add("num_alive_connections", core.nodes.clients().size());
  add("outstanding_requests", outstanding(core.nodes));
  add("uptime", core::to_ms(core.timers.now() - port.opened_at));
  add("znode_count", size.nodes);
  add("watch_count", core.nodes.watches().count());
  add("ephemerals_count", size.ephemerals);
  add("approximate_data_size", core.admin.status().bytes);
  add("global_sessions", size.sessions);
  return text;
}

/// These words describe a server that is serving.
std::optional<std::string> describe(std::string_view word, const core::Services& core, const Port& port) {
  core::Nodes& nodes = core.nodes;
  if (word == "srvr") return fmt::format("Zookeeper version: {}\n{}", kVersion, summary(nodes, port));
  if (word == "stat") {
    return fmt::format("Zookeeper version: {}\nClients:\n{}{}", kVersion, client_lines(nodes), summary(nodes, port));
  }
  if (word == "cons") return client_lines(nodes);
  if (word == "mntr") return measurements(core, port);
  if (word == "conf") {
    return fmt::format("clientPort={}\nmaxClientCnxns={}\nminSessionTimeout={}\nmaxSessionTimeout={}\n", port.number,
                       core.settings.max_connections, kMinTimeout.count(), core.settings.zookeeper_max_timeout.count());
  }
  if (word == "wchs") {
    return fmt::format("{} connections watching {} paths\nTotal watches:{}\n", nodes.watches().watchers(),
                       nodes.watches().watched_paths(), nodes.watches().count());
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> answer_word(std::string_view word, const core::Services& core, const Port& port) {
  if (!std::ranges::all_of(word, [](char letter) { return letter >= 'a' && letter <= 'z'; })) return std::nullopt;
  const core::Status status = core.admin.status();
  const bool serving = status.ready() && status.grants_resume_in_ms == 0;
  if (word == "ruok") return "imok";
  if (word == "isro") return serving ? "rw" : "null";
  if (word == "envi") {
    return fmt::format("Environment:\nzookeeper.version={}\nhost.name={}\n", kVersion, core.settings.host);
  }
  const std::optional<std::string> text = describe(word, core, port);
  if (!text) return fmt::format("{} is not executed because it is not in the whitelist.\n", word);
  return serving ? *text : "This ZooKeeper instance is not currently serving requests\n";
}

}  // namespace muster::protocol::zookeeper
