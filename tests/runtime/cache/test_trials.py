"""Each trial runs a job with a cache, changes one thing, and expects what a run with no cache then gives."""

import decimal
import importlib
import os
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from support import run, value, write

import daskmr as mr


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder, from which the job imports."""
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    time.tzset()
    with decimal.localcontext():
        yield folder
    monkeypatch.undo()
    time.tzset()
    forget_helpers()


def forget_helpers():
    for name in [name for name in sys.modules if name.startswith("trial_")]:
        del sys.modules[name]
    importlib.invalidate_caches()


def job(heading, expression):
    """The job as a new run of its script would build it."""
    forget_helpers()
    names = {"__name__": "__main__", "__file__": os.path.abspath("job.py")}
    exec(compile(f"{heading}\ndef mapper(record):\n    return repr(({expression}))", "<job>", "exec"), names)
    return mr.from_sequence([1], npartitions=1).map(names["mapper"])


def reasons(result):
    return " ".join(name for name in result.counters["Cache"] if name.startswith("Not kept"))


def text(n, name="side.txt"):
    write(Path(name), str(n))


def tables(n):
    table = pa.table({"n": [n]})
    os.makedirs("table/day=1", exist_ok=True)
    pq.write_table(table, "table/day=1/a.parquet")
    pyarrow.csv.write_csv(table, "side.csv")
    pyarrow.feather.write_feather(table, "side.arrow", compression="uncompressed")
    write(Path("side.json"), f'{{"n": {n}}}\n')


def more_parts(n):
    os.makedirs("table", exist_ok=True)
    pq.write_table(pa.table({"n": [n]}), f"table/{n}.parquet")


def shapefile(n):
    import geopandas
    import shapely

    os.makedirs("new", exist_ok=True)
    geopandas.GeoDataFrame({"n": [n]}, geometry=[shapely.Point(0, 0)], crs=4326).to_file("new/side.shp")
    for file in Path("new").glob("*" if n == 1 else "*.dbf"):
        shutil.copy(file, ".")


def database(n):
    with closing(sqlite3.connect("side.db")) as connection:
        connection.executescript(f"drop table if exists t; create table t as select {n} as n")


def link(n):
    text(1, "v1/side.txt") if n == 1 else text(2, "v2/side.txt")
    Path("current").unlink(missing_ok=True)
    Path("current").symlink_to(f"v{n}")


def moved(n):
    """The old project stays where it was."""
    text(n, f"../copy{n}/side.txt")
    text(n, f"../copy{n}/trial_data/side.txt")
    text("", f"../copy{n}/trial_data/__init__.py")
    os.chdir(f"../copy{n}")
    sys.path[0] = os.getcwd()


def resource(n):
    text("", "trial_data/__init__.py")
    text(n, "trial_data/side.txt")


def zone(n):
    os.environ["TZ"] = f"EAST-{n}"
    time.tzset()


def helper(source):
    return lambda n: text(source.replace("#", str(n)), "trial_helper.py")


ATTACH = """
import sqlite3
def attached(*statement):
    connection = sqlite3.connect(":memory:")
    connection.execute(*statement)
    return connection.execute("select n from other.t").fetchall()
"""
IN_THREAD = """
import threading, pathlib
def read():
    texts = []
    lazy = map(pathlib.Path.read_text, [pathlib.Path("side.txt")])
    thread = threading.Thread(target=texts.extend, args=[lazy])
    thread.start(), thread.join()
    return texts
