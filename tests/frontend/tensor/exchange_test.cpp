// Tensors on their way out and in: as text, and through DLPack.
#include <sstream>

#include "frontend/api/dlpack_versioned.hpp"
#include "harness/tensors.hpp"

using test::make;

namespace {

std::string text(const Tensor& x) {
  std::ostringstream out;
  out << x;
  return out.str();
}

}  // namespace

TEST_CASE("tensors print as in PyTorch", "[operators]") {
  CHECK(text(make({1, 2, 3, -40}, bz::f32, {2, 2})) == "tensor([[  1.,   2.],\n        [  3., -40.]])");
  CHECK(text(make({0.5, test::nan, -test::inf}, bz::bf16)) == "tensor([0.5000,    nan,   -inf], dtype=bf16)");
  CHECK(text(make({1e-5, 2})) == "tensor([1.0000e-05, 2.0000e+00])");
  CHECK(text(make({1, 0}, bz::boolean)) == "tensor([ true, false])");
  CHECK(text(make({200}, bz::u8, {})) == "tensor(200, dtype=u8)");
  CHECK(text(bz::transpose(make({1, 2, 3, 4}, bz::i64, {2, 1, 2}), 0, 2)) == "tensor([[[1, 3]],\n\n        [[2, 4]]])");
  CHECK(text(bz::arange(20)) ==
        "tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,\n        18, 19])");
  CHECK(text(bz::zeros({0, 3})) == "tensor([], shape=[0, 3], dtype=f32)");
  CHECK(text(Tensor()) == "tensor(undefined)");
}

TEST_CASE("a large tensor prints its edges, and a traced one its type", "[operators]") {
  CHECK(text(bz::arange(2000)) == "tensor([   0,    1,    2,  ..., 1997, 1998, 1999], shape=[2000])");
  CHECK(text(bz::expand(make({7}), {int64_t{1} << 40, 1})) ==
        "tensor([[7.],\n        [7.],\n        [7.],\n        ...,\n        [7.],\n        [7.],\n        [7.]], "
        "shape=[1099511627776, 1])");
  std::string seen;
  bz::jit([&](const Tensor& x) { seen = text(x > 0); }, {.dynamic = true})(make({1, 2}));
  CHECK(seen == "tensor(traced, shape=[2], dtype=boolean)");
}

TEST_CASE("DLPack carries every dtype and layout out and in again, with no copy", "[operators]") {
  const bz::DType dtype = GENERATE(from_range(test::all_dtypes));
  const Tensor whole = make({0, 1, 1, 0, 1, 1}, dtype, {2, 3});
  for (const Tensor& x :
       {whole, bz::transpose(bz::slice(whole, 1, 1), 0, 1), bz::sum(whole).to(dtype), bz::slice(whole, 0, 2)}) {
    const Tensor back = bz::from_dlpack(bz::to_dlpack(x));
    CHECK_HOLDS(back, x);
    CHECK(back.data_ptr() == x.data_ptr());
    CHECK(back.strides() == x.strides());
  }
}

TEST_CASE("an exported tensor says what it is, and keeps its storage until it is deleted", "[operators]") {
  auto storage = std::make_shared<std::array<uint16_t, 6>>();
  const std::weak_ptr watcher = storage;
  DLManagedTensor* managed =
      bz::to_dlpack(bz::from_blob(storage->data(), {3, 2}, bz::bf16, {.strides = {1, 3}, .owner = storage}));
  storage.reset();
  const DLTensor& seen = managed->dl_tensor;
  CHECK(std::tuple(seen.device.device_type, seen.dtype.code, seen.dtype.bits, seen.dtype.lanes) ==
        std::tuple(kDLCPU, kDLBfloat, 16, 1));
  CHECK(std::tuple(seen.ndim, seen.shape[0], seen.strides[1]) == std::tuple(2, 3, 3));
  CHECK(!watcher.expired());
  managed->deleter(managed);
  CHECK(watcher.expired());

  const std::array<float, 1> constant{};
  CHECK_ERROR(bz::to_dlpack(bz::from_blob(constant.data(), {1})), "to_dlpack: ", "read-only");
  CHECK_ERROR(bz::jit([](const Tensor& x) { bz::to_dlpack(x); })(make({1})), "to_dlpack: ", "while tracing");
}

