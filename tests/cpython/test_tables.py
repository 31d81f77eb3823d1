import subprocess

from .interpreters import each_python


@each_python
def test_offsets_and_line_tables_are_the_interpreters_own(python):
    command = python.command("check_tables.py", "8")
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 5000
