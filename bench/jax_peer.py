"""Times those of the workloads that it has in JAX, which XLA compiles: python jax_peer.py [WORKLOAD ...]"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import networks
from harness import GPT_BATCH, GPT_HEADS, GPT_LENGTH, GPT_SHAPES, GPT_TOKENS, MLP_SHAPES, SCALE, Inputs, report
from science import NAMES, Science

Call = Callable[[], Any]
State = tuple[jax.Array, jax.Array, jax.Array]  # weights, and Adam's two moments


def bind(function: Callable[..., Any], *arguments: Any) -> Call:
    compiled = jax.jit(function)
    return lambda: jax.block_until_ready(compiled(*arguments))


def bind_with_state(function: Callable[..., tuple[Any, Any]], state: Any, *arguments: Any) -> Call:
    """The function gives a result and the next state. The state is donated, so that XLA updates it in place."""
    compiled = jax.jit(function, donate_argnums=0)
    states = [state]

    def call() -> Any:
        result, states[0] = jax.block_until_ready(compiled(states[0], *arguments))
        return states[0] if result is None else result

    return call


def normalized(x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5, variance=x.var(-1, keepdims=True))


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], axis=-1).mean()


def one_hot_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return -(jax.nn.one_hot(labels, 1000, dtype=logits.dtype) * jax.nn.log_softmax(logits)).sum(-1).mean()


def attention(
    query: jax.Array, key: jax.Array, value: jax.Array, is_causal: bool = False, bias: Any = None
) -> jax.Array:
    scores = jnp.einsum("bhqd,bhkd->bhqk", query, key) * query.shape[-1] ** -0.5
    if bias is not None:
        scores += bias
    if is_causal:
        scores = jnp.where(jnp.tri(scores.shape[-1], dtype=bool), scores, -jnp.inf)
    return jax.nn.softmax(scores) @ value


def flex_causal(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    positions, heads = (jnp.arange(size, dtype=query.dtype) for size in (query.shape[2], query.shape[1]))
    return attention(query, key, value, True, (positions - positions[:, None]) * (heads[:, None, None] + 1) / 64)


def scan_rnn(first: jax.Array, xs: jax.Array, w: jax.Array) -> jax.Array:
    return jax.lax.scan(lambda h, x: (jnp.tanh(h @ w + x),) * 2, first, xs)[1]


def while_cos(count: jax.Array, first: jax.Array) -> jax.Array:
    return jax.lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, jnp.cos(s[1])), (count, first))[1]


def initial(weights: jax.Array) -> State:
    return weights, jnp.zeros_like(weights), jnp.zeros_like(weights)


def adam(state: State, gradient: jax.Array) -> State:
    mean = 0.9 * state[1] + 0.1 * gradient
    square = 0.999 * state[2] + 0.001 * gradient * gradient
    return state[0] - 1e-3 * mean / (jnp.sqrt(square) + 1e-8), mean, square


def training(loss: Callable[..., jax.Array], weights: list[jax.Array], *batch: jax.Array) -> Call:
    def step(states: list[State], *batch: jax.Array) -> tuple[jax.Array, list[State]]:
        value, gradients = jax.value_and_grad(loss)([state[0] for state in states], *batch)
        return value, list(map(adam, states, gradients))

    return bind_with_state(step, list(map(initial, weights)), *batch)


def mlp_loss(weights: list[jax.Array], x: jax.Array, labels: jax.Array) -> jax.Array:
    for layer in (0, 2):
        x = jax.nn.relu(x @ weights[layer] + weights[layer + 1])
    return cross_entropy(x @ weights[4] + weights[5], labels)


def gpt_loss(weights: list[jax.Array], tokens: jax.Array, labels: jax.Array) -> jax.Array:
    words, positions, head, *blocks = weights
    x = words[tokens] + positions
    for into_heads, from_heads, widen, narrow in (blocks[:4], blocks[4:]):
        query, key, value = (
            (normalized(x) @ into_heads).reshape(*tokens.shape, 3, GPT_HEADS, -1).transpose(2, 0, 3, 1, 4)
        )
        x = x + attention(query, key, value, is_causal=True).swapaxes(1, 2).reshape(x.shape) @ from_heads
        x = x + jax.nn.gelu(normalized(x) @ widen) @ narrow
    return cross_entropy(normalized(x) @ head, labels)


convolve = functools.partial(jax.lax.conv, window_strides=(1, 1), padding="SAME")

WORKLOADS: dict[str, Callable[[Inputs], Call]] = {
    "bias_gelu": lambda i: bind(lambda x, b: jax.nn.gelu(x + b), i.normal(4096 * SCALE, 1024), i.normal(1024)),
    "swiglu": lambda i: bind(
        lambda a, b: jax.nn.silu(a) * b, i.normal(2048 * SCALE, 2048), i.normal(2048 * SCALE, 2048)
    ),
    "transpose_add": lambda i: bind(lambda x, y: x.T + y, i.normal(2048, 2048 * SCALE), i.normal(2048 * SCALE, 2048)),
    "softmax": lambda i: bind(jax.nn.softmax, i.normal(4096 * SCALE, 1024)),
    "add_layer_norm": lambda i: bind(
        lambda x, r, w, b: normalized(x + r) * w + b,
        i.normal(4096 * SCALE, 768),
        i.normal(4096 * SCALE, 768),
        i.normal(768),
        i.normal(768),
    ),
    "column_variance": lambda i: bind(lambda x: x.var(0, ddof=1), i.normal(4096 * SCALE, 1024)),
    "one_hot": lambda i: bind(
        lambda labels: jax.nn.one_hot(labels, 128, dtype=jnp.int64), i.integers(128, 32768 * SCALE)
    ),
    "histogram": lambda i: bind(
        lambda index: jnp.zeros(1024, jnp.float32).at[index].add(1), i.integers(1024, SCALE << 22)
    ),
    "adam": lambda i: bind_with_state(
        lambda *both: (None, adam(*both)), initial(i.normal(SCALE << 22)), i.normal(SCALE << 22)
    ),
    "cross_entropy": lambda i: bind(cross_entropy, i.normal(4096 * SCALE, 1000), i.integers(1000, 4096 * SCALE)),
    "cumsum": lambda i: bind(lambda x: x.cumsum(0), i.normal(4096 * SCALE, 1024)),
    "sort": lambda i: bind(jnp.sort, i.normal(1024 * SCALE, 1024)),
    "linear_relu": lambda i: bind(
        lambda x, w, b: jax.nn.relu(x @ w + b), i.normal(1024 * SCALE, 1024), i.normal(1024, 1024), i.normal(1024)
    ),
    "conv_relu": lambda i: bind(
        lambda x, w: jax.nn.relu(convolve(x, w)), i.normal(8 * SCALE, 64, 56, 56), i.normal(64, 64, 3, 3)
    ),
    "attention": lambda i: bind(attention, *(i.normal(4 * SCALE, 8, 512, 64) for _ in range(3))),
    "flex_causal": lambda i: bind(flex_causal, *(i.normal(2 * SCALE, 8, 1024, 64) for _ in range(3))),
    "scan_rnn": lambda i: bind(scan_rnn, i.normal(16, 64), i.normal(1000 * SCALE, 16, 64), i.normal(64, 64) / 8),
    "while_cos": lambda i: bind(while_cos, jnp.asarray(1000 * SCALE), i.normal(2, 3, 4)),
    "tiny_call": lambda i: bind(
        lambda a, b, c: a * b + c, i.normal(16 * SCALE), i.normal(16 * SCALE), i.normal(16 * SCALE)
    ),
    "one_hot_loss": lambda i: bind(
        lambda *both: jax.value_and_grad(one_hot_loss)(*both)[::-1],
        i.normal(4096 * SCALE, 1000),
        i.integers(1000, 4096 * SCALE),
    ),
    "mlp_step": lambda i: training(
        mlp_loss,
        [i.normal(*shape) * 0.05 for shape in MLP_SHAPES],
        i.normal(128 * SCALE, 784),
        i.integers(10, 128 * SCALE),
    ),
    "gpt_step": lambda i: training(
        gpt_loss,
        [i.normal(*shape) * 0.02 for shape in GPT_SHAPES],
        *(i.integers(GPT_TOKENS, GPT_BATCH, GPT_LENGTH) for _ in range(2)),
    ),
}


def stft(x: jax.Array, size: int, hop: int) -> jax.Array:
    padded = jnp.pad(x, [(0, 0), (size // 2, size // 2)], "reflect")
    starts = jnp.arange(0, x.shape[1] + 1, hop)
    frames = jax.vmap(lambda start: jax.lax.dynamic_slice_in_dim(padded, start, size, 1), out_axes=1)(starts)
    return jnp.fft.rfft(frames * jnp.hanning(size + 1)[:size].astype(x.dtype)).mT


SCIENCE = Science(
    xp=jnp,
    as_floats=lambda x: x.astype(jnp.float32),
    as_integers=lambda x: x.astype(jnp.int64),
    repeat=lambda count, step, first: jax.lax.fori_loop(0, count, lambda _, state: step(state), first),
    stft=stft,
    cholesky_solve=lambda b, factor: jax.scipy.linalg.cho_solve((factor, True), b),
    jacobians=lambda function: jax.vmap(jax.jacrev(function)),
    scatter_add=lambda x, index, source: x.at[index].add(source),
)


def science(name: str, inputs: Inputs) -> Call:
    function, arguments = SCIENCE.workload(name, inputs)
    return bind(function, *arguments)


WORKLOADS |= {name: functools.partial(science, name) for name in NAMES}


def batch_norm(x: jax.Array, weight: jax.Array, bias: jax.Array) -> jax.Array:
    scaled = jax.nn.standardize(x, (0, 2, 3), epsilon=1e-5, variance=x.var((0, 2, 3), keepdims=True))
    return scaled * weight[:, None, None] + bias[:, None, None]


def two_lstms(x: jax.Array, weights: list[jax.Array]) -> jax.Array:
    def step(own: jax.Array, state: Any, given: jax.Array) -> Any:
        i, f, g, o = jnp.split(given + state[0] @ own.T, 4, 1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    for outer, own, *biases in (weights[:4], weights[4:]):
        x = jax.lax.scan(functools.partial(step, own), (jnp.zeros_like(x[0]),) * 2, x @ outer.T + sum(biases))[1]
    return x


NETWORKS = networks.Networks(
    conv=lambda x, w, stride, groups: jax.lax.conv_general_dilated(
        x, w, (stride, stride), [(w.shape[-1] // 2,) * 2] * 2, feature_group_count=groups
    ),
    conv_transpose=lambda x, w: jnp.einsum("nchw,coij->nohiwj", x, w).reshape(
        len(x), -1, 2 * x.shape[2], 2 * x.shape[3]
    ),
    batch_norm=batch_norm,
    relu=jax.nn.relu,
    relu6=jax.nn.relu6,
    max_pool=lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
    join=lambda a, b: jnp.concat([a, b], axis=1),
    two_lstms=two_lstms,
    cross_entropy=lambda logits, labels: cross_entropy(jnp.moveaxis(logits, 1, -1), labels),
)


def network_step(name: str, inputs: Inputs) -> Call:
    loss, first, batch = NETWORKS.workload(name, inputs)

    def step(state: Any, *given: jax.Array) -> Any:
        value, gradients = jax.value_and_grad(loss)(state[0], *given)
        velocities = jax.tree.map(lambda old, new: networks.MOMENTUM * old + new, state[1], gradients)
        return value, (jax.tree.map(lambda w, v: w - networks.RATE * v, state[0], velocities), velocities)

    return bind_with_state(step, (first, list(map(jnp.zeros_like, first))), *batch)


WORKLOADS |= {name: functools.partial(network_step, name) for name in networks.NAMES}


def main() -> None:
    jax.config.update("jax_enable_x64", True)  # for indices of 64 bits, as the other engines have
    bind(jnp.cos, jnp.ones(64))()  # keeps the start-up out of the first workload's time
    for name in sys.argv[1:] or WORKLOADS:
        if name in WORKLOADS:
            report(name, WORKLOADS[name](Inputs(jnp.array)))


if __name__ == "__main__":
    main()
