#include <llvm/Config/llvm-config.h>

#include <algorithm>
#include <array>

#include "codegen/cpu/lanes.hpp"

namespace braze::codegen::cpu {
namespace {

// No processor that we target has slower instructions for that.
constexpr int any_alignment = 1;

}  // namespace

void add_attribute(LLVMValueRef function, LLVMAttributeIndex where, std::string_view name) {
  LLVMContextRef context = LLVMGetModuleContext(LLVMGetGlobalParent(function));
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  LLVMAddAttributeAtIndex(function, where, LLVMCreateEnumAttribute(context, kind, 0));
}

Builder::Builder(LLVMValueRef function, const Target& target, int width)
    : function_(function),
      module_(LLVMGetGlobalParent(function)),
      target_(target),
      width_(width),
      builder_(LLVMCreateBuilderInContext(context())),
      prologue_(LLVMCreateBuilderInContext(context())) {
  LLVMPositionBuilderAtEnd(prologue_.get(), add_block());
  LLVMBasicBlockRef start = add_block();
  LLVMPositionBuilderBefore(prologue_.get(), LLVMBuildBr(prologue_.get(), start));
  LLVMPositionBuilderAtEnd(get(), start);
}

LLVMBasicBlockRef Builder::add_block() const { return LLVMAppendBasicBlockInContext(context(), function_, ""); }

LLVMTypeRef Builder::type(DType dtype, bool vector) const {
  LLVMTypeRef element = LLVMIntTypeInContext(context(), dtype == boolean ? 1 : 8 * itemsize(dtype));
  if (dtype == f32) element = LLVMFloatTypeInContext(context());
  if (dtype == f64) element = LLVMDoubleTypeInContext(context());
  return vector ? LLVMVectorType(element, width_) : element;
}

LLVMValueRef Builder::word(int64_t value) const { return LLVMConstInt(type(i32), value, 1); }

Lanes Builder::constant(ir::Scalar value) {
  const DType dtype = value.dtype();
  const bool is_real = dtype == f32 || dtype == f64;
  return {this,
          dtype,
          {is_real ? LLVMConstReal(type(dtype), value.real()) : LLVMConstInt(type(dtype), value.stored_bits(), 0)}};
}

Lanes Builder::iota(DType dtype) {
  Operands steps;
  for (int lane = 0; lane < width_; ++lane) steps.push_back(LLVMConstInt(type(dtype), lane, 0));
  return {this, dtype, {LLVMConstVector(steps.data(), width_)}};
}

Lanes Builder::map(DType dtype, std::initializer_list<Lanes> operands,
                   const std::function<LLVMValueRef(const Operands&, LLVMTypeRef)>& each) {
  const bool vector = std::ranges::any_of(operands, &Lanes::is_vector);
  std::vector<Lanes> widened;
  size_t count = 1;
  for (const Lanes& operand : operands) {
    widened.push_back(vector ? widen(operand, operand.parts.size()) : operand);
    count = std::max(count, operand.parts.size());
  }
  Lanes result{this, dtype};
  for (size_t part = 0; part < count; ++part) {
    Operands values;
    for (const Lanes& operand : widened) values.push_back(operand.part(part));
    result.parts.push_back(each(values, type(dtype, vector)));
  }
  return result;
}

LLVMValueRef Builder::splat(LLVMValueRef value) const {
  if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind) return value;
  LLVMValueRef first =
      LLVMBuildInsertElement(get(), LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), width_)), value, word(0), "");
  return shuffle(first, first, width_, [](int) { return 0; });
}

LLVMValueRef Builder::shuffle(LLVMValueRef a, LLVMValueRef b, int lanes, const std::function<int(int)>& pick) const {
  Operands picks;
  for (int lane = 0; lane < lanes; ++lane) picks.push_back(word(pick(lane)));
  return LLVMBuildShuffleVector(get(), a, b, LLVMConstVector(picks.data(), lanes), "");
}

LLVMValueRef Builder::intrinsic(std::string_view name, std::vector<LLVMTypeRef> overloads, Operands operands) const {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  support::ensure(id != 0, "LLVM lacks an intrinsic");
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  LLVMTypeRef signature = LLVMGlobalGetValueType(function);
  support::ensure(LLVMCountParamTypes(signature) == operands.size(), "an intrinsic has other operands in this LLVM");
  return LLVMBuildCall2(get(), signature, function, operands.data(), operands.size(), "");
}

