"""scikit-learn and SciPy compute on our arrays, and give NumPy's results on the same device."""

import anygpu as xp
import numpy as np
import pytest
import scipy.cluster.vq
import scipy.fft
import scipy.integrate
import scipy.special
import scipy.stats
import sklearn
from conftest import opened
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from support import values


@pytest.fixture(params=["cpu", "wgpu", "opencl"])
def device(request):
    with opened(request.param) as device, sklearn.config_context(array_api_dispatch=True):
        yield device


def assert_close(found, expected, device, tolerance=1e-4):
    assert isinstance(found, xp.Array) and found.device == device
    np.testing.assert_allclose(np.asarray(found), expected, tolerance, tolerance)


@pytest.mark.parametrize(
    "estimator, method",
    [
        (PCA(2, svd_solver="full"), "transform"),
        (PCA(2, svd_solver="covariance_eigh", whiten=True), "transform"),
        (Ridge(solver="svd"), "predict"),
        (LogisticRegression(tol=1e-6), "predict_proba"),
        (StandardScaler(), "transform"),
    ],
    ids=str,
)
def test_scikit_learn(estimator, method, rng, device):
    x = values(rng, (60, 4)) * np.float32([4, 2, 1, 0.5])
    y = (x[:, 0] + 3 * values(rng, (60,)) > 0).astype("int64") + (x[:, 1] > 1)
    expected = getattr(sklearn.clone(estimator).fit(x, y), method)(x)
    fitted = sklearn.clone(estimator).fit(xp.asarray(x), xp.asarray(y))
    assert_close(getattr(fitted, method)(xp.asarray(x)), expected, device, 2e-3)


@pytest.mark.parametrize(
    "function",
    [
        scipy.fft.rfft2,
        scipy.special.logsumexp,
        scipy.special.softmax,
        scipy.stats.zscore,
        scipy.stats.skew,
        scipy.stats.sem,
        scipy.cluster.vq.whiten,
        scipy.integrate.trapezoid,
        scipy.integrate.cumulative_trapezoid,
    ],
)
def test_scipy(function, rng, device):
    x = values(rng, (6, 5))
    assert_close(function(xp.asarray(x)), function(x), device)
