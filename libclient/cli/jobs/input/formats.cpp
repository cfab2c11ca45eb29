#include "libclient/cli/jobs/input/formats.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace muster::cli {
namespace {

void read_json_lines(Source& source, const RowSink& sink) {
  for (JsonLinesReader reader(source); reader.next(sink);) continue;
}

constexpr auto kFormats = std::to_array<Format>({{"jsonl", read_json_lines},
                                                 {"json", read_json},
                                                 {"env", read_env},
                                                 {"csv", read_table},
                                                 {"tsv", read_table},
                                                 {"consul", read_consul},
                                                 {"etcd", read_etcd}});

/// Bytes by which a kind of file is known.
struct Signature {
  std::size_t offset;
  std::string_view bytes;
  std::string_view problem;
};

using std::string_view_literals::operator""sv;

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "PK\3\4", "is a spreadsheet or a zip archive; save the sheet as CSV, or unpack the archive"},
    {0, "\xd0\xcf\x11\xe0", "is an Excel spreadsheet or another Office file; save the sheet as CSV"},
    {0, "\x28\xb5\x2f\xfd", "is compressed with zstd; pipe it through 'zstd -dc'"},
    {0, "\3757zXZ", "is compressed with xz; pipe it through 'xz -dc'"},
    {4, "1AY&SY", "is compressed with bzip2; pipe it through 'bzip2 -dc'"},
    {0, "\x04\x22\x4d\x18", "is compressed with lz4; pipe it through 'lz4 -dc'"},
    {0, "\x1f\x8b", "is compressed with gzip twice; pipe it through 'gzip -dc'"},
    {0, "7z\xbc\xaf", "is a 7-Zip archive; unpack it"},
    {257, "ustar\0"sv, "is a tar archive or a Consul snapshot; unpack it, or use 'consul kv export'"},
    {257, "ustar  \0"sv, "is a tar archive; unpack it"},
    {16, "\xed\xda\x0c\xed", "is an etcd snapshot; use 'etcdctl get --prefix -w json'"},
    {0, "SQLite format 3", "is a SQLite database; if it is Muster's, start an agent on it and use 'muster export'"},
    {0, "PAR1\x15", "is a Parquet file; convert it to CSV"},
    {0, "%PDF-", "is a PDF document; load the data that it was made from"},
    {0, "\0"sv, "is binary, UTF-32, or UTF-16 with no byte-order mark; save it as UTF-8"},
    {1, "\0"sv, "is binary, UTF-32, or UTF-16 with no byte-order mark; save it as UTF-8"},
});

/// The languages of settings that no format reads, by extension.
constexpr auto kOtherLanguages =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"yaml", "YAML"},
                                                                  {"yml", "YAML"},
                                                                  {"toml", "TOML"},
                                                                  {"ini", "INI"},
                                                                  {"xml", "XML"},
                                                                  {"hcl", "HCL"},
                                                                  {"properties", "Java properties"}});

/// The extension in lower case, with no dot, and ignoring a last ".gz".
std::string extension_of(std::string_view path) {
  std::filesystem::path name = lowered(std::filesystem::path(path).filename().native());
  if (name.extension() == ".gz") name = name.stem();
  const std::string extension = name.has_extension() ? name.extension().native().substr(1) : "";
  if (extension == "ndjson") return "jsonl";
  // As in .env and .env.production.
  return name == ".env" || (name.native().starts_with(".env.") && find_format(extension) == nullptr) ? "env"
                                                                                                     : extension;
}

[[noreturn]] void refuse_format(const Source& source, std::string_view problem) {
  source.refuse(fmt::format("{}. The formats are {}", problem, kFormatNames));
}

}  // namespace

std::string lowered(std::string_view text) { return absl::AsciiStrToLower({text.data(), text.size()}); }

const Format* find_format(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &Format::name);
  return found == kFormats.end() ? nullptr : found;
}

bool has_known_extension(std::string_view path) {
  const std::string extension = extension_of(path);
  return find_format(extension) != nullptr && extension != "consul" && extension != "etcd";
}

char first_character(Source& source) {
  const std::size_t at = source.peek().find_first_not_of(" \t\r\n");
  return at == std::string_view::npos ? '\0' : source.peek()[at];
}

void refuse_if_not_text(Source& source) {
  const std::string_view start = source.peek();
  for (const auto& [offset, bytes, problem] : kSignatures) {
    if (start.size() > offset && start.substr(offset).starts_with(bytes)) refuse_format(source, problem);
  }
}

const Format& guess_format(Source& source) {
  const std::string extension = extension_of(source.name());
  if (extension != "json" && has_known_extension(source.name())) return *find_format(extension);
  for (const auto& [other, language] : kOtherLanguages) {
    if (extension == other)
      refuse_format(source, fmt::format("is {}, which load does not read; convert it to JSON", language));
  }
  const char first = first_character(source);
  if (first == '[') return *find_format("consul");
  if (first == '{') return *find_format(guess_object_format(source, extension == "json"));
  if (first == '<') refuse_format(source, "is HTML or XML, perhaps an error page; check what wrote it");
  if (extension == "json") source.refuse("is not JSON: it starts with neither '[' nor '{'; check what wrote it");
  if (has_table_header(source)) return *find_format("csv");
  refuse_format(source,
                "is neither JSON nor a table with 'key' and 'value' columns; for NAME=VALUE lines give "
                "--format env, and convert YAML or the like to JSON");
}

}  // namespace muster::cli
