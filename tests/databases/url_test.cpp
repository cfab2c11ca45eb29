#include "tests/databases/fixture.h"

namespace muster::test {
namespace {

std::string objection(const store::Options& options) {
  try {
    return "accepted as " + BlockingStore(options).describe();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

TEST(Url, ABadOneIsRefusedWithoutShowingItsPassword) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "must start with"},
      {"postgres", "must start with"},
      {"oracle://u:s3cret@localhost/d", "must start with"},
      {"mysql:s3cret", "must start with"},
      {"sqlite:", "path of a file"},
      {"sqlite::memory:", "path of a file"},
      {"postgres://u:s3cret%zz@localhost/d", "percent-encoded"},
      {"postgres://u:s3cret@[::1/d", "IPv6"},
      {"postgres://u:x@s3cret@localhost/d", "%40"},
      {"postgres://u:1/s3cret@localhost/d", "%2F"},
      {"postgres://u:s3cret@localhost:port/d", "port must be"},
      {"postgres://u:s3cret@localhost/d?colour=red", "colour"},
      {"mysql://u:s3cret%z@localhost/d", "two hex digits"},
      {"mysql://u:1?s3cret@localhost/d", "%3F"},
      {"mysql://u:s3cret@localhost:99999/d", "port must be"},
      {"mysql://u:s3cret@localhost", "names no database"},
      {"mysql://u:s3cret@localhost/d?ssl-mode=REQUIRED", "there are sslmode"},
      {"mysql://u:s3cret@localhost/d?sslmode=prefer", "sslmode must be"},
  };
  for (const auto& [url, problem] : cases) {
    EXPECT_THAT(objection({.url = url}), testing::AllOf(HasSubstr(problem), Not(HasSubstr("s3cret")))) << url;
  }
  EXPECT_THAT(objection({.url = "sqlite:a", .namespace_name = ""}), HasSubstr("namespace"));
  EXPECT_THAT(objection({.url = "sqlite:a", .password_file = "a", .password_command = "b"}), HasSubstr("not both"));
}

TEST(Url, ItsDescriptionHasNoSecret) {
  EXPECT_EQ(objection({.url = "postgresql://u:s3cret@localhost:1,127.0.0.1:2/d?sslpassword=s3cret@"}),
            "accepted as postgres://u@localhost:1,127.0.0.1:2/d");
  EXPECT_EQ(objection({.url = "mariadb://u%40h:s3cret@localhost,[::1]:2/d"}),
            "accepted as mysql://u@h@localhost:3306,[::1]:2/d");
}

TEST(Url, ASqliteFileThatCannotWorkStopsTheAgent) {
  const TempDir files;
  EXPECT_THAT(refusal("sqlite:" + files / "absent/db"), HasSubstr("directory must exist"));
  EXPECT_THAT(refusal("sqlite:" + files.write("notes", std::string(1000, 'x'))), HasSubstr("not a database"));
}

}  // namespace
}  // namespace muster::test
