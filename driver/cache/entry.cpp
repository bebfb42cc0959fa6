#include "driver/cache/entry.hpp"

#include <charconv>

#include "support/diagnostics.hpp"

namespace braze::driver {
namespace {

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(size_t count) {
    if (count > rest_.size()) support::fail("it is truncated or damaged");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view until(char end) {
    const std::string_view word = take(rest_.find(end));
    take(1);
    return word;
  }

  size_t number_until(char end) {
    const std::string_view word = until(end);
    size_t number = 0;
    const auto [stop, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc() || stop != word.end()) support::fail("it is damaged");
    return number;
  }

 private:
  std::string_view rest_;
};

struct Section {
  size_t start = 0, size = 0;
  std::string_view checksum;

  std::string_view checked_in(std::string_view bytes) const {
    Reader reader(bytes);
    reader.take(start);
    const std::string_view section = reader.take(size);
    if (support::digest(section) != checksum) support::fail("it is damaged: its checksum is wrong");
    return section;
  }
};

struct Header {
  Section summary, body;
};

std::string opening_of(std::string_view name) { return fmt::format("braze cache {} {} ", cache_format_version, name); }

Header read_header(std::string_view name, std::string_view start, size_t file_size) {
  Reader reader(start);
  const std::string opening = opening_of(name);
  if (reader.take(opening.size()) != opening) support::fail("it is damaged, or was written under another name");
  Header header{{.size = reader.number_until(' '), .checksum = reader.until(' ')},
                {.size = reader.number_until(' '), .checksum = reader.until('\n')}};
  header.summary.start = start.size() - reader.rest().size();
  header.body.start = header.summary.start + header.summary.size;
  if (header.summary.size > file_size || header.body.size > file_size ||
      header.body.start + header.body.size != file_size)
    support::fail("it is truncated or damaged: it has another length than it was written with");
  return header;
}

}  // namespace

std::string encode_entry(std::string_view name, const Entry& entry) {
  std::string body;
  for (const auto& [part, bytes] : entry.parts) body += fmt::format("{} {}\n{}", part, bytes.size(), bytes);
  return fmt::format("{}{} {} {} {}\n{}{}", opening_of(name), entry.summary.size(), support::digest(entry.summary),
                     body.size(), support::digest(body), entry.summary, body);
}

size_t length_to_summary(std::string_view name, std::string_view start, size_t file_size) {
  return read_header(name, start, file_size).body.start;
}

std::string decode_summary(std::string_view name, std::string_view start, size_t file_size) {
  return std::string(read_header(name, start, file_size).summary.checked_in(start));
}

Entry decode_entry(std::string_view name, std::string_view bytes) {
  const Header header = read_header(name, bytes, bytes.size());
  Entry entry{std::string(header.summary.checked_in(bytes))};
  for (Reader body(header.body.checked_in(bytes)); !body.rest().empty();) {
    const std::string part(body.until(' '));
    entry.parts[part] = body.take(body.number_until('\n'));
  }
  return entry;
}

}  // namespace braze::driver
