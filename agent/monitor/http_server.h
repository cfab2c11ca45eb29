// A small HTTP server on the agent's own loop.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "agent/io/loop.h"
#include "libclient/base/descriptor.h"

struct MHD_Daemon;

namespace muster::monitor {

struct Page {
  unsigned status = 200;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

/// Answers GET and HEAD. It has no thread, and never waits for a peer.
class HttpServer {
 public:
  static constexpr unsigned kMaxConnections = 64;

  using Pages = std::function<Page(std::string_view path)>;
  HttpServer(uv_loop_t& loop, Descriptor listening, Pages pages);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

 private:
  void run();

  Pages pages_;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
  Poll ready_;
  Alarm due_;
};

}  // namespace muster::monitor
