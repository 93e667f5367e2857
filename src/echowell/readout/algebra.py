"""The readout's cubic work, by LAPACK, or by PyTorch when a GPU is in use.

A symmetric matrix is given as its upper triangle, in Fortran order so that BLAS works in place.
"""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from echowell import devices
from echowell.arrays import Floats
from echowell.errors import EchowellError


def add_gram(upper: Floats, rows: Floats) -> Floats:
    """A + rowsᵀ rows, written over A."""
    if devices.current() is None:
        operand, transposed = (rows, True) if np.isfortran(rows) else (rows.T, False)
        return np.asarray(blas.dsyrk(1.0, operand, 1.0, upper, trans=transposed, overwrite_c=True))
    there = _sent(rows).double()
    upper += (there.T @ there).tril().cpu().numpy().T
    return upper


def solve_shifted(upper: Floats, right: Floats, ridge: float) -> Floats:
    """Solve (A + ridge I) x = right. A may be spoilt."""
    if (factor := Cholesky.of(upper, ridge)) is not None:
        return factor.solve(right)
    # Rounding outweighs the ridge, and Cholesky met a negative pivot.
    upper[np.diag_indices(len(upper))] += ridge
    work, _ = lapack.dsysv_lwork(len(upper))
    *_, solution, failed = lapack.dsysv(upper, right, int(work), overwrite_a=True)
    if failed:
        raise EchowellError(f"ridge={ridge:g} is too small for these features: raise it")
    return np.asarray(solution)


def eigendecomposition(upper: Floats) -> tuple[Floats, Floats]:
    """Of a Gram matrix, which may be spoilt. An eigenvalue that rounds below 0 becomes 0."""
    if devices.current() is None:
        values, vectors = scipy.linalg.eigh(
            upper, lower=False, driver="evd", overwrite_a=True, check_finite=False
        )
    else:
        import torch

        values, vectors = (part.cpu().numpy() for part in torch.linalg.eigh(_sent(upper), UPLO="U"))
    return np.maximum(values, 0), vectors


class Cholesky:
    """The lower triangular L with L Lᵀ = A + ridge I, in the precision of A."""

    def __init__(self, lower: Any) -> None:
        self._lower = lower

    @classmethod
    def of(cls, upper: Floats, ridge: float) -> "Cholesky | None":
        """None if rounding outweighs the ridge."""
        if devices.current() is None:
            shifted = upper.copy(order="F")
            shifted[np.diag_indices(len(shifted))] += ridge
            factor, failed = lapack.get_lapack_funcs("potrf", [shifted])(
                shifted, clean=False, overwrite_a=True
            )
            return None if failed else cls(factor.T)
        import torch

        there = _sent(upper).triu()
        there += there.triu(1).T
        there.diagonal().add_(ridge)
        factor, failed = torch.linalg.cholesky_ex(there)
        return None if failed else cls(factor)

    def solve(self, right: Floats) -> Floats:
        """(A + ridge I)⁻¹ right"""
        if isinstance(self._lower, np.ndarray):
            right = right.astype(self._lower.dtype, copy=False)
            return np.asarray(scipy.linalg.cho_solve((self._lower.T, False), right, check_finite=False))
        columns = _sent(right).to(self._lower).reshape(len(right), -1)
        return np.asarray(columns.cholesky_solve(self._lower).cpu()).reshape(right.shape)

    def quadratic(self, rows: Floats) -> Floats:
        """x (A + ridge I)⁻¹ xᵀ for each row x."""
        if isinstance(self._lower, np.ndarray):
            columns = rows.astype(self._lower.dtype, copy=False).T
            half = scipy.linalg.solve_triangular(self._lower.T, columns, trans="T", check_finite=False)
            return np.asarray(np.einsum("ij,ij->j", half, half))
        import torch

        there = torch.linalg.solve_triangular(self._lower, _sent(rows).to(self._lower).T, upper=False)
        return np.asarray(there.square().sum(dim=0).cpu())


def _sent(array: Floats) -> Any:
    import torch

    shareable = array.flags.writeable and min(array.strides) >= 0
    return torch.from_numpy(array if shareable else array.copy()).to(devices.current())
