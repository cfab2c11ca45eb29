#include <array>

#include "libclient/cli/manual/manual.h"

namespace muster::cli {

Program muster_program() {
  static constexpr auto kTopics = std::to_array<Topic>({
      {"Output", R"(Data goes to standard output, and all else to standard error. Streams flush each line. Tables
escape control characters. A closed pipe ends a command quietly, as SIGPIPE ends other programs.
A command that has waited for 2 s, for the agent, its database, a lock or a key, says so.

With `--json`, each line is one object. A key is printed as

    {"key":"/a","value":"1","revision":7,"ephemeral":false,"time_ms":1900000000000,
     "author":{"name":"muster","host":"web-1","uid":1000,"pid":4242,"user":"ann"},
     "created":5,"created_ms":1899999990000,"version":2}

and an ephemeral key also has `session`. If a job wrote the key, `author` has its label as `job`.
`created` is the revision that added the key, and `version`
is 1 then and one more after each update. `watch` and `history` leave out the last three fields, and
put `type` in front of an event. A value that is not UTF-8 comes as `value_base64` in place of
`value`. Session, agent and registry ids are strings of 16 hex digits. Times are in milliseconds
since 1970, on the database's clock. `user` is the name that the uid has on the author's host, and is
left out if it has none.)"},
      {"Wrapped commands",
       R"(`lock`, `elect` and `register` run the command that follows `--` directly, with no shell. It gets
standard input and the terminal, so Ctrl-C, Ctrl-Z, `fg` and pipelines work as they do without
`muster`. Signals that are sent to `muster` are forwarded to it, apart from those for faults and job
control. `muster` exits with its status, which is 128 plus the signal's number if a signal ended it.
As PID 1 of a container, `muster` also reaps orphans. Under systemd, set `KillMode=mixed`: by default
it signals the command as well as `muster`, so the command gets SIGTERM early, and twice.

Unless `--name` is given, the client is named after the command's file, or after the script's if the
command is an interpreter such as `sh` or `python3`. No other argument is shown.

After SIGTERM, SIGINT or SIGQUIT, an agent that is being stopped too waits up to 25 s for `muster`,
so that the key or lock goes when the command does.

The rules below cover every process that the command starts, including those that detach as
daemons. So run a server in the foreground.

When the command exits, what it left running gets 10 s (`--linger`) to end by itself, or at most a
twelfth of the session timeout if the command was asked to end by one of those signals. Then it gets
SIGTERM, which `muster` reports, and SIGKILL a twelfth of the session timeout later. A lock is held
until all have ended. A registered key goes as soon as the command exits.

When the lock is lost, all of them get SIGTERM and then SIGKILL, early enough that they are dead
before the lease ends. `muster` then exits 75.

A supervising process stands between `muster` and the command, and shares the connection to the
agent. If `muster` is killed, the supervisor kills them all before the socket closes, so the next
holder never overlaps with them. If `muster` is frozen, the supervisor stops them as the lease runs
out. Ctrl-Z suspends both, so a job that stays suspended for the session timeout loses its lock or
key. SIGSTOP to the command alone leaves `muster` running: it keeps the lock, and runs its checks.

The supervisor needs `/proc`. It cannot stop work that was handed to another service (a container
engine, systemd, a remote host), and it cannot signal a process that has changed to another user:
it waits for that one. Use `MUSTER_TOKEN` to fence such work.)"},
      {"Environment", R"(    MUSTER_SOCKET  The agent's socket, unless --socket is given. With --socket, it is
                   set for the commands that muster runs.
    MUSTER_TOKEN   Set for a command that runs under a lock: the fencing token.
    MUSTER_CACHED  1 for a command that watch --state runs with keys from the agent's memory.)"},
      {"Exit status", R"(    0    Done.
    1    No: not found, condition failed, lock busy or wait timed out, job cancelled.
    64   Wrong usage.
    65   Input refused: malformed, past a limit, history gone, or another session's key.
    69   The agent or the database is unavailable. Nothing was changed.
    71   The system refused a process, a descriptor or memory, or the agent has a fault.
    74   The outcome is unknown, or could not be written to standard output.
    75   The lock was lost.
    77   Permission denied.
    126  The command to run cannot be executed.
    127  The command to run was not found.)"},
  });
  return {
      .name = "muster",
      .purpose = "service registration, locks, elections and watches",
      .usage = "COMMAND [ARGUMENT...]",
      .introduction = R"(`muster` talks to the `muster-agent` on this host. The common options go before or after the
command's name. A duration `D` is written `500ms`, `10s`, `5m`, `2h` or `1d`, and a bare number is
seconds. An operand that starts with a dash goes after `--`, unless the command runs a program.)",
      .options = common_options(),
      .commands = commands(),
      .topics = kTopics,
      .see_also = "`muster-agent`(8), `flock`(1)"};
}

}  // namespace muster::cli
