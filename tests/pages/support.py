"""Reading pages as a visitor does, and the runs that the tests look at."""

from html.parser import HTMLParser
from urllib.parse import parse_qsl, urljoin, urlsplit
from xml.etree.ElementTree import TreeBuilder

from otel_toolcheck.store import landing
from otel_toolcheck.store.access import writing
from otel_toolcheck.watch.config import Config
from otel_toolcheck.watch.loop import tick
from tests.traces import START_NS, Call, Trace, agent_run

MINUTE = 60 * 10**9
HOSTILE = "</title></text></svg></pre></select>\"'><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}&amp;"
SHORT_HOSTILE = '"><img src=x onerror=alert(1)>'
_VOID = {"meta", "link", "input", "img"}

CONTRACTS = """
contracts:
  - name: booking
    description: Nobody books without a price.
    when: {service: shop, intent: book}
    sequence: [get_quote, book_room]
  - name: idle
    when: {service: nowhere}
    required: [x]
prices:
  gpt-4o: {input: 10, output: 100}
"""


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, {key: value or "" for key, value in attrs})
        if tag in _VOID:
            self.builder.end(tag)

    def handle_startendtag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag, f"</{tag}> closes another element"

    def handle_data(self, data):
        self.builder.data(data)


def text(element):
    return " ".join(" ".join(element.itertext()).split())


class Document:
    def __init__(self, html, address="/", site=None, status=200):
        parser = _Parser()
        parser.feed(html)
        self.root, self.address, self.site, self.status = parser.builder.close(), address, site, status
        self.text = text(self.root.find("body/main"))

    def all(self, name, within=None):
        """Elements by tag, or by .class (several must all hold)."""
        tag, *classes = name.split(".")
        found = (self.root if within is None else within).iter(tag or None)
        return [element for element in found if set(classes) <= set(element.get("class", "").split())]

    def texts(self, name):
        return [text(element) for element in self.all(name)]

    def rows(self, table="table"):
        return [[text(cell) for cell in row] for found in self.all(table) for row in found.find("tbody")]

    def run_ids(self):
        return [link.get("href").rpartition("/")[2] for link in self.all("a.id")]

    def form(self):
        """What the filter would send, less the empty values."""
        sent = {}
        for element in self.all("form.filter")[0].iter():
            chosen = (
                [option for option in element if "selected" in option.attrib] if element.tag == "select" else [element]
            )
            for value in (each.get("value") for each in chosen if element.get("name") and each.get("value")):
                sent.setdefault(element.get("name"), []).append(value)
        return sent

    def follow(self, link):
        if isinstance(link, str):
            link = next(element for element in self.all("a") if link in text(element))
        return visit(self.site, urljoin(self.address, link.get("href")))

    def assert_inert(self):
        for element in self.root.iter():
            assert element.tag not in ("script", "img", "iframe", "object"), self.address
            assert not [key for key in element.attrib if key.startswith("on") or key in ("style", "src")], self.address
            assert element.get("href", "#").startswith(("#", "./", "../", "data:,", "https://traces.example/"))


def visit(site, address):
    parts = urlsplit(address)
    status, html = site.get(parts.path, parse_qsl(parts.query, keep_blank_values=True))
    return Document(html, address, site, status)


def land(db, *runs):
    with writing(db) as connection:
        landing.add(connection, [span for run in runs for span in run], [])


def watch(db, *contracts, now=None, **config):
    """One round of the watch, on contracts alone."""
    quiet = {"contracts": list(contracts), "drift": {"enabled": False}, "silence": {"enabled": False}}
    assert not tick(db, Config.model_validate(quiet | config), now).problems


def scenes():
    """Runs by name, a minute apart."""

    def quote(function, **options):
        return Call("get_quote", {"room": "A"}, {"price": 64}, attributes={"code.function.name": function}, **options)

    def booking(*turns, version, at):
        return agent_run(*turns, intent="book", start_ns=START_NS + at * MINUTE, resource={"service.version": version})

    swapped = Trace(start_ns=START_NS + 4 * MINUTE)
    root, asked = swapped.agent(), Call("refund", {"amount": 5})
    swapped.chat(root, [asked])
    swapped.tool(root, Call("refund", {"amount": 500}, id=asked.id))
    swapped.chat(root, [])

    blind = Trace(start_ns=START_NS + 5 * MINUTE)
    blind.chat(blind.agent(attributes={"toolcheck.intent": "book"}), None)

    nameless = Trace(None, START_NS + 6 * MINUTE)
    nameless.resource = {}
    nameless.loop(nameless.span("request"), "ping")

    attributes = {"code.function.name": HOSTILE}
    hostile = agent_run(
        [Call(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE, error=True, attributes=attributes), Call("evil\u202egnp.exe")],
        SHORT_HOSTILE,
        service=HOSTILE,
        agent=HOSTILE,
        intent=HOSTILE,
        conversation=HOSTILE,
        question=HOSTILE,
        answer=HOSTILE,
        start_ns=START_NS + 7 * MINUTE,
        resource={"service.version": HOSTILE, HOSTILE: HOSTILE},
        attributes={"gen_ai.request.model": HOSTILE},
    )
    return {
        "good": booking(quote("shop.get_quote"), "book_room", version="1", at=0),
        "rebound": booking(quote("shop.old_quote"), "book_room", version="1", at=1),
        "skipped": booking("book_room", version="2", at=2),
        "parallel": agent_run(["look", Call("pay", error=True)], "mail", start_ns=START_NS + 3 * MINUTE),
        "swapped": swapped.spans,
        "blind": blind.spans,
        "nameless": nameless.spans,
        "hostile": hostile,
    }
