#include "driver/interpreter/host_mirror.hpp"

#include "driver/interpreter/cross_check.hpp"
#include "runtime/device/devices.hpp"

namespace braze::driver {
namespace {

class Mirror {
 public:
  Mirror(const ir::Graph& graph, const runtime::Bindings& real)
      : device_(ir::device_of(graph)), symbols_(real.symbols) {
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

  runtime::Bindings bindings() const { return {parameters_, results_, symbols_}; }

  void download() const {
    for (const Copy& each : copies_) runtime::copy_bytes(each.on_host.get(), cpu, each.real, device_, each.bytes);
  }

  void upload() const {
    for (const Copy& each : copies_) {
      if (each.changes) runtime::copy_bytes(each.real, device_, each.on_host.get(), cpu, each.bytes);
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
    const auto [before, bytes] = runtime::reach_of(type, strides, symbols_);
    copies_.push_back({static_cast<std::byte*>(first) - before, bytes, changes, runtime::allocate_on(cpu, bytes)});
    return copies_.back().on_host.get() + before;
  }

  Device device_;
  std::span<const int64_t> symbols_;
  std::vector<Copy> copies_;
  std::vector<void*> parameters_, results_;
};

class Action final : public runtime::Executable {
 public:
  explicit Action(std::function<void(const runtime::Bindings&)> action) : action_(std::move(action)) {}
  void run(const runtime::Bindings& bindings) const override { action_(bindings); }
  void explain(std::span<const int64_t> /*symbols*/, Explanation& /*explanation*/) const override {}

 private:
  std::function<void(const runtime::Bindings&)> action_;
};

}  // namespace

std::unique_ptr<runtime::Executable> through_host(ir::Graph graph, std::unique_ptr<runtime::Executable> on_host) {
  return std::make_unique<Action>(
      [graph = std::move(graph), inner = std::shared_ptr(std::move(on_host))](const runtime::Bindings& real) {
        const Mirror mirror(graph, real);
        inner->run(mirror.bindings());
        mirror.upload();
      });
}

std::optional<std::string> run_beside_interpreter_on_host(const ir::Graph& graph, const runtime::Executable& plan,
                                                          const runtime::Bindings& bindings) {
  const Mirror mirror(graph, bindings);
  const Action as_if_on_host([&](const runtime::Bindings& /*mirrored*/) {
    plan.run(bindings);
    mirror.download();
  });
  return run_beside_interpreter(graph, as_if_on_host, mirror.bindings());
}

}  // namespace braze::driver
