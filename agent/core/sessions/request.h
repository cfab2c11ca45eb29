// A request, which is the duty to answer a client once, and the two usual ways to carry one through the pipeline.
#pragma once

#include <functional>
#include <memory>

#include "agent/core/commit/pipeline.h"
#include "agent/core/sessions/client.h"
#include "agent/core/support/scoped_count.h"

namespace muster::core {

/// The memory of a request, counted against its client and the agent.
struct MemoryCharge {
  std::shared_ptr<Client> client;
  ScopedCount agent_bytes;
  ScopedCount client_bytes;
};

/// It counts against its client's limits until it is destroyed.
template <class Answer>
class Request {
 public:
  using Responder = std::function<void(Result<Answer>)>;

  Request(std::shared_ptr<Client> client, std::size_t bytes, Instant deadline, Responder responder)
      : client_(std::move(client)),
        deadline_(deadline),
        responder_(std::move(responder)),
        agent_bytes_(client_->clients.request_bytes, bytes),
        client_bytes_(client_->request_bytes, bytes),
        counted_(client_->requests) {}
  Request(Request&&) noexcept = default;
  Request& operator=(Request&&) = delete;
  ~Request() {
    if (client_) client_->load_changed();
  }

  Client& client() const { return *client_; }
  const Principal& principal() const { return client_->principal; }
  /// When the request fails if the database has not answered.
  Instant deadline() const { return deadline_; }

  /// Takes the answer or an error.
  void reply(Result<Answer> result) const { responder_(std::move(result)); }

  void count_scan(ScanCost cost) {
    scan_ = ScopedCount(client_->scans);
    client_->scan_cost += static_cast<std::size_t>(cost);
    client_->load_changed();
  }
  /// Hands the request's memory over to work that stays queued even if the request is answered.
  MemoryCharge take_charge() { return {client_, std::move(agent_bytes_), std::move(client_bytes_)}; }

 private:
  std::shared_ptr<Client> client_;
  Instant deadline_;
  Responder responder_;
  ScopedCount agent_bytes_;
  ScopedCount client_bytes_;
  ScopedCount counted_;
  ScopedCount scan_;
};

/// An operation that answers a request, and has its deadline.
template <class Answer>
class RequestOperation : public Operation {
 public:
  RequestOperation(Request<Answer> request, Mode its_mode)
      : Operation(its_mode, request.deadline()), request_(std::move(request)) {
    // A cached read counts too, so that the client's later ones stay behind it.
    if (mode != Mode::kRead) queued_ = ScopedCount(request_.client().queued_writes);
  }

  void fail(const Error& error) override { request_.reply(error); }

 protected:
  Request<Answer> request_;

 private:
  ScopedCount queued_;
};

enum class Consistency { kLinearizable, kCached };

/// Calls `serve(request)` once the replica is fresh enough. For a linearizable read, that is after a round trip that
/// began later than this call. For a cached one, it is after the client's earlier writes, unless the database is away.
template <class Answer, class Serve>
void read(Pipeline& pipeline, Request<Answer> request, Serve serve, Consistency consistency = {}) {
  const bool cached = consistency == Consistency::kCached;
  if (cached && pipeline.may_read_cached(request.client().queued_writes > 0)) return serve(request);

  class ReadOperation final : public RequestOperation<Answer> {
   public:
    ReadOperation(Request<Answer> its_request, Operation::Mode its_mode, Serve its_serve)
        : RequestOperation<Answer>(std::move(its_request), its_mode), serve_(std::move(its_serve)) {}
    void finish() override { serve_(this->request_); }

   private:
    Serve serve_;
  };
  const Operation::Mode mode = cached ? Operation::Mode::kCachedRead : Operation::Mode::kRead;
  pipeline.submit(std::make_unique<ReadOperation>(std::move(request), mode, std::move(serve)));
}

/// Makes a transaction of `plan(draft)`, which gives a Result. An error takes its changes back, and is the reply.
/// Otherwise the reply is `answer(value)`, called once the transaction is committed.
template <class Answer, class Plan, class MakeAnswer>
std::unique_ptr<Operation> make_write(Request<Answer> request, Plan plan, MakeAnswer answer) {
  class WriteOperation final : public RequestOperation<Answer> {
   public:
    WriteOperation(Request<Answer> its_request, Plan its_plan, MakeAnswer its_answer)
        : RequestOperation<Answer>(std::move(its_request), Operation::Mode::kWrite),
          plan_(std::move(its_plan)),
          answer_(std::move(its_answer)) {}

    void plan(Draft& draft) override {
      if (!result_.emplace(plan_(draft))) draft.roll_back();
    }
    void finish() override { this->request_.reply(*result_ ? Result<Answer>(answer_(**result_)) : result_->error()); }

   private:
    Plan plan_;
    MakeAnswer answer_;
    std::optional<std::invoke_result_t<Plan, Draft&>> result_;
  };
  return std::make_unique<WriteOperation>(std::move(request), std::move(plan), std::move(answer));
}

/// The value of a plan or the answer to a request that has nothing to say but that it succeeded.
struct Done {};

/// A callback that answers the request with the replica's position at the time.
inline std::function<void()> reply_with_position(Request<Position> request, const Replica& replica) {
  return [shared = std::make_shared<Request<Position>>(std::move(request)), &replica] {
    shared->reply(replica.position());
  };
}

}  // namespace muster::core
