"""DLPack with PyTorch, which only the slower checks install."""

import anygpu as xp
import pytest
import torch


@pytest.mark.parametrize("name", ["bool", "int64", "float16", "bfloat16", "float32", "complex64"])
def test_dlpack_both_ways(name, device):
    given = torch.arange(6).reshape(2, 3).to(getattr(torch, name)).T
    x = xp.from_dlpack(given, device=device)
    assert (x.dtype, x.tolist()) == (getattr(xp, name), given.tolist())
    assert xp.asarray(given).tolist() == given.tolist()
    assert torch.equal(torch.from_dlpack(x.to_device("cpu")[::-1]), given.flip(0))


def test_memory_is_shared_and_pending_work_is_safe(cpu):
    x = xp.asarray([1.0, 2.0])
    before = x * 2
    alias = torch.from_dlpack(x)
    after = x * 3
    alias += 1
    assert [x.tolist(), before.tolist(), after.tolist()] == [[2, 3], [2, 4], [3, 6]]
    xp.from_dlpack(alias, copy=False)[0] = 7
    assert alias.tolist() == x.tolist() == [7, 3]
