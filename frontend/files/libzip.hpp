// libzip is loaded on first use. It brings OpenSSL along, which most hosts do not need, and some have their own of.
#pragma once
#include <zip.h>

namespace braze::frontend {

#define BRAZE_LIBZIP_FUNCTIONS(X) \
  X(zip_close)                    \
  X(zip_discard)                  \
  X(zip_error_fini)               \
  X(zip_error_init_with_code)     \
  X(zip_error_strerror)           \
  X(zip_fclose)                   \
  X(zip_fdopen)                   \
  X(zip_file_add)                 \
  X(zip_file_strerror)            \
  X(zip_fopen_index)              \
  X(zip_fread)                    \
  X(zip_get_archive_comment)      \
  X(zip_get_num_entries)          \
  X(zip_open_from_source)         \
  X(zip_set_archive_comment)      \
  X(zip_set_file_compression)     \
  X(zip_source_buffer_fragment)   \
  X(zip_source_free)              \
  X(zip_source_function_create)   \
  X(zip_stat_index)               \
  X(zip_strerror)

struct Libzip {
  /// Throws an error that names the package if it is not installed.
  static const Libzip& get();

#define BRAZE_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(*-macro-parentheses)
  BRAZE_LIBZIP_FUNCTIONS(BRAZE_DECLARE)
#undef BRAZE_DECLARE
};

}  // namespace braze::frontend
