#include "frontend/files/json_scan.hpp"

#include <nlohmann/json.hpp>

namespace braze::frontend {
namespace {

using Json = nlohmann::json;
using Kind = JsonValue::Kind;

// The parser's errors quote all that it has read since the last string, in several copies and with eight bytes for a
// line's end. Between two strings, real files have a few numbers and some indentation.
constexpr size_t longest_gap = size_t{1} << 20;

void require_short_gaps(const InputFile& file, std::string_view what, std::string_view text) {
  bool is_in_string = false;
  for (size_t at = 0, gap = 0; at < text.size(); ++at) {
    if (text[at] == '"') is_in_string = !is_in_string;
    if (text[at] == '\\' && is_in_string) ++at;
    gap = is_in_string ? 0 : gap + 1;
    if (gap > longest_gap) file.refuse("{} has more than {} bytes between two strings", what, longest_gap);
  }
  if (is_in_string) file.refuse("{} is not valid JSON: a string is not closed", what);
}

class Scanner {
 public:
  Scanner(const InputFile& file, std::string_view what, size_t deepest,
          const std::function<void(JsonPath, const JsonValue&)>& visit)
      : file_(file), what_(what), deepest_(deepest), visit_(visit) {}

  bool null() { return show({Kind::null}); }
  bool boolean(bool /*value*/) { return show({Kind::other}); }
  bool number_integer(int64_t /*negative*/) { return show({Kind::other}); }
  bool number_unsigned(uint64_t value) {
    return show({std::in_range<int64_t>(value) ? Kind::count : Kind::other, {}, static_cast<int64_t>(value)});
  }
  bool number_float(double /*value*/, const std::string& /*text*/) { return show({Kind::other}); }
  bool string(std::string& text) { return show({Kind::string, text}); }
  bool binary(Json::binary_t& /*bytes*/) { return show({Kind::other}); }
  bool start_object(size_t /*count*/) { return open(Kind::object); }
  bool start_array(size_t /*count*/) { return open(Kind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& text) {
    path_.back().swap(text);
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    file_.refuse("{} is not valid JSON: {}", what_, ir::abridge(error.what()));
  }

 private:
  bool show(const JsonValue& value) {
    if (path_.size() > deepest_) file_.refuse("{} is nested too deeply", what_);
    if (!path_.empty()) {
      visit_(path_, value);
    } else if (value.kind != Kind::object && value.kind != Kind::end) {
      file_.refuse("{} is not a JSON object", what_);
    }
    return true;
  }
  bool open(Kind kind) {
    show({kind});
    path_.emplace_back();
    return true;
  }
  bool close() {
    path_.pop_back();
    return show({Kind::end});
  }

  const InputFile& file_;
  std::string_view what_;
  size_t deepest_;
  const std::function<void(JsonPath, const JsonValue&)>& visit_;
  std::vector<std::string> path_;
};

}  // namespace

void scan_json(const InputFile& file, std::string_view what, std::string_view text, size_t deepest,
               const std::function<void(JsonPath, const JsonValue&)>& visit) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);  // a header may be padded to any length
  require_short_gaps(file, what, text);
  Scanner scanner(file, what, deepest, visit);
  Json::sax_parse(text, &scanner);
}

}  // namespace braze::frontend