TEST_CASE("an imported tensor is deleted once, after its last view, and not if it is refused", "[operators]") {
  std::array<float, 5> elements{0, 1, 2, 3, 4};
  std::array<int64_t, 2> shape{2, 2};
  int deletions = 0;
  const DLManagedTensor good{{elements.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)},
                             &deletions,
                             [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  auto import_with = [&](const std::function<void(DLTensor&)>& change) {
    DLManagedTensor changed = good;
    change(changed.dl_tensor);
    bz::from_dlpack(&changed);
  };
  std::array<int64_t, 2> backwards{2, -1};
  CHECK_ERROR(import_with([](DLTensor& t) { t.device.device_type = kDLOpenCL; }), "from_dlpack: ", "device of type 4");
  CHECK_ERROR(import_with([](DLTensor& t) { t.dtype = {kDLUInt, 32, 1}; }), "no dtype for type code 1 with 32 bits");
  CHECK_ERROR(import_with([](DLTensor& t) { t.dtype.lanes = 4; }), "4 lanes");
  CHECK_ERROR(import_with([](DLTensor& t) { t.shape = nullptr; }), "no sizes");
  CHECK_ERROR(import_with([&](DLTensor& t) { t.strides = backwards.data(); }), "[2, -1]");
  CHECK_ERROR(bz::from_dlpack(nullptr), "null");

  DLManagedTensor managed = good;
  Tensor column = bz::select(bz::from_dlpack(&managed), 1, 1);
  column *= 10;
  CHECK(elements == std::array<float, 5>{0, 1, 20, 3, 40});
  CHECK(deletions == 0);
  column = Tensor();
  CHECK(deletions == 1);
}

TEST_CASE("DLPack's versioned struct goes both ways, and keeps a tensor read-only", "[operators]") {
  // As dlpack.h of version 1 lays it out.
  static_assert(offsetof(DLManagedTensorVersioned, deleter) == 16 && offsetof(DLManagedTensorVersioned, flags) == 24 &&
                offsetof(DLManagedTensorVersioned, dl_tensor) == 32);
  const Tensor x = make({1, 2});
  DLManagedTensorVersioned* writable = bz::to_dlpack_versioned(x);
  CHECK(std::tuple(writable->version.major, writable->flags) == std::tuple(1, 0));
  writable->version = {2, 0};
  CHECK_ERROR(bz::from_dlpack(writable), "DLPack 2.0");
  writable->version = {1, 9};
  bz::from_dlpack(writable).mul_(2);
  CHECK_HOLDS(x, {2, 4});

  auto storage = std::make_shared<const float>(5);
  const std::weak_ptr watcher = storage;
  DLManagedTensorVersioned* constant = bz::to_dlpack_versioned(bz::from_blob(storage.get(), {1}, {.owner = storage}));
  storage.reset();
  CHECK(constant->flags == 1);
  Tensor back = bz::from_dlpack(constant);
  CHECK_HOLDS(back, {5});
  CHECK_ERROR(back.zero_(), "read-only");
  back = Tensor();
  CHECK(watcher.expired());
}

TEST_CASE("memory at any address is read and written, as weights that a host maps from a file need", "[operators]") {
  const auto mode = EACH_MODE;
  const Tensor x = test::normal({30, 67});
  const Tensor bytes = bz::zeros({x.numel() * 4 + 8}, {.dtype = bz::u8});
  auto at_byte = [&](int offset) { return bz::from_blob(bytes.data_ptr<uint8_t>() + offset, x.shape(), bz::f32); };
  auto body = [](const Tensor& y) {
    const Tensor results = bz::matmul(y, bz::transpose(bz::sort(y).values, 0, 1));
    bz::select(y, 0, 0).zero_().index_add_(0, bz::arange(1 << 16) % 67, bz::ones({1 << 16}));
    return results;
  };
  const Tensor aligned = bz::clone(x), unaligned = at_byte(1).copy_(x);
  CHECK(test::same_bits(test::run(mode, body, unaligned), test::run(mode, body, aligned)));
  CHECK(test::same_bits(unaligned, aligned));
  CHECK_ERROR(bz::jit([](Tensor a, const Tensor& b) { a += b; })(at_byte(1), at_byte(2)), "overlap in part");
}
