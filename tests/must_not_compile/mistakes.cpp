// This compiles as it stands. `check` turns on one mistake at a time, and expects the error in its comment.
#include <braze/braze.hpp>

namespace bz = braze;
using bz::Tensor;

void program(Tensor x, const Tensor& y) {
#if MISTAKE == 1  // compile once for each value
  bz::jit([](const Tensor& t, double rate) { return t * rate; });
#elif MISTAKE == 2   // compile once for each value
  bz::jit([](const Tensor& t, const std::vector<float>& rates) { return t * rates[0]; });
#elif MISTAKE == 3   // operator=|overloaded '='
  bz::select(x, 0, 1) = y;
#elif MISTAKE == 4   // Dims|no matching function
  bz::sum(x, true);
#elif MISTAKE == 5   // Dims|no matching function
  bz::sum(x, {.keepdim = true});
#elif MISTAKE == 6   // deleted
  const Tensor t{3};
#elif MISTAKE == 7   // const
  y.copy_(x);
#elif MISTAKE == 8   // const
  y += x;
#elif MISTAKE == 9   // BRAZE_FIELDS
  struct Unlisted {
    Tensor t;
  };
  bz::jit([](const Unlisted& unlisted) { return unlisted.t; });
#elif MISTAKE == 10  // qualifiers|overloaded '='
  x.size(0) = 3;
#elif MISTAKE == 11  // no matching function
  bz::max(x, 0.5);
#elif MISTAKE == 12  // One|no matching function
  bz::softmax(x, true);
#elif MISTAKE == 13  // convert|One
  bz::sort(x, {.descending = true});
#elif MISTAKE == 14  // const
  y.add_(1);
#elif MISTAKE == 15  // MaxPoolOptions
  bz::max_pool2d(x, {4, 4}, {2, 2});
#elif MISTAKE == 16  // deleted
  bz::index(x, {{0, 1}});
#elif MISTAKE == 17  // One
  bz::topk(x, 1, false);
#elif MISTAKE == 18  // returns the next carry
  bz::while_loop([](const Tensor& i) { return i < 3; }, [](const Tensor& i) { return i + 1; }, 0);
#elif MISTAKE == 19  // returns the next carry
  bz::while_loop([](const Tensor& i) { return i < 3; }, [](Tensor i) { i += 1; }, x);
#elif MISTAKE == 20  // All branches return
  bz::cond(y, [] { return 0; }, [&] { return x; });
#elif MISTAKE == 21  // braze::where.*braze::cond
  if (bz::sum(x) > 0) x = -x;
#elif MISTAKE == 22  // operator=|overloaded '='
  y[0] = x;
#elif MISTAKE == 23  // operator\[\]|subscript
  x[y] = 1;
#else
  bz::jit([](const Tensor& t, const Tensor& rate, bz::Static<double> eps) { return t * rate + *eps; });
  bz::select(x, 0, 1).copy_(y);
  bz::sum(x, 1, {.keepdim = true});
  const Tensor t = 3;
  x += y;
  bz::max(x, 0);
  bz::max_pool2d(x, {4, x.size(1)}, {.stride = {2, 2}});
  bz::index(x, {{}, 0, y});
  bz::sort(x, -1, {.descending = true});
#endif
}
