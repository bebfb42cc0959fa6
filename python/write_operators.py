"""Writes the Python bindings of the operators from their declarations, so that an operator needs none of its own.

python write_operators.py OUTPUT HEADER ...

The fields of an options struct become keywords, and an enum is given by the name or the number of its member.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from cxxheaderparser.errors import CxxParseError
from cxxheaderparser.simple import ClassScope, NamespaceScope, parse_string
from cxxheaderparser.types import EnumDecl, Function, Parameter, Reference, Type

RESULTS = {"Tensor", "ValuesAndIndices", "UniqueAll", "std::pair<Tensor, Tensor>", "std::vector<Tensor>"}
RESULTS |= {"Lstsq", "std::tuple<Tensor, Tensor, Tensor>"}
# An operator in one of these is named as in ATen, with the namespace in front.
NAMESPACES = ("fft", "linalg", "special")
UNBOUND_FUNCTIONS = {"allclose", "default_generator", "equal", "from_blob", "manual_seed"}
UNBOUND_FIELD_TYPES = ("detail::", "std::optional<Device>")


def parse(headers: list[Path]) -> NamespaceScope:
    source = "".join(f'#line 1 "{path.name}"\n{path.read_text(encoding="utf-8")}\n' for path in headers)
    # The parser expands no macros, and passes over an assertion.
    return parse_string(source.replace("BRAZE_FIELDS(", "static_assert(")).namespace.namespaces["braze"]


def require(holds: object, name: str, rule: str) -> None:
    if not holds:
        sys.exit(f"Cannot bind braze::{name} to Python: {rule}. See python/write_operators.py.")


def is_bound(function: Function) -> bool:
    takes_braces = any("std::initializer_list" in each.type.format() for each in function.parameters)
    only_for_cpp = function.template or function.operator or function.deleted or takes_braces
    return not only_for_cpp and function.name.format() not in UNBOUND_FUNCTIONS


def type_of(parameter: Parameter) -> str:
    """Its type, if it is passed by value or by const reference."""
    match parameter.type:
        case Type(name) | Reference(Type(name, const=True)):
            return name.format()
    return ""


def keywords_of(options: ClassScope) -> list[str | None]:
    require(not options.class_decl.bases, options.class_decl.typename.segments[-1].format(), "it must have no base")
    return [each.name for each in options.fields if not each.type.format().startswith(UNBOUND_FIELD_TYPES)]


def write_enum(enum: EnumDecl) -> str:
    name = enum.typename.segments[-1].format()
    require(not any(member.value for member in enum.values), name, "its members must be numbered by their position")
    names = ", ".join(json.dumps(member.name) for member in enum.values)
    return f"template <> std::vector<std::string_view> member_names<{name}>() {{ return {{{names}}}; }}"


def write_operator(function: Function, prefix: str, structs: dict[str, ClassScope]) -> str:
    name, parameters = prefix + function.name.format(), list(function.parameters)
    result = function.return_type and function.return_type.format()
    require(result in RESULTS, name, f"its result, {result}, is not in RESULTS")
    options = (
        type_of(parameters.pop()).rpartition("::")[2]
        if parameters and type_of(parameters[-1]).endswith("Options")
        else None
    )
    require(not options or options in structs, name, f"no header of operators defines {options}")
    keywords = keywords_of(structs[options]) if options else []

    arguments = []
    for position, each in enumerate(parameters):
        require(each.name and type_of(each), name, f"`{each.format()}` must be a named value or const reference")
        getter, default = ("get_or", f", {each.default.format()}") if each.default else ("get", "")
        arguments.append(f"in.{getter}<{type_of(each)}>({position}{default})")
    statements = [f"in.fill({len(parameters) + i}, options.{keyword});" for i, keyword in enumerate(keywords)]
    if options:
        statements.insert(0, f"{options} options;")
        arguments.append("options")
    body = " ".join([*statements, f"return to_python(braze::{name}({', '.join(arguments)}));"])

    names = ", ".join(map(json.dumps, [*(each.name for each in parameters), *keywords]))
    required = sum(each.default is None for each in parameters)
    text = json.dumps(" ".join((function.doxygen or "").replace("///", "").split()))
    key = name.replace("::", "_")
    return f'{{"{key}", {text}, {{{names}}}, {required}, {len(parameters)}, [](const Arguments& in) {{ {body} }}}},'


def write_bindings(braze: NamespaceScope) -> Iterator[str]:
    for name in braze.namespaces:
        require(name in ("detail", *NAMESPACES), name, "operators must be in namespace braze, or one of NAMESPACES")
    scopes = {"": braze} | {f"{name}::": scope for name, scope in braze.namespaces.items() if name in NAMESPACES}
    structs = {
        each.class_decl.typename.segments[-1].format(): each for scope in scopes.values() for each in scope.classes
    }
    yield '#include "arguments.hpp"\nnamespace braze::python {\nusing namespace linalg;'
    yield "using fft::GridOptions, fft::LineOptions, fft::Norm;"
    yield from (write_enum(enum) for scope in scopes.values() for enum in scope.enums)
    yield "std::vector<Operator> all_operators() { return {"
    for prefix, scope in scopes.items():
        yield from (write_operator(function, prefix, structs) for function in scope.functions if is_bound(function))
    yield "}; }\n}\n"


if __name__ == "__main__":
    output, *headers = map(Path, sys.argv[1:])
    try:
        output.write_text("\n".join(write_bindings(parse(headers))), encoding="utf-8")
    except CxxParseError as error:
        sys.exit(str(error))
