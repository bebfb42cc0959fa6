// The public face of a model: its inputs by name, and whether a call is compiled.
#include <atomic>
#include <set>
#include <sstream>

#include "importer/evaluation/call.hpp"
#include "importer/reading/read_model.hpp"
#include "ir/text/text.hpp"

namespace braze {

using namespace importer;

namespace {

/// Tracing has failed, and running the nodes one by one may not.
class Untraceable : public Error {
 public:
  using Error::Error;
};

std::string describe_declared(const OnnxTensor& declared) {
  auto show_size = [](const OnnxTensor::Size& size) {
    if (size.exact) return std::to_string(*size.exact);
    return size.name.empty() ? "?" : ir::quote_name(size.name);
  };
  return fmt::format("{}[{}]", to_string(declared.dtype),
                     declared.shape ? support::join(*declared.shape, show_size) : "...");
}

void require_declared_type(const OnnxTensor& declared, const Tensor& given) {
  auto fits = [](const OnnxTensor::Size& wanted, const Dim& size) { return !wanted.exact || size == *wanted.exact; };
  if (given.dtype() == declared.dtype && (!declared.shape || std::ranges::equal(*declared.shape, given.shape(), fits)))
    return;
  support::fail("{} must be {}, and is {}{}", ir::quote_name(declared.name), describe_declared(declared),
                to_string(given.dtype()), (std::ostringstream() << given.shape()).str());
}

/// Floats with dimensions, but for the statistics of a batch norm and the options of a resize.
std::map<std::string, int> find_weights(const Model& model) {
  std::set<int> fixed;
  for (const Node& node : model.graph.nodes) {
    const size_t first = node.op == "BatchNormalization" ? 3 : 1;
    if ((first == 3 || node.op == "Resize" || node.op == "Upsample") && node.inputs.size() > first)
      fixed.insert(node.inputs.begin() + static_cast<ptrdiff_t>(first), node.inputs.end());
  }
  std::map<std::string, int> weights = model.initializers;
  std::erase_if(weights, [&](const auto& each) {
    const Literal& literal = *model.literals[each.second];
    return !is_floating_point(literal.type->dtype) || literal.sizes.empty() || fixed.contains(each.second);
  });
  return weights;
}

}  // namespace

/// Its functions take a tensor for each input, which is undefined where the default serves, and then the weights.
class detail::ImportedModel {
 public:
  ImportedModel(Model read, std::map<std::string, int> trained)
      : model(std::make_shared<const Model>(std::move(read))),
        weights(std::move(trained)),
        definition_(std::make_shared<const LeafFunction>(std::bind_front(evaluate, model, weights))),
        function_(std::bind_front(&ImportedModel::trace, this), {.name = model->name, .dynamic = false, .pure = true}) {
  }
  ImportedModel(const ImportedModel&) = delete;
  ImportedModel& operator=(const ImportedModel&) = delete;
  ~ImportedModel() = default;

  Tensors call(Tensors arguments) const {
    if (is_tracing()) return call_as_operator(model->name.c_str(), definition_, arguments);
    if (runs_by_node_) return (*definition_)(arguments);
    for (size_t i = 0; i < model->inputs.size(); ++i) arguments[i] = with_dynamic_sizes(arguments[i], model->inputs[i]);
    try {
      return function_(arguments);
    } catch (const Error& error) {
      // If the input is at fault, this throws too. Otherwise a size that depends on values has broken a guess.
      Tensors outputs = (*definition_)(arguments);
      const bool is_untraceable = dynamic_cast<const Untraceable*>(&error) != nullptr;
      if (is_untraceable && !has_seen_sizes_.exchange(true)) return call(arguments);
      log_info(fmt::format("{} has run node by node: {}", model->name, error.what()));
      if (is_untraceable) runs_by_node_ = true;
      return outputs;
    }
  }

  Stats stats() const { return function_.stats(); }

  const std::shared_ptr<const Model> model;
  const std::map<std::string, int> weights;

 private:
  static Tensor with_dynamic_sizes(const Tensor& given, const OnnxTensor& declared) {
    if (!given.defined()) return given;
    Ints dims;
    for (int64_t d = 0; d < given.dim(); ++d) {
      if (!declared.shape || d >= std::ssize(*declared.shape) || !(*declared.shape)[d].exact) dims.push_back(d);
    }
    return dims.empty() ? given : dynamic(alias(given), dims);  // the caller's handle keeps no mark
  }

