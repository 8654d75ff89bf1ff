"""One addition to the editable install. The project is described in pyproject.toml."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildPy(build_py):
    """Puts the clone on `sys.path` too.

    Python asks setuptools' finder last. Started in the parent of a clone named rlgames, it would
    first take that folder for an empty namespace package. A real package on the path wins over it.
    """

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            wheel = Path(self.get_finalized_command("install").install_lib)
            clone = str(Path(__file__).resolve().parent)
            # In ASCII, because Python's releases read these files in different encodings.
            (wheel / "rlgames-clone.pth").write_text(f"import sys; sys.path.append({clone!a})\n")


setup(cmdclass={"build_py": BuildPy})