"""
PQ, PD, PL = "import pyarrow.parquet as pq", "import pandas as pd", "import polars as pl"
OS, PATH = "import os", "from pathlib import Path"

# What is seen: the result is reused until the change.
SEEN = {
    "pandas, a folder": (PD, "pd.read_parquet('table').n.tolist()", tables),
    "pandas, a new part": (PD, "pd.read_parquet('table').n.tolist()", more_parts),
    "pandas, CSV": (PD, "pd.read_csv('side.csv', engine='pyarrow').n.tolist()", tables),
    "Arrow, a folder": (PQ, "pq.read_table('table')['n'].to_pylist()", tables),
    "Arrow, from import": ("from pyarrow.parquet import read_table as r", "r('table').num_rows", more_parts),
    "Arrow, a file": (PQ, "pq.ParquetFile('table/day=1/a.parquet').read().to_pylist()", tables),
    "Arrow, CSV": ("from pyarrow import csv", "csv.read_csv('side.csv').to_pylist()", tables),
    "Arrow, JSON": ("from pyarrow import json", "json.read_json('side.json').to_pylist()", tables),
    "Arrow, Feather": ("from pyarrow import feather", "feather.read_table('side.arrow').to_pylist()", tables),
    "Arrow, a dataset": ("import pyarrow.dataset as ds", "ds.dataset('table').count_rows()", more_parts),
    "Polars, a pattern": (PL, "pl.read_parquet('table/*.parquet').rows()", more_parts),
    "Polars, lazily": (PL, "pl.scan_parquet('table').collect().rows()", tables),
    "Polars, CSV": (PL, "pl.read_csv('side.csv').rows()", tables),
    "Polars, IPC": (PL, "pl.read_ipc('side.arrow').rows()", tables),
    "Polars, NDJSON": (PL, "pl.read_ndjson('side.json').rows()", tables),
    "Polars, JSON": (PL, "pl.read_json('side.json').rows()", tables),
    "GeoPandas": (f"import geopandas\n{PATH}", "geopandas.read_file(Path('side.shp')).n.tolist()", shapefile),
    "NumPy": ("import numpy as np", "np.loadtxt('side.txt')", text),
    "time zone": ("from datetime import datetime", "datetime.fromtimestamp(0)", zone),
    "locale": (
        "import locale",
        "[locale.setlocale(0), locale.setlocale(0, ''), locale.setlocale(0, 'C.UTF-8')][1]",
        lambda n: os.environ.update(LC_ALL="C" if n == 1 else "C.UTF-8"),
    ),
    "decimal context": (
        "from decimal import Decimal",
        "Decimal(1) / 3",
        lambda n: setattr(decimal.getcontext(), "prec", n),
    ),
    "__file__": (PATH, "(Path(__file__).parent / 'side.txt').read_text()", moved),
    "working folder": (PATH, "(Path.cwd() / 'side.txt').read_text()", moved),
    "abspath": (OS, "open(os.path.abspath('side.txt')).read()", moved),
    "moved resources": ("import pkgutil", "pkgutil.get_data('trial_data', 'side.txt')", moved),
    "symlink": (PATH, "Path('current/side.txt').resolve().read_text()", link),
    "readlink": (OS, "os.readlink('current')", link),
    "access": (OS, "os.access('2.txt', os.R_OK)", lambda n: text(n, f"{n}.txt")),
    "lexists": (OS, "os.path.lexists('2.txt')", lambda n: text(n, f"{n}.txt")),
    "entry's size": (OS, "[one.stat().st_size for one in os.scandir('.')]", lambda n: text("x" * n)),
    "folder's time": (OS, "os.path.getmtime('.')", lambda n: os.utime(".", (n, n))),
    "appended to": ("", "open('side.txt', 'a').close(), open('side.txt').read()", text),
    "SQLite by URI": (
        "import sqlite3",
        "sqlite3.connect('file:side.db?mode=ro', uri=True).execute('select n from t').fetchall()",
        database,
    ),
    "ATTACH": (ATTACH, "attached(\"attach 'side.db' as other\")", database),
    "a pool": (
        f"from concurrent.futures import ThreadPoolExecutor\n{PATH}",
        "ThreadPoolExecutor().submit(Path('side.txt').read_text).result()",
        text,
    ),
    "a thread": (IN_THREAD, "read()", text),
    "resources": (
        "from importlib import resources",
        "(resources.files('trial_data') / 'side.txt').read_text()",
        resource,
    ),
    "pkgutil": ("import pkgutil", "pkgutil.get_data('trial_data', 'side.txt')", resource),
    "function's name": ("from trial_helper import f", "f.__name__", helper("def f#(): pass\nf = f#")),
    "class's doc": ("from trial_helper import C", "C().__doc__", helper("class C: '#'")),
    "module's doc": ("from trial_helper import f", "f()", helper("'#'\ndef f(): return __doc__")),
    "imported inside": ("def f():\n import trial_helper\n return trial_helper.N", "f()", helper("N = #")),
    "own lazy name": ("import trial_helper", "trial_helper.N", helper("def __getattr__(name): return #")),
    "per_worker": (
        f"import daskmr as mr\n{PQ}",
        "mr.per_worker(pq.read_table, 'table').num_rows",
        more_parts,
    ),
}


@pytest.mark.parametrize("name", SEEN)
def test_a_result_is_reused_until_what_it_read_changes(name, cache):
    *code, change = SEEN[name]
    change(1)
    before = value(job(*code), cache=cache)
    again = run(job(*code), cache=cache)
    assert again.value == before and "Tasks run" not in again.counters["Cache"], reasons(again)
    change(2)
    assert value(job(*code), cache=cache) == value(job(*code)) != before


def pickled(n):
    helper("class C:\n def f(self): return #")(n)
    write(Path("side.pickle"), b"ctrial_helper\nC\n)R.")


FUNCTION = helper("def f(): return #")
# What is not seen, but can be changed here.
UNSEEN = {
    "DuckDB": ("import duckdb", "duckdb.connect().sql(\"from 'side.csv'\").fetchall()", tables, "duckdb"),
    "memory_map": ("import pyarrow as pa", "pa.memory_map('side.txt').read()", text, "memory_map"),
    "a held dataset": (
        "import pyarrow.dataset as ds\nTABLE = ds.dataset('table')",
        "TABLE.to_table().to_pylist()",
        tables,
        "compiled",
    ),
    "a held scan": (f"{PL}\nTABLE = pl.scan_csv('side.csv')", "TABLE.collect().rows()", tables, "compiled"),
    "from os import": ("from os import stat", "stat('side.txt')[6]", lambda n: text("x" * n), "os.stat"),
    "ATTACH ?": (ATTACH, "attached('attach ? as other', ['side.db'])", database, "attaches"),
    "a nested job": (
        "import daskmr as mr",
        "mr.read_text('side.txt').compute(scheduler='sync')",
        text,
        "job",
    ),
    "a Dask job": (
        "import dask.bag as db",
        "db.read_text('side.txt').compute(scheduler='sync')",
        text,
        "job",
    ),
    "Polars, SQL": (PL, "pl.DataFrame().sql(\"select * from read_csv('side.csv')\").rows()", tables, "sql"),
    "list_files": ("import daskmr as mr", "len(mr.list_files('table'))", more_parts, "list_files"),
    "sys.modules": ("import sys, trial_helper", "sys.modules['trial_helper'].f()", FUNCTION, "sys.modules"),
    "import_module": (
        "from importlib import import_module as i",
        "i('trial_helper').f()",
        FUNCTION,
        "by name",
    ),
    "__subclasses__": (
        "from trial_helper import Base",
        "Base.__subclasses__()[0].N",
        helper("class Base: pass\nclass One(Base): N = #"),
        "__subclasses__",
    ),
    "a pickle's class": ("import pickle", "pickle.load(open('side.pickle', 'rb')).f()", pickled, "unpickles"),
    "linecache": (
        "import linecache as c",
        "c.checkcache(), c.getline('side.txt', 1)[0]",
        lambda n: text(11**n * n),
        "remember",
    ),
}


@pytest.mark.parametrize("name", UNSEEN)
def test_what_was_not_seen_is_run_again_and_says_why(name, cache):
    *code, change, reason = UNSEEN[name]
    change(1)
    first = run(job(*code), cache=cache)
    assert reason in reasons(first)
    change(2)
    assert value(job(*code), cache=cache) == value(job(*code)) != first.value


CLOCK, RANDOM = "clock", "random"
NEVER_THE_SAME = [
    ("import time", "time.time()", CLOCK),
    ("from time import time_ns as t", "t()", CLOCK),
    ("import time", "time.strftime('%Y')", CLOCK),
    ("import time", "getattr(time, 'time')()", CLOCK),
    ("import datetime as dt", "dt.datetime.now() - dt.timedelta(days=7)", CLOCK),
    ("from datetime import date", "date.today()", CLOCK),
    ("from datetime import datetime\nCLOCK = datetime.now", "CLOCK()", CLOCK),
    ("def f():\n from datetime import datetime as d\n return d.now()", "f()", CLOCK),
    ("def f():\n import time as t\n return t.time()", "f()", CLOCK),
    ("import time\ndef f(clock=time): return clock.time()", "f()", CLOCK),
    ("from dateutil.parser import parse", "parse('10:30')", CLOCK),
    (PD, "pd.Timestamp('today')", CLOCK),
    (PD, "pd.Timestamp.now()", CLOCK),
    ("import numpy as np", "np.datetime64('now')", CLOCK),
    ("import sqlite3", "sqlite3.connect('').execute(\"select date('now')\").fetchall()", CLOCK),
    ("import sqlite3", "sqlite3.connect('').execute('select random()').fetchall()", RANDOM),
    ("import random", "random.random()", RANDOM),
    ("from random import choice", "choice('ab')", RANDOM),
    ("import random", "random.Random().random()", RANDOM),
    ("import random\nR = random.Random(1)", "R.random()", RANDOM),
    ("import numpy as np", "np.random.rand()", RANDOM),
    ("from numpy.random import rand", "rand()", RANDOM),
    ("import numpy as np", "np.random.default_rng().random()", RANDOM),
    ("import numpy as np\nR = np.random.default_rng(1)", "R.random()", RANDOM),
    (PD, "pd.Series([1, 2]).sample(1)", RANDOM),
    ("import uuid", "uuid.uuid4()", RANDOM),
    (OS, "os.urandom(4)", RANDOM),
    (OS, "os.getpid()", "machine"),
    ("", "open('/dev/urandom', 'rb').read(4)", "machine"),
]


@pytest.mark.parametrize(("heading", "expression", "reason"), NEVER_THE_SAME)
def test_the_clock_and_chance_are_kept_only_under_a_cache_key(heading, expression, reason, cache):
    first, again = (run(job(heading, expression), cache=cache) for _ in range(2))
    assert "Tasks reused" not in again.counters["Cache"]
    assert reason in " ".join(first.report["counters"]["Cache"])
    assert (
        reason
        in job(heading, expression).explain(cache=cache).partition("In the cache")[2].partition("\n")[2]
    )
    assert reasons(run(job(heading, expression), cache=cache, cache_key="vouched")) == ""


ORDINARY = [
    ("import re, json, math", "json.loads(re.sub('a', '1', '[a]')), math.sqrt(math.pi)"),
    ("from decimal import Decimal", "Decimal('1.5') * 3"),
    ("from datetime import datetime", "datetime.strptime('1 May 2024', '%d %b %Y').timestamp()"),
    ("import time", "time.strftime('%Y', time.gmtime(0)), time.sleep(0)"),
    ("from dateutil.parser import parse", "parse('1 May 2024')"),
    ("import datetime, types\nJOB = types.SimpleNamespace(today=datetime.date.min)", "JOB.today"),
    ("import numpy as np\nSTOP = {'now', 'today'}", "np.arange(3).sum(), 'now' in STOP"),
    ("import numpy as np", "np.random.default_rng(record).random()"),
    ("import random", "random.Random(record).sample(range(9), 2)"),
    (PD, "(pd.DataFrame({'a': [1, 2]}).groupby('a').size() * 2).sum(), pd.to_datetime('2024-05-01')"),
    ("def f():\n import pyarrow.compute as pc\n return pc.sum([1]).as_py()", "f()"),
    ("import logging\nlog = logging.getLogger('trial')", "log.warning('a record')"),
    (
        "import hashlib, uuid, collections",
        "hashlib.md5(b'').digest(), uuid.UUID(int=1), collections.Counter()",
    ),
    ("import tempfile", "tempfile.TemporaryFile().close()"),
    ("import toolz, idna", "toolz.first(idna.encode('a'))"),
]


@pytest.mark.parametrize(("heading", "expression"), ORDINARY)
def test_ordinary_code_is_reused(heading, expression, cache):
    first, again = (run(job(heading, expression), cache=cache) for _ in range(2))
    assert reasons(first) == "" and "Tasks run" not in again.counters["Cache"]
    assert again.value == value(job(heading, expression))


@pytest.mark.parametrize(
    "name", ["pandas, a new part", "Polars, CSV", "ATTACH", "DuckDB", "memory_map", "time zone"]
)
def test_per_worker_with_no_cache_loads_again_after_a_change(name):
    heading, expression, change = {**SEEN, **UNSEEN}[name][:3]
    loading = f"import daskmr as mr\n{heading}\ndef load(): return {expression}"
    for n in (1, 2):
        change(n)
        assert value(job(loading, "mr.per_worker(load)")) == value(job(heading, expression))


def test_a_url_that_pandas_is_given_is_not_taken_for_a_local_path(cache):
    """Nothing is fetched: no library knows the scheme."""
    heading = f"{PD}\ndef read(url):\n try: pd.read_parquet(url)\n except Exception: return 'failed'"
    assert "URL" in reasons(run(job(heading, "read('unknown' + '://bucket/table')"), cache=cache))


def test_a_load_inside_another_counts_for_both():
    heading = "import daskmr as mr\ndef inner(): return open('side.txt').read()\n"
    heading += "outer = lambda: mr.per_worker(inner)"
    for n in "12":
        text(n)
        assert value(job(heading, "mr.per_worker(inner), mr.per_worker(outer)")) == [repr((n, n))]


def install(folder, source):
    """A package as `pip install --target` leaves it."""
    write(folder / "trial_package.py", textwrap.dedent(source))
    write(
        folder / "trial_package-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: trial-package\nVersion: 1\n",
    )
    record = folder / "trial_package-1.dist-info/RECORD"
    if not record.exists():
        size = (folder / "trial_package.py").stat().st_size
        write(record, f"trial_package.py,sha256=first,{size}\ntrial_package-1.dist-info/RECORD,,\n")


def in_new_process(folder, expression, before="", **environment):
    script = f"""if True:
        import daskmr as mr, trial_package
        {before}
        def mapper(record):
            mr.increment("Trial", "Records")
            return {expression}
        result = mr.compute(mr.from_sequence([1]).map(mapper), scheduler="sync", cache="cache")
        print([*result.value, "run" if "Tasks run" in result.counters["Cache"] else "reused"])
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), *sys.path]), **environment}
    return eval(subprocess.check_output([sys.executable, "-B", "-c", script], env=environment))


