"""Headless Chromium, on the console."""

import os
import shutil
import time
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By

PATIENCE_SECONDS = 120


def wait_until(what, condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


class Browser:
    def __init__(self, driver, url, downloads, screenshots):
        self.driver, self.url = driver, url
        self.downloads, self.screenshots = downloads, screenshots

    def texts(self, selector):
        """In one call, as a page may be drawn again between two."""
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText)"
        return self.driver.execute_script(script, selector)

    def expect(self, *parts, within="main"):
        def has_all():
            text = "\n".join(self.texts(within))
            return text if all(part in text for part in parts) else None

        try:
            return wait_until(parts, has_all)
        except AssertionError:
            print(self.texts("main"))
            raise

    def click(self, selector, text, beside=""):
        script = """const [selector, text, beside] = arguments;
            const found = [...document.querySelectorAll(selector)].find((it) =>
                it.innerText.includes(text) && (it.closest("tr") ?? it).innerText.includes(beside));
            return Boolean(found) && (found.click(), true)"""
        wait_until(text, lambda: self.driver.execute_script(script, selector, text, beside))

    def type(self, selector, text):
        [field] = wait_until(selector, lambda: self.driver.find_elements(By.CSS_SELECTOR, selector))
        field.clear()
        field.send_keys(text)

    def log_in(self, user, password):
        self.type("[name=user]", user)
        self.type("[name=password]", password)
        self.click("button", "Log in")

    def open(self, tab):
        self.click("header a", tab)
        self.expect(tab, within="h1")

    def save(self, name):
        if self.screenshots:
            metrics = {"width": 1280, "deviceScaleFactor": 1, "mobile": False}
            height = self.driver.execute_script("return document.body.scrollHeight")
            self.driver.execute_cdp_cmd(
                "Emulation.setDeviceMetricsOverride", {**metrics, "height": max(600, height)}
            )
            self.driver.save_screenshot(self.screenshots / f"{name}.png")


@contextmanager
def browser(url, folder, screenshots):
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # No name but the console's resolves, and the sandbox refuses to run as root.
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in [
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        "--disable-dev-shm-usage",
        "--window-size=1280,800",
        rules,
    ]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(folder)})
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.get(url)
        yield Browser(driver, url, folder, screenshots)
