/* Runs exported programs, with no compiler. Link `braze::runtime`. docs/deployment.md describes them.
 *
 * A program is machine code. Load only those that you would trust as a shared library. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "dlpack/dlpack.h"

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

/* Each function accepts NULL for one of these, and then gives NULL or 0. */
typedef struct BrazeProgram BrazeProgram;
typedef struct BrazeResults BrazeResults;

/** Why the last function that failed on this thread has returned NULL. It holds until the next one fails. */
const char* braze_last_error(void);

/** On the CPU if the file has code for one, and else on the first GPU. */
BrazeProgram* braze_program_load(const char* path);
BrazeProgram* braze_program_load_on(const char* path, DLDevice device);
/** No call may be running. Results stay valid. */
void braze_program_free(BrazeProgram* program);

/** The tensors come first, and then each integer as an int64 with no dimensions. The program may write to arguments, as
 * its function did. A call that fails has changed nothing. Any number of threads may call one program.
 * After a load that has failed, it keeps that error. */
BrazeResults* braze_program_run(const BrazeProgram* program, const DLTensor* arguments, size_t count);

size_t braze_results_count(const BrazeResults* results);
/** It is contiguous, and lives as long as the results. NULL past the end. */
const DLTensor* braze_results_at(const BrazeResults* results, size_t position);
void braze_results_free(BrazeResults* results);

/** These texts live as long as the program. An argument is described as in "input_ids: i64[batch, 128]". Past the end,
 * they are NULL. */
const char* braze_program_argument(const BrazeProgram* program, size_t position);
const char* braze_program_result(const BrazeProgram* program, size_t position);
/** The one that was chosen, such as "x86-64-v3". */
const char* braze_program_target(const BrazeProgram* program);

/** Seeds the generators that it has captured. They start as they were when it was exported. */
void braze_program_seed(BrazeProgram* program, uint64_t seed);
/** For each call in this process. 0 leaves it to OMP_NUM_THREADS, or to the number of cores. */
void braze_set_num_threads(int count);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
