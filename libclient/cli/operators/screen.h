// The whole terminal, for a view that is drawn again and again.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace muster::cli {

/// The destructor gives the terminal back as it was. There can be only one at a time.
class Screen {
 public:
  struct Line {
    enum class Style { kPlain, kHeading, kWarning };

    std::string text;  ///< It has no control characters.
    Style style = Style::kPlain;
  };

  /// Gives null unless standard input and output are a terminal of a known type, whose cursor can be moved.
  static std::unique_ptr<Screen> open();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  /// The number of lines. It also takes in a change of the window's size.
  std::size_t measure();
  /// What does not fit is cut off.
  void draw(const std::vector<Line>& lines);
  /// The keys that have been typed since the last call. It never blocks.
  std::string take_keys();

 private:
  struct Terminal;

  explicit Screen(std::unique_ptr<Terminal> terminal);

  std::unique_ptr<Terminal> terminal_;
};

}  // namespace muster::cli
