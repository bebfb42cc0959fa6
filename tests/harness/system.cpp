#include "harness/system.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "braze/settings.hpp"
#include "harness/catch.hpp"

namespace test {

namespace fs = std::filesystem;

TemporaryFolder::TemporaryFolder() {
  std::string name = fs::temp_directory_path() / "braze's test XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<fs::path> TemporaryFolder::files(std::string_view extension) const {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_)) {
    if (entry.path().extension() == extension) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

TemporaryCache::TemporaryCache() { braze::set_cache_dir(path()); }
TemporaryCache::~TemporaryCache() { braze::set_cache_dir({}); }

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_file(const fs::path& path, std::string_view text) { std::ofstream(path, std::ios::binary) << text; }

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string standard_error_of(const std::function<void()>& action) {
  const TemporaryFolder folder;
  const int saved = dup(STDERR_FILENO);
  const int file = creat((folder.path() / "err").c_str(), S_IRUSR | S_IWUSR);
  dup2(file, STDERR_FILENO);
  close(file);
  CHECK_NOTHROW(action());
  dup2(saved, STDERR_FILENO);
  close(saved);
  return read_file(folder.path() / "err");
}

Outcome run_program(std::vector<std::string> command, std::vector<std::string> settings) {
  for (char** inherited = environ; *inherited != nullptr; ++inherited) settings.emplace_back(*inherited);
  auto pointers = [](std::vector<std::string>& strings) {
    std::vector<char*> list(strings.size() + 1);
    std::ranges::transform(strings, list.begin(), [](std::string& each) { return each.data(); });
    return list;
  };
  const TemporaryFolder folder;
  const fs::path out = folder.path() / "out";
  const fs::path err = folder.path() / "err";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, command[0].c_str(), &actions, nullptr, pointers(command).data(), pointers(settings).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run " + command[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(out), read_file(err)};
}

}  // namespace test
