import shutil
import subprocess
import sys
from pathlib import Path


def test_a_skip_for_a_missing_program_fails_a_run_that_allows_only_others(tmp_path):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('needs rustc')\n")

    def status(*options):
        command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    assert [status(), status("--may-skip", "rustc"), status("--may-skip", "GPU")] == [0, 0, 1]
