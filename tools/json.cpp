#include "json.hpp"

#include "terminal.hpp"

namespace braze::tools {

void print_json(Json object) {
  constexpr int layout_version = 1;
  object["version"] = layout_version;
  print_line(object.dump(2, ' ', true, Json::error_handler_t::replace));
}

}  // namespace braze::tools
