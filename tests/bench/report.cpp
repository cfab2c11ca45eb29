#include "tests/bench/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace muster::bench {
namespace {

using Cells = std::vector<std::string>;

bool higher_is_better(Unit unit) { return unit == Unit::kRate || unit == Unit::kGain; }

double times_better(double figure, double other, Unit unit) {
  return higher_is_better(unit) ? figure / other : other / figure;
}

/// Three significant digits, with commas.
std::string digits(double number) {
  const int magnitude = number > 0 ? static_cast<int>(std::floor(std::log10(number))) : 2;
  const double step = std::pow(10, magnitude - 2);
  std::string text = fmt::format("{:.{}f}", std::round(number / step) * step, std::max(0, 2 - magnitude));
  for (auto at = std::ssize(text) - 3; magnitude > 2 && at > 0; at -= 3) text.insert(at, ",");
  return text;
}

/// The first line is the header. Columns with nothing in them are left out, and the rest are padded for a terminal.
std::string table(const std::vector<Cells>& lines) {
  if (lines.size() < 2) return "";
  Cells text(lines.size() + 1, "|");
  for (std::size_t column = 0; column < lines[0].size(); ++column) {
    std::size_t width = 0;
    for (std::size_t line = 1; line < lines.size(); ++line) width = std::max(width, lines[line][column].size());
    if (width == 0) continue;
    width = std::max(width, lines[0][column].size());
    text[1] += std::string(width + 1, '-') + (column == 0 ? "-|" : ":|");
    for (std::size_t line = 0; line < lines.size(); ++line) {
      const std::string& cell = lines[line][column];
      text[line == 0 ? 0 : line + 1] +=
          column == 0 ? fmt::format(" {:<{}} |", cell, width) : fmt::format(" {:>{}} |", cell, width);
    }
  }
  return fmt::format("{}\n\n", fmt::join(text, "\n"));
}

Cells header(const Results& results) {
  Cells cells{"workload"};
  for (const System* system : results.systems) cells.push_back(system->traits().title);
  return cells;
}

bool was_run(const Results& results, const Workload& workload) {
  return std::ranges::any_of(results.systems, [&](const System* system) { return results.find(workload, system); });
}

Cells figure_line(const Results& results, const Workload& workload, std::size_t index) {
  const Row& row = workload.rows[index];
  Cells cells{row.title};
  for (const System* system : results.systems) {
    const Outcome* outcome = results.find(workload, system);
    const auto figure = results.figure(workload, index, system);
    cells.push_back(figure ? show(*figure, row.unit) : outcome && !outcome->failure.empty() ? "FAILED" : "");
  }
  const auto best = compare_with_best_peer(results, workload, index);
  cells.push_back(best ? fmt::format("{}x {}", digits(best->times_better), best->peer->traits().title) : "");
  return cells;
}

std::string figure_table(const Results& results, const Suite& suite) {
  std::vector<Cells> lines{header(results)};
  lines[0].emplace_back("against the best peer");
  for (const Workload& workload : suite.workloads) {
    if (!was_run(results, workload)) continue;
    for (std::size_t row = 0; row < workload.rows.size(); ++row) lines.push_back(figure_line(results, workload, row));
  }
  return table(lines);
}

std::string show_cost(const Cost& cost) {
  const auto one = [](Usage usage) { return fmt::format("{:.0f}%, {:.0f} MiB", 100 * usage.cores, usage.memory_mib); };
  return one(cost.server) + (cost.database.memory_mib > 0 ? " + " + one(cost.database) : "");
}

std::string cost_table(const Results& results, const Suite& suite) {
  std::vector<Cells> lines{header(results)};
  for (const Workload& workload : suite.workloads) {
    Cells cells{"`" + workload.name + "`"};
    bool any = false;
    for (const System* system : results.systems) {
      const Outcome* outcome = results.find(workload, system);
      cells.push_back(outcome && outcome->cost ? show_cost(*outcome->cost) : "");
      any = any || !cells.back().empty();
    }
    if (any) lines.push_back(cells);
  }
  if (lines.size() == 1) return "";
  return "CPU (100% is one core) and memory of each server. For Muster, the agents' + the database's.\n\n" +
         table(lines);
}

std::string details_of(const Results& results, const Suite& suite) {
  std::string text;
  for (const Workload& workload : suite.workloads) {
    for (const System* system : results.systems) {
      const Outcome* outcome = results.find(workload, system);
      if (outcome == nullptr || (outcome->details.empty() && outcome->failure.empty())) continue;
      text += fmt::format("`{}` on {}. {}\n", workload.name, system->traits().title,
                          outcome->failure.empty() ? outcome->details : "FAILED: " + outcome->failure + "\n");
    }
  }
  return text;
}

Outcome median_outcome(std::vector<Outcome> rounds) {
  const auto failed = std::ranges::find_if(rounds, [](const Outcome& round) { return !round.failure.empty(); });
  if (failed != rounds.end()) return *failed;
  const auto middle = rounds.begin() + std::ssize(rounds) / 2;
  Figures medians(middle->figures.size());
  for (std::size_t row = medians.size(); row-- > 0;) {
    std::ranges::nth_element(rounds, middle, {}, [row](const Outcome& round) { return round.figures.at(row); });
    medians[row] = middle->figures[row];
  }
  middle->figures = std::move(medians);
  return *middle;
}

}  // namespace

