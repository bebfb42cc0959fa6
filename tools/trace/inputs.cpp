#include "trace/inputs.hpp"

#include <algorithm>

#include "braze/files.hpp"
#include "braze/ops.hpp"
#include "frontend/files/archive.hpp"
#include "frontend/files/file.hpp"
#include "frontend/files/formats.hpp"
#include "ir/text/text.hpp"
#include "trace/sizes.hpp"

namespace braze::tools {
namespace {

std::string list_names(const auto& names) { return support::join_some(names, frontend::show_name); }

bool names_npy_file(const std::string& input) {
  using frontend::npy_magic;
  return input.ends_with(".npy") ||
         (!std::filesystem::is_directory(input) && frontend::InputFile(input).text(0, npy_magic.size()) == npy_magic);
}

class Inputs {
 public:
  explicit Inputs(const Interface& interface) : interface_(interface) {
    for (const Interface::Input& input : interface.inputs) {
      names_.push_back(input.name);
      types_.push_back(input.type);
    }
    tensors.resize(names_.size());
  }

  /// Those with a name go first, so the others fill what is left.
  void read(const std::vector<std::string>& inputs) {
    std::vector<std::string> unnamed;
    for (const std::string& input : inputs) {
      std::error_code ignored;
      if (const size_t sign = input.find('='); sign != std::string::npos && !std::filesystem::exists(input, ignored)) {
        if (!give(input.substr(0, sign), [&] { return load_npy(input.substr(sign + 1)); }))
          support::fail("the {} takes no {}. It takes {}.", interface_.kind, ir::quote_name(input.substr(0, sign)),
                        list_names(names_));
      } else if (names_npy_file(input)) {
        unnamed.push_back(input);
      } else {
        read_by_name(input);
      }
    }
    for (const std::string& input : unnamed) {
      const auto open = std::ranges::find(tensors, false, &Tensor::defined);
      if (open == tensors.end())
        support::fail("{} is one input too many. The {} takes {}.", input, interface_.kind,
                      names_.empty() ? "none" : list_names(names_));
      *open = load_npy(input);
    }
  }

  /// NumPy makes f64 and i64 unless it is told otherwise, and checkpoints come in half precision.
  void convert() {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i].defined() && frontend::is_convertible(tensors[i].dtype(), types_[i].dtype))
        tensors[i] = frontend::convert_stored(tensors[i], types_[i].dtype, ir::quote_name(names_[i]));
    }
  }

  /// Adds to `sizes` those that the tensors have.
  void learn_sizes(std::map<int, int64_t>& sizes) const {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i].defined() || tensors[i].dim() != types_[i].rank()) continue;
      for (int d = 0; d < types_[i].rank(); ++d) {
        const ir::Atom* symbol = types_[i].shape[d].as_atom();
        if (symbol == nullptr || !symbol->is_leaf()) continue;
        const auto size = static_cast<int64_t>(tensors[i].size(d));
        if (const int64_t known = sizes.emplace(symbol->id, size).first->second; known != size && interface_.ties_sizes)
          support::fail("{} is {}, and {} in dimension {} of {}", interface_.symbols[symbol->id].name, known, size, d,
                        ir::quote_name(names_[i]));
      }
    }
  }

  /// Whole numbers are 0 or 1, which most uses as an index allow.
  void make_up_the_rest(const std::map<int, int64_t>& sizes) {
    const Generator generator;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i].defined() || interface_.inputs[i].has_default) continue;
      Shape shape;
      for (const ir::Expr& size : types_[i].shape) {
        const ir::Expr known = with_sizes(size, sizes);
        for_each_atom(known, [&](const ir::Atom& atom) {
          if (atom.is_leaf())
            support::fail("--random needs a value for {0}, such as --size {0}=64", interface_.symbols[atom.id].name);
        });
        shape.push_back(known.constant());
      }
      const RandomOptions options{.generator = generator};
      tensors[i] =
          (ir::is_inexact(types_[i].dtype) ? randn(shape, options) : randint(2, shape, options)).to(types_[i].dtype);
    }
  }

  void require_all() const {
    std::vector<std::string> missing;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i].defined() && !interface_.inputs[i].has_default) missing.push_back(names_[i]);
    }
    if (!missing.empty())
      support::fail("there is no input for {}. Name a file for each, or pass --random.", list_names(missing));
  }

  std::vector<Tensor> tensors;

 private:
  bool give(const std::string& name, const std::function<Tensor()>& read) {
    const auto found = std::ranges::find(names_, name);
    if (found == names_.end()) return false;
    Tensor& place = tensors[found - names_.begin()];
    if (place.defined()) support::fail("{} is given twice", ir::quote_name(name));
    place = read();
    return true;
  }

  /// A checkpoint of an argument lacks the argument's own name, so "weight" fills "arg0.weight" if nothing else fits.
  void read_by_name(const std::string& path) {
    std::multimap<std::string, std::string> by_ending;
    for (const std::string& name : names_) {
      if (const size_t dot = name.find('.'); dot != std::string::npos) by_ending.emplace(name.substr(dot + 1), name);
    }
    std::vector<std::string> unused;
    const frontend::Archive file = frontend::open_archive(path);
    for (const auto& stored : file.tensors) {
      const std::string& name = stored.first;
      auto read = [&] { return stored.second.read(name); };
      if (!give(name, read) && !(by_ending.count(name) == 1 && give(by_ending.find(name)->second, read)))
        unused.push_back(name);
    }
    if (unused.size() == file.tensors.size())
      support::fail("{} has {}, and the {} takes {}", path, unused.empty() ? "no tensor" : list_names(unused),
                    interface_.kind, list_names(names_));
  }

  const Interface& interface_;
  std::vector<std::string> names_;
  std::vector<ir::Type> types_;
};

}  // namespace

std::vector<Tensor> read_inputs(const Interface& interface, const RunOptions& options, std::map<int, int64_t> sizes,
                                Device device) {
  Inputs inputs(interface);
  inputs.read(options.inputs);
  inputs.convert();
  inputs.learn_sizes(sizes);
  if (options.fills_at_random) inputs.make_up_the_rest(sizes);
  inputs.require_all();
  for (Tensor& tensor : inputs.tensors) {
    if (tensor.defined()) tensor = tensor.to(device);
  }
  return std::move(inputs.tensors);
}

}  // namespace braze::tools
