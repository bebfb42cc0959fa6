#include "runtime/host_mirror.hpp"

#include "runtime/cross_check.hpp"
#include "runtime/devices.hpp"

namespace braze::runtime {
namespace {

class Mirror {
 public:
  Mirror(const ir::Graph& graph, const Bindings& real) : device_(ir::device_of(graph)), symbols_(real.symbols) {
    std::vector<bool> is_written(graph.parameters.size());
    for (const ir::Node& node : graph.nodes) {
      if (node.op == ir::Op::write) is_written[written_parameter(graph, node)] = true;
    }
    for (size_t i = 0; i < graph.parameters.size(); ++i) {
      const ir::Type& type = graph.type(graph.parameters[i].value);
      parameters_.push_back(type.device == cpu
                                ? real.parameters[i]
                                : add(real.parameters[i], type, graph.parameters[i].strides, is_written[i]));
    }
    for (size_t i = 0; i < graph.results.size(); ++i) {
      const ir::Type& type = graph.type(graph.results[i]);
      results_.push_back(add(real.results[i], type, ir::contiguous_strides(type.shape), true));
    }
    download();
  }

  Bindings bindings() const { return {parameters_, results_, symbols_}; }

  void download() const {
    for (const Copy& each : copies_) copy_bytes(each.on_host.get(), cpu, each.real, device_, each.bytes);
  }

  void upload() const {
    for (const Copy& each : copies_) {
      if (each.changes) copy_bytes(each.real, device_, each.on_host.get(), cpu, each.bytes);
    }
  }

 private:
  struct Copy {
    std::byte* real;
    int64_t bytes;
    bool changes;
    std::shared_ptr<std::byte> on_host{};
  };

  void* add(void* first, const ir::Type& type, const std::vector<ir::Expr>& strides, bool changes) {
    const auto [before, bytes] = reach_of(type, strides, symbols_);
    copies_.push_back({static_cast<std::byte*>(first) - before, bytes, changes, allocate_on(cpu, bytes)});
    return copies_.back().on_host.get() + before;
  }

  Device device_;
  std::span<const int64_t> symbols_;
  std::vector<Copy> copies_;
  std::vector<void*> parameters_, results_;
};

class Action final : public Executable {
 public:
  explicit Action(std::function<void(const Bindings&)> action) : action_(std::move(action)) {}
  void run(const Bindings& bindings) const override { action_(bindings); }
  void explain(std::span<const int64_t> /*symbols*/, Explanation& /*explanation*/) const override {}

 private:
  std::function<void(const Bindings&)> action_;
};

}  // namespace

std::unique_ptr<Executable> through_host(ir::Graph graph, std::unique_ptr<Executable> on_host) {
  return std::make_unique<Action>(
      [graph = std::move(graph), inner = std::shared_ptr(std::move(on_host))](const Bindings& real) {
        const Mirror mirror(graph, real);
        inner->run(mirror.bindings());
        mirror.upload();
      });
}

std::optional<std::string> run_beside_interpreter_on_host(const ir::Graph& graph, const Executable& plan,
                                                          const Bindings& bindings) {
  const Mirror mirror(graph, bindings);
  const Action as_if_on_host([&](const Bindings& /*mirrored*/) {
    plan.run(bindings);
    mirror.download();
  });
  return run_beside_interpreter(graph, as_if_on_host, mirror.bindings());
}

}  // namespace braze::runtime
