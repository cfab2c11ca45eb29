#include <gmock/gmock.h>

#include "libclient/base/duration.h"
#include "libclient/base/path.h"
#include "libclient/wire/admin_messages.h"
#include "libclient/wire/envelope.h"
#include "libclient/wire/key_messages.h"
#include "libclient/wire/lock_messages.h"
#include "libclient/wire/session_messages.h"

namespace muster::wire {
namespace {

using namespace base;

using namespace std::string_literals;
using testing::HasSubstr;

std::string normal(std::string path) {
  const std::optional<Error> error = normalize(path);
  return error ? error->message : path;
}

TEST(Duration, IsANumberAndAUnit) {
  const std::pair<const char*, int> cases[] = {{"500ms", 500},    {"10s", 10'000},    {"10", 10'000},
                                               {"0.25", 250},     {"0", 0},           {"1.5m", 90'000},
                                               {"2h", 7'200'000}, {"1d", 86'400'000}, {"0.1ms", 1}};
  for (const auto& [text, expected_ms] : cases) EXPECT_EQ(parse_duration(text)->count(), expected_ms) << text;
}

TEST(Duration, RefusesAnythingElse) {
  for (const char* text : {"", "s", "-1s", "1 s", "1x", "1e3", "1.2.3", ".", "inf", "1h30m", "4000d"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Path, HasOneSpelling) {
  for (const char* path : {"a/b", "/a/b", "/a//b", "/a/b/", "//a/b//"}) EXPECT_EQ(normal(path), "/a/b");
  EXPECT_EQ(normal("//"), "/");
  EXPECT_EQ(normal("/.a/..b/é"), "/.a/..b/é");
}

TEST(Path, SaysWhyItIsRefused) {
  EXPECT_THAT(normal(""), HasSubstr("empty"));
  EXPECT_THAT(normal("/a/../b"), HasSubstr("'..'"));
  EXPECT_THAT(normal("/a/."), HasSubstr("'.'"));
  EXPECT_THAT(normal("/a\x1b[0m"), HasSubstr("'/a\\x1b[0m' holds a control character"));
  EXPECT_THAT(normal("/a\xc2\x85"), HasSubstr("control character"));
  EXPECT_THAT(normal("/a\xff"), HasSubstr("not UTF-8"));
  EXPECT_EQ(normal(std::string(1023, 'k')).size(), 1024U);
  EXPECT_THAT(normal(std::string(1024, 'k')), HasSubstr("1,024"));
}

TEST(Path, MatchesSubtreesByWholeSegments) {
  EXPECT_TRUE(within("/w/d", "/w"));
  EXPECT_TRUE(within("/w", "/w"));
  EXPECT_TRUE(within("/w", "/"));
  EXPECT_FALSE(within("/wx/y", "/w"));
}

TEST(Codec, ReadsARequestOnlyOnceItIsWhole) {
  std::string bytes;
  write_request(bytes, 7, Put{.key = "/k", .value = "\0\xff"s, .conditions = {{base::Test::kRevision, "/k", "", 3}}});
  Parser parser(kMaxRequestBytes, kMaxRequestValues);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(parser.parse(std::string_view(bytes).substr(0, size)).state, Parser::State::kIncomplete);
  }
  const std::string stream = bytes + bytes;
  const Parser::Parsed parsed = parser.parse(stream);
  ASSERT_EQ(parsed.size, bytes.size());
  const std::optional<Envelope> envelope = open_envelope(*parsed.value);
  ASSERT_TRUE(envelope);
  EXPECT_EQ(envelope->id, 7U);
  const Result<Put> put = read<Put>(*envelope->body);
  EXPECT_EQ(put->value, "\0\xff"s);
  EXPECT_EQ(put->conditions.at(0).revision, 3);
}

TEST(Codec, NamesAFieldOfTheWrongType) {
  Parser parser(kMaxRequestBytes, kMaxRequestValues);
  const std::string bytes = "\x82\xa3new\x91\x01\xa3key\x05";
  EXPECT_EQ(read<Get>(*parser.parse(bytes).value).error().message, "the field 'key' must be a string");
}

struct LaterStep {
  std::int64_t mode = 0;

  MUSTER_FIELDS(essential(mode));
};

struct LaterRequest {
  static constexpr std::string_view kMethod = "txn";
  std::vector<LaterStep> then;

  MUSTER_FIELDS(then);
};

// Release 0.1.0 ignores unknown fields and refuses unknown methods, so the method's name is what keeps it safe.
TEST(Codec, AnEssentialFieldAtAnyDepthChangesTheMethodsNameOnlyWhenItIsSet) {
  std::string plain;
  write_request(plain, 1, LaterRequest{{{0}}});
  EXPECT_EQ(plain, "\x94\0\1\xa3txn\x91\x81\xa4then\x91\x80"s);
  std::string strict;
  write_request(strict, 1, LaterRequest{{{0}, {2}}});
  EXPECT_EQ(strict, "\x94\0\1\xa4txn!\x91\x81\xa4then\x92\x80\x81\xa4mode\2"s);
}

TEST(Codec, RefusesWhatWouldCostTooMuch) {
  Parser parser(kMaxRequestBytes, kMaxRequestValues);
  EXPECT_THAT(parser.parse("\xdd\x10\0\0\0"s).problem, HasSubstr("100000 values"));
  EXPECT_EQ(parser.parse(std::string(16, '\x91') + "\x01").state, Parser::State::kComplete);
  EXPECT_THAT(parser.parse(std::string(17, '\x91') + "\x01").problem, HasSubstr("16"));
  EXPECT_THAT(parser.parse("\xc6\x7f\0\0\0"s + std::string(kMaxRequestBytes, 'x')).problem, HasSubstr("4 MiB"));
  EXPECT_THAT(parser.parse("\xc1").problem, HasSubstr("not MessagePack"));
}

}  // namespace
}  // namespace muster::wire
