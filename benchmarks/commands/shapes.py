"""The rows. The first four shapes have every command. The others are each awkward in one way."""

import hashlib
import os

from benchmarks import workload
from benchmarks.commands import inputs, peers
from benchmarks.commands.steps import (
    CONSTANT,
    LINEAR,
    Files,
    Get,
    Given,
    Press,
    Row,
    Serve,
    Shape,
    done,
    lines,
)
from filemend import JobOptions

_SOUND = {"faults": []}
_ONE = workload.sha1_of(1)
_ITS_IDENT = workload.ident_of("file", 1)
_TEXT = hashlib.sha1(inputs.text(1)).hexdigest()
_LATER_JOBS = 10
_TOKENS_LEFT = """import filemend, os
print(filemend.Catalog(os.environ["FILEMEND_CATALOG"]).revoke_tokens("ann"))"""

# fmt: off


def listing(n):
    """Files of a Fatcat dump, each with a row that completes it"""
    updated, groups = done("update", n), -(-n // 100)
    return [
        Files(inputs.dump_and_rows, n),
        Row("init", {"files": 0}, "None", growth=CONSTANT, shown_by="filemend status --json"),
        Row("load dump.json.gz --json", done("insert", n), "catalog.load('dump.json.gz')",
            peers.joining("prepare", "dump.json.gz")),
        Row("import rows.json.gz --json", updated, "catalog.import_('rows.json.gz')",
            peers.joining("join", "rows.json.gz")),
        Row("status --json", {"files": n}, "catalog.status()", growth=CONSTANT),
        Row("status --where url~journal --json", {"files": n},
            "catalog.status(where=['url~journal'])",
            peers.querying("SELECT mimetype, count(*) FROM file "
                           "WHERE urls::text LIKE '%journal%' GROUP BY ALL")),
        Row("report --json", {"files": n}, "catalog.report()",
            peers.querying("SELECT mimetype, count(*), sum(size) FROM file GROUP BY ALL")),
        Row("export", lines(n), "{'#': catalog.export('export.json')}",
            peers.querying("COPY (FROM file WHERE size > 0) TO 'duck.json'")),
        Row(f"get {_ONE} --json", {"sha1": _ONE}, f"catalog.get('{_ONE}')", growth=CONSTANT),
        Row(f"history {_ONE} --json", lines(2), f"catalog.history('{_ONE}')", growth=CONSTANT),
        Row("jobs --json", lines(2), "catalog.jobs()", growth=CONSTANT),
        Row("show 2 --json", {"diffs.#": 10}, "{'diffs': catalog.changes(2, limit=10)}",
            growth=CONSTANT),
        Row("clean duplicates --json", {"edits": 0}, "catalog.clean_duplicates()"),
        Row("clean types --json", {"state": "done"}, "catalog.clean_types()"),
        Row("undo 2 --json", {"edits": n}, "catalog.undo(2)"),
        Row("clean urls --json", done("update", n // 5), "catalog.clean_urls()"),
        Row("set content_scope=stub --all --submit --json", updated,
            "catalog.set('content_scope=stub', all=True, options=JobOptions(submit=True))"),
        Row(f"drop JOB {_ONE} --json", {"dropped": 1}, f"catalog.drop(JOB, '{_ONE}')",
            growth=CONSTANT),
        Row("accept JOB --json", {"accepted": groups}, "catalog.accept(JOB)"),
        _submitted("content_scope=abstract"),
        Row("reject JOB --json", {"rejected": groups}, "catalog.reject(JOB)"),
        Files(inputs.interrupted_set, "content_scope=sample"),
        Row("resume JOB --json", updated, "catalog.resume(JOB)"),
        Row("verify --json", _SOUND, "{'faults': catalog.verify()}"),
        Row("copy SPARE", {"files": n}, "catalog.copy('SPARE')",
            shown_by="filemend status --json --catalog SPARE"),
        Serve(),
        Get("status", "/", f"{n:,}"),
        Get("get", f"/v0/file/lookup?sha1={_ONE}", _ITS_IDENT),
        Get("get", f"/file/{_ITS_IDENT}", _ONE),
        Get("history", f"/v0/file/{_ITS_IDENT}/history", _ITS_IDENT),
        Get("jobs", "/jobs", "/job/2"),
        Get("show", "/job/2", "/file/"),
        Get("export", "/files.csv", _ONE, growth=LINEAR),
        _submitted("content_scope=stub"),
        Press("reject", "/job/JOB/reject", "rejected"),
        _submitted("content_scope=stub"),
        Press("accept", "/job/JOB/accept", "done"),
        Press("undo", "/job/JOB/undo", "done"),
        Files(inputs.interrupted_set, "content_scope=abstract"),
        Press("resume", "/job/JOB/resume", "done"),
        Row(f"import rows.json.gz --limit {n // 100} --catalog API --json",
            done("update", n // 100), note="a hundredth, over HTTP"),
    ]


def real_tree(n):
    """Installed files of this system"""
    few = n // 10
    return [
        Files(inputs.installed, "tree", n),
        Files(inputs.manifest, "tree"),
        Row("scan tree", lines(n), "[one.sha1 for one in filemend.scan('tree')]",
            peers.hashing("tree", n)),
        Row("load tree --json", done("total", n), "catalog.load('tree')",
            peers.hashing("tree", n)[:1]),
        Row("load tree --json", done("exists", n), "catalog.load('tree')",
            peers.listing("tree", n), note="again"),
        Row("backfill tree --json", done("total", n), "catalog.backfill('tree')",
            peers.hashing("tree", n)[:1]),
        Row("audit --json", done("intact", n), "catalog.audit()", peers.checking("tree"),
            cold="tree"),
        Row("audit --quick --json", done("unchanged", n), "catalog.audit(quick=True)",
            peers.listing("tree", n)),
        Row("audit --budget 10 --json", done("intact", 10), "catalog.audit(budget=10)",
            growth=CONSTANT),
        Row("replicate tree mirror --json", done("written", n),
            "catalog.replicate('tree', 'mirror')", peers.copying("tree"), cold="tree"),
        Row("replicate tree mirror --json", {"edits": 0, "state": "done"},
            "catalog.replicate('tree', 'mirror')", peers.updating("tree"), note="again"),
        Files(inputs.rot, "tree", few),
        Row("audit tree --json", done("changed", few), "catalog.audit('tree')",
            peers.checking("tree", status=1)[:1], status=3, cold="tree", note="a tenth corrupt"),
        Row("audits --json", {"0.counts.changed": few}, "catalog.audits()", growth=CONSTANT),
        Row("repair --json", {"repairs.#": few, "repairs.0.outcome": "restored"},
            "{'repairs': catalog.repair()}"),
        Row("status --check --json", {"is_well": True}, "catalog.health()", growth=CONSTANT),
        Row("volumes --json", {"0.locations": n}, "catalog.volumes()"),
        Row("report --json", {"locations": 2 * n}, "catalog.report()"),
        Row("export --format locations", lines(2 * n + 1),
            "{'#': 1 + catalog.export('export.csv', format='locations')}"),
        Row("volume set mirror --removable --json", done("volume-changed", 1),
            "catalog.set_volume('mirror', removable=True)", growth=CONSTANT),
        Files(os.rename, "mirror", "shelf"),
        Row("volume move mirror shelf --json", done("volume-changed", 1),
            "catalog.move_volume('mirror', 'shelf')", growth=CONSTANT),
        Row("volume retire mirror --json", {"state": "done"}, "catalog.retire_volume('mirror')"),
        Files(os.rename, "tree/system", "tree/renamed"),
        Row("audit --accept moved --json", {"accepted": n}, "catalog.audit(accept=['moved'])",
            peers.hashing("tree", n)[:1], cold="tree"),
        Row("verify --json", _SOUND, "{'faults': catalog.verify()}"),
        Serve(),
        Get("report", "/risks?risk=one-copy", "/file/"),
        Get("volumes", "/volumes", "/volume/tree"),
        Get("audits", "/audits", "/audit/1"),
        Get("audits", "/audit/AUDIT", "/file/"),
    ]


def editors(n):
    """Editors"""
    return [
        Given(lambda catalog: [catalog.add_editor(f"bot-{number}") for number in range(n)]),
        Row("editor add ann --json", {"name": "ann"}, "catalog.add_editor('ann')", growth=CONSTANT),
        Row("editor set ann --admin", {"-1.is_admin": True},
            "catalog.set_editor('ann', admin=True)", growth=CONSTANT,
            shown_by="filemend editor list --json"),
        Row("editor list --json", lines(n + 1), "catalog.editors()"),
        Row("editor token ann", lines(1), "[catalog.issue_token('ann')]", growth=CONSTANT),
        Row("editor revoke ann", {"": 0}, "catalog.revoke_tokens('ann')", growth=CONSTANT,
            shown_by=f"python -c '{_TOKENS_LEFT}'"),
    ]


def bag(n):
    """Installed files, in a bag"""
    return [
        Files(inputs.installed, "bag", n),
        Files(inputs.bag, "bag"),
        Row("load bag --json", done("total", n + 4), "catalog.load('bag')"),
        Row("audit --json", done("intact", n + 4), "catalog.audit()", peers.validating("bag"),
            cold="bag", note="first"),
        Row("audit --json", done("intact", n + 4), "catalog.audit()", peers.validating("bag"),
            cold="bag", note="again"),
        Row("push bag --digest sha1 --json", done("written", 1),
            "catalog.push('bag', digests=['sha1'])"),
    ]


def formats(n):
    """Installed files, to identify in PRONOM"""
    return [
        Files(inputs.installed, "tree", n),
        Row("scan tree --pronom", lines(n), peers=peers.identifying("tree")),
    ]


def huge_file(n):
    """Megabytes in one file"""
    return [
        Files(inputs.huge, "tree/huge", n),
        Files(inputs.manifest, "tree"),
        Row("scan tree", {"size_bytes": n * 10**6}, peers=peers.hashing("tree", 1)[:1]),
        Row("load tree --json", done("insert", 1), peers=peers.hashing("tree", 1)[:1]),
        Row("audit --json", done("intact", 1), peers=peers.checking("tree"), cold="tree"),
        Row("replicate tree mirror --json", done("written", 1), peers=peers.copying("tree")[:1],
            cold="tree"),
        Files(inputs.rot, "tree", 1),
        Given(lambda catalog: catalog.audit("tree")),
        Row("repair --json", done("restored", 1)),
    ]


def huge_folder(n):
    """Tiny gzip files in one folder"""
    return [
        Files(inputs.texts, "tree/{number}.log.gz", n, inputs.gzipped),
        *_loaded_and_audited(n),
        Row("get tree/1.log.gz --json", {"locations.#": 1}, growth=CONSTANT),
        Row("audit tree/1.log.gz --json", done("intact", 1), growth=CONSTANT),
        Row("audit --budget 10 --json", done("intact", 10), growth=CONSTANT),
        *_damaged_and_repaired(n),
    ]


def deep_tree(n):
    """Folders within each other, with a file in each"""
    return [
        Files(inputs.nested, "tree", n),
        *_loaded_and_audited(n),
        *_damaged_and_repaired(n),
        Row("export --format locations", lines(2 * n + 1)),
    ]


def many_duplicates(n):
    """Paths of one file"""
    return [
        Files(inputs.texts, "tree/{tens}/{number}", n, lambda _: inputs.text(1)),
        *_loaded_and_audited(n),
        *_damaged_and_repaired(n),
        Row(f"get {_TEXT} --json", {"locations.#": 2 * n}),
        Row(f"history {_TEXT} --json", {"-1.added_locations.#": n}),
        Row("report --json", {"files": 1, "locations": 2 * n}),
        Row("undo JOB --json", {"state": "done"}),
        Serve(),
        Get("get", f"/file/{_TEXT}", _TEXT),
        Get("report", "/duplicates", "/file/"),
    ]


def many_volumes(n):
    """Volumes, of ten files each"""
    files = 10 * n
    return [
        Files(inputs.texts, "a/{tens}/{number}", files),
        Row("load a/* --json", done("insert", files), peers=peers.ourselves("load a")),
        Row("load a/* --json", done("exists", files), peers=peers.listing("a", files),
            note="again"),
        Row("audit --json", done("intact", files), peers=peers.hashing("a", files)[:1], cold="a"),
        Row("audit --quick --json", done("unchanged", files), peers=peers.listing("a", files)),
        Row("audit a/1 --json", done("intact", 10), growth=CONSTANT),
        Row("backfill a/* --json", done("total", files), peers=peers.hashing("a", files)[:1]),
        Row("volumes --json", lines(n)),
        Row("status --json", {"files": files}),
        Row("report --json", {"files": files}),
        Row("get a/1/10 --json", {"locations.#": 1}, growth=CONSTANT),
        Row("replicate a/1 mirror --json", done("written", 10), growth=CONSTANT),
        Row("repair --json", done("total", 0)),
        Row("volume set a/2 --storage nas --json", {"state": "done"}),
        Row("verify --json", _SOUND),
        Serve(),
        Get("status", "/", f"{files:,}", growth=LINEAR),
        Get("volumes", "/volumes", "/volume/1", growth=LINEAR),
    ]


def many_findings(n):
    """Files, of which half are missing and then repaired, and then missing and accepted"""
    half = n // 2
    return [
        Files(inputs.texts, "tree/{tens}/{number}", n),
        Given(lambda catalog: (catalog.load("tree"), catalog.replicate("tree", "mirror"))),
        Files(inputs.lose, "tree", half),
        Row("audit tree --json", done("missing", half), status=3),
        Row("audit tree --quick --json", done("missing", half), status=3, note="again"),
        Row("status --check --json", {"findings.count": half}, status=3),
        Row("audits AUDIT --json", {"findings.#": half}),
        Row("export --format locations --where result=missing", lines(half + 1)),
        Row("repair --json", done("restored", half)),
        Files(inputs.lose, "tree", half),
        Given(lambda catalog: catalog.audit("tree")),
        Serve(),
        Get("audits", "/audit/AUDIT", "/file/"),
        Get("status", "/findings", "/file/"),
        Row("audit --accept missing --from AUDIT --json", {"accepted": half}),
    ]


def long_history(n):
    """Jobs and audits of one file"""
    def live(catalog):
        catalog.load("tree")
        for number in range(n):
            catalog.set(f"extra.job={number}", all=True)
            catalog.audit()

    return [
        Files(inputs.write, "tree/file", inputs.text(1)),
        Given(live),
        Row(f"history {_TEXT} --json", lines(n + 1)),
        Row("jobs --json", lines(n + 1)),
        Row("audits --json", lines(n)),
        Row(f"get {_TEXT} --json", {"sha1": _TEXT}, growth=CONSTANT),
        Row("status --json", {"files": 1}, growth=CONSTANT),
        Row("audit --json", done("intact", 1), growth=CONSTANT),
        Row("export --format premis --all-checks -o premis.xml", {"": n + 1},
            shown_by="grep -o '>fixity check<' premis.xml | wc -l"),
        Row("verify --json", _SOUND),
        Row(f"undo 2..{n + 1} --json", lines(n)),
        Serve(),
        Get("history", f"/file/{_TEXT}", _TEXT),
        Get("status", "/", "/job/"),
        Get("jobs", "/jobs", "/job/"),
    ]


def often_edited(n):
    """Files whose type was replaced, and which ten more jobs have edited"""
    def live(catalog):
        catalog.load("dump")
        catalog.import_(map(workload.row_line, range(n)))
        for number in range(_LATER_JOBS):
            catalog.set(f"extra.job={number}", all=True)

    return [
        Files(inputs.dump, "dump", n, lambda _: {"mimetype": "image/png"}),
        Given(live),
        Row("verify --json", _SOUND),
        Row("clean types --json", {"state": "done"}),
        Row("undo 2 --json", {"edits": n}),
    ]


def tiny_editgroups(n):
    """Editgroups of one edit"""
    return _reviewed(n, 1)


def huge_editgroup(n):
    """Edits in one editgroup"""
    return _reviewed(n, 100_000)


def one_digest(n):
    """Files that share a digest"""
    return [
        Files(inputs.dump, "dump", n, lambda _: {"sha1": _ONE}),
        Files(inputs.write, "rows", workload.row_line(1).encode() * n),
        Row("load dump --json", done("insert", n)),
        Row("import rows --json", {"edits": n}),
        Row("clean duplicates --json", {"edits": n}),
        Row("undo JOB --json", {"edits": n}),
    ]


def many_urls(n):
    """URLs of each of ten files"""
    return [
        Files(inputs.dump, "dump", 10, lambda file: inputs.redundant_urls(file, n)),
        Row("load dump --json", done("insert", 10)),
        Row("clean urls --json", done("update", 10)),
        Row("undo 2 --json", {"edits": 10}),
        Row(f"history {_ONE} --json", lines(3)),
    ]


def crawl(n):
    """Captures in a WARC, and in a WACZ that has deflated it"""
    return [
        Files(inputs.crawl, n),
        Row("scan warcs", lines(n)),
        Row("load index.cdxj --json", done("insert", n)),
        Row("backfill --index index.cdxj warcs --dry-run --json", done("update", n)),
        Row("backfill --index index.cdxj a.wacz --json", done("update", n)),
        Row("audit a.wacz --json", done("intact", n)),
    ]


def _loaded_and_audited(n):
    return [
        Files(inputs.manifest, "tree"),
        Row("load tree --json", done("total", n), peers=peers.hashing("tree", n)[:2]),
        Row("audit --json", done("intact", n), peers=peers.checking("tree")[:1], cold="tree"),
        Row("audit --quick --json", done("unchanged", n), peers=peers.listing("tree", n)),
    ]


def _damaged_and_repaired(n):
    return [
        Row("replicate tree mirror --json", done("written", n), peers=peers.copying("tree")[:1],
            cold="tree"),
        Files(inputs.rot, "tree", n // 10),
        Given(lambda catalog: catalog.audit("tree")),
        Row("repair --json", done("restored", n // 10), note="a tenth"),
    ]


def _reviewed(n, batch_size):
    size = f"--batch-size {batch_size}"
    return [
        Files(inputs.dump_and_rows, n),
        Row(f"load dump.json.gz {size} --json", done("insert", n)),
        Row(f"import rows.json.gz --submit {size} --json", done("update", n)),
        Row("show 2 --json", {"diffs.#": 10}, growth=CONSTANT),
        Row("accept 2 --json", {"state": "done"}),
        Row(f"undo 2 {size} --json", {"edits": n}),
        Row("verify --json", _SOUND),
    ]


def _submitted(assignment):
    return Given(lambda catalog: catalog.set(assignment, all=True, options=JobOptions(submit=True)))


# fmt: on

SHAPES = [
    Shape(listing, 10),
    Shape(real_tree),
    Shape(editors, 0.01),
    Shape(bag, 0.5),
    Shape(formats, 0.02),
    Shape(huge_file, 0.1),
    Shape(huge_folder),
    # A path has at most 4,096 bytes.
    Shape(deep_tree, 0.15, most=150),
    Shape(many_duplicates, 0.3),
    Shape(many_volumes, 0.1),
    Shape(many_findings, 0.3),
    Shape(long_history, 0.04),
    Shape(often_edited, 0.5),
    Shape(tiny_editgroups, 0.5),
    Shape(huge_editgroup, 2, most=10_000),
    Shape(one_digest, 0.5),
    # A file has at most 100,000.
    Shape(many_urls, most=10_000),
    Shape(crawl, 0.3),
]
