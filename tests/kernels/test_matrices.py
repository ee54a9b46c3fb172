import jax
import numpy as np
import pytest

from jaxbandits.kernels.matrices import cross, roots


@pytest.mark.parametrize("size", [1, 2, 7, 40])
def test_roots_agree_with_numpy(size):
    factors = np.random.default_rng(size).normal(size=(3, size, 2 * size))
    matrices = factors @ factors.swapaxes(1, 2)
    found = jax.jit(roots)(np.moveaxis(matrices, 0, -1))
    lower = np.linalg.cholesky(matrices)
    np.testing.assert_allclose(found.of_matrix.T, lower, atol=1e-4)
    np.testing.assert_allclose(
        np.moveaxis(found.of_inverse, -1, 0), np.linalg.inv(lower), atol=1e-4
    )
    product = jax.jit(cross)(found.of_inverse, found.of_inverse)
    np.testing.assert_allclose(product.T, np.linalg.inv(matrices), atol=1e-4, rtol=1e-4)


def test_a_singular_matrix_still_has_a_finite_root():
    root = np.asarray(roots(np.ones((4, 4), np.float32)).of_matrix)
    np.testing.assert_allclose(root.T @ root, np.ones((4, 4)), atol=1e-5)
