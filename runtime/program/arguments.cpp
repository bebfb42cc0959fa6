#include "runtime/program/arguments.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/diagnostics.hpp"

namespace braze::runtime {
namespace {

std::pair<uintptr_t, uintptr_t> extent_of(const Argument& x) {
  int64_t before = 0;
  int64_t bytes = x.bytes();
  if (bytes > 0 && !x.strides.empty()) {
    bytes = itemsize(x.dtype);
    for (size_t d = 0; d < x.sizes.size(); ++d) {
      const int64_t reach = (x.sizes[d] - 1) * x.strides[d] * itemsize(x.dtype);
      before -= std::min<int64_t>(reach, 0);
      bytes += std::abs(reach);
    }
  }
  const uintptr_t first = std::bit_cast<uintptr_t>(x.data) - before;
  return {first, first + bytes};
}

/// Calls `copy(strided, dense, bytes)` for each run of neighbours, and returns the end of the dense ones.
template <class Copy>
std::byte* for_each_run(const Argument& x, std::byte* dense, const Copy& copy) {
  if (x.is_contiguous()) return copy(x.data, dense, x.bytes()), dense + x.bytes();
  for (int64_t i = 0; i < x.sizes[0]; ++i) {
    std::byte* row = x.data + i * x.strides[0] * itemsize(x.dtype);
    dense = for_each_run({row, x.dtype, cpu, x.sizes.subspan(1), x.strides.subspan(1)}, dense, copy);
  }
  return dense;
}

}  // namespace

int64_t Argument::bytes() const {
  int64_t total = itemsize(dtype);
  for (const int64_t size : sizes) total = ir::checked_multiply(total, size);
  return total;
}

bool Argument::is_contiguous() const {
  int64_t step = 1;
  for (size_t d = strides.size(); d-- > 0; step *= sizes[d]) {
    if (sizes[d] != 1 && strides[d] != step) return bytes() == 0;
  }
  return true;
}

void gather(const Argument& strided, std::byte* dense) {
  for_each_run(strided, dense, [](std::byte* from, std::byte* to, size_t bytes) { std::memcpy(to, from, bytes); });
}

void scatter(const Argument& strided, std::byte* dense) {
  for_each_run(strided, dense, [](std::byte* to, std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); });
}

SignatureMatcher::SignatureMatcher(const ir::Manifest& manifest, Device device) : manifest_(manifest), device_(device) {
  for (const ir::Manifest::Parameter& parameter : manifest.parameters) {
    if (parameter.role == ir::Manifest::Parameter::Role::argument) parameters_.push_back(&parameter);
  }
  for (const ir::Manifest::Signature& signature : manifest.signatures) formulas_.emplace_back(signature.symbols);
}

std::vector<std::string> SignatureMatcher::describe() const {
  const ir::Manifest::Signature& general = manifest_.signatures.back();
  std::vector<std::string> texts;
  texts.reserve(parameters_.size() + manifest_.integers.size());
  for (size_t i = 0; i < parameters_.size(); ++i)
    texts.push_back(fmt::format("{}: {}", parameters_[i]->name, to_string(general.arguments[i], general.names)));
  for (const std::string& name : manifest_.integers) texts.push_back(name + ": i64[]");
  return texts;
}

void SignatureMatcher::refuse_type(size_t position, const Argument& given, std::span<const int64_t> symbols) const {
  const ir::Manifest::Signature& general = manifest_.signatures.back();
  const ir::Type& type = general.arguments[position];
  std::string here;
  if (!symbols.empty() && !std::ranges::all_of(type.shape, &ir::Expr::is_constant))
    here = fmt::format(", which is [{}] in this call", support::join(ir::evaluate(type.shape, symbols)));
  support::fail("{} must be {}{}, and is {}[{}]", parameters_[position]->name, to_string(type, general.names), here,
                to_string(given.dtype), support::join(given.sizes));
}

