"""The generator of the bindings reads declarations as a compiler does, and refuses those that it cannot bind."""

import subprocess
import sys
from pathlib import Path

import pytest

GENERATOR = Path(__file__).parents[2] / "python" / "write_operators.py"


@pytest.fixture
def generate(tmp_path):
    def run(declarations):
        header, output = tmp_path / "ops.hpp", tmp_path / "operators.cpp"
        header.write_text(f"namespace braze {{\n{declarations}\n}}\n")
        done = subprocess.run([sys.executable, GENERATOR, output, header], capture_output=True, text=True)
        assert output.exists() == (done.returncode == 0)
        if done.returncode:
            raise ValueError(done.stderr)
        return output.read_text()

    return run


@pytest.mark.parametrize(
    "declaration",
    [
        "/// Text.\n[[nodiscard]] Tensor f(const Tensor& x, int64_t dim = -1);",
        "/// Text.\nTensor\nf(\n    const Tensor &x,\n    int64_t dim=-1\n);",
        "/// Text.\nTensor f(const Tensor& x,  // rows, columns (or both);\n int64_t dim /* from 0, */ = -1);",
        "/// Text.\nauto f(Tensor const& x, [[maybe_unused]] int64_t dim = -1) noexcept -> Tensor;",
        "/*\nTensor g(Dim n);\n*/\n/// Text.\ninline Tensor f(const Tensor& x, int64_t dim = -1) { return x; }",
    ],
)
def test_spelling_makes_no_difference(generate, declaration):
    bindings = generate(declaration)
    assert '{"f", "Text.", {"x", "dim"}, 1, 2,' in bindings
    assert bindings == generate("/// Text.\nTensor f(const Tensor& x, int64_t dim = -1);")


def test_commas_inside_a_parameter(generate):
    bindings = generate("Tensor f(std::pair<Dim, std::vector<Dim>> a, Shape b = {1, Dim{2}}, Dim c = Dim(3, 4));")
    assert '{"a", "b", "c"}, 1, 3,' in bindings
    assert "get<std::pair<Dim, std::vector<Dim>>>(0)" in bindings
    assert "get_or<Shape>(1, {1, Dim{2}})" in bindings
    assert "get_or<Dim>(2,Dim(3,4))" in bindings.replace(" ", "")


def test_options_and_enums(generate):
    bindings = generate("""
        enum class Mode : uint8_t {
          fast,  ///< first, and the default
          exact,
        };
        struct FOptions {
          detail::ByName by_name{};
          Shape sizes{1, 2};
          double low = 0, high = 1;
          std::optional<Device> device{};
          Mode mode;
          BRAZE_FIELDS(sizes, low, high)
        };
        Tensor f(const Tensor& x, const FOptions& options = {});""")
    assert 'member_names<Mode>() { return {"fast", "exact"}; }' in bindings
    assert '{"x", "sizes", "low", "high", "mode"}, 1, 1,' in bindings


def test_what_only_serves_cpp_is_left_out(generate):
    assert generate("") == generate("""
        namespace detail { Tensor helper(const Tensor& x); }
        template <class T> Tensor f(T x);
        Tensor f(std::integral auto x);
        Tensor f(std::initializer_list<Dim> sizes);
        Tensor f(bool x) = delete;
        Tensor operator+(const Tensor& x);""")


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("std::tuple<Tensor, Tensor> f(const Tensor& x);", "braze::f .* std::tuple<Tensor, Tensor>"),
        ("Tensor f(Tensor& out);", "braze::f .* `Tensor& out`"),
        ("Tensor f(const float* data);", r"braze::f .* `const float\* data`"),
        ("Tensor f(const Tensor&);", "braze::f .* named"),
        ("Tensor f(const FOptions& options);", "braze::f .* defines FOptions"),
        ("struct FOptions : GOptions {};\nTensor f(const FOptions& options);", "braze::FOptions .* no base"),
        ("enum class Mode : uint8_t { a = 1, b };", "braze::Mode .* position"),
        ("namespace other { Tensor f(const Tensor& x); }", "braze::other"),
        ("Tensor f(const Tensor& x) Tensor g();", "^ops.hpp:2: parse error"),
    ],
)
def test_what_cannot_be_bound_is_an_error(generate, declaration, message):
    with pytest.raises(ValueError, match=message):
        generate(declaration)
