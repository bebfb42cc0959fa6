#include "frontend/jit/saving/captures.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "frontend/files/safetensors.hpp"
#include "ir/graph/limits.hpp"
#include "ir/text/lexer.hpp"
#include "ir/text/text.hpp"
#include "support/hash.hpp"

namespace braze::frontend {
namespace {

namespace fs = std::filesystem;

constexpr const char* version_key = "braze_trace_version";
constexpr const char* digest_key = "braze_trace_digest";

/// Of its tokens, so that comments, blanks and the kind of line end do not count. Stored files depend on this form.
std::string digest_of(std::string_view trace) {
  std::string tokens;
  ir::Lexer lexer(trace);
  for (ir::Token token = lexer.next(); token.kind != ir::Token::Kind::text_end; token = lexer.next())
    tokens.append(token.kind == ir::Token::Kind::line_end ? "\n" : token.text).append(1, ' ');
  return support::digest(tokens);
}

fs::path set_aside_for(const fs::path& trace) {
  const fs::path captures = behind_links(captures_beside(trace));
  return captures.parent_path() / fmt::format(".{}.before-save", captures.filename().string());
}

Archive open_captures(const fs::path& path) {
  Archive archive = open_safetensors(InputFile(path));
  if (archive.metadata.find(version_key) != std::to_string(ir::trace_format_version)) {
    reject("{}: it was not written by `save_trace`, or is of another version than {}", path.string(),
           ir::trace_format_version);
  }
  return archive;
}

enum class Holding : uint8_t { no_tensors, captures, other_tensors };

Holding holding_of(const fs::path& path) try {
  return open_safetensors(InputFile(path)).metadata.find(version_key) ? Holding::captures : Holding::other_tensors;
} catch (const Error&) {
  return Holding::no_tensors;
}

bool has_type(const StoredTensor& stored, const ir::Type& type) {
  auto fits = [](int64_t size, const ir::Expr& wanted) { return !wanted.is_constant() || wanted.constant() == size; };
  return stored.encoding.dtype == type.dtype && std::ranges::equal(stored.sizes, type.shape, fits);
}

/// A file with no digest is judged by its tensors.
bool belongs(const Archive& captures, std::string_view text, const ir::Graph& graph) {
  if (const auto digest = captures.metadata.find(digest_key)) return *digest == digest_of(text);
  size_t matches = 0;
  for (const ir::Parameter& parameter : graph.parameters) {
    const auto stored = captures.tensors.find(parameter.name);
    if (stored == captures.tensors.end() && !parameter.name.starts_with("capture")) continue;
    if (stored == captures.tensors.end() || !has_type(stored->second, graph.type(parameter.value))) return false;
    ++matches;
  }
  return matches == captures.tensors.size();
}

struct Found {
  fs::path path;
  Archive captures{};  // empty if the trace has none
};

Found find_captures(const fs::path& trace, std::string_view text, const ir::Graph& graph) {
  const fs::path beside = captures_beside(trace);
  auto is_argument = [](const ir::Parameter& each) { return each.name.starts_with("arg"); };
  if (std::ranges::all_of(graph.parameters, is_argument)) return {beside};
  for (const fs::path& path : {beside, set_aside_for(trace)}) {
    if (!is_there(path)) continue;
    if (Archive captures = open_captures(path); belongs(captures, text, graph)) return {path, std::move(captures)};
  }
  if (is_there(beside)) reject("{}: it belongs to another trace than {}", beside.string(), trace.string());
  return {beside};
}

/// A reservation's entry in the metadata is "STREAMS STATE".
detail::Kept parse_ticket(const fs::path& path, const std::string& name, std::string_view text) {
  detail::Kept reservation;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), reservation.streams);
  if (error != std::errc() || end == text.end() || reservation.streams < 0)
    reject("{}: the entry for {} is damaged", path.string(), show_name(name));
  reservation.state = {end + 1, text.end()};
  return reservation;
}

