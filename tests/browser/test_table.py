"""The conformance table and `tests/conformance/web.rs`, on WebGPU and on wasm's CPU."""

import os
import time

import pytest
from playwright.sync_api import Error

# They need threads, a file system, 64-bit sizes, or to poll without yielding.
NATIVE_ONLY = {
    "complex::checkpoints",
    "fine_tuning::a_transformer_follows_pytorch",
    "gradients::threads_are_independent",
    "sizes::impossible_requests",
    "training::a_bad_batch_changes_nothing",
    "training::a_loop_settles_and_resumes",
    "training::batch_norm_at_extremes",
    "training::loading_names_every_misfit",
    "watching::a_read_keeps_its_moment",
}
# `blocking_calls` checks that WebGPU refuses it.
CPU_ONLY = {"watching::profiles_count_launches_and_bytes"}


def failure(page, call, *arguments):
    try:
        page.evaluate(f"(values) => Promise.race([panic, table.{call}(...values)])", arguments)
    except Error as error:
        return error.message[:1000]
    return None


@pytest.mark.parametrize("selector", ["cpu", "webgpu"])
def test_table(selector, table_page):
    only_families = selector == "webgpu" and "ANYGPU_TEST_ALL" not in os.environ
    names = table_page.evaluate("(only) => table.list_cases(only)", only_families)
    assert len(names) > 20
    failures = []
    left_out = NATIVE_ONLY | (CPU_ONLY if selector == "webgpu" else set())
    for name in (name for name in names if name not in left_out):
        assert failure(table_page, "open", selector) is None
        start = time.monotonic()
        if message := failure(table_page, "run_case", selector, name):
            failures.append(f"{name}: {message}")
            # A panic leaves the module in no state to go on.
            table_page.restart()
        print(f"{selector}::{name} took {time.monotonic() - start:.1f} s", message or "")
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    "name", ["blocking_calls", "large_products", "training_and_files", "deep_sources", "faults"]
)
def test_what_differs_in_a_browser(name, table_page):
    assert failure(table_page, "run_web_case", name) is None
