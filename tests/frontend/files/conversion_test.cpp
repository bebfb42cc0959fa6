// What a load converts, and that it loses nothing.
#include "frontend/files/bytes.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace fs = std::filesystem;
using test::make;
using Map = std::map<std::string, Tensor>;

namespace {

template <class T>
struct Holder {
  T member;
  Tensor weight = make({1});
  BRAZE_FIELDS(member, weight)
};

/// Saves one member, and loads it into another, which it returns.
template <class From, class To>
To carry(const From& saved, const To& before, const bz::LoadOptions& options = {}) {
  const test::TemporaryFolder folder;
  bz::save(folder.path() / "file", Holder<From>{saved, make({2})});
  Holder<To> tree{before};
  try {
    bz::load(folder.path() / "file", tree, options);
  } catch (const bz::Error&) {
    CHECK_HOLDS(tree.weight, {1});
    throw;
  }
  return tree.member;
}

enum class Small : int8_t { first };

}  // namespace

TEST_CASE("weights are converted to the tree's dtypes, in its own tensors", "[files]") {
  const bz::DType from = GENERATE(bz::f16, bz::bf16, bz::f32, bz::f64);
  const bz::DType to = GENERATE(bz::f16, bz::bf16, bz::f32, bz::f64);
  const Tensor stored = make({0.1, -3, test::inf, test::nan}, from);
  const Tensor handle = make({0, 0, 0, 0}, to);
  carry(stored, handle);
  CHECK_HOLDS(handle, stored.to(to));
}

TEST_CASE("a tensor whose values do not fit the tree's dtype is refused", "[files]") {
  auto into = [](const Tensor& stored, bz::DType dtype) { return carry(stored, make({0, 0}, dtype)); };
  CHECK_HOLDS(into(make({-7, 70000}, bz::i64), bz::i32), make({-7, 70000}, bz::i32));
  CHECK_HOLDS(into(make({1, 0}, bz::u8), bz::boolean), make({1, 0}, bz::boolean));
  CHECK_HOLDS(into(make({1, 0}, bz::boolean), bz::f32), make({1, 0}));
  CHECK_ERROR(into(make({1, 5e9}, bz::i64), bz::i32), "member holds 5000000000, which does not fit i32");
  CHECK_ERROR(into(make({1, -1}, bz::i8), bz::u8), "holds -1");
  CHECK_ERROR(into(make({1, 200}, bz::u8), bz::i8), "holds 200");
  CHECK_ERROR(into(make({1, 2}, bz::u8), bz::boolean), "holds 2");
  CHECK_ERROR(into(make({1, 16777217}, bz::i32), bz::f32), "holds 16777217");
  CHECK_ERROR(into(make({1, 70000}), bz::f16), "holds 70000", "f16");
  CHECK_ERROR(into(make({1, 1e30}, bz::bf16), bz::f16), "does not fit f16");
  CHECK_ERROR(into(make({1, 1e300}, bz::f64), bz::f32), "does not fit f32");
  CHECK_ERROR(into(make({1, 2}), bz::i64), "member is f32[2], and the tree has i64[2]");
}

