// Plays the agent, and the clock, for one client::Session.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <string>
#include <vector>

#include "libclient/src/session/session.h"

namespace muster::client {

using namespace std::chrono_literals;
using Lines = std::vector<std::string>;

/// The session timeout is 12 s: a ping each second, and 2 s for a holder to stop. Whatever the session tells its user
/// goes into one transcript.
class ClientScript : public testing::Test {
 protected:
  static constexpr base::SessionId kFirst{101};
  static constexpr base::SessionId kSecond{102};

  template <class Request>
  struct Sent : Request {
    wire::RequestId id = 0;
  };

  Time in(Duration length) const { return now_ + length; }

  /// Moves the clock on as a driver would, waking only when asked to.
  void pass(Duration length) {
    const Time end = now_ + length;
    while (now_ < end) {
      const Time wake_at = session_.wants_connection() ? now_ + 10ms : session_.wake_at();
      ASSERT_GT(wake_at, now_);
      session_.advance(now_ = std::min(end, wake_at));
    }
  }

  /// The same, with an agent that answers each ping.
  void pass_in_touch(Duration length) {
    for (const Time end = in(length); now_ < end;) {
      pass(std::min<Duration>(100ms, end - now_));
      if (unread() == Lines{"ping"}) answer(take<wire::Ping>(), {.lease_ms = 12'000, .in_touch = true});
    }
  }

  /// The methods of the requests that the session has written and the script has not taken.
  Lines unread() {
    while (!session_.output().empty()) {
      const auto parsed = parser_.parse(session_.output());
      frames_.emplace_back(wire::open_envelope(*parsed.value)->method, session_.output().substr(0, parsed.size));
      session_.wrote(parsed.size);
    }
    Lines methods;
    for (const auto& frame : frames_) methods.push_back(frame.first);
    return methods;
  }

  /// The first request of this kind.
  template <class Request>
  Sent<Request> take() {
    const Lines methods = unread();
    const auto found = std::ranges::find(frames_, Request::kMethod, &Frame::first);
    if (found == frames_.end()) {
      throw std::logic_error("no " + std::string(Request::kMethod) + " among " + testing::PrintToString(methods));
    }
    const wire::Envelope envelope = *wire::open_envelope(*parser_.parse(found->second).value);
    Sent<Request> sent{*wire::read<Request>(*envelope.body), envelope.id};
    frames_.erase(found);
    return sent;
  }

  template <class Request>
  void answer(const Sent<Request>& request, const typename Request::Reply& reply) {
    std::string bytes;
    wire::write_reply(bytes, request.id, reply);
    session_.receive(bytes, now_);
  }

  template <class Request>
  void refuse(const Sent<Request>& request, base::Code code) {
    std::string bytes;
    wire::write_error(bytes, request.id, {code, "refused"});
    session_.receive(bytes, now_);
  }

  template <class Notification>
  void notify(const Notification& notification) {
    std::string bytes;
    wire::write_notification(bytes, notification);
    session_.receive(bytes, now_);
  }

  static wire::HelloReply fresh(base::SessionId id) {
    return {.session = id, .secret = "secret", .lease_ms = 12'000, .in_touch = true, .registry = base::RegistryId{7}};
  }

  static wire::HelloReply resumed(std::vector<base::LockHandle> locks = {}) {
    wire::HelloReply reply = fresh(kFirst);
    reply.resumed = true;
    reply.locks = std::move(locks);
    return reply;
  }

  void open() {
    session_.connected();
    answer(take<wire::Hello>(), fresh(kFirst));
    EXPECT_EQ(heard(), Lines{"connected"});
  }

  void drop_connection() {
    frames_.clear();
    session_.connection_ended(now_);
  }

  Sent<wire::Hello> reconnect() {
    while (!session_.wants_connection()) pass(1ms);
    session_.connected();
    EXPECT_EQ(unread().at(0), "hello");
    return take<wire::Hello>();
  }

  /// A completion that writes "`what`: ok", or the error's code, into the transcript.
  auto note(const std::string& what) {
    return [this, what](const auto& outcome) {
      transcript_.push_back(what + ": " + std::string(outcome ? "ok" : base::name_of(outcome.error().code)));
    };
  }

  /// The transcript since it was last asked for.
  Lines heard() { return std::exchange(transcript_, {}); }

  Time now_ = Time(1000s);
  Lines transcript_;
  Session session_{{.name = "test",
                    .address = "/agent.sock",
                    .session_timeout = 12s,
                    .on_state =
                        [this](State state) {
                          constexpr std::array kNames{"", "connected", "suspended", "reconnected", "disconnected"};
                          transcript_.emplace_back(kNames.at(static_cast<std::size_t>(state)));
                        }},
                   now_};

 private:
  using Frame = std::pair<std::string, std::string>;

  base::Parser parser_{base::kMaxRequestBytes, base::kMaxRequestValues};
  std::deque<Frame> frames_;
};

}  // namespace muster::client
