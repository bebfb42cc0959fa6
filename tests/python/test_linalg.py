import pytest
import torch
from helpers import strict


@pytest.mark.parametrize("size", [3, 10])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_backward_formulas_get_the_factors_that_they_expect(size, is_transposed):
    def function(a):
        return torch.linalg.det(a / 2) + torch.linalg.slogdet(a)[1] + torch.linalg.solve(a, a[..., 0] + 1).sum(-1)

    a = torch.randn(2, size, size, dtype=torch.float64)
    a = (a.mT if is_transposed else a).requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(f(a).sum(), a) for f in (strict(function), function)))


def test_a_singular_matrix_raises_pytorchs_error():
    invert = torch.compile(lambda a: torch.linalg.inv(a) + 1, backend="braze")
    assert invert(torch.eye(2) / 2).tolist() == [[3, 1], [1, 3]]
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        invert(torch.zeros(2, 2))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("length", [12, 17])
def test_a_spectral_filter_and_its_gradient(length, dynamic):
    def function(x, gain):
        spectrum = torch.fft.rfft(x) * gain.conj()
        return torch.fft.irfft(spectrum, x.shape[-1]).square().sum() + torch.fft.fft2(x).exp().angle().cos().sum()

    x = (torch.randn(3, length, dtype=torch.float64) / 9).requires_grad_()
    gain = torch.randn(length // 2 + 1, dtype=torch.complex128, requires_grad=True)
    ours, theirs = (f(x, gain) for f in (strict(function, dynamic=dynamic), function))
    torch.testing.assert_close(*((each, torch.autograd.grad(each, (x, gain))) for each in (ours, theirs)))
