// A model once it is read: its functions are inlined, its nodes in order, and its values numbered through all graphs.
#pragma once
#include <mutex>
#include <variant>

#include "braze/onnx.hpp"
#include "braze/ops/random.hpp"
#include "importer/graph/element_types.hpp"

namespace braze::importer {

using Ints = std::vector<int64_t>;
using Reals = std::vector<double>;
using Texts = std::vector<std::string>;
using Tensors = std::vector<Tensor>;

/// An initializer, or a tensor in an attribute.
struct Literal {
  const ElementType* type;
  Ints sizes;
  /// A small one may be a shape or an option. A trace gets its elements as numbers, which it can compute with.
  std::optional<std::variant<Ints, Reals>> elements{};
  Tensor tensor{};  // of any other
};

/// The number of a value, or this for an input or an output that is left out.
inline constexpr int left_out = -1;

/// Of a name from the file, in a message.
inline constexpr size_t longest_shown_name = 120;

struct Graph;

/// One number or text is a list of one.
using Attribute = std::variant<Ints, Reals, Texts, std::shared_ptr<const Literal>, std::shared_ptr<const Graph>>;

class Call;
struct Results;

struct Node {
  std::string name, op;
  Results (*run)(const Call&) = nullptr;
  int64_t opset = 0;
  std::vector<int> inputs{}, outputs{};
  std::map<std::string, std::shared_ptr<const Attribute>, std::less<>> attributes{};
  std::optional<Generator> generator{};  // if it has a seed
  std::vector<int> last_uses{};          // the values of its graph that no later node needs
};

struct Graph {
  std::vector<int> inputs, outputs;
  std::vector<OnnxTensor> declared_outputs;
  std::vector<Node> nodes;
  std::vector<int> captures;  // the values of outer graphs that it uses
};

/// The sizes that nodes have read from tensors when they ran outside a trace. A trace takes them for its guesses.
class SeenSizes {
 public:
  using Place = std::pair<const Node*, size_t>;  // and which of its reads

  void note(const Place& place, const Shape& sizes) {
    const std::scoped_lock lock(mutex_);
    sizes_[place] = sizes;
  }
  Shape at(const Place& place) {
    const std::scoped_lock lock(mutex_);
    return sizes_[place];
  }

 private:
  std::mutex mutex_;
  std::map<Place, Shape> sizes_;
};

struct Model {
  std::string name;
  Graph graph;
  std::vector<OnnxTensor> inputs;
  std::vector<std::shared_ptr<const Literal>> literals;  // for each value; null unless it is one
  std::map<std::string, int> initializers;               // of the outermost graph
  Device device;
  std::shared_ptr<SeenSizes> seen = std::make_shared<SeenSizes>();
};

}  // namespace braze::importer
