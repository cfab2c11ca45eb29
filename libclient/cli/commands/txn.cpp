// txn, and the JSON that it reads. A misspelt condition must never become no condition, so the reader is strict.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <set>

#include "libclient/base/duration.h"
#include "libclient/base/limits.h"
#include "libclient/base/path.h"
#include "libclient/cli/client.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/json.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

/// JSON takes more room than the request that it stands for.
constexpr std::size_t kMaxTxnTextBytes = 2 * base::kMaxRequestBytes;

[[noreturn]] void refuse_txn(std::string_view reason) {
  throw Failure(kRefused, fmt::format("{}; see 'muster txn --help'", reason));
}

Json parse_txn(const std::string& text) {
  // More than any transaction within the limit has: a step takes at most twelve.
  constexpr std::size_t kMaxEvents = 16 * base::kMaxOperations;
  std::size_t events = 0;
  std::vector<std::set<std::string>> open_objects;
  const auto vet = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (std::cmp_greater(depth, base::kMaxNesting)) refuse_txn("the transaction is nested past the limit of 16 deep");
    if (++events > kMaxEvents) refuse_txn("the transaction is past the limit of 1,000 operations");
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(parsed.get<std::string>()).second) {
      refuse_txn(fmt::format("the field {} comes twice in one object", base::quote(parsed.get<std::string>())));
    }
    return true;
  };
  if (text.empty()) refuse_txn("standard input is empty, and should hold the transaction");
  // The parser would take a NUL for the end, and miss what follows.
  if (text.find('\0') != std::string::npos) refuse_txn("the transaction holds a NUL byte, so save it as UTF-8");
  if (!base::is_utf8(text)) refuse_txn("the transaction is not UTF-8, so save it as that, or use value_base64");
  try {
    return Json::parse(text, vet);
  } catch (const Json::exception& error) {
    constexpr std::size_t kShownBytes = 200;  // The message quotes the input, at any length.
    const std::string_view message = error.what();
    refuse_txn(fmt::format("the transaction is not JSON: {}", message.substr(message.find("] ") + 2, kShownBytes)));
  }
}

/// One object of the transaction. Each error names its place, such as "then[2]".
class TxnObject {
 public:
  TxnObject(const Json& json, std::string place) : json_(json), place_(std::move(place)) {
    if (!json.is_object()) refuse(fmt::format("expected an object, but found {}", json.type_name()));
  }

  void allow_only(std::initializer_list<std::string_view> known) const {
    for (const auto& field : json_.items()) {
      if (std::ranges::find(known, field.key()) != known.end()) continue;
      refuse(fmt::format("unknown field {} (expected {})", base::quote(field.key()),
                         fmt::join(known.begin(), known.end(), ", ")));
    }
  }

  /// The position in `choices` of the field's text.
  int choice(const char* name, std::initializer_list<std::string_view> choices) const {
    const std::string given = json_.contains(name) ? text(name) : "";
    const auto* const found = std::ranges::find(choices, given);
    if (found == choices.end()) {
      refuse(fmt::format("\"{}\" is {} (expected {})", name, json_.contains(name) ? base::quote(given) : "missing",
                         fmt::join(choices.begin(), choices.end(), ", ")));
    }
    return static_cast<int>(found - choices.begin());
  }

  std::string key() const {
    std::string path = text("key");
    if (const auto error = base::normalize(path)) refuse(error->message);
    return path;
  }

  std::string value() const {
    if (!json_.contains("value_base64")) return text("value");
    if (json_.contains("value")) refuse(R"(give "value" or "value_base64", not both)");
    std::optional<std::string> bytes = from_base64(text("value_base64"));
    if (!bytes) refuse("\"value_base64\" is not padded base64");
    return std::move(*bytes);
  }

  std::int64_t number(const char* name) const {
    const Json& field = required(name);
    if (!field.is_number_unsigned() || field.get<std::int64_t>() < 0) {
      refuse(fmt::format("\"{}\" must be a whole number from 0 up, with no quotes", name));
    }
    return field.get<std::int64_t>();
  }

