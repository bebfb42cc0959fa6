# Writes a header with a hash of SOURCES, so that any change to the code generator changes every cache key.
set(hashes "")
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 fingerprint "${hashes}")
file(WRITE ${OUTPUT} "#pragma once\ninline constexpr const char* fingerprint = \"${fingerprint}\";\n")
