#include "codegen/cpu/compile.hpp"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <mutex>

#include "codegen/cpu/emit.hpp"
#include "codegen/cpu/llvm_handles.hpp"

namespace braze::codegen::cpu {
namespace {

// The emitter has already vectorized and unrolled, so all that is left is to tidy up and to hoist.
constexpr const char* pipeline =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),early-cse)";

using Buffer = Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer>;
using Context = Owned<LLVMContextRef, LLVMContextDispose>;
using Module = Owned<LLVMModuleRef, LLVMDisposeModule>;
using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

Machine make_machine(const Target& target, LLVMCodeGenOptLevel level = LLVMCodeGenLevelDefault) {
  initialize_llvm();
  LLVMTargetRef architecture = nullptr;
  if (LLVMGetTargetFromTriple(target.triple.c_str(), &architecture, nullptr) != 0)
    support::fail("Braze cannot compile for {}", target.triple);
  return Machine(LLVMCreateTargetMachine(architecture, target.triple.c_str(), target.cpu.c_str(),
                                         target.features.c_str(), level, LLVMRelocPIC, LLVMCodeModelSmall));
}

void optimize(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  char* message = nullptr;
  const bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message) != 0;
  const std::string fault = take_message(message);
  if (is_broken) support::internal_error("the emitter made invalid LLVM IR: " + fault);
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(LLVMCreatePassBuilderOptions());
  throw_on_error(LLVMRunPasses(module, pipeline, machine, options.get()), "optimize a kernel");
}

std::string take_bytes(LLVMMemoryBufferRef buffer) {
  const Buffer owner(buffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

std::string emit_file(LLVMModuleRef module, LLVMTargetMachineRef machine, LLVMCodeGenFileType type) {
  char* message = nullptr;
  LLVMMemoryBufferRef code = nullptr;
  const bool failed = LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &code) != 0;
  std::string bytes = take_bytes(code);
  if (failed) support::internal_error("LLVM could not compile a kernel: " + take_message(message));
  return bytes;
}

Module read_bitcode(std::string_view bitcode, const Context& context) {
  LLVMContextSetDiagnosticHandler(context.get(), [](LLVMDiagnosticInfoRef, void*) {}, nullptr);  // the default exits
  const Buffer buffer(LLVMCreateMemoryBufferWithMemoryRangeCopy(bitcode.data(), bitcode.size(), "braze"));
  LLVMModuleRef module = nullptr;
  if (LLVMParseBitcodeInContext2(context.get(), buffer.get(), &module) != 0)
    support::fail("this LLVM cannot read the kernel's bitcode, which a newer one may have written");
  return Module(module);
}

}  // namespace

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

Compiled compile(const ir::Kernel& kernel, const Target& target, const std::string& symbol) {
  // A checking build is several times as long, and nobody times it.
  const Machine machine =
      make_machine(target, kernel.bounds_report < 0 ? LLVMCodeGenLevelDefault : LLVMCodeGenLevelNone);
  const Context context(LLVMContextCreate());
  const Module module(LLVMModuleCreateWithNameInContext("braze", context.get()));
  LLVMSetTarget(module.get(), target.triple.c_str());
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(machine.get()));
  LLVMSetModuleDataLayout(module.get(), layout.get());
  emit_kernel(module.get(), kernel, target, symbol);
  optimize(module.get(), machine.get());
  std::string bitcode = take_bytes(LLVMWriteBitcodeToMemoryBuffer(module.get()));  // emitting changes the module
  return {emit_file(module.get(), machine.get(), LLVMObjectFile), std::move(bitcode)};
}

std::string to_llvm_ir(std::string_view bitcode) {
  const Context context(LLVMContextCreate());
  return take_message(LLVMPrintModuleToString(read_bitcode(bitcode, context).get()));
}

// The kernel's attributes name its processor and features.
std::string to_assembly(std::string_view bitcode) {
  const Context context(LLVMContextCreate());
  const Module module = read_bitcode(bitcode, context);
  const Machine machine = make_machine({LLVMGetTarget(module.get()), "", ""});
  return emit_file(module.get(), machine.get(), LLVMAssemblyFile);
}

}  // namespace braze::codegen::cpu