void SignatureMatcher::require_kinds(std::span<const Argument> arguments) const {
  if (arguments.size() != parameters_.size() + manifest_.integers.size())
    support::fail("it takes ({}), and is given {} arguments", support::join(describe()), arguments.size());
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Argument& given = arguments[i];
    const ir::Manifest::Parameter& parameter = *parameters_[i];
    const ir::Type& type = manifest_.signatures.back().arguments[i];
    if (given.dtype != type.dtype || std::ssize(given.sizes) != type.rank() ||
        std::ranges::any_of(given.sizes, [](int64_t size) { return size < 0; }))
      refuse_type(i, given, {});
    if (const Device wanted = parameter.is_generator ? cpu : device_; given.device != wanted)
      support::fail("{} must be on {}, and is on {}", parameter.name, ir::to_string(wanted),
                    ir::to_string(given.device));
    if (given.bytes() > 0 && given.data == nullptr) support::fail("{} has no data", parameter.name);
    if (given.is_contiguous()) continue;
    if (device_ != cpu || parameter.is_generator) support::fail("{} must be contiguous", parameter.name);
    const auto [first, last] = extent_of(given);
    if (parameter.is_written && std::cmp_less(last - first, given.bytes()))
      support::fail("it writes to {}, whose elements overlap each other", parameter.name);
  }
  for (size_t i = 0; i < manifest_.integers.size(); ++i) {
    const Argument& given = arguments[parameters_.size() + i];
    if (given.dtype != i64 || !given.sizes.empty() || given.device != cpu || given.data == nullptr)
      support::fail("{} must be i64[] on the CPU, and is {}[{}]", manifest_.integers[i], to_string(given.dtype),
                    support::join(given.sizes));
  }
}

void SignatureMatcher::require_apart(std::span<const Argument> arguments) const {
  for (size_t written = 0; written < parameters_.size(); ++written) {
    if (!parameters_[written]->is_written) continue;
    const auto [first, last] = extent_of(arguments[written]);
    for (size_t other = 0; other < parameters_.size(); ++other) {
      const auto [begin, end] = extent_of(arguments[other]);
      if (other != written && std::max(first, begin) < std::min(last, end))
        support::fail("it writes to {}, which overlaps {}", parameters_[written]->name, parameters_[other]->name);
    }
  }
}

size_t SignatureMatcher::match(std::span<const Argument> arguments, ir::Formulas::Values& symbols) const {
  require_kinds(arguments);
  require_apart(arguments);
  ir::Formulas::Values given;
  for (size_t i = 0; i < arguments.size(); ++i) {
    for (const int64_t size : arguments[i].sizes) given.push_back(size);
    if (i >= parameters_.size()) given.push_back(ir::Scalar::load(arguments[i].data, i64).integer());
  }
  for (size_t number = 0;; ++number) {
    const ir::Manifest::Signature& signature = manifest_.signatures[number];
    symbols.clear();
    formulas_[number].evaluate(given, symbols);
    auto has_shape = [&](const ir::Type& type, const Argument& argument) {
      return std::ranges::equal(type.shape, argument.sizes, {},
                                [&](const ir::Expr& size) { return evaluate(size, symbols); });
    };
    const auto misfit = std::ranges::mismatch(signature.arguments, arguments, has_shape);
    const auto broken = std::ranges::find_if(signature.conditions,
                                             [&](const ir::Condition& each) { return !each.guard.holds(symbols); });
    if (misfit.in1 == signature.arguments.end() && broken == signature.conditions.end()) return number;
    if (number + 1 < manifest_.signatures.size()) continue;
    if (misfit.in1 != signature.arguments.end()) refuse_type(misfit.in2 - arguments.begin(), *misfit.in2, symbols);
    auto shape_of = [&](const Argument& each) {
      const size_t position = &each - arguments.data();
      if (position < parameters_.size()) return fmt::format("[{}]", support::join(each.sizes));
      return std::to_string(ir::Scalar::load(each.data, i64).integer());
    };
    support::fail("it takes ({}) with {}, and is given {}", support::join(describe()), broken->otherwise,
                  support::join(arguments, shape_of));
  }
}

}  // namespace braze::runtime
