"""Uses the site over plain HTTP as a person would: follows its links and submits its forms."""

import re
import time
from urllib.parse import urljoin, urlsplit

import requests
from bs4 import BeautifulSoup


class Page:
    def __init__(self, visitor, response):
        self._visitor = visitor
        self.response = response
        self.status = response.status_code
        self.path = urlsplit(response.url).path
        # With its query and its fragment.
        self.address = response.url[response.url.index(self.path, len("http://")) :]
        self.soup = BeautifulSoup(response.text, "html.parser")

    def text(self, selector="main"):
        (text, *_) = self.texts(selector)
        return text

    def texts(self, selector):
        return [" ".join(found.get_text(" ").split()) for found in self.soup.select(selector)]

    def links(self, selector="main a[href]"):
        return [link["href"] for link in self.soup.select(selector)]

    def follow(self, selector):
        return self._visitor.get(self.links(selector)[0])

    def pages(self):
        """This page and all that follow it."""
        yield self
        if self.links("a[rel=next]"):
            yield from self.follow("a[rel=next]").pages()

    def submit(self, label, *, within="body", status=200, **values):
        """Presses the first button with that label."""
        buttons = self.soup.select(f"{within} form button")
        button = next(one for one in buttons if one.get_text() == label)
        form = (
            self.soup.find(id=button["form"]) if button.get("form") else button.find_parent("form")
        )
        hidden = {field["name"]: field["value"] for field in form.select("input[type=hidden]")}
        return self._visitor.post(
            button.get("formaction", form["action"]), hidden | values, status=status
        )


class Visitor:
    def __init__(self, server):
        self._url = server.url
        self.session = requests.Session()
        self.session.trust_env = False

    def get(self, address, *, status=200, **query):
        return self._page(self.session.get(self._at(address), params=query, timeout=60), status)

    def post(self, address, form, *, status=200, headers=None):
        response = self.session.post(self._at(address), form, headers=headers, timeout=60)
        return self._page(response, status)

    def sign_in(self, token):
        self.get("/sign-in").submit("Sign in", token=token)
        return self

    @property
    def csrf(self):
        return self.get("/").soup.select_one("input[name=csrf]")["value"]

    def await_state(self, path, state):
        """The job's page, once the job is in that state."""
        deadline = time.monotonic() + 60
        while (page := self.get(path)).text("#state") != state:
            assert time.monotonic() < deadline, page.text()
            time.sleep(0.05)
        return page

    def current(self, address, **query):
        """The page, once none of its counts is an earlier one. A busy machine may delay that."""
        deadline = time.monotonic() + 60
        while re.search(
            "(?i)as of 2|not known yet|being counted", (page := self.get(address, **query)).text()
        ):
            assert time.monotonic() < deadline, page.text()
            time.sleep(0.2)
        return page

    def _at(self, address):
        url = urljoin(self._url, address)
        assert url.startswith(f"{self._url}/"), f"{url} is not on the site"
        return url

    def _page(self, response, status):
        page = Page(self, response)
        assert page.status == status, (response.url, page.status, page.texts("main"))
        return page