  /// The amount of an add, which is 1 if it is not given.
  std::int64_t amount() const {
    const Json field = json_.value("amount", Json(1));
    if (!field.is_number_integer() || (field.is_number_unsigned() && field.get<std::int64_t>() < 0)) {
      refuse("\"amount\" must be a whole number of 64 bits, with no quotes");
    }
    return field.get<std::int64_t>();
  }

  std::int64_t ttl_ms() const {
    if (!json_.contains("ttl")) return 0;
    const auto length = base::parse_duration(text("ttl"));
    if (!length) refuse("\"ttl\": " + length.error().message);
    if (length->count() == 0) refuse("\"ttl\" must be more than zero");
    return length->count();
  }

  bool flag(const char* name) const {
    if (json_.contains(name) && !json_[name].is_boolean()) refuse(fmt::format("\"{}\" must be true or false", name));
    return json_.value(name, false);
  }

  std::vector<TxnObject> list(const char* name) const {
    std::vector<TxnObject> objects;
    if (!json_.contains(name)) return objects;
    if (!json_[name].is_array()) refuse(fmt::format("\"{}\" must be a list, in [ ]", name));
    for (const Json& item : json_[name]) objects.emplace_back(item, fmt::format("{}[{}]", name, objects.size()));
    return objects;
  }

  [[noreturn]] void refuse(std::string_view reason) const { refuse_txn(fmt::format("in {}: {}", place_, reason)); }

 private:
  const Json& required(const char* name) const {
    if (!json_.contains(name)) refuse(fmt::format("\"{}\" is missing", name));
    return json_[name];
  }

  std::string text(const char* name) const {
    if (!required(name).is_string()) refuse(fmt::format("\"{}\" must be a string, in quotes", name));
    return json_[name].get<std::string>();
  }

  const Json& json_;
  std::string place_;
};

/// A transaction as libmuster takes it.
class Transaction {
 public:
  explicit Transaction(const Json& json) {
    const TxnObject whole(json, "the transaction");
    whole.allow_only({"if", "then", "else"});
    for (const TxnObject& object : whole.list("if")) conditions.push_back(read_condition(object));
    for (const TxnObject& object : whole.list("then")) then_steps.push_back(read_step(object));
    for (const TxnObject& object : whole.list("else")) else_steps.push_back(read_step(object));
  }
  Transaction(const Transaction&) = delete;

  std::vector<muster_condition> conditions;
  std::vector<muster_step> then_steps;
  std::vector<muster_step> else_steps;

 private:
  const std::string& keep(std::string text) { return texts_.emplace_back(std::move(text)); }

  muster_condition read_condition(const TxnObject& object) {
    muster_condition condition{
        static_cast<muster_test>(object.choice("test", {"exists", "absent", "value", "revision", "lock"}))};
    if (condition.test == MUSTER_IF_VALUE) {
      object.allow_only({"test", "key", "value", "value_base64"});
      condition.value = bytes_of(keep(object.value()));
    } else if (condition.test == MUSTER_IF_REVISION) {
      object.allow_only({"test", "key", "revision"});
      condition.revision = object.number("revision");
    } else if (condition.test == MUSTER_IF_LOCK) {
      object.allow_only({"test", "key", "token"});
      condition.token = object.number("token");
    } else {
      object.allow_only({"test", "key"});
    }
    condition.key = keep(object.key()).c_str();
    return condition;
  }

