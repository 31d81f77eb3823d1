"""Puts real outputs and pictures into the README and the tutorials. Usage: refresh.py [NAME...]"""

import shutil
import sys
import tempfile
from pathlib import Path

from browser import chromium
from selenium.webdriver.support.wait import WebDriverWait
from support.tracer import BUILD, ROOT, VENVS

from tutorials import pages, reader

# The pages show these paths, so they are the ones that a reader would get.
TEMPORARY = Path("/tmp")
PICTURE_WIDTH = 1100
ABOVE_SUMMARY = """
const title = [...document.querySelectorAll("h2")].find(h => h.textContent.startsWith("Summary"));
return Math.floor(title.getBoundingClientRect().top);
"""


def check(output: str) -> None:
    words = " ".join(output.partition("Start-up")[0].split())
    if any(blame in words for blame in ("Other work has", "lost waiting for a CPU", "Too little")):
        sys.exit(f"{output}\nThe machine is too busy for an answer that is worth showing.")
    if any(str(folder.resolve()) in output for folder in (ROOT, BUILD, VENVS)):
        sys.exit(f"{output}\nThis names files of the build, which were not cached. Try again.")


def rewrite(page: Path, answers: list[tuple[pages.Block, str]]) -> None:
    text = page.read_text()
    for block, output in reversed(answers):
        check(output)
        text = text[: block.span[0]] + output + text[block.span[1] :]
    page.write_text(text)


def photograph(report: Path, picture: Path) -> None:
    with chromium(PICTURE_WIDTH, 1400) as driver:
        driver.get(report.as_uri())
        WebDriverWait(driver, 60).until(lambda _: driver.find_elements("css selector", ".main-svg"))
        size = {"width": PICTURE_WIDTH, "height": driver.execute_script(ABOVE_SUMMARY)}
        driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride", {**size, "deviceScaleFactor": 1, "mobile": False}
        )
        driver.save_screenshot(picture)


def refresh(name: str, source: Path) -> None:
    reader.make_source_folder(source)
    if name == "demo":
        rewrite(pages.README, reader.run_demo(source, TEMPORARY))
        return
    page = pages.TUTORIALS[name]
    answers, folder = reader.follow(page, source, TEMPORARY)
    assert folder.parent == TEMPORARY
    try:
        rewrite(page, answers)
        for block in pages.blocks(page):
            if block.mark == "picture":
                report, picture = block.argument.split()
                photograph(folder / report, page.parent / picture)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["demo", *pages.TUTORIALS]:
        with tempfile.TemporaryDirectory() as source:
            refresh(name, Path(source))
