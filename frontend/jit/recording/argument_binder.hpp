#pragma once
#include <functional>

#include "frontend/jit/recording/size_history.hpp"
#include "frontend/jit/recording/specialization.hpp"
#include "support/diagnostics.hpp"

namespace braze::frontend {

/// Gives each leaf of the arguments a name and a traced placeholder, and notes what the signature must say of it.
class ArgumentBinder final : public detail::ArgumentVisitor {
 public:
  ArgumentBinder(Trace& trace, SizeChoice sizes) : trace_(trace), sizes_(std::move(sizes)) {}

  Tensors tensors;
  std::vector<Dim> dims;
  std::vector<Signature::Pattern> patterns;
  std::vector<Signature::Source> sources;
  std::vector<ArgumentText> texts;
  std::vector<std::string> symbol_names;  // in the user's terms

 private:
  void enter(const detail::Label& label) override;
  void leave() override { path_.pop_back(); }
  void length(size_t count) override { note(fmt::format("{} item{}", count, count == 1 ? "" : "s")); }
  void leaf(const Tensor& tensor) override;
  void leaf(const Dim& dim) override;
  void show(std::string_view text) override;
  void show(double number) override { note(fmt::format("{}", number)); }
  void show(int64_t number) override { note(std::to_string(number)); }

  void note(const std::string& value) { texts.push_back({path_.back(), value, value}); }

  Trace& trace_;
  SizeChoice sizes_;
  std::vector<std::string> path_;  // the names of the trees that are open
};

/// "arg0.weight" is "argument 0 at weight".
std::string in_words(std::string name);

/// Rejects a copy of the arguments whose leaves are not in their order.
void require_same_order(const std::string& name, const detail::Flattened& arguments, const detail::Slots& copy);

}  // namespace braze::frontend
