// PostgreSQL's advisory locks through libpq, as prepared statements on a connection for each client.
#include <libpq-fe.h>

#include "tests/bench/peers/peers.h"

namespace muster::bench {
namespace {

using Reply = std::unique_ptr<PGresult, void (*)(PGresult*)>;

class AdvisoryClient final : public Client {
 public:
  AdvisoryClient(Driver& driver, const std::string& url, ClientOptions /*options*/)
      : driver_(driver), connection_(PQconnectdb(url.c_str()), PQfinish) {
    const Reply prepared(PQexec(connection_.get(),
                                "PREPARE acquire AS SELECT pg_advisory_lock(hashtext($1));"
                                "PREPARE release AS SELECT pg_advisory_unlock(hashtext($1))"),
                         PQclear);
    check(PQresultStatus(prepared.get()) == PGRES_COMMAND_OK, PQerrorMessage(connection_.get()));
    driver.on_readable(PQsocket(connection_.get()), [this] { receive(); });
  }

  void send(Op op, const std::string& key, std::string_view /*value*/, const Done& done) override {
    if (op != Op::kLock && op != Op::kUnlock) return driver_.fail("advisory locks are only locks");
    done_ = &done;
    const char* name = key.c_str();
    if (PQsendQueryPrepared(connection_.get(), op == Op::kLock ? "acquire" : "release", 1, &name, nullptr, nullptr,
                            0) == 0)
      driver_.fail(PQerrorMessage(connection_.get()));
  }

  void watch(const std::string& /*key*/, const Done& /*on_value*/, const Done& /*ready*/) override {
    driver_.fail("advisory locks cannot be watched");
  }

 private:
  void receive() {
    if (PQconsumeInput(connection_.get()) == 0) return driver_.fail(PQerrorMessage(connection_.get()));
    while (PQisBusy(connection_.get()) == 0) {
      const Reply reply(PQgetResult(connection_.get()), PQclear);
      if (!reply) return driver_.deliver(*done_);
      if (PQresultStatus(reply.get()) != PGRES_TUPLES_OK) return driver_.fail(PQresultErrorMessage(reply.get()));
    }
  }

  Driver& driver_;
  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_;
  const Done* done_ = nullptr;
};

}  // namespace

std::unique_ptr<Driver> advisory_driver(Driver::Addresses urls) {
  return std::make_unique<DriverOf<AdvisoryClient>>(std::move(urls));
}

}  // namespace muster::bench
