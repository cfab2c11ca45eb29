// etcd through its gRPC API. All of a driver's clients share one completion queue.
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <list>

#include "etcd.pb.h"
#include "tests/bench/peers/peers.h"

namespace muster::bench {
namespace {

/// A call in flight. Its address is its tag in the queue.
struct Call {
  virtual ~Call() = default;
  /// Gives whether another completion is to come.
  virtual bool advance(bool ok) = 0;

  grpc::ClientContext context;
  std::list<std::unique_ptr<Call>>::iterator place;
};

class EtcdDriver final : public Driver {
 public:
  using Driver::Driver;

  ~EtcdDriver() override {
    close();
    for (const auto& call : calls_) call->context.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) continue;
  }

  grpc::CompletionQueue* queue() { return &queue_; }

  template <class Kind>
  Kind& keep(std::unique_ptr<Kind> call) {
    Kind& kept = *call;
    kept.place = calls_.insert(calls_.end(), std::move(call));
    return kept;
  }

 private:
  std::unique_ptr<Client> open(const std::string& port, ClientOptions options) override;

  void poll(std::chrono::nanoseconds longest) override {
    void* tag = nullptr;
    bool ok = false;
    const auto deadline = std::chrono::system_clock::now() + longest;
    if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return;
    auto* call = static_cast<Call*>(tag);
    if (!call->advance(ok)) calls_.erase(call->place);
  }

  grpc::CompletionQueue queue_;
  std::list<std::unique_ptr<Call>> calls_;
};

template <class Reply, class Then>
struct UnaryCall final : Call {
  UnaryCall(Driver& owner, Then action) : driver(owner), then(action) {}

  bool advance(bool /*ok*/) override {
    if (status.ok()) {
      then(reply);
    } else {
      driver.fail(status.error_message());
    }
    return false;
  }

  Driver& driver;
  Then then;
  Reply reply;
  grpc::Status status;
  std::unique_ptr<grpc::ClientAsyncResponseReader<Reply>> reader;
};

struct WatchCall final : Call {
  WatchCall(Driver& owner, const Done& each, const Done& first) : driver(owner), on_value(each), ready(first) {}

  bool advance(bool ok) override {
    if (!ok || reply.cancelled()) {
      driver.fail("etcd ended a watch");
      return false;
    }
    if (!std::exchange(asked, true)) {
      stream->Write(request, static_cast<Call*>(this));
      return true;
    }
    if (reply.created()) driver.deliver(ready);
    for (const auto& event : reply.events()) driver.deliver(on_value, event.pair().value());
    stream->Read(&reply, static_cast<Call*>(this));
    return true;
  }

  Driver& driver;
  const Done& on_value;
  const Done& ready;
  bool asked = false;
  etcd::Watch request;
  etcd::WatchReply reply;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<etcd::Watch, etcd::WatchReply>> stream;
};

class EtcdClient final : public Client {
 public:
  EtcdClient(EtcdDriver& driver, const std::string& port, ClientOptions options)
      // The server raises a lease that is too short to its least. A long one needs no renewing.
      : driver_(driver), lease_seconds_(options.shortest_lease ? 1 : 3600) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // A connection of its own.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
    channel_ = grpc::CreateCustomChannel("ipv4:127.0.0.1:" + port, grpc::InsecureChannelCredentials(), arguments);
  }

  void send(Op op, const std::string& key, std::string_view value, const Done& done) override {
    if (lease_ == 0 && (op == Op::kLock || op == Op::kPutEphemeral)) {
      etcd::Grant grant;
      grant.set_seconds(lease_seconds_);
      return unary<etcd::GrantReply>("/etcdserverpb.Lease/LeaseGrant", grant,
                                     [=, this, &key, &done](const auto& reply) {
                                       lease_ = reply.lease();
                                       send(op, key, value, done);
                                     });
    }
    const auto acknowledge = [this, &done](const etcd::Ignored&) { driver_.deliver(done); };
    if (op == Op::kPut || op == Op::kPutEphemeral) {
      etcd::Put put;
      put.set_key(key);
      put.set_value(value.data(), value.size());
      put.set_lease(op == Op::kPut ? 0 : lease_);
      unary<etcd::Ignored>("/etcdserverpb.KV/Put", put, acknowledge);
    } else if (op == Op::kGet || op == Op::kCachedGet) {
      etcd::Range range;
      range.set_key(key);
      range.set_serializable(op == Op::kCachedGet);
      unary<etcd::RangeReply>("/etcdserverpb.KV/Range", range, [this, &done](const auto& reply) {
        if (reply.pairs().empty()) return driver_.fail("no such key");
        driver_.deliver(done, reply.pairs(0).value());
      });
    } else if (op == Op::kLock) {
      etcd::Lock lock;
      lock.set_name(key);
      lock.set_lease(lease_);
      unary<etcd::LockReply>("/v3lockpb.Lock/Lock", lock, [this, &done](const auto& reply) {
        unlock_.set_key(reply.key());
        driver_.deliver(done);
      });
    } else {
      unary<etcd::Ignored>("/v3lockpb.Lock/Unlock", unlock_, acknowledge);
    }
  }

  void watch(const std::string& key, const Done& on_value, const Done& ready) override {
    WatchCall& call = driver_.keep(std::make_unique<WatchCall>(driver_, on_value, ready));
    call.request.mutable_create()->set_key(key);
    call.stream = grpc::TemplatedGenericStub<etcd::Watch, etcd::WatchReply>(channel_).PrepareCall(
        &call.context, "/etcdserverpb.Watch/Watch", driver_.queue());
    call.stream->StartCall(static_cast<Call*>(&call));
  }

 private:
  template <class Reply, class Request, class Then>
  void unary(const std::string& method, const Request& request, Then then) {
    auto& call = driver_.keep(std::make_unique<UnaryCall<Reply, Then>>(driver_, then));
    call.reader = grpc::TemplatedGenericStub<Request, Reply>(channel_).PrepareUnaryCall(&call.context, method, request,
                                                                                        driver_.queue());
    call.reader->StartCall();
    call.reader->Finish(&call.reply, &call.status, static_cast<Call*>(&call));
  }

  EtcdDriver& driver_;
  std::shared_ptr<grpc::Channel> channel_;
  std::int64_t lease_seconds_;
  std::int64_t lease_ = 0;
  etcd::Unlock unlock_;
};

std::unique_ptr<Client> EtcdDriver::open(const std::string& port, ClientOptions options) {
  return std::make_unique<EtcdClient>(*this, port, options);
}

}  // namespace

std::unique_ptr<Driver> etcd_driver(Driver::Addresses ports) {
  // Keeps gRPC from shutting down between drivers, and starting again inside a timed restart.
  static const grpc::CompletionQueue keep_library;
  return std::make_unique<EtcdDriver>(std::move(ports));
}

}  // namespace muster::bench
