"""The operators whose arguments bind to a C++ operator as they are."""

import torch

from braze import ops
from braze._registry import register

aten = torch.ops.aten

_OTHER_NAMES = {
    "adaptive_avg_pool2d": ["_adaptive_avg_pool2d"],
    "adaptive_avg_pool3d": ["_adaptive_avg_pool3d"],
    "alias": ["lift_fresh", "lift_fresh_copy"],
    "bitwise_left_shift": ["__lshift__"],
    "bitwise_right_shift": ["__rshift__"],
    "conj": ["_conj", "_conj_physical", "conj_physical"],
    "cross_entropy": ["cross_entropy_loss"],
    "full_like": ["fill"],
    "index": ["_unsafe_index"],
    "index_put": ["_unsafe_index_put"],
    "neg": ["_neg_view"],
    "pad": ["constant_pad_nd"],
    "pdist": ["_pdist_forward"],
    # A traced tensor has other strides than PyTorch's, so a view of it may have to copy.
    "reshape": ["view", "view_copy", "_unsafe_view"],
    "special_gammainc": ["igamma"],
    "special_gammaincc": ["igammac"],
    "special_i0": ["i0"],
    "special_multigammaln": ["mvlgamma"],
    "special_polygamma": ["polygamma"],
    "split": ["unsafe_split"],
    "split_with_sizes": ["unsafe_split_with_sizes"],
    "zeros": ["_efficientzerotensor"],
}

# The shapes of the first's other results depend on its driver. The rest come as parts, or have their own lowering.
_UNLIKE_PYTORCH = {"linalg_lstsq", "linalg_vector_norm", "stft", "istft", "view_as_complex"}

for name in ops.__all__:
    if hasattr(aten, name) and name not in _UNLIKE_PYTORCH:
        register(getattr(aten, name))(getattr(ops, name))
    # `index_copy` is the one name of this form that is no copy of a view.
    if hasattr(aten, f"{name}_copy") and f"{name}_copy" not in ops.__all__:
        register(getattr(aten, f"{name}_copy"))(getattr(ops, name))

for name, others in _OTHER_NAMES.items():
    register(*(getattr(aten, other) for other in others))(getattr(ops, name))
