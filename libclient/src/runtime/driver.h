// Connects a Session to a real socket and clock.
#pragma once

#include <system_error>

#include "libclient/include/muster.h"
#include "libclient/src/runtime/transport.h"
#include "libclient/src/session/session.h"

namespace muster::client {

/// Moves bytes and time between the session and the transport. It never blocks, and knows nothing of threads.
class Driver {
 public:
  Driver(const muster_config& config, Settings settings, bool with_signal)
      : socket_path(config.socket_path),
        transport(with_signal),
        session(std::move(settings), boot_time()),
        on_socket_(config.on_socket),
        user_(config.user) {}

  /// Gives the session what has arrived.
  void read() {
    if (transport.socket() < 0) return;
    if (const auto bytes = transport.read()) return session.receive(*bytes, boot_time());
    hang_up();
    session.connection_ended(boot_time());
  }

  /// Tells the session the time, and moves on an alarm that has gone off.
  void advance() {
    session.advance(boot_time());
    if (transport.alarm() <= session.now()) transport.set_alarm(session.wake_at());
  }

  /// Hangs up, connects and writes as the session asks, and sets the alarm for its next timer.
  void flush() {
    if (session.wants_hangup()) {
      hang_up();
      session.connection_ended(session.now());
    }
    if (session.wants_connection()) connect();
    while (!session.output().empty()) {
      const std::size_t size = transport.write(session.output());
      session.wrote(size);
      if (size == 0 || transport.full()) break;
    }
    wake_by(session.wake_at());
  }

  /// Makes the transport's descriptor readable at `time`, or sooner.
  void wake_by(Time time) {
    if (time < transport.alarm()) transport.set_alarm(time);
  }

  void hang_up() {
    if (transport.socket() < 0) return;
    transport.close();
    if (on_socket_ != nullptr) on_socket_(-1, user_);
  }

  /// The errno of the last try to connect, or 0.
  int connect_error() const { return connect_error_; }

  const std::string socket_path;
  Transport transport;
  Session session;

 private:
  void connect() {
    connect_error_ = transport.connect(socket_path);
    if (connect_error_ != 0) return session.connect_failed(std::generic_category().message(connect_error_));
    if (on_socket_ != nullptr) on_socket_(transport.socket(), user_);
    session.connected();
  }

  void (*on_socket_)(int, void*);
  void* user_;
  int connect_error_ = 0;
};

}  // namespace muster::client
