#include <fmt/format.h>

#include <cmath>

#include "tests/bench/report.h"

namespace muster::bench {
namespace {

constexpr int kChartWidth = 900;
constexpr int kLabelWidth = 310;
constexpr int kPlotWidth = 440;
constexpr int kTop = 64;
constexpr int kLineHeight = 24;

/// The scale is logarithmic, from 0.1 to 1,000.
double x_of(double times) { return kLabelWidth + kPlotWidth * std::clamp((std::log10(times) + 1) / 4, 0.0, 1.0); }

std::string text_at(double x, int y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x='{:.0f}' y='{}' text-anchor='{}'>{}</text>\n", x, y, anchor, text);
}

std::string upright(double x, int top, int bottom, std::string_view colour, int width) {
  return fmt::format("<path d='M{:.0f} {}V{}' stroke='{}' stroke-width='{}'/>\n", x, top, bottom, colour, width);
}

std::string bar(int y, const Row& row, const Comparison& best) {
  const double even = x_of(1);
  const double end = x_of(best.times_better);
  std::string svg = text_at(kLabelWidth - 8, y + 16, "end", row.title);
  svg += fmt::format("<rect x='{:.0f}' y='{}' width='{:.0f}' height='14' fill='{}'/>\n", std::min(even, end), y + 5,
                     std::max(1.0, std::abs(end - even)), best.times_better >= 1 ? "#2b7bba" : "#e08a1e");
  const std::string label = show(best.times_better, Unit::kGain) + " " + best.peer->traits().title;
  return svg + text_at(kLabelWidth + kPlotWidth + 8, y + 16, "start", label);
}

}  // namespace

std::string chart(const Results& results) {
  std::string bars;
  int y = kTop;
  for (const Suite& suite : results.suites) {
    for (const Workload& workload : suite.workloads) {
      for (std::size_t row = 0; row < workload.rows.size(); ++row) {
        if (const auto best = compare_with_best_peer(results, workload, row)) {
          bars += bar(y, workload.rows[row], *best);
          y += kLineHeight;
        }
      }
    }
  }
  if (bars.empty()) return "";
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {} {}' font-family='sans-serif' font-size='12'>\n"
      "<rect width='100%' height='100%' fill='#fff'/>\n",
      kChartWidth, y + 12);
  svg += text_at(kChartWidth / 2.0, 18, "middle",
                 "Muster on PostgreSQL: how many times better than the best peer in each row");
  svg += text_at(kChartWidth / 2.0, 36, "middle", "An orange bar is a row in which that peer is better.");
  for (const double times : {0.1, 1.0, 10.0, 100.0, 1000.0}) {
    svg += upright(x_of(times), kTop, y, times == 1 ? "#666" : "#ddd", 1);
    svg += text_at(x_of(times), kTop - 6, "middle", fmt::format("{}x", times));
  }
  return svg + bars + "</svg>\n";
}

}  // namespace muster::bench
