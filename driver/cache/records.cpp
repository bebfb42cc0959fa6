#include "driver/cache/records.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "ir/plan/plan.hpp"
#include "support/diagnostics.hpp"

namespace braze::driver {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelRecord, target, compile_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ArgumentText, name, value, pattern, dtype, sizes, symbolic_dims)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FunctionRecord::Kernel, id, operators)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FunctionRecord::Cause, text, first_time, traces, kernels_compiled, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FunctionRecord, name, signature, kernels, causes)

namespace {

using Json = nlohmann::json;

constexpr std::array<std::pair<const char*, std::string KernelRecord::*>, 5> kernel_parts{
    {{"text", &KernelRecord::text},
     {"object", &KernelRecord::object},
     {"bitcode", &KernelRecord::bitcode},
     {"source", &KernelRecord::source},
     {"ptx", &KernelRecord::ptx}}};

/// A name that is not UTF-8 gets replacement characters.
std::string to_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'; }

/// The library casts a real number to whatever integer is asked for, which is undefined if it does not fit. The only
/// real numbers that belong in a record are seconds.
bool has_only_seconds_for_reals(const Json& json) {
  constexpr double most_seconds = std::numeric_limits<int32_t>::max();
  for (std::vector<const Json*> pending{&json}; !pending.empty();) {
    const Json& each = *pending.back();
    pending.pop_back();
    if (each.is_number_float() && (each.get<double>() < 0 || each.get<double>() > most_seconds)) return false;
    if (!each.is_structured()) continue;
    for (const Json& member : each) pending.push_back(&member);
  }
  return true;
}

template <class Value>
Value from_line(std::string_view line) {
  constexpr const char* complaint = "it is damaged: it does not hold what its name says";
  try {
    const Json json = Json::parse(line);
    if (!has_only_seconds_for_reals(json)) support::fail(complaint);
    return json.get<Value>();
  } catch (const Json::exception&) {
    support::fail(complaint);
  }
}

}  // namespace

std::string FunctionRecord::id() const {
  return support::digest(to_line(Json::array({name, signature, kernels})) + trace);
}

Entry to_entry(const ir::Plan& plan) { return {"{}\n", {{"text", print(plan)}}}; }

ir::Plan to_plan(Entry entry) {
  ir::Plan plan = ir::parse_plan(entry.parts["text"]);
  verify(plan, "the cache");
  return plan;
}

Entry to_entry(const KernelRecord& kernel) {
  Entry entry{to_line(kernel)};
  for (const auto& [name, part] : kernel_parts) {
    if (!(kernel.*part).empty()) entry.parts[name] = kernel.*part;
  }
  return entry;
}

Entry to_entry(const FunctionRecord& function) {
  return {to_line(function), {{"trace", function.trace}, {"arguments", to_line(function.arguments)}}};
}

KernelRecord to_kernel_record(Entry entry) {
  auto kernel = from_line<KernelRecord>(entry.summary);
  if (entry.parts.empty()) return kernel;
  for (const auto& [name, part] : kernel_parts) kernel.*part = std::move(entry.parts[name]);
  return kernel;
}

FunctionRecord to_function_record(Entry entry) {
  auto function = from_line<FunctionRecord>(entry.summary);
  if (entry.parts.empty()) return function;
  function.trace = std::move(entry.parts["trace"]);
  function.arguments = from_line<std::vector<ArgumentText>>(entry.parts["arguments"]);
  return function;
}

}  // namespace braze::driver
