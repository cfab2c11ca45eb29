#include <unistd.h>

#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

/// Loopback in a spelling that the agent does not take for local.
constexpr std::string_view kRemoteHost = "127.1";

class Tls : public OnServer {
 protected:
  Tls() {
    if (const auto user = unprivileged_user()) {
      EXPECT_EQ(chown(files.path().c_str(), user->uid, user->gid), 0);
    }
    make("authority", {});
    make("stranger", {});
    make_signed("server", "subjectAltName=IP:127.0.0.1,DNS:127.1");
    make_signed("muster_agent", "extendedKeyUsage=clientAuth");
  }

  void start_with_tls() {
    const std::string suffix = either("_file=", "=");
    std::vector<std::string> settings{"ssl_ca" + suffix + files / "authority.crt",
                                      "ssl_cert" + suffix + files / "server.crt",
                                      "ssl_key" + suffix + files / "server.key"};
    if (postgres()) settings.emplace_back("ssl=on");
    start(settings);
  }

  std::string trusting(const std::string& authority) const { return "?sslrootcert=" + files / authority + ".crt"; }

  TempDir files;

 private:
  void make(const std::string& name, const std::vector<std::string>& more) const {
    Command command{.args = {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                             "-nodes", "-subj", "/CN=" + name, "-keyout", name + ".key", "-out", name + ".crt"},
                    .user = unprivileged_user(),
                    .directory = files.path()};
    command.args.insert(command.args.end(), more.begin(), more.end());
    run_checked(command);
  }

  void make_signed(const std::string& name, const std::string& extension) const {
    make(name, {"-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE", "-addext",
                extension});
  }
};

TEST_P(Tls, AWrongCertificateIsRefused) {
  start_with_tls();
  EXPECT_TRUE(serves(url("muster") + trusting("authority")));
  EXPECT_THAT(refusal(url("muster") + trusting("stranger")), HasSubstr("sslrootcert=FILE"));
  EXPECT_THAT(refusal(url("muster", "localhost") + trusting("authority")), HasSubstr("sslmode=verify-ca"));
}

TEST_P(Tls, VerifyCaChecksTheAuthorityButNotTheName) {
  start_with_tls();
  create_user("scram-sha-256", "IDENTIFIED BY 's3cret'");
  if (postgres()) database->sql("SET password_encryption = 'scram-sha-256'; ALTER USER muster_agent PASSWORD 's3cret'");
  grant_everything();
  const std::string unnamed = url("muster_agent:s3cret", "localhost");
  EXPECT_TRUE(serves(unnamed + trusting("authority") + "&sslmode=verify-ca"));
  EXPECT_TRUE(serves(url("muster", "localhost") + trusting("authority") + "&sslmode=verify-ca"));
  EXPECT_THAT(refusal(unnamed + trusting("stranger") + "&sslmode=verify-ca"), HasSubstr("sslrootcert=FILE"));
  EXPECT_THAT(refusal(url("muster_agent:wrong", "localhost") + trusting("authority") + "&sslmode=verify-ca"),
              HasSubstr(either("authentication failed", "Access denied")));
}

TEST_P(Tls, ARemoteHostIsVerifiedAgainstTheSystemsAuthoritiesUnlessLessIsAskedFor) {
  start_with_tls();
  const std::string remote = url("muster", kRemoteHost);
  EXPECT_THAT(refusal(remote), testing::AllOf(HasSubstr("sslrootcert=FILE"), Not(HasSubstr("sslmode=require"))));
  EXPECT_TRUE(serves(remote, {.env = {{"SSL_CERT_FILE", files / "authority.crt"}, {"HOME", files.path()}}}));
  EXPECT_TRUE(serves(remote + "?sslmode=require"));
}

TEST_P(Tls, ThereIsNoSilentFallBackToPlainText) {
  start(either<std::vector<std::string>>({}, {"loose-ssl=0", "loose-auto-generate-certs=0", "tls-version="}));
  const std::string remote = url("muster", kRemoteHost);
  EXPECT_THAT(refusal(remote), HasSubstr("sslmode=disable"));
  EXPECT_THAT(refusal(remote + "?sslmode=require"), HasSubstr("sslmode=disable"));
  // The server would refuse this password, so the error shows that it was never sent.
  EXPECT_THAT(refusal(url("muster:wrong", kRemoteHost) + trusting("authority") + "&sslmode=verify-ca"),
              HasSubstr("turn TLS on"));
  EXPECT_TRUE(serves(remote + "?sslmode=disable"));
}

TEST_P(Tls, AClientCertificateLogsInAndLargeValuesPass) {
  start_with_tls();
  create_user("cert", "REQUIRE X509");
  grant_everything();
  const std::string anonymous = url("muster_agent") + trusting("authority");
  EXPECT_THAT(refusal(anonymous), HasSubstr(either("client certificate", "Access denied")));

  BlockingStore store({.url = fmt::format("{0}&sslcert={1}.crt&sslkey={1}.key", anonymous, files / "muster_agent")});
  store.join();
  const std::string value(base::kMaxValueBytes, '\\');
  store.commit(many_adds(3, 0, value));
  EXPECT_TRUE(store.log_after(0).at(2).record.value() == value);
}

MUSTER_ON_BOTH_SERVERS(Tls);

}  // namespace
}  // namespace muster::test