  muster_step read_step(const TxnObject& object) {
    muster_step step{static_cast<muster_op>(object.choice("op", {"get", "put", "delete", "add"}))};
    if (step.op == MUSTER_OP_PUT) {
      object.allow_only({"op", "key", "value", "value_base64", "ttl"});
      step.value = bytes_of(keep(object.value()));
    } else if (step.op == MUSTER_OP_ADD) {
      object.allow_only({"op", "key", "amount", "ttl", "renew"});
      step.amount = object.amount();
      step.flags = flag_if(object.flag("renew"), MUSTER_RENEW);
    } else if (step.op == MUSTER_OP_DELETE) {
      object.allow_only({"op", "key", "recursive", "all"});
      step.flags = flag_if(object.flag("recursive"), MUSTER_RECURSIVE) | flag_if(object.flag("all"), MUSTER_ALL);
      if (object.key() == "/" && !object.flag("all")) object.refuse("deleting the root needs \"all\": true");
    } else {
      object.allow_only({"op", "key"});
    }
    step.ttl_ms = object.ttl_ms();
    step.key = keep(object.key()).c_str();
    return step;
  }

  std::deque<std::string> texts_;
};

Json step_json(const muster_step& step, const muster_step_result& result) {
  if (step.op == MUSTER_OP_PUT) return {{"op", "put"}, {"key", step.key}, {"revision", result.revision}};
  if (step.op == MUSTER_OP_DELETE) return {{"op", "delete"}, {"key", step.key}, {"deleted", result.deleted}};
  if (step.op == MUSTER_OP_ADD) {
    return sum_json(result.number, result.revision, result.expires_in_ms, {{"op", "add"}, {"key", step.key}});
  }
  const Json found{{"op", "get"}, {"key", step.key}, {"exists", result.entry != nullptr}};
  return result.entry != nullptr ? key_json(*result.entry, found) : found;
}

int run_txn(const Arguments& arguments) {
  const Transaction txn(parse_txn(read_input("the transaction", kMaxTxnTextBytes)));
  const muster_options options{.conditions = txn.conditions.data(), .condition_count = txn.conditions.size()};
  const Reply reply = Client(arguments).ask(muster_txn, txn.then_steps.data(), txn.then_steps.size(),
                                            txn.else_steps.data(), txn.else_steps.size(), &options);
  const std::vector<muster_step>& ran = reply->succeeded ? txn.then_steps : txn.else_steps;
  Json results = Json::array();
  for (std::size_t step = 0; step < reply->count; ++step)
    results.push_back(step_json(ran.at(step), reply->steps[step]));
  print_json({{"succeeded", reply->succeeded}, {"revision", reply->revision}, {"results", std::move(results)}});
  return reply->succeeded ? kDone : kNo;
}

}  // namespace

Command txn_command() {
  return {.name = "txn",
          .summary = "Run one transaction, given as JSON on standard input",
          .description =
              R"(The input is one object with up to three lists: `if`, `then` and `else`. If every condition in `if`
holds, the steps in `then` run. Otherwise those in `else` run, and the exit status is 1. Either way
it all happens at once, and a step sees those before it. The conditions are

    {"test": "exists",   "key": K}
    {"test": "absent",   "key": K}
    {"test": "value",    "key": K, "value": V}
    {"test": "revision", "key": K, "revision": N}    last written at N; 0 means absent
    {"test": "lock",     "key": K, "token": N}       the lock K is held with token N

and the steps are

    {"op": "get",    "key": K}
    {"op": "put",    "key": K, "value": V}           may add "ttl": "10m"
    {"op": "add",    "key": K, "amount": N}          may add "ttl" and "renew": true, as for `add`
    {"op": "delete", "key": K}                       may add "recursive": true
                                                     and, for the root, "all": true

`V` is a string; for other bytes, give `value_base64` instead. Any other field is refused. The
limits are 1,000 conditions and steps, and 4 MiB.

The output is always JSON: `{"succeeded", "revision", "results"}`, with a result for each step that
ran. A result has `op` and `key`, and then `revision` for a put, that and `number` for an add,
`deleted` for a delete, and `exists` and the key's fields for a get.)",
          .example = R"(muster txn <<'END'
{"if":   [{"test": "value", "key": "/config/mode", "value": "live"}],
 "then": [{"op": "put", "key": "/config/mode", "value": "drain"}],
 "else": [{"op": "get", "key": "/config/mode"}]}
END)",
          .run = run_txn};
}

}  // namespace muster::cli
