braze_layer(runtime STATIC
  accumulation.cpp
  arena.cpp
  byte_count.cpp
  cache/disk_cache.cpp
  cache/entry.cpp
  cache/eviction.cpp
  cache/folder.cpp
  cache/records.cpp
  call_sites.cpp
  control.cpp
  cpu_kernel.cpp
  cross_check.cpp
  cuda/cublas.cpp
  cuda/driver.cpp
  cuda/gpu.cpp
  cuda/kernel.cpp
  cuda/module.cpp
  cuda/plan.cpp
  cuda/product.cpp
  cuda/replay.cpp
  cuda/sort.cpp
  devices.cpp
  fork.cpp
  host.cpp
  host_mirror.cpp
  interpreter/definitions.cpp
  interpreter/interpreter.cpp
  kernel_cache.cpp
  loader.cpp
  log.cpp
  memory_pool.cpp
  parallel.cpp
  plan.cpp
  program_steps.cpp
  settings.cpp
  sort.cpp
  timeline.cpp
  tuned_plans.cpp
)
target_link_libraries(braze_runtime
  PUBLIC braze_ir
  PRIVATE braze_fusion braze_codegen braze_llvm OpenMP::OpenMP_CXX spdlog::spdlog nlohmann_json::nlohmann_json
          PkgConfig::sleef PkgConfig::xxhash ${CMAKE_DL_LIBS})
