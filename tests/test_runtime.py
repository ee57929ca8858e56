from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest

from ransim_fast import InputError
from ranwm.reporting.new_files import reserved
from ranwm.runtime import locks
from ranwm.runtime.parallel.processes import Processes


@pytest.mark.parametrize("lock", [locks.locked, reserved])
def test_a_lock_taken_as_it_is_released_keeps_a_third_run_out(lock, tmp_path, monkeypatch):
    first, second, third = (lock(tmp_path / "out") for _ in range(3))
    release = filelock.FileLock.release
    with ThreadPoolExecutor(1) as other:

        def release_to_the_second(self, *arguments, **options):
            monkeypatch.undo()
            release(self, *arguments, **options)
            other.submit(second.__enter__).result()

        with first:
            monkeypatch.setattr(filelock.FileLock, "release", release_to_the_second)
        with pytest.raises(InputError, match="another run"), third:
            pass
        other.submit(second.__exit__, None, None, None).result()
    assert not list(tmp_path.rglob(".*"))


def test_a_folder_locked_twice_is_held_until_the_outer_lock_ends(tmp_path):
    with locks.locked(tmp_path), ThreadPoolExecutor(1) as other:
        with locks.locked(tmp_path):
            pass
        with pytest.raises(InputError, match="another run"):
            other.submit(locks.locked(tmp_path).__enter__).result()


@pytest.mark.parametrize("count", [0, 1])
def test_processes_take_any_number_of_items(count):
    with Processes(count) as processes:
        assert processes.begin(abs, [])() == []
        assert processes.begin(abs, [-1, 2])() == [1, 2]