  static Tensors evaluate(const std::shared_ptr<const Model>& model, const std::map<std::string, int>& weights,
                          const Tensors& arguments) try {
    Evaluator evaluator(*model);
    auto next = arguments.begin();
    Values inputs;
    for (const OnnxTensor& declared : model->inputs) {
      const Tensor& given = *next++;
      if (given.defined()) require_declared_type(declared, given);
      if (given.defined() && !is_tracing() && given.device() != model->device)
        support::fail("{} is on {}, and the model on {}", ir::quote_name(declared.name), ir::to_string(given.device()),
                      ir::to_string(model->device));
      inputs.push_back(given.defined() ? Value(given) : Value());
    }
    for (const auto& [name, value] : weights) evaluator[value] = *next++;
    Tensors outputs;
    for (const Value& value : evaluator.run(model->graph, inputs)) {
      const OnnxTensor& declared = model->graph.declared_outputs[outputs.size()];
      outputs.push_back(clone(value.to_tensor(model->device)));  // or it could be a weight, or an input
      if (outputs.back().dtype() != declared.dtype || value.foreign_type != nullptr)
        support::fail("{} is declared as {}, and its node gives another type", ir::quote_name(declared.name),
                      to_string(declared.dtype));
    }
    return outputs;
  } catch (const Error& error) {
    support::fail("{}: {}", model->name, error.what());
  }

  Tensors trace(const Tensors& arguments) const try { return (*definition_)(arguments); } catch (const Error& error) {
    throw Untraceable(error.what());
  }

  std::shared_ptr<const LeafFunction> definition_;
  Function<Tensors(const Tensors&)> function_;
  mutable std::atomic<bool> has_seen_sizes_ = false, runs_by_node_ = false;
};

OnnxModel import_onnx(const std::filesystem::path& path, const ImportOptions& options) {
  Model model = read_model(path, options.device);
  OnnxModel made;
  const auto weights = options.trainable ? find_weights(model) : std::map<std::string, int>();
  for (const auto& [name, value] : weights) {
    made.weights[name] = clone(Value(model.literals[value].get()).to_tensor(options.device));
    model.literals[value] =
        std::make_shared<const Literal>(Literal{model.literals[value]->type, {}});  // a call fills it
  }
  made.imported_ = std::make_shared<const detail::ImportedModel>(std::move(model), weights);
  return made;
}

const detail::ImportedModel& OnnxModel::imported() const {
  if (!imported_) detail::fail("this braze::OnnxModel is empty. Assign the result of import_onnx to it first.");
  return *imported_;
}

const std::vector<OnnxTensor>& OnnxModel::inputs() const { return imported().model->inputs; }

const std::vector<OnnxTensor>& OnnxModel::outputs() const { return imported().model->graph.declared_outputs; }

Stats OnnxModel::stats() const { return imported().stats(); }

std::map<std::string, Tensor> OnnxModel::operator()(const std::map<std::string, Tensor>& inputs) const {
  const std::string& name = imported().model->name;
  Tensors arguments;
  size_t found = 0;
  bool is_complete = true;
  for (const OnnxTensor& input : this->inputs()) {
    const auto entry = inputs.find(input.name);
    found += entry != inputs.end() ? 1 : 0;
    arguments.push_back(entry != inputs.end() ? detail::as_tensor(name.c_str(), entry->second) : Tensor());
    is_complete &= arguments.back().defined() || input.has_default;
  }
  if (!is_complete || found != inputs.size()) {
    std::vector<std::string> needed;
    for (const OnnxTensor& input : this->inputs()) {
      if (!input.has_default)
        needed.push_back(fmt::format("{}: {}", ir::quote_name(input.name), describe_declared(input)));
    }
    detail::fail(fmt::format("{}: it takes ({}), and is given ({})", name, support::join(needed),
                             support::join_some(inputs, [](const auto& each) { return ir::quote_name(each.first); })));
  }
  for (const auto& [weight, value] : imported().weights) {
    if (!weights.contains(weight)) detail::fail(fmt::format("{}: its weights lack {}", name, ir::quote_name(weight)));
    arguments.push_back(weights.at(weight));
  }
  const Tensors results = imported().call(std::move(arguments));
  std::map<std::string, Tensor> named;
  for (size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = results[i];
  return named;
}

}  // namespace braze
