#include "ir/plan/manifest.hpp"

#include "ir/text/syntax.hpp"

namespace braze::ir {
namespace {

/// Each item starts with `word`, which must start nothing that can follow the list.
template <class T>
void entries(Syntax& io, std::string_view word, std::vector<T>& items, void (*each)(Syntax&, T&)) {
  io.list(word, word, items, [&](T& item, size_t) { each(io, item); });
}

void type_syntax(Syntax& io, Type& type) { io(type.dtype, type.shape); }

void guard_syntax(Syntax& io, Guard& guard) {
  io("(", guard.expr, ")");
  io.choice(guard.relation, {" == 0", " != 0", " >= 0"});
}

void condition_syntax(Syntax& io, Condition& condition) {
  guard_syntax(io, condition.guard);
  io(" ", condition.otherwise, "\n");
}

void parameter_syntax(Syntax& io, Manifest::Parameter& parameter) {
  io(parameter.name);
  io.choice(parameter.role, {" passed", " captured", " reserved"});
  io.flag(" written", parameter.is_written);
  io.flag(" generator", parameter.is_generator);
  io.option(" at ", parameter.section, -1);
  if (io.optional(" from ", parameter.generator >= 0)) io(parameter.generator, ", ", parameter.streams);
  io(";\n");
}

void signature_syntax(Syntax& io, Manifest::Signature& signature) {
  io(signature.names, " = ", signature.symbols);
  entries(io, " takes ", signature.arguments, type_syntax);
  io(";\n");
  entries(io, "needs ", signature.conditions, condition_syntax);
}

void choice_syntax(Syntax& io, Manifest::Choice& choice) {
  io(choice.section, " with ", choice.kernels);
  entries(io, " when ", choice.guards, guard_syntax);
  io(";\n");
}

void task_syntax(Syntax& io, Manifest::Task& task) {
  io(task.phase.inputs);
  entries(io, " gives ", task.phase.outputs, type_syntax);
  io.option(" reads ", task.phase.reads);
  io.option(" key ", task.key);
  io(";\n");
  entries(io, "needs ", task.phase.conditions, condition_syntax);
  entries(io, "plan ", task.choices, choice_syntax);
}

void body_syntax(Syntax& io, Manifest::Body& body) {
  entries(io, "derivation ", body.derivations, task_syntax);
  entries(io, "phase ", body.phases, task_syntax);
}

void import_syntax(Syntax& io, Manifest::Import& each) { io(each.name, " at ", each.place, "\n"); }

void variant_syntax(Syntax& io, Manifest::Variant& variant) {
  io(variant.target);
  io.choice(variant.device, {" cpu ", " cuda "});
  io(variant.features, " rank ", variant.rank, " cores ", variant.cores, " image ", variant.image, "\n");
  entries(io, "import ", variant.imports, import_syntax);
  entries(io, "body:\n", variant.bodies, body_syntax);
}

void section_syntax(Syntax& io, Manifest::Section& section) { io(section.bytes, " ", section.digest, "\n"); }

void manifest_syntax(Syntax& io, Manifest& manifest) {
  io("program ", manifest.name, " integers ", manifest.integers, " results ", manifest.results, " assignments ",
     manifest.assignments, "\n");
  entries(io, "parameter ", manifest.parameters, parameter_syntax);
  entries(io, "signature ", manifest.signatures, signature_syntax);
  entries(io, "variant ", manifest.variants, variant_syntax);
  entries(io, "section ", manifest.sections, section_syntax);
}

}  // namespace

std::string print(const Manifest& manifest) { return Syntax::print(manifest, manifest_syntax); }

Manifest parse_manifest(std::string_view text) { return Syntax::parse(text, manifest_syntax); }

}  // namespace braze::ir
