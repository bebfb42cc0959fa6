// Memory on any device. What goes to a GPU goes in the order of the calling thread's stream.
#pragma once
#include <memory>

#include "ir/graph/graph.hpp"

struct CUstream_st;

namespace braze::runtime {

/// Its bytes are not initialized.
std::shared_ptr<std::byte> allocate_on(Device device, int64_t bytes);
/// Hands freed memory back to the system.
void drain_pool(Device device);

/// A copy to or from the CPU waits for the stream, and one to the CPU throws a check that has failed on it.
void copy_bytes(void* destination, Device to, const void* source, Device from, int64_t bytes);

/// Nothing happens for the CPU.
void synchronize(Device device);
/// Whether work with checks has been queued since the last synchronization.
bool has_open_checks(Device device);
/// Makes `other` wait for what the current stream has been given so far.
void make_wait(Device device, CUstream_st* other);
void with_context_of(Device device, const std::function<void()>& action);
CUstream_st*& current_stream();
/// 0 with no driver.
int count_gpus();
/// Throws unless it is there.
void require_device(Device device);

/// The memory that a strided array touches: how many bytes lie before its first element, and how many in all.
std::pair<int64_t, int64_t> reach_of(const ir::Type& type, const std::vector<ir::Expr>& strides,
                                     std::span<const int64_t> symbols);

}  // namespace braze::runtime
