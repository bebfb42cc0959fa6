#pragma once
#include <functional>

#include "frontend/jit/size_history.hpp"
#include "frontend/jit/specialization.hpp"
#include "ir/diagnostics.hpp"

namespace braze::frontend {

/// Gives each leaf of the arguments a name and a traced stand-in, and notes what the signature must say of it.
class ArgumentBinder final : public detail::ArgumentVisitor {
 public:
  ArgumentBinder(Trace& trace, const detail::Flattened& arguments, const SizeChoice& sizes,
                 std::function<void()> on_finish)
      : trace_(trace), arguments_(arguments), sizes_(sizes), on_finish_(std::move(on_finish)) {}

  std::vector<Signature::Pattern> patterns;
  std::vector<Signature::Source> sources;
  std::vector<ArgumentText> texts;

 private:
  void enter(const detail::Label& label) override;
  void leave() override { path_.pop_back(); }
  void length(size_t count) override { note(fmt::format("{} item{}", count, count == 1 ? "" : "s")); }
  void leaf(Tensor& tensor) override;
  void leaf(Dim& dim) override;
  void finish() override { on_finish_(); }
  void show(std::string_view text) override;
  void show(double number) override { note(fmt::format("{}", number)); }
  void show(int64_t number) override { note(std::to_string(number)); }

  void note(const std::string& value) { texts.push_back({path_.back(), value, value}); }

  Trace& trace_;
  const detail::Flattened& arguments_;
  const SizeChoice& sizes_;
  std::function<void()> on_finish_;
  std::vector<std::string> path_;  // the names of the trees that are open
  int dim_count_ = 0;
};

}  // namespace braze::frontend
