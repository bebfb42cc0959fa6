// The `braze` command's arguments.
#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>

#include "braze/error.hpp"
#include "braze/settings.hpp"
#include "commands.hpp"
#include "support/byte_count.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

/// Reads "90s", "15m", "12h", "30d" or "2w".
int64_t parse_seconds(std::string_view text) {
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  for (const auto& [unit, seconds] : {std::pair("s", 1), {"m", 60}, {"h", 3600}, {"d", 86400}, {"w", 7 * 86400}}) {
    if (error == std::errc() && std::string_view(end, text.end()) == unit) return int64_t{count} * seconds;
  }
  throw Error('"' + std::string(text) + "\" is not a time. Write a whole number and s, m, h, d or w, such as 30d.");
}

void add_quantity(CLI::App* command, const std::string& name, const std::string& unit, std::optional<int64_t>& value,
                  const std::string& help) {
  auto read = [&value, name, unit](const std::string& text) {
    try {
      value = unit == "TIME" ? parse_seconds(text) : support::parse_byte_count(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  command->add_option_function<std::string>(name, read, help)->type_name(unit);
}

CLI::App* add_command(CLI::App* parent, const std::string& name, const std::string& help,
                      std::initializer_list<const char*> examples) {
  std::string footer = "Examples:";
  for (const char* example : examples) footer.append("\n  braze ").append(example);
  return parent->add_subcommand(name, help)->footer(footer);
}

class Command {
 public:
  Command() {
    app_.set_version_flag("--version", BRAZE_VERSION);
    app_.require_subcommand(1);
    CLI::App* cache = add_command(&app_, "cache", "Inspect and tidy the cache of compiled kernels.",
                                  {"cache list --sort size", "cache why train_step", "cache prune --older-than 30d"});
    cache->require_subcommand(1);
    add_listings(cache);
    add_inspections(cache);
    add_upkeep(cache);
    add_explain();
    add_run();
    add_compile();
    add_export();
    on_cache(add_command(&app_, "doctor",
                         "Check the CPU, LLVM, CUDA and the cache. Exits with 1 if there is a problem.",
                         {"doctor", "doctor --json"}))
        ->callback([this] { is_in_order_ = examine_machine(cache_); });
    app_.footer(
        "Examples:\n  braze cache why train_step\n  braze explain step.trace --html step.html\n  braze run step.trace "
        "x.npy --check\n\n"
        "The exit code is 0 for success, 1 for an error or a check that fails, and 2 for wrong usage.");
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (app_.exit(error) != 0) return exit_usage;
    }
    if (!std::cout.flush()) throw Error("the output could not be written");
    return is_in_order_ ? 0 : exit_failure;
  }

 private:
  CLI::App* on_cache(CLI::App* command) {
    command->add_option("--dir", cache_.directory, "The cache's folder, in place of BRAZE_CACHE_DIR or the default.");
    command->add_flag("--json", cache_.as_json, "Print JSON.");
    return command;
  }

  CLI::App* on_trace(CLI::App* command) {
    command->add_option("file", trace_.file, "A trace or an ONNX model. `run` takes a program too.")->required();
    command->add_option("--size", trace_.sizes, "The value of a symbol.")->type_name("NAME=N")->allow_extra_args(false);
    return command;
  }

  CLI::App* on_device(CLI::App* command) {
    command->add_option("--device", trace_.device, "cpu, cuda or cuda:N, in place of the trace's own.");
    command->add_flag("--json", trace_.as_json, "Print JSON.");
    return command;
  }

  void add_listings(CLI::App* cache) {
    CLI::App* list = on_cache(
        add_command(cache, "list", "List each signature of each function.",
                    {"cache list --function train --sort used", "cache list --kernels --sort compile --limit 10"}));
    list->add_option("--function", list_.function, "Only those whose name contains this.");
    list->add_option("--signature", list_.signature, "Only those whose signature contains this.");
    list->add_option("--target", list_.target, "Only those whose target contains this, such as sm_90.");
    add_quantity(list, "--larger-than", "BYTES", list_.larger_than, "Only those above a size, such as 100K.");
    add_quantity(list, "--used-within", "TIME", list_.used_within, "Only those used within a time, such as 12h.");
    list->add_option("--sort", list_.sort, "Texts rise, and numbers and times fall.")
        ->check(CLI::IsMember({"function", "signature", "target", "kernels", "size", "compile", "used"}));
    list->add_flag("--reverse", list_.reverses, "Reverse the order.");
    list->add_option("--limit", list_.limit, "At most this many.")->check(CLI::NonNegativeNumber.description(""));
    list->add_flag("--kernels", list_.lists_kernels, "List kernels, also those of operators outside jit.");
    list->callback([this] { list_cache(cache_, list_); });

    on_cache(add_command(cache, "stats", "Show what fills the cache.", {"cache stats"}))->callback([this] {
      show_cache_stats(cache_);
    });
  }

  void add_inspections(CLI::App* cache) {
    CLI::App* show = on_cache(
        add_command(cache, "show", "Show an entry's trace and kernels, or their code.",
                    {"cache show 3fa9", "cache show 3fa9 --assembly", "cache show 3fa9 --trace > step.trace"}));
    show->add_option("id", first_, "The start of the id of a signature or a kernel.")->required();
    for (const auto& [form, help] : {std::pair("trace", "The trace."),
                                     {"kernels", "The kernels' loops."},
                                     {"llvm", "Optimized LLVM IR."},
                                     {"assembly", "The CPU's assembly."},
                                     {"cuda", "CUDA C++."},
                                     {"ptx", "PTX."}})
      show->add_flag_callback(std::string("--") + form, [this, name = form] { forms_.emplace_back(name); }, help);
    show->callback([this] { show_entry(cache_, first_, forms_); });

    CLI::App* why = on_cache(add_command(cache, "why", "Show what made each signature of a function, and what it cost.",
                                         {"cache why train_step"}));
    why->add_option("function", first_, "The name that jit was given.")->required();
    why->callback([this] { show_causes(cache_, first_); });

    CLI::App* diff =
        on_cache(add_command(cache, "diff", "Compare two signatures or two kernels. Exits with 1 if they differ.",
                             {"cache diff 3fa9 c01d"}));
    diff->add_option("a", first_, "The start of an id.")->required();
    diff->add_option("b", second_, "The start of another.")->required();
    diff->callback([this] { is_in_order_ = diff_entries(cache_, first_, second_); });
  }

  void add_upkeep(CLI::App* cache) {
    CLI::App* verify = on_cache(add_command(cache, "verify", "Check every entry. Exits with 1 if damage remains.",
                                            {"cache verify", "cache verify --repair"}));
    verify->add_flag("--repair", repairs_, "Remove the damaged entries.");
    verify->callback([this] { is_in_order_ = verify_cache(cache_, repairs_); });

    CLI::App* prune = on_cache(
        add_command(cache, "prune", "Remove what was used longest ago: with no option, down to BRAZE_CACHE_MAX_SIZE.",
                    {"cache prune --max-size 500M", "cache prune --older-than 30d --dry-run"}));
    add_quantity(prune, "--max-size", "BYTES", prune_.max_size, "Keep at most this much, such as 500M.");
    add_quantity(prune, "--older-than", "TIME", prune_.older_than,
                 "Remove what was not used for this long, such as 30d.");
    prune->add_flag("--dry-run", prune_.is_dry_run, "List what would go, and remove nothing.");
    prune->callback([this] { prune_cache(cache_, prune_); });

    on_cache(add_command(cache, "clear", "Remove every entry, and no other file.", {"cache clear"}))->callback([this] {
      clear_cache(cache_);
    });
  }

  void add_explain() {
    CLI::App* explain = on_device(on_trace(
        add_command(&app_, "explain", "Show the kernels of a trace or a model, and why they are not fused further.",
                    {"explain step.trace --size s0=128", "explain step.trace --html step.html",
                     "explain step.trace --after vectorize"})));
    explain->add_flag("--code", explain_.shows_code, "Show each kernel's loops too.");
    explain->add_option("--html", explain_.html, "Write a page with the graph and the code.")->type_name("FILE");
    CLI::Option* passes = explain->add_flag("--passes", explain_.lists_passes, "List the compiler's passes, in order.");
    CLI::Option* after =
        explain->add_option("--after", explain_.after, "Show the program after a pass.")->type_name("PASS");
    for (CLI::Option* option : {passes, after}) option->excludes("--code", "--html", "--json");
    after->excludes(passes);
    explain->callback([this] { explain_trace(trace_, explain_); });
  }

  void add_run() {
    CLI::App* run =
        on_device(on_trace(add_command(&app_, "run", "Run a trace, a model or a program on tensors from files.",
                                       {"run scale.trace x.npy arg1=by.npy -o y.npy",
                                        "run model.onnx inputs.safetensors -o outputs.safetensors --check",
                                        "run step.trace --random --size s0=128 --profile"})));
    run->add_option("inputs", run_.inputs, ".npy files in order or as NAME=FILE, and checkpoints by name.");
    run->add_option("-o,--output", run_.outputs, "One .safetensors or .npz file, or an .npy file for each output.")
        ->allow_extra_args(false);
    run->add_flag("--random", run_.fills_at_random, "Make up the inputs that no file gives.");
    run->add_flag("--check", run_.checks, "Run the interpreter too. Exits with 1 if it disagrees.");
    run->add_flag("--profile", run_.profiles, "Time each kernel, over ten further runs.");
    run->callback([this] { is_in_order_ = run_trace(trace_, run_); });
  }

  void add_compile() {
    CLI::App* compile = on_trace(add_command(
        &app_, "compile", "Write a program, or show the kernels. The target need not be there.",
        {"compile model.onnx -o model.braze", "compile model.onnx -o model.braze --target x86-64-v4 --target aarch64",
         "compile step.trace --emit assembly", "compile step.trace --target sm_90"}));
    compile->add_option("inputs", compile_.example.inputs,
                        "Example inputs of a model, as for `run`. It is tuned to their sizes.");
    CLI::Option* output =
        compile->add_option("-o,--output", compile_.output, "The program to write.")->type_name("FILE");
    compile
        ->add_option(
            "--target", compile_.targets,
            "A GPU's architecture such as sm_90. A program can have several, also native, x86-64-v3 or aarch64.")
        ->allow_extra_args(false);
    compile->add_option("--cores", compile_.cores, "How many cores the program's work is cut for.")
        ->needs(output)
        ->check(CLI::PositiveNumber.description(""));
    compile
        ->add_option("--emit", compile_.emit,
                     "Show each kernel: as CUDA C++ or LLVM IR, or as PTX or the CPU's assembly.")
        ->check(CLI::IsMember({"source", "assembly"}))
        ->excludes(output);
    compile->callback(
        [this, output] { *output ? compile_program(trace_, compile_) : compile_trace(trace_, compile_); });
  }

  void add_export() {
    CLI::App* command = add_command(&app_, "export", "Write a trace as a model for other runtimes.",
                                    {"export mlp.trace --onnx mlp.onnx"});
    command->add_option("file", trace_.file, "A trace, as save_trace writes it.")->required();
    command->add_option("--onnx", model_, "The ONNX file to write.")->type_name("OUT")->required();
    command->callback([this] { export_trace(trace_, model_); });
  }

  CLI::App app_{"Braze: a JIT trace-and-fuse compiler for tensor code.", "braze"};
  CacheOptions cache_{cache_dir()};
  ListOptions list_;
  PruneOptions prune_;
  TraceOptions trace_;
  ExplainOptions explain_;
  RunOptions run_;
  CompileOptions compile_;
  std::string first_, second_;
  std::filesystem::path model_;
  std::vector<std::string> forms_;
  bool repairs_ = false;
  bool is_in_order_ = true;
};

}  // namespace
}  // namespace braze::tools

int main(int argc, char** argv) {
  braze::detail::hide_callers();
  try {
    return braze::tools::Command().run(argc, argv);
  } catch (const std::exception& error) {
    braze::tools::warn(error.what());
    return braze::tools::exit_failure;
  }
}
