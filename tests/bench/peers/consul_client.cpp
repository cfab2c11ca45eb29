// Consul through its HTTP API, on connections that are kept alive. A general HTTP library would take as much CPU for
// each request as Consul does, on the same cores.
#include <fmt/format.h>
#include <http_parser.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <array>

#include "tests/bench/peers/peers.h"

namespace muster::bench {
namespace {

struct Response {
  std::string index;  ///< For a query that is to block until the next change.
  std::string body;
};

/// One request at a time. Any status but 200 is a failure.
class HttpConnection {
 public:
  using Then = std::function<void(const Response&)>;

  HttpConnection(Driver& driver, const std::string& port)
      : driver_(driver), socket_(test::connect_loopback(std::stoi(port))) {
    test::require(static_cast<bool>(socket_), "connect to Consul");
    const int on = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    http_parser_init(&parser_, HTTP_RESPONSE);
    parser_.data = this;
    driver.on_readable(socket_.get(), [this] { receive(); });
  }

  bool busy() const { return static_cast<bool>(then_); }

  void request(std::string_view method, std::string_view target, std::string_view body, Then then) {
    then_ = std::move(then);
    const std::string text = fmt::format("{} /v1/{} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}\r\n\r\n{}",
                                         method, target, body.size(), body);
    if (!test::send_all(socket_, text)) driver_.fail("Consul closed the connection");
  }

 private:
  static HttpConnection& of(http_parser* parser) { return *static_cast<HttpConnection*>(parser->data); }

  void receive() {
    // Consul writes its headers in one piece, so none is split between reads.
    static constexpr http_parser_settings kSettings{.on_header_field =
                                                        [](http_parser* parser, const char* at, std::size_t size) {
                                                          of(parser).in_index_ =
                                                              std::string_view(at, size) == "X-Consul-Index";
                                                          return 0;
                                                        },
                                                    .on_header_value =
                                                        [](http_parser* parser, const char* at, std::size_t size) {
                                                          if (of(parser).in_index_)
                                                            of(parser).response_.index.assign(at, size);
                                                          return 0;
                                                        },
                                                    .on_body =
                                                        [](http_parser* parser, const char* at, std::size_t size) {
                                                          of(parser).response_.body.append(at, size);
                                                          return 0;
                                                        },
                                                    .on_message_complete =
                                                        [](http_parser* parser) {
                                                          of(parser).complete();
                                                          return 0;
                                                        }};
    std::array<char, 16384> buffer;
    const ssize_t size = read(socket_.get(), buffer.data(), buffer.size());
    if (size <= 0 || std::cmp_not_equal(http_parser_execute(&parser_, &kSettings, buffer.data(), size), size)) {
      driver_.fail("Consul closed the connection, or did not speak HTTP");
    }
  }

  void complete() {
    const Response response = std::exchange(response_, {});
    if (parser_.status_code != 200) return driver_.fail("Consul refused a request: " + response.body);
    std::exchange(then_, {})(response);
  }

  Driver& driver_;
  Descriptor socket_;
  http_parser parser_{};
  bool in_index_ = false;
  Response response_;
  Then then_;
};

class ConsulClient final : public Client {
 public:
  ConsulClient(Driver& driver, std::string port, ClientOptions options)
      : driver_(driver), port_(std::move(port)), shortest_lease_(options.shortest_lease) {}

  void send(Op op, const std::string& key, std::string_view value, const Done& done) override {
    if (session_.empty() && (op == Op::kLock || op == Op::kPutEphemeral)) return open_session(op, key, value, done);
    if (op == Op::kGet || op == Op::kCachedGet) {
      return free_connection().request("GET", fmt::format("kv{}?raw&{}", key, op == Op::kGet ? "consistent" : "stale"),
                                       {}, [this, &done](const Response& got) { driver_.deliver(done, got.body); });
    }
    const std::string query = op == Op::kPut ? "" : (op == Op::kUnlock ? "?release=" : "?acquire=") + session_;
    free_connection().request("PUT", fmt::format("kv{}{}", key, query), value, [=, this, &key, &done](const auto& put) {
      if (put.body.starts_with("true")) return driver_.deliver(done);
      if (op != Op::kLock) return driver_.fail("Consul did not make a write");
      await_release(key, "0", done);
    });
  }

  void watch(const std::string& key, const Done& on_value, const Done& ready) override {
    follow(key, "0", ready, on_value);
  }

 private:
  /// HTTP/1.1 takes a connection for each request in flight.
  HttpConnection& free_connection() {
    for (HttpConnection& connection : connections_) {
      if (!connection.busy()) return connection;
    }
    return connections_.emplace_back(driver_, port_);
  }

  void open_session(Op op, const std::string& key, std::string_view value, const Done& done) {
    const std::string body =
        fmt::format(R"({{"LockDelay":"0s","Checks":[],"TTL":"{}"}})", shortest_lease_ ? "1s" : "1h");
    free_connection().request("PUT", "session/create", body, [=, this, &key, &done](const Response& created) {
      constexpr std::size_t kIdBytes = 36;
      session_ = created.body.substr(created.body.rfind('"') - kIdBytes, kIdBytes);
      send(op, key, value, done);
    });
  }

  /// As Consul's own lock does: block on the key until no session has it, and try again.
  void await_release(const std::string& key, const std::string& index, const Done& done) {
    free_connection().request("GET", fmt::format("kv{}?index={}", key, index), {},
                              [this, &key, &done](const auto& got) {
                                if (got.body.find("\"Session\"") != std::string::npos)
                                  return await_release(key, got.index, done);
                                send(Op::kLock, key, {}, done);
                              });
  }

  void follow(const std::string& key, const std::string& index, const Done& next, const Done& later) {
    const auto then = [this, &key, &next, &later](const Response& got) {
      follow(key, got.index, later, later);
      driver_.deliver(next, got.body);
    };
    free_connection().request("GET", fmt::format("kv{}?raw&index={}", key, index), {}, then);
  }

  Driver& driver_;
  std::string port_;
  bool shortest_lease_;
  std::string session_;
  std::deque<HttpConnection> connections_;
};

}  // namespace

std::unique_ptr<Driver> consul_driver(Driver::Addresses ports) {
  return std::make_unique<DriverOf<ConsulClient>>(std::move(ports));
}

}  // namespace muster::bench