@pytest.mark.parametrize("name", ["target", "my-packages"])
def test_an_edited_module_is_a_miss_with_no_new_version(tmp_path, name):
    def edit(n):
        source = f"def f(): return {n}"
        install(folder, source) if name == "target" else write(folder / "trial_package.py", source)

    folder = tmp_path / name
    edit(1)
    assert [in_new_process(folder, "trial_package.f()") for _ in range(2)] == [[1, "run"], [1, "reused"]]
    edit(2)
    assert in_new_process(folder, "trial_package.f()") == [2, "run"]


def test_code_that_was_loaded_before_an_edit_is_not_kept_as_the_new_code(tmp_path):
    install(tmp_path / "target", "def f(): return 1")
    edit = "import pathlib; pathlib.Path(trial_package.__file__).write_text('def f(): return 2')"
    assert in_new_process(tmp_path / "target", "trial_package.f()", edit) == [1, "run"]
    assert in_new_process(tmp_path / "target", "trial_package.f()") == [2, "run"]


def test_the_hash_seed_counts_for_code_that_calls_hash(tmp_path):
    install(tmp_path / "target", "")
    one, two = (in_new_process(tmp_path / "target", "hash('a')", PYTHONHASHSEED=seed) for seed in "12")
    assert one[0] != two[0]


