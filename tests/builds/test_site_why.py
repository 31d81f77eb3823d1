"""The deb on a bare Debian 12, and the one step that gives its users `why`."""

import shutil
from collections.abc import Callable

from roots import IN_ROOT, Root
from support import installs
from support.tracer import BUILD
from support.users import ALICE

SETUP = "/usr/libexec/dftracer/setup-inspect"


def test_from_install_to_removal(bare_root: Callable[[int, str], Root]) -> None:
    root = bare_root(12, "site-why")
    (deb,) = BUILD.glob("packages/dftracerd_*.deb")
    shutil.copy(deb, root.source)
    root.install("--install-recommends", f"./{deb.name}")
    install = installs.Install("/usr", "/tmp", root.path, (IN_ROOT, root.path))

    with install.service():
        install.log_in(ALICE)
        refusal = install.call(install.ctl, "why", "--", *installs.WRITE, status=1).stderr
        assert f"ask your administrator to run {SETUP}" in refusal
        assert "run this as root" in install.call(SETUP, status=1).stderr

        root.run("sh", "-c", f"umask 077; {SETUP}")
        installs.assert_explains(install, ALICE, "python3")
        # A job's own modules do not replace the site's libraries.
        install.call("dftracer-inspect", "summary", "out", PYTHONPATH=".")

        # Neither an upgrade nor a step that fails takes them away.
        root.install("--reinstall", f"./{deb.name}")
        assert "with no network" in root.run(
            "env", "-u", "PIP_FIND_LINKS", SETUP, "--no-index", status=1
        )
        installs.assert_explains(install, ALICE, "python3")

    root.run("dpkg", "--remove", "dftracerd")
    assert not (root.path / "usr/lib/dftracer").exists()
