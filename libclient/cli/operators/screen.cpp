// Only this file includes ncurses, whose macros have everyday names.
#include "libclient/cli/operators/screen.h"

#include <curses.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <climits>
#include <clocale>
#include <cwchar>

namespace muster::cli {
namespace {

/// As much of `text` as takes at most `columns`. A byte that the locale cannot show becomes a question mark.
std::wstring fitted(std::string_view text, int columns) {
  std::wstring wide;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    std::size_t size = std::mbrtowc(&character, text.data(), text.size(), &state);
    if (size == 0 || size > text.size()) {
      character = L'?';
      size = 1;
    }
    if (wcwidth(character) < 0) character = L'?';
    columns -= wcwidth(character);
    if (columns < 0) break;
    wide += character;
    text.remove_prefix(size);
  }
  return wide;
}

}  // namespace

struct Screen::Terminal {
  explicit Terminal(SCREEN* its_screen) : screen(its_screen) {}
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() {
    endwin();
    delscreen(screen);
  }

  SCREEN* screen;
  WINDOW* window = stdscr;
};

std::unique_ptr<Screen> Screen::open() {
  if (isatty(STDIN_FILENO) != 1 || isatty(STDOUT_FILENO) != 1) return nullptr;
  std::setlocale(LC_CTYPE, "");
  SCREEN* const screen = newterm(nullptr, stdout, stdin);
  if (screen == nullptr) return nullptr;
  auto terminal = std::make_unique<Terminal>(screen);
  if (tigetstr("cup") == nullptr) return nullptr;
  cbreak();
  noecho();
  curs_set(0);
  nodelay(terminal->window, true);
  return std::unique_ptr<Screen>(new Screen(std::move(terminal)));
}

Screen::Screen(std::unique_ptr<Terminal> terminal) : terminal_(std::move(terminal)) {}
Screen::~Screen() = default;

std::size_t Screen::measure() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && is_term_resized(size.ws_row, size.ws_col)) {
    resizeterm(size.ws_row, size.ws_col);
  }
  return static_cast<std::size_t>(getmaxy(terminal_->window));
}

void Screen::draw(const std::vector<Line>& lines) {
  WINDOW* const window = terminal_->window;
  werase(window);
  int row = 0;
  for (const Line& line : lines) {
    if (wmove(window, row++, 0) == ERR) break;
    const attr_t unless_heading = line.style == Line::Style::kWarning ? A_BOLD : A_NORMAL;
    wattr_set(window, line.style == Line::Style::kHeading ? A_REVERSE : unless_heading, 0, nullptr);
    waddwstr(window, fitted(line.text, getmaxx(window)).c_str());
  }
  wrefresh(window);
}

std::string Screen::take_keys() {
  std::string keys;
  for (int key = 0; (key = wgetch(terminal_->window)) != ERR;) {
    if (key <= CHAR_MAX) keys += static_cast<char>(key);
  }
  return keys;
}

}  // namespace muster::cli
