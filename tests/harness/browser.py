"""Debian's Chromium, on the daemon's page."""

import os
import shutil
from urllib.parse import parse_qsl, urlsplit

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness.waiting import wait_for

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server""".split()

# As the page draws them, in pixels.
FLAME_ROW = 19
TIMELINE_GUTTER = 104


class Browser:
    """Use it in a `with`. Each action returns once the page has all its replies."""

    def __init__(self, width=1400, height=860, names=()):
        """`names` are the only ones that resolve, and all lead to 127.0.0.1."""
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        rules = "".join(f"MAP {name} 127.0.0.1, " for name in names)
        options.add_argument(f"--host-resolver-rules={rules}MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(
            service=Service(shutil.which("chromedriver")), options=options
        )
        self.resize(width, height)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.driver.quit()

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def settle(self):
        idle = "return document.body.ariaBusy && !document.querySelector('[aria-busy=true]')"
        wait_for(lambda: self.run(idle), "the page's replies", interval=0.02)

    def open(self, url):
        self.driver.get(url)
        self.settle()

    def reload(self):
        self.driver.refresh()
        self.settle()

    def back(self):
        self.driver.back()
        self.settle()

    def resize(self, width=1400, height=860):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def use_scheme(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    @property
    def state(self):
        return dict(parse_qsl(urlsplit(self.driver.current_url).query))

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def text(self, selector):
        """Empty if it is hidden."""
        return self.find(selector).text

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def pick(self, name, value):
        options = self.driver.find_elements(By.CSS_SELECTOR, f"#{name} option")
        next(option for option in options if option.get_property("value") == value).click()
        self.settle()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def enter(self, selector, text):
        """Replaces the text of a field."""
        self.find(selector).send_keys(Keys.CONTROL, "a")
        self.press(text or Keys.DELETE, Keys.ENTER)

    def follow(self, text):
        """Clicks the link that begins with these words."""
        self.driver.find_element(By.PARTIAL_LINK_TEXT, text).click()
        self.settle()

    def rows(self, selector):
        """The texts of a table's cells."""
        script = """return [...document.querySelectorAll(`${arguments[0]} tbody tr`)]
            .map((row) => [...row.cells].map((cell) => cell.textContent))"""
        return self.run(script, selector)

    def _pointer_at(self, actions, selector, x, y):
        script = """arguments[0].scrollIntoView({block: "nearest"});
            return arguments[0].getBoundingClientRect().toJSON()"""
        box = self.run(script, self.find(selector))
        actions.w3c_actions.pointer_action.move_to_location(int(box["x"] + x), int(box["y"] + y))
        actions.w3c_actions.key_action.pause()
        return actions

    def click_frame(self, depth, across=0.5):
        x, y = across * self.find("#flame canvas").rect["width"], (depth + 0.5) * FLAME_ROW
        self._pointer_at(ActionChains(self.driver, 0), "#flame", x, y).click().perform()
        self.settle()

    def drag(self, start, end, shift=False):
        """Across the timeline, between two shares of its width."""
        width = self.find("#timeline").rect["width"] - TIMELINE_GUTTER
        actions = ActionChains(self.driver, 0)
        if shift:
            actions.key_down(Keys.SHIFT)
        self._pointer_at(actions, "#timeline", TIMELINE_GUTTER + start * width, 20).click_and_hold()
        self._pointer_at(actions, "#timeline", TIMELINE_GUTTER + end * width, 20).release()
        actions.key_up(Keys.SHIFT).perform()
        self.settle()

    def complaints(self):
        """What the console got since the last call: errors, and violations of the policy."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        return self.run("return performance.getEntriesByType('resource').map(e => e.name)")
