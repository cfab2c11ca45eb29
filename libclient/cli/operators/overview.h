// What `muster top` shows.
#pragma once

#include <deque>
#include <map>

#include "libclient/cli/client.h"
#include "libclient/cli/operators/screen.h"

namespace muster::cli {

/// What the agent last said of the namespace. A part that the agent cannot or may not give says why in its place.
class Overview {
 public:
  /// It shows the locks at or below `path`.
  Overview(Client& client, std::string path) : client_(client), path_(std::move(path)) {}

  void refresh();
  /// The parts share `height` lines, and each has first what most needs an operator.
  std::vector<Screen::Line> lines(std::size_t height);

 private:
  struct Part;
  /// A reply, or why there is none.
  struct Answer {
    Reply reply;
    std::string problem;
  };
  struct Sample {
    Time time;
    std::int64_t revision = 0;
  };

  template <class Call, class... Parameters>
  Answer fetch(Call call, Parameters... parameters);
  void sample_revision();
  std::string rate_text(Millis period) const;
  std::vector<Screen::Line> summary() const;
  Part agents() const;
  Part leaders(std::size_t most_rows);
  Part contenders(bool held) const;
  Part jobs() const;
  std::string age_since(std::int64_t time_ms) const;

  Client& client_;
  std::string path_;
  bool available_ = true;  ///< Whether it is worth asking for what needs the database.
  Answer status_;
  Answer agents_;
  Answer locks_;
  Answer jobs_;
  std::deque<Sample> samples_;
  std::map<std::int64_t, std::string> values_;  ///< Of leaders, by token. A leader's value never changes.
};

}  // namespace muster::cli
