// A rolling restart under load, behind an nginx that never tries another back end.
#include <array>

#include "tests/cli/fixture.h"
#include "tests/support/socket.h"

namespace muster::test {
namespace {

/// Four clients ask until the file `stop` appears. Each answer is a line: the back end's name, or what went wrong.
constexpr const char* kLoad = R"(
import http.client, os, sys, threading, time
def ask():
    while not os.path.exists("stop"):
        connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
        try:
            connection.request("POST", "/")
            reply = connection.getresponse()
            line = reply.read().decode() if reply.status == 200 else f"failed {reply.status}"
        except (OSError, http.client.HTTPException) as error:
            line = f"failed {error!r}"
        connection.close()
        os.write(1, f"{line}\n".encode())
        time.sleep(0.02)
for _ in range(4):
    threading.Thread(target=ask).start()
)";

/// It dies at once on SIGTERM, with whatever requests it has.
constexpr const char* kBackEnd = R"(
import http.server, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        time.sleep(0.02)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(sys.argv[2].encode())
    def log_message(self, *_):
        pass
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
)";

class RollingRestart : public AgentTest {
 protected:
  RollingRestart() {
    directory_.write("load.py", kLoad);
    directory_.write("back_end.py", kBackEnd);
    directory_.write("servers.conf", "");
    directory_.write("nginx.conf", R"(
      daemon off; pid nginx.pid; events {}
      http {
        access_log off;
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; scgi_temp_path tmp; uwsgi_temp_path tmp;
        upstream web { server 127.0.0.1:1 down; include servers.conf; }
        server { listen 127.0.0.1:)" + front_ +
                                       R"(; location / { proxy_pass http://web; proxy_next_upstream off; } }
      })");
    directory_.write("render.sh", R"(jq -r '"server \(.[].value) max_fails=0;"' > servers.new
      mv servers.new servers.conf; kill -HUP $(cat nginx.pid))");
  }

  /// Replaces each of two back ends in turn, and gives the answers that the clients got meanwhile.
  std::string restart_each(const std::string& flags) {
    const Process nginx = start("nginx -p $PWD -c nginx.conf -e error.log");
    number_in("nginx.pid");
    const Process watch = start("muster watch /web --state -- sh render.sh");
    std::array<std::optional<Process>, 2> back_ends;
    const auto launch = [&](std::size_t slot, const std::string& name) {
      const std::string port = std::to_string(free_port());
      back_ends.at(slot).emplace(
          shell("exec muster register /web/" + name + " 127.0.0.1:" + port + ' ' + flags +
                " --check-interval 200ms --check-timeout 1m --check 'curl -s --noproxy \"*\" -XPOST 127.0.0.1:" + port +
                "' -- python3 back_end.py " + port + ' ' + name));
      EXPECT_TRUE(soon("curl -s --noproxy '*' -XPOST 127.0.0.1:" + front_ + " | grep -x " + name));
    };
    launch(0, "old0");
    launch(1, "old1");
    Process load = start("python3 load.py " + front_);
    EXPECT_TRUE(prints(load, "old0") && prints(load, "old1"));
    for (std::size_t slot = 0; slot < back_ends.size(); ++slot) {
      back_ends.at(slot)->signal(SIGTERM);
      EXPECT_EQ(back_ends.at(slot)->wait(), 128 + SIGTERM);
      launch(slot, "new" + std::to_string(slot));
      EXPECT_TRUE(prints(load, "new" + std::to_string(slot)));
    }
    out("touch stop");
    EXPECT_EQ(load.wait(), 0);
    return load.out();
  }

  std::string front_ = std::to_string(free_port());
};

TEST_F(RollingRestart, WithADrainNoRequestIsLost) {
  const std::vector<std::string> answers = lines_of(restart_each("--drain 4s"));
  EXPECT_GT(answers.size(), 20);
  EXPECT_THAT(answers, testing::Each(MatchesRegex("(old|new)[01]")));
}

TEST_F(RollingRestart, WithNoDrainTheSameLoadLosesSome) { EXPECT_THAT(restart_each(""), HasSubstr("failed 502")); }

}  // namespace
}  // namespace muster::test
