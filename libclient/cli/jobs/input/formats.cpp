#include "libclient/cli/jobs/input/formats.h"

#include <algorithm>
#include <array>
#include <filesystem>

namespace muster::cli {
namespace {

void read_json_lines(Source& source, const RowSink& sink) {
  for (JsonLinesReader reader(source); reader.next(sink);) continue;
}

constexpr auto kFormats = std::to_array<Format>({{"jsonl", read_json_lines},
                                                 {"csv", read_table},
                                                 {"tsv", read_table},
                                                 {"consul", read_consul},
                                                 {"etcd", read_etcd}});

/// One of "jsonl", "csv", "tsv" and "json", or empty.
std::string extension_kind(std::string_view path) {
  const std::string extension = lowered(std::filesystem::path(path).extension().native());
  if (extension == ".ndjson") return "jsonl";
  const bool known = extension == ".jsonl" || extension == ".csv" || extension == ".tsv" || extension == ".json";
  return known ? extension.substr(1) : "";
}

}  // namespace

std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

const Format* find_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &Format::name);
  return found == kFormats.end() ? nullptr : found;
}

bool has_known_extension(std::string_view path) { return !extension_kind(path).empty(); }

const Format& guess_format(Source& source) {
  const std::string kind = extension_kind(source.name());
  if (const Format* format = find_format(kind)) return *format;
  std::string start(source.peek().substr(0, base::kKiB));
  std::erase_if(start, [](unsigned char byte) { return std::isspace(byte) != 0; });
  if (start.starts_with('[')) return *find_format("consul");
  if (!start.starts_with('{') && kind == "json") source.refuse("is not JSON: it starts with neither '[' nor '{'");
  if (!start.starts_with('{')) source.refuse("is in no format that its name or start shows; give --format");
  if (start.starts_with("{\"" + std::string(kExportMark))) return *find_format("jsonl");
  return *find_format(kind == "json" || start.starts_with(R"({"header":)") ? "etcd" : "jsonl");
}

}  // namespace muster::cli
