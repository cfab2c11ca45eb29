#include "tests/sim/client_process.h"

#include <array>

namespace muster::sim {

ClientProcess::ClientProcess(Scheduler& scheduler, std::string its_name, std::size_t its_host,
                             std::chrono::milliseconds its_timeout, Dial dial)
    : Process(scheduler, std::move(its_name)),
      host(its_host),
      timeout(its_timeout),
      dial_(std::move(dial)),
      session_({.name = name,
                .session_timeout = timeout,
                .on_state =
                    [this](client::State state) {
                      constexpr auto kStates = std::to_array<std::string_view>(
                          {"connecting", "connected", "suspended", "reconnected", "disconnected"});
                      scheduler_.trace("{} is {}", name, kStates.at(static_cast<std::size_t>(state)));
                      if (state == client::State::kDisconnected) ++disconnections;
                    }},
               scheduler.now()) {
  scheduler.trace("{} starts on host {} with a timeout of {} ms", name, host, timeout.count());
  poke();
}

bool ClientProcess::in_touch() const {
  return session_.state() == client::State::kConnected || session_.state() == client::State::kReconnected;
}

void ClientProcess::later(Duration delay, std::function<void()> action) {
  plans_.emplace(scheduler_.now() + delay, std::move(action));
  wake_at(scheduler_.now() + delay);
}

void ClientProcess::exit() {
  later({}, [this] {
    exiting_ = true;
    session_.end(scheduler_.now() + 500ms, [this] { ended_ = true; });
  });
}

void ClientProcess::kill() {
  scheduler_.trace("{} is gone", name);
  if (socket_) socket_->requests.close();
  die();
}

void ClientProcess::run() {
  const Instant now = scheduler_.now();
  // The library's thread may come to its socket or to its clock first.
  const bool socket_first = scheduler_.random.one_in(2);
  if (socket_first) read_socket();
  session_.advance(now);
  if (!socket_first) read_socket();
  while (!exiting_ && !plans_.empty() && plans_.begin()->first <= now) plans_.extract(plans_.begin()).mapped()();
  if (ended_) {
    session_.stop();
    return kill();
  }
  if (session_.wants_hangup()) throw Violation("protocol", "{} cannot read its agent: {}", name, session_.obstacle());
  if (session_.wants_connection()) connect();
  while (socket_ && !session_.output().empty()) {
    const std::size_t taken = socket_->requests.write(session_.output());
    if (taken == 0) break;
    session_.wrote(taken);
  }
  if (!exiting_ && !plans_.empty()) wake_at(plans_.begin()->first);
  if (session_.wake_at() != client::kNever) wake_at(std::chrono::ceil<Duration>(session_.wake_at()));
}

void ClientProcess::connect() {
  socket_ = dial_(*this);
  socket_ ? session_.connected() : session_.connect_failed("nothing listens");
}

void ClientProcess::read_socket() {
  if (!socket_) return;
  if (const std::string bytes = socket_->replies.read(); !bytes.empty()) {
    session_.receive(bytes, scheduler_.now());
  } else if (socket_->replies.ended()) {
    scheduler_.trace("{} loses its connection", name);
    socket_.reset();
    ++connections_lost;
    session_.connection_ended(scheduler_.now());
  }
}

}  // namespace muster::sim