LLVMValueRef Builder::call(const std::string& name, LLVMTypeRef result, Operands operands) const {
  std::vector<LLVMTypeRef> parameters;
  for (LLVMValueRef operand : operands) parameters.push_back(LLVMTypeOf(operand));
  LLVMTypeRef signature = LLVMFunctionType(result, parameters.data(), parameters.size(), 0);
  LLVMValueRef function = LLVMGetNamedFunction(module_, name.c_str());
  if (function == nullptr) {
    function = LLVMAddFunction(module_, name.c_str(), signature);
    // A `memory` of 0 is memory(none). With the others, it lets a call be hoisted out of a loop.
    for (const char* attribute : {"memory", "nounwind", "willreturn"}) {
      add_attribute(function, LLVMAttributeFunctionIndex, attribute);
    }
  }
  return LLVMBuildCall2(get(), signature, function, operands.data(), operands.size(), "");
}

LLVMValueRef Builder::address(LLVMValueRef base, DType dtype, LLVMValueRef offset) const {
  return LLVMBuildGEP2(get(), type(dtype), base, &offset, 1, "");
}

LLVMValueRef Builder::filtered(LLVMValueRef pointer, LLVMTypeRef type, LLVMValueRef mask) const {
  return filter_ ? filter_(pointer, type, mask) : pointer;
}

LLVMValueRef Builder::load(LLVMValueRef pointer, LLVMTypeRef type) const {
  LLVMValueRef value = LLVMBuildLoad2(get(), type, filtered(pointer, type), "");
  LLVMSetAlignment(value, any_alignment);
  return value;
}

void Builder::store(LLVMValueRef pointer, LLVMValueRef value) const {
  LLVMSetAlignment(LLVMBuildStore(get(), value, filtered(pointer, LLVMTypeOf(value))), any_alignment);
}

void Builder::stream(LLVMValueRef pointer, LLVMValueRef value, int alignment) const {
  LLVMValueRef store = LLVMBuildStore(get(), value, filtered(pointer, LLVMTypeOf(value)));
  LLVMSetAlignment(store, alignment);
  annotate(store, "nontemporal", {LLVMValueAsMetadata(word(1))});
}

void Builder::prefetch(LLVMValueRef pointer, Purpose purpose) const {
  // Into the nearest cache, of data.
  intrinsic(
      "llvm.prefetch", {LLVMTypeOf(pointer)},
      {pointer, word(purpose == Purpose::writing ? 1 : 0), word(purpose == Purpose::reading_once ? 0 : 3), word(1)});
}

void Builder::clobber_vectors() const {
  std::string clobbers;
  for (int i = 0; i < target_.register_count(); ++i)
    clobbers += fmt::format("{}~{{{}{}}}", i == 0 ? "" : ",", target_.triple.starts_with("aarch64") ? "q" : "xmm", i);
  LLVMTypeRef signature = LLVMFunctionType(LLVMVoidTypeInContext(context()), nullptr, 0, 0);
  LLVMValueRef nothing =
      LLVMGetInlineAsm(signature, "", 0, clobbers.data(), clobbers.size(), 1, 0, LLVMInlineAsmDialectATT, 0);
  LLVMBuildCall2(get(), signature, nothing, nullptr, 0, "");
}

void Builder::annotate(LLVMValueRef instruction, std::string_view kind, std::vector<LLVMMetadataRef> operands) const {
  LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(context(), kind.data(), kind.size()),
                  LLVMMetadataAsValue(context(), LLVMMDNodeInContext2(context(), operands.data(), operands.size())));
}

// Up to LLVM 21 these intrinsics take the alignment as the operand after the pointer.
LLVMValueRef Builder::masked(std::string_view name, LLVMTypeRef vector, LLVMValueRef pointer, Operands operands) const {
  if constexpr (LLVM_VERSION_MAJOR < 22) operands.insert(std::ranges::find(operands, pointer) + 1, word(any_alignment));
  return intrinsic(name, {vector, LLVMTypeOf(pointer)}, std::move(operands));
}

LLVMValueRef Builder::masked_load(LLVMValueRef pointer, DType dtype, LLVMValueRef mask) const {
  LLVMTypeRef vector = type(dtype, true);
  pointer = filtered(pointer, vector, mask);
  return masked("llvm.masked.load", vector, pointer, {pointer, mask, LLVMConstNull(vector)});
}

void Builder::masked_store(LLVMValueRef pointer, LLVMValueRef value, LLVMValueRef mask) const {
  pointer = filtered(pointer, LLVMTypeOf(value), mask);
  masked("llvm.masked.store", LLVMTypeOf(value), pointer, {value, pointer, mask});
}

