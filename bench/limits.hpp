// What the machine can do at best, measured with plain loops on all of its threads.
#pragma once
#include <cstdint>

/// With nothing but multiply-adds of `float`, in registers.
double seconds_to_compute(int64_t flops);
/// The quicker of reading that much and copying half of it, again and again, so that the caches keep what they can.
double seconds_to_move(int64_t bytes);
double seconds_to_read(int64_t bytes);
