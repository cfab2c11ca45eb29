#include "agent/monitor/http_server.h"

#include <microhttpd.h>

#include <stdexcept>

namespace muster::monitor {
namespace {

/// This limit stops one peer from taking every connection and locking the probes out.
constexpr unsigned kMaxConnectionsPerPeer = HttpServer::kMaxConnections / 4;
constexpr unsigned kIdleTimeoutSeconds = 10;

MHD_Result answer(void* pages, MHD_Connection* connection, const char* path, const char* method,
                  const char* /*version*/, const char* /*body*/, std::size_t* /*body_size*/, void** /*state*/) {
  const std::string_view verb = method;
  Page page = verb == "GET" || verb == "HEAD" ? (*static_cast<HttpServer::Pages*>(pages))(path)
                                              : Page{MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served\n"};
  const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
      MHD_create_response_from_buffer(page.body.size(), page.body.data(), MHD_RESPMEM_MUST_COPY), MHD_destroy_response);
  if (!response) return MHD_NO;
  MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE, page.type);
  MHD_add_response_header(response.get(), MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
  return MHD_queue_response(connection, page.status, response.get());
}

MHD_Daemon* start_daemon(Descriptor listening, HttpServer::Pages& pages) {
  MHD_Daemon* daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, answer, &pages,          //
                                        MHD_OPTION_LISTEN_SOCKET, listening.release(),               //
                                        MHD_OPTION_CONNECTION_LIMIT, HttpServer::kMaxConnections,    //
                                        MHD_OPTION_PER_IP_CONNECTION_LIMIT, kMaxConnectionsPerPeer,  //
                                        MHD_OPTION_CONNECTION_TIMEOUT, kIdleTimeoutSeconds,          //
                                        MHD_OPTION_END);
  if (daemon == nullptr) throw std::runtime_error("cannot start the server for --metrics");
  return daemon;
}

}  // namespace

HttpServer::HttpServer(uv_loop_t& loop, Descriptor listening, Pages pages)
    : pages_(std::move(pages)),
      daemon_(start_daemon(std::move(listening), pages_), MHD_stop_daemon),
      ready_(loop, MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
             [this](int /*events*/) { run(); }),
      due_(loop, [this] { run(); }) {
  run();
}

void HttpServer::run() {
  const auto connections = [this] {
    return MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections;
  };
  const bool was_full = connections() >= kMaxConnections;
  MHD_run(daemon_.get());
  // A full server stops listening, and starts again only in the run after the one that made room.
  if (was_full) MHD_run(daemon_.get());
  ready_.want(UV_READABLE);
  // The delay is never 0, since libuv would then run the timer again before it polls any socket.
  if (MHD_UNSIGNED_LONG_LONG wait_ms = 0; MHD_get_timeout(daemon_.get(), &wait_ms) == MHD_YES) {
    due_.set(std::chrono::milliseconds(wait_ms + 1));
  }
}

}  // namespace muster::monitor