/// After a save that was killed, the captures of the trace that is there may be set aside already.
bool are_set_aside(const fs::path& trace) try {
  if (!is_there(set_aside_for(trace))) return false;
  const std::string text = InputFile(trace).text(0, ir::longest_text + 1);
  return find_captures(trace, text, ir::parse(text)).path == set_aside_for(trace);
} catch (const Error&) {
  return false;  // there is no pair to keep
}

/// Puts the older captures back when it ends, unless the new pair is whole.
class SetAside {
 public:
  explicit SetAside(const fs::path& trace)
      : place_(behind_links(captures_beside(trace))), aside_(set_aside_for(trace)), has_older_(are_set_aside(trace)) {
    if (has_older_ || !is_there(place_)) return;
    rename_durably(place_, aside_);
    has_older_ = true;
  }
  SetAside(const SetAside&) = delete;
  SetAside& operator=(const SetAside&) = delete;
  ~SetAside() {
    std::error_code ignored;
    if (has_older_ && !is_replaced_) {
      fs::rename(aside_, place_, ignored);
    } else {
      fs::remove(is_replaced_ ? aside_ : place_, ignored);
    }
  }

  void discard() { is_replaced_ = true; }

 private:
  fs::path place_, aside_;
  bool has_older_, is_replaced_ = false;
};

ArchiveContents to_contents(const KeptByName& kept, std::string_view text) {
  ArchiveContents contents{{},
                           {{version_key, std::to_string(ir::trace_format_version)}, {digest_key, digest_of(text)}}};
  for (const auto& [name, each] : kept) {
    if (each.tensor.defined()) {
      contents.tensors[name] = each.tensor;
    } else {
      contents.metadata[name] = fmt::format("{} {}", each.streams, each.state);
    }
  }
  return contents;
}

}  // namespace

fs::path captures_beside(const fs::path& trace) { return fs::path(trace) += ".safetensors"; }

KeptByName read_captures(const fs::path& trace, std::string_view text, const ir::Graph& graph) {
  const auto [path, captures] = find_captures(trace, text, graph);
  require_memory_for(path, captures);
  std::map<std::string_view, std::optional<std::string_view>> reservations;
  for (const ir::Parameter& parameter : graph.parameters) reservations[parameter.name];
  for (size_t i = 0; i < captures.metadata.size(); ++i) {
    if (const auto [key, value] = captures.metadata[i]; reservations.contains(key)) reservations[key] = value;
  }

  KeptByName kept;
  std::set<std::string> tensor_names;
  for (const ir::Parameter& parameter : graph.parameters) {
    const std::string& name = parameter.name;
    if (reservations[name]) {
      kept[name] = parse_ticket(path, name, *reservations[name]);
      if (!tensor_names.contains(kept[name].state)) reject("{}: it belongs to another trace", path.string());
      continue;
    }
    tensor_names.insert(name);
    if (const auto stored = captures.tensors.find(name); stored != captures.tensors.end())
      kept[name] = {stored->second.read(name)};
  }
  return kept;
}

void write_trace_and_captures(const fs::path& trace, std::string_view text, const KeptByName& kept) {
  const fs::path beside = captures_beside(trace);
  const Holding holding = holding_of(beside);
  NewFile trace_file(trace);
  trace_file.write(text);
  if (kept.empty()) {
    trace_file.publish();
    std::error_code ignored;
    if (holding == Holding::captures) fs::remove(beside, ignored);
    return;
  }
  if (holding == Holding::other_tensors) {
    reject("its captures would replace {}, which was not written by `save_trace`. Give the trace another name.",
           beside.string());
  }
  NewFile captures_file(beside);
  write_safetensors(captures_file, to_contents(kept, text));
  captures_file.stage();
  trace_file.stage();

  SetAside older(trace);
  captures_file.publish();
  trace_file.publish();
  older.discard();
}

}  // namespace braze::frontend