LLVMValueRef Builder::allocate(LLVMTypeRef type) const { return LLVMBuildAlloca(prologue_.get(), type, ""); }

LLVMValueRef Builder::sink() {
  if (sink_ == nullptr) {
    sink_ = allocate(type(i64, true));
    LLVMBuildStore(prologue_.get(), LLVMConstNull(type(i64, true)), sink_);
  }
  return sink_;
}

// The test stands at the bottom, behind a guard, so that loads which do not change can be hoisted.
void Builder::loop(const Lanes& begin, const Lanes& end, int64_t step, const std::function<void(const Lanes&)>& body) {
  LLVMBasicBlockRef before = LLVMGetInsertBlock(get());
  LLVMBasicBlockRef head = add_block();
  LLVMBasicBlockRef after = add_block();
  LLVMBuildCondBr(get(), (begin < end).part(0), head, after);
  LLVMPositionBuilderAtEnd(get(), head);
  LLVMValueRef counter = LLVMBuildPhi(get(), type(i64), "");
  body({this, i64, {counter}});
  const Lanes next{this, i64, {LLVMBuildNSWAdd(get(), counter, index(step).part(0), "")}};
  LLVMBuildCondBr(get(), (next < end).part(0), head, after);
  std::array values{begin.part(0), next.part(0)};
  std::array blocks{before, LLVMGetInsertBlock(get())};
  LLVMAddIncoming(counter, values.data(), blocks.data(), values.size());
  LLVMPositionBuilderAtEnd(get(), after);
}

void Builder::repeat(const std::function<Lanes()>& condition, const std::function<void()>& body) {
  LLVMBasicBlockRef again = add_block(), after = add_block();
  LLVMBuildCondBr(get(), condition().part(0), again, after);
  LLVMPositionBuilderAtEnd(get(), again);
  body();
  LLVMBuildCondBr(get(), condition().part(0), again, after);
  LLVMPositionBuilderAtEnd(get(), after);
}

LLVMValueRef Builder::when(const Lanes& condition, const std::function<void()>& body) {
  LLVMBasicBlockRef taken = add_block();
  LLVMBasicBlockRef after = add_block();
  LLVMValueRef branch = LLVMBuildCondBr(get(), condition.part(0), taken, after);
  LLVMPositionBuilderAtEnd(get(), taken);
  body();
  LLVMBuildBr(get(), after);
  LLVMPositionBuilderAtEnd(get(), after);
  return branch;
}

void Builder::either(const Lanes& condition, const std::function<void()>& body,
                     const std::function<void()>& otherwise) {
  LLVMValueRef branch = when(condition, body);
  LLVMBasicBlockRef after = LLVMGetInsertBlock(get());
  LLVMBasicBlockRef not_taken = add_block();
  LLVMSetSuccessor(branch, 1, not_taken);
  LLVMPositionBuilderAtEnd(get(), not_taken);
  otherwise();
  LLVMBuildBr(get(), after);
  LLVMPositionBuilderAtEnd(get(), after);
}

void Builder::rarely(const Lanes& condition, const std::function<void()>& body) {
  constexpr std::string_view tag = "branch_weights";
  constexpr int odds = 1 << 20;
  annotate(when(condition, body), "prof",
           {LLVMMDStringInContext2(context(), tag.data(), tag.size()), LLVMValueAsMetadata(word(1)),
            LLVMValueAsMetadata(word(odds))});
}

Variable::Variable(const Lanes& model, bool is_vector) : slots_(model), is_vector_(is_vector) {
  for (LLVMValueRef& slot : slots_.parts) slot = slots_.builder->allocate(LLVMTypeOf(slot));
}

Variable::Variable(const Lanes& initial) : Variable(like(initial)) { set(initial); }

Variable Variable::like(const Lanes& model) { return {model, model.is_vector()}; }

Lanes Variable::get() const {
  const Builder& builder = *slots_.builder;
  Lanes value = slots_;
  for (LLVMValueRef& part : value.parts)
    part = LLVMBuildLoad2(builder.get(), builder.type(value.dtype, is_vector_), part, "");
  return value;
}

void Variable::set(const Lanes& value) const {
  for (size_t part = 0; part < value.parts.size(); ++part) {
    LLVMBuildStore(slots_.builder->get(), value.parts[part], slots_.parts[part]);
  }
}

}  // namespace braze::codegen::cpu