TEST_CASE("a plain value is restored exactly, or refused", "[files]") {
  CHECK(carry(int64_t{INT32_MIN}, 0) == INT32_MIN);
  CHECK(carry(UINT64_MAX, uint64_t{0}) == UINT64_MAX);
  CHECK(carry(INT64_MIN, int64_t{0}) == INT64_MIN);
  CHECK(carry(0.1, 0.0F) == 0.1F);
  CHECK(carry(0.1F, 0.0) == double{0.1F});
  CHECK(carry(1e-45F, 0.0F) == 1e-45F);
  CHECK(carry(1.0L / 3, 0.0L) == 1.0L / 3);
  CHECK(carry(3.0, 0) == 3);
  CHECK(std::isnan(carry(test::nan, 0.0F)));
  CHECK(carry(std::string("a\0b", 3), std::string()) == std::string("a\0b", 3));
  CHECK(carry(std::vector{true, false}, std::vector{false, true}) == std::vector{true, false});

  CHECK_ERROR(carry(5'000'000'000, 0), "member is 5000000000, and must be an integer from -2147483648 to 2147483647");
  CHECK_ERROR(carry(-1, 0U), "from 0 to 4294967295");
  CHECK_ERROR(carry(-1, uint64_t{0}), "member is -1");
  CHECK_ERROR(carry(UINT64_MAX, int64_t{0}), "member is 18446744073709551615");
  CHECK_ERROR(carry(2, false), "from 0 to 1");
  CHECK_ERROR(carry(128, Small::first), "from -128 to 127");
  CHECK_ERROR(carry(2.5, 0), "member is 2.5");
  CHECK_ERROR(carry(std::string("two"), 0.0), "member is two");
  for (const double lost : {1e300, 1e-300, 1.0 / 3, 16777217.0}) CHECK_ERROR(carry(lost, 0.0F), "a float of 4 bytes");
  CHECK_ERROR(carry((int64_t{1} << 53) + 1, 0.0), "a float of 8 bytes");
}

TEST_CASE("a member that cannot be assigned to must have the file's value", "[files]") {
  CHECK(carry(std::string("same"), std::string_view("same")) == "same");
  CHECK_ERROR(carry(std::string_view("saved"), std::string_view("other")), "member is saved", "constant");
  const test::TemporaryFolder folder;
  bz::save(folder.path() / "file", std::tuple(3));
  const int epoch = 4;
  CHECK_ERROR(bz::load(folder.path() / "file", std::tie(epoch)), "is 3", "constant");
}

TEST_CASE("a container of another length is refused", "[files]") {
  using Numbers = std::vector<int>;
  for (const bool strict : {true, false}) {
    CHECK_ERROR(carry(Numbers{1}, Numbers{7, 8, 9}, {strict}), "nothing for the tree's member.1");
    CHECK_ERROR(carry(Numbers{1, 2}, Numbers{7}, {strict}), "no place for member.1");
    CHECK_ERROR(carry(Numbers{}, Numbers{7}, {strict}), "member is empty");
    CHECK_ERROR(carry(std::vector<Numbers>{{1}, {}}, std::vector<Numbers>{{7}, {8}}, {strict}), "member.1 is empty");
  }
  CHECK_ERROR(carry(std::vector<Numbers>{{1}, {}}, std::vector<Numbers>{{7}}), "no place for member.1");
  CHECK_ERROR(carry(std::array{1}, std::array{7, 8}), "member.1");
  CHECK_ERROR(carry(std::vector{std::pair(1, 2)}, std::vector{std::pair(7, 7), std::pair(8, 8)}), "member.1");
  CHECK_ERROR(carry(bz::Shape{1}, bz::Shape{7, 8}), "member.1");
  CHECK_ERROR(carry(std::optional<int>(), std::optional(7)), "member is empty");
  CHECK_ERROR(carry(std::optional(1), std::optional<int>()), "no place for member");
  using Counts = std::map<std::string, int>;
  CHECK_ERROR(carry(Counts{{"a.b", 1}}, Counts{{"a.b", 7}, {"a.c", 8}}), "member.a.c");
  CHECK_ERROR(carry(Counts{{"a.b", 1}}, Counts{{"a", 6}, {"a.b", 7}}), "member.a");
  CHECK_ERROR(carry(Counts{}, Counts{{"a", 7}}), "member is empty");
  CHECK(carry(Counts{{"a", 1}}, Counts{{"a", 7}, {"b", 8}}, {.strict = false}) == Counts{{"a", 1}, {"b", 8}});
}

TEST_CASE("values stay as they are if the file has only weights, or is from before the member", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  bz::save(path, Map{{"0.weight", make({2})}});
  std::tuple<Holder<std::vector<int>>, bz::nn::Dropout> sequence{{{7, 8}}, {}};
  bz::load(path, sequence);
  CHECK(std::get<0>(sequence).member == std::vector{7, 8});
  CHECK_HOLDS(std::get<0>(sequence).weight, {2});

  bz::save(path, std::tuple(Map{{"weight", make({3})}}, 5));
  std::tuple<Holder<int>, int> grown{{7}, 0};
  bz::load(path, grown);
  CHECK((std::get<0>(grown).member == 7 && std::get<1>(grown) == 5));
}

TEST_CASE("a load that is not strict must still find something", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  bz::save(path, Map{{"model.weight", make({2})}});
  CHECK_ERROR(bz::load(path, Holder<int>(), {.strict = false}), "no name in common", "has model.weight",
              "the tree has weight");
}

TEST_CASE("tied weights need only one name in the file, and must agree if they have two", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  const Tensor tied = make({1});
  bz::save(path, Map{{"weight", make({2})}});
  bz::load(path, Holder<Tensor>{tied, tied});
  bz::save(path, Map{{"member", make({3})}, {"weight", make({4})}});
  CHECK_ERROR(bz::load(path, Holder<Tensor>{tied, tied}), "member and weight differ");
  CHECK_HOLDS(tied, {2});
}

TEST_CASE("unsigned elements are widened, and only a tensor that no dtype holds fails", "[files]") {
  const test::TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  test::write_file(path,
                   test::safetensors(R"({"u16":{"dtype":"U16","shape":[2],"data_offsets":[0,4]},)"
                                     R"("u32":{"dtype":"U32","shape":[2],"data_offsets":[4,12]},)"
                                     R"("u64":{"dtype":"U64","shape":[1],"data_offsets":[12,20]},)"
                                     R"("large":{"dtype":"U64","shape":[1],"data_offsets":[20,28]},)"
                                     R"("tiny":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[28,29]},)"
                                     R"("flag":{"dtype":"BOOL","shape":[1],"data_offsets":[29,30]}})") +
                       test::bytes_of(uint16_t{1}, uint16_t{65535}, 2U, UINT32_MAX, INT64_MAX, UINT64_MAX, 'a', 'b'));
  Map file = bz::load(path);
  CHECK_HOLDS(file.at("u16"), make({1, 65535}, bz::i32));
  CHECK_HOLDS(file.at("u32"), make({2, UINT32_MAX}, bz::i64));
  CHECK(file.at("u64").item<int64_t>() == INT64_MAX);
  CHECK(test::same_bits(file.at("flag"), bz::tensor({true})));
  CHECK_ERROR(file.at("large") + 1, path.string(), "large holds 18446744073709551615, which does not fit i64");
  CHECK_ERROR(file.at("tiny").shape(), "tiny has the dtype F8_E4M3, which Braze lacks");
  CHECK_ERROR(bz::jit([](const Tensor& x) { return x + 1; })(file.at("tiny")), "F8_E4M3");
  CHECK_ERROR(bz::jit([&] { return file.at("tiny") + 1; })(), "F8_E4M3");
  CHECK_HOLDS(bz::jit([file] { return file.at("u16") + 1; })(), {2, 65536});
  CHECK_ERROR(bz::save(folder.path() / "copy", file), "large holds");

  Map tree{{"u16", make({0, 0}, bz::i64)}};
  bz::load(path, tree, {.strict = false});
  CHECK_HOLDS(tree.at("u16"), {1, 65535});
  tree["tiny"] = make({0});
  CHECK_ERROR(bz::load(path, tree, {.strict = false}), "tiny has the dtype F8_E4M3");

  test::write_file(path, test::npy("{'descr': '>u2', 'fortran_order': False, 'shape': (2,)}") + "\xff\xfe\x01\x02");
  CHECK_HOLDS(bz::load_npy(path), make({0xfffe, 0x0102}, bz::i32));
}