Results::Outcomes median_of(const std::vector<Results::Outcomes>& rounds) {
  Results::Outcomes medians;
  for (const auto& [name, first] : rounds.front()) {
    std::vector<Outcome> outcomes;
    outcomes.reserve(rounds.size());
    for (const Results::Outcomes& round : rounds) outcomes.push_back(round.at(name));
    medians[name] = median_outcome(std::move(outcomes));
  }
  return medians;
}

const Outcome* Results::find(const Workload& workload, const System* system) const {
  const auto found = outcomes.find({workload.name, system});
  return found == outcomes.end() ? nullptr : &found->second;
}

std::optional<double> Results::figure(const Workload& workload, std::size_t row, const System* system) const {
  const Outcome* outcome = find(workload, system);
  if (outcome == nullptr || row >= outcome->figures.size() || std::isnan(outcome->figures[row])) return std::nullopt;
  return outcome->figures[row];
}

std::optional<Comparison> compare_with_best_peer(const Results& results, const Workload& workload, std::size_t row) {
  const Unit unit = workload.rows[row].unit;
  std::optional<double> postgres;
  std::optional<double> best;
  const System* best_peer = nullptr;
  for (const System* system : results.systems) {
    const auto figure = results.figure(workload, row, system);
    const System::Traits& traits = system->traits();
    if (figure && (traits.name == "postgres" || traits.kind == Kind::kPort)) postgres = figure;
    if (figure && std::isfinite(*figure) && system->is_peer() && (!best || times_better(*figure, *best, unit) > 1)) {
      best = figure;
      best_peer = system;
    }
  }
  if (!postgres || !best) return std::nullopt;
  return Comparison{best_peer, times_better(*postgres, *best, unit)};
}

std::string show(double figure, Unit unit) {
  if (std::isinf(figure)) return "falls behind";
  if (unit == Unit::kSeconds) return figure < 1 ? digits(1000 * figure) + " ms" : digits(figure) + " s";
  if (unit == Unit::kCores) return digits(100 * figure) + "% of a core";
  if (unit == Unit::kMib) return digits(figure) + " MiB";
  return digits(figure) + (unit == Unit::kRate || unit == Unit::kLoad ? "/s" : "x");
}

std::string markdown(const Results& results) {
  std::string text;
  for (const Suite& suite : results.suites) {
    const std::string figures = figure_table(results, suite);
    if (figures.empty()) continue;
    text +=
        fmt::format("## {}\n\n{}{}{}", suite.title, figures, cost_table(results, suite), details_of(results, suite));
  }
  text += "## Versions\n\n" + results.conditions + "\n\n";
  for (const System* system : results.systems) {
    text += fmt::format("- {}: {}\n", system->traits().title, results.versions.at(system));
  }
  return text;
}

}  // namespace muster::bench
