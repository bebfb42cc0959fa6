// What a program's file says of itself. Its text is a stored format, and so is that of the plans in the file.
#pragma once
#include "ir/plan/phase.hpp"

namespace braze::ir {

/// Large things are *sections* of the file, and are named by their numbers.
struct Manifest {
  struct Section {
    int64_t bytes = 0;
    std::string digest;
  };

  /// All are contiguous.
  struct Parameter {
    enum class Role : uint8_t { argument, captured, reservation };

    std::string name;
    Role role = Role::argument;
    bool is_written = false;
    bool is_generator = false;  // so it is on the CPU
    int section = -1;           // of one that is captured
    int generator = -1;         // of a reservation: the parameter that it reserves from,
    int64_t streams = 0;        // and how much
  };

  /// The calls that one trace serves.
  struct Signature {
    std::vector<std::string> names;  // of the symbols
    std::vector<Expr> symbols;       // their values, from the sizes of all arguments in a row, and then the integers
    std::vector<Type> arguments;
    std::vector<Condition> conditions;
  };

  /// A plan, and the calls that it is tuned to.
  struct Choice {
    std::vector<Guard> guards{};
    int section = -1;
    std::vector<int64_t> kernels{};  // for a CPU where each starts in the image, and for a GPU its section
  };

  struct Task {
    Phase phase;
    std::vector<Choice> choices;  // the first that fits is taken, and the last always does
    std::string key{};            // of a derivation: equal for equal values
  };

  /// The work of one signature. Its derivations run once, and their outputs count as further parameters.
  struct Body {
    std::vector<Task> derivations, phases;
  };

  /// For a CPU, a function whose address goes into the image at that offset. For a GPU, a source of the runtime's own,
  /// and its section.
  struct Import {
    std::string name;
    int64_t place = 0;
  };

  /// The code for one target.
  struct Variant {
    std::string target;  // such as x86-64-v3 or sm_90
    Device::Kind device = Device::Kind::cpu;
    std::vector<std::string> features{};  // that a CPU needs, its architecture among them
    int rank = 0;                         // the higher, the faster; of a GPU, its compute capability
    int64_t cores = 1;                    // that it is tuned to
    int image = -1;
    std::vector<Import> imports{};
    std::vector<Body> bodies{};  // for each signature
  };

  std::string name;
  std::vector<Parameter> parameters;
  std::vector<std::string> integers, results;  // their names
  std::string assignments;                     // as the comment of a trace has them
  std::vector<Signature> signatures;           // the first that fits is taken
  std::vector<Variant> variants;
  std::vector<Section> sections;
};

std::string print(const Manifest& manifest);
Manifest parse_manifest(std::string_view text);

}  // namespace braze::ir
