"""XLA's settings apply to direct calls, and stand in the way of nothing else."""

import jax
import numpy as np
import pytest

import opweave as ow
from opweave import ops
from opweave_jax import lower, tuning

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the settings are a CPU's")

ONES = np.ones(3, np.float32)


def doubling():
    x = ops.parameter([None])
    return lower(ow.Graph([x], [x + x]))


@pytest.fixture
def settings(monkeypatch):
    """Those of each function that is jitted with any."""
    found, jit = [], jax.jit

    def recording(function, **options):
        found.extend(filter(None, [options.get("compiler_options")]))
        return jit(function, **options)

    monkeypatch.setattr(jax, "jit", recording)
    tuning._is_ours_to_set.cache_clear()
    yield found
    tuning._is_ours_to_set.cache_clear()


def test_this_release_takes_every_setting_and_only_small_loops_go_unshared(settings):
    model = doubling()
    for size in 3, 1 << 20:
        assert model(np.ones(size, np.float32))[0][-1] == 2
    assert settings == [tuning._SETTINGS | tuning._UNSHARED_LOOPS, tuning._SETTINGS]


def test_a_dropped_setting_and_the_user_s_own_are_left_out(monkeypatch, settings):
    monkeypatch.setitem(tuning._SETTINGS, "xla_cpu_dropped_long_ago", True)
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_prefer_vector_width=256")
    assert doubling()(ONES)[0].tolist() == [2, 2, 2]
    assert list(settings[0]) == ["xla_llvm_disable_expensive_passes", "xla_disable_hlo_passes"]


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.checkpoint, jax.jacrev])
def test_concrete_inputs_will_do_inside_a_trace_after_a_direct_call(transform):
    model = doubling()
    model(ONES)
    assert transform(lambda y: y * model(ONES)[0][0])(ONES).sum() == 6
