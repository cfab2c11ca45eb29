// Finds the handler of a request by its method.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <string_view>

#include "agent/core/connection.h"
#include "agent/core/pipeline.h"

namespace muster::core {

/// Lets a map with string keys be searched by view.
struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
};

template <class Value>
using TextMap = absl::flat_hash_map<std::string, Value, TextHash, std::equal_to<>>;

class Router {
 public:
  template <class Service, class Message>
  void on(Service& service, void (Service::*handle)(Request, Message)) {
    handlers_[std::string(Message::kMethod)] = [&service, handle](Request request, const base::Value& body) {
      Message message;
      if (base::Mismatch mismatch; !base::decode(body, message, mismatch)) {
        return request.fail({Code::kInvalid, std::string(Message::kMethod) + ": " + mismatch.describe()});
      }
      if (request.connection().resuming && !served_while_resuming(message)) {
        return request.fail({Code::kUnavailable, "the session is still being resumed"});
      }
      (service.*handle)(std::move(request), std::move(message));
    };
  }

  using Handler = std::function<void(Request, const base::Value&)>;
  const Handler* find(std::string_view method) const {
    const auto found = handlers_.find(method);
    return found == handlers_.end() ? nullptr : &found->second;
  }

 private:
  template <class Message>
  static bool served_while_resuming(const Message& message) {
    if constexpr (requires { message.cached; }) return message.cached;
    const std::string_view method = Message::kMethod;
    return method == "ping" || method == "status" || method == "more" || method == "unwatch";
  }

  TextMap<Handler> handlers_;
};

/// An operation whose failure is a request's.
class RequestOperation : public Operation {
 public:
  RequestOperation(Request request, Mode its_mode, Instant its_deadline)
      : Operation(its_mode, its_deadline), request_(std::move(request)) {
    if (mode != Mode::kRead) queued_ = Share(request_.connection().queued_writes);
  }

  void fail(const Error& error) override { request_.fail(error); }

 protected:
  Request request_;

 private:
  Share queued_;
};

/// Calls `answer(request)` once the replica is fresh enough: for a linearizable read, after a round trip that began
/// later than this; for a cached one, after the connection's earlier writes, unless they are stuck.
template <class AnswerRead>
void read(Pipeline& pipeline, Request request, bool cached, Instant deadline, AnswerRead answer) {
  if (cached && pipeline.replica_usable() && (request.connection().queued_writes == 0 || pipeline.stuck())) {
    return answer(request);
  }
  class ReadOperation final : public RequestOperation {
   public:
    ReadOperation(Request its_request, Mode its_mode, Instant its_deadline, AnswerRead its_answer)
        : RequestOperation(std::move(its_request), its_mode, its_deadline), answer_(std::move(its_answer)) {}
    void finish() override { answer_(request_); }

   private:
    AnswerRead answer_;
  };
  const Operation::Mode mode = cached ? Operation::Mode::kCachedRead : Operation::Mode::kRead;
  pipeline.submit(std::make_unique<ReadOperation>(std::move(request), mode, deadline, std::move(answer)));
}

/// Runs `plan(draft)`, which gives a base::Result, as a transaction. Once that is committed, calls
/// `answer(request, value)`. An error takes the transaction's changes back, and is the reply.
template <class Plan, class AnswerWrite>
void write(Pipeline& pipeline, Request request, Instant deadline, Plan plan, AnswerWrite answer) {
  class WriteOperation final : public RequestOperation {
   public:
    WriteOperation(Request its_request, Instant its_deadline, Plan its_plan, AnswerWrite its_answer)
        : RequestOperation(std::move(its_request), Mode::kWrite, its_deadline),
          plan_(std::move(its_plan)),
          answer_(std::move(its_answer)) {}

    void plan(Draft& draft) override {
      if (!result_.emplace(plan_(draft))) draft.roll_back();
    }
    void finish() override { *result_ ? answer_(request_, **result_) : fail(result_->error()); }

   private:
    Plan plan_;
    AnswerWrite answer_;
    std::optional<std::invoke_result_t<Plan, Draft&>> result_;
  };
  pipeline.submit(std::make_unique<WriteOperation>(std::move(request), deadline, std::move(plan), std::move(answer)));
}

}  // namespace muster::core