def test_the_hash_seed_counts_for_a_frozen_dataclass_only_if_its_hash_is_asked_for(tmp_path):
    install(tmp_path / "target", "")
    before = "import dataclasses; Name = dataclasses.make_dataclass('Name', ['text'], frozen=True)"
    for expression, second in ("len({Name('a')})", "reused"), ("hash(Name('a'))", "run"):
        runs = [in_new_process(tmp_path / "target", expression, before, PYTHONHASHSEED=seed) for seed in "12"]
        assert [how for _, how in runs] == ["run", second]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("MEMO = {}\ndef f(): return MEMO.get(0) or MEMO.setdefault(0, open('side.txt').read())", "remember"),
        ("from datetime import datetime\ndef f(): return datetime.now()", CLOCK),
        ("def f():\n import duckdb", "duckdb"),
    ],
)
def test_a_package_that_reads_is_not_trusted(tmp_path, cache, source, reason):
    install(tmp_path / "target", source)
    sys.path.append(str(tmp_path / "target"))
    text(1)
    bag = job("import trial_package", "trial_package.f()")
    run(bag)  # which fills the memo
    assert reason in reasons(run(bag, cache=cache))


def test_a_packages_lazy_setting_counts(tmp_path, cache):
    install(tmp_path / "target", "VALUES = {'N': 1}\ndef __getattr__(name): return VALUES.get(name)")
    sys.path.append(str(tmp_path / "target"))
    for n in (1, 2):
        bag = job(f"import trial_package\ntrial_package.VALUES['N'] = {n}", "trial_package.N")
        assert value(bag, cache=cache) == [str(n)]
