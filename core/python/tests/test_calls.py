"""Steps that are called many times, are methods, have decorators, or run in processes and threads."""

import asyncio
import functools
import inspect
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import attempts, command, until

import recoup


def test_each_of_many_calls_finds_its_own_record_whatever_the_order(ledger):
    made = []

    @ledger.step(many=True)
    async def fetch(cx, page):
        made.append(page)
        return f"{page}{made.count(page)}"

    @ledger.workflow
    async def crawl(run):
        texts = await asyncio.gather(*(fetch(run, page) for page in pages))
        await run.approval("ok", "Fine?")
        return texts

    pages = ["moon", "sea", "moon"]
    with pytest.raises(recoup.Waiting) as waiting:
        asyncio.run(crawl.run("demo"))
    ledger.respond(waiting.value.gate.id, "approve")
    pages = ["sun", "sea", "moon", "moon"]
    assert sorted(asyncio.run(crawl.run("demo"))) == ["moon1", "moon2", "sea1", "sun1"]
    assert sorted(made) == ["moon", "moon", "sea", "sun"]
    assert "moon" not in command("export", "demo")


def test_what_many_cannot_tell_apart_is_refused(ledger):
    @ledger.step
    def fetch(cx, client): ...

    @ledger.workflow
    def twice(run, many):
        for _ in range(2):
            fetch.using(many=many)(run, object())

    with pytest.raises(
        recoup.Invalid, match=r"With `many`.*occurrence.*irreversible step, give each call a `name`"
    ):
        twice.run("a", False)
    with pytest.raises(recoup.Invalid, match="client cannot be compared; name it in `ignore`"):
        twice.run("b", True)
    with pytest.raises(recoup.Invalid, match="irreversible, so it cannot have `many`"):
        fetch.using(many=True, irreversible=True)


def logged(function):
    @functools.wraps(function)
    def plain(*args, **kwargs):
        return ["logged", function(*args, **kwargs)]

    @functools.wraps(function)
    async def awaiting(*args, **kwargs):
        return ["logged", await function(*args, **kwargs)]

    return awaiting if inspect.iscoroutinefunction(function) else plain


def test_steps_are_methods_and_sit_under_or_over_other_decorators(ledger):
    class Bank:
        name = "bank"

        @ledger.step
        def plain(self, cx, amount):
            return f"{self.name} {amount}"

        @logged
        @ledger.step
        async def under(self, cx, amount):
            return f"{self.name} {amount}"

        @ledger.step
        @logged
        async def over(self, cx, amount):
            return f"{self.name} {amount}"

        @ledger.step
        @classmethod
        def of_the_class(cls, cx):
            return cls.name

        @staticmethod
        @ledger.step
        def static(cx):
            return "static"

        @ledger.workflow
        async def all(self, run):
            calls = [
                self.plain(run, 1),
                self.under(run, 2),
                self.over(run, 3),
                self.of_the_class(run),
                self.static(run),
            ]
            return await asyncio.gather(*calls)

    bank = Bank()
    assert asyncio.run(bank.all.run("a")) == [
        "bank 1",
        ["logged", "bank 2"],
        ["logged", "bank 3"],
        "bank",
        "static",
    ]
    assert bank.plain.using(attempts=1).run("b", 4) == "bank 4"
    with pytest.raises(recoup.Invalid, match="no object for the method"):
        bank.plain.start("c", 5)


@pytest.mark.usefixtures("each_store")
@pytest.mark.parametrize("is_used_first", [False, True])
def test_forked_workers_each_open_the_ledger_for_themselves(spawn, is_used_first):
    Path("shop.py").write_text(f"""if True:
        import asyncio, multiprocessing, os, recoup

        @recoup.step
        def double(cx, number):
            return 2 * number

        @recoup.workflow
        async def twice(run, number):
            await run.sleep("5ms")
            return await double(run, number)

        def in_a_loop(number):
            return asyncio.run(twice.run(f"loop-{{number}}", number))

        assert not os.path.exists(".recoup")
        if {is_used_first}:
            in_a_loop(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.starmap(double.run, [("a", 1), ("b", 2), ("c", 3)]), pool.map(in_a_loop, [0, 4]))
        print(double.resume("c"))""")
    out, error = spawn(sys.executable, "shop.py").communicate(timeout=60)
    assert out == "[2, 4, 6] [0, 8]\n6\n", error
    command("fsck")


def test_ctrl_c_reaches_the_threads_of_a_workflow(ledger, host):
    program = host("""
        from concurrent.futures import ThreadPoolExecutor

        @ledger.step
        def work(cx):
            open("working", "w").close()
            while not cx.interrupted:
                time.sleep(0.01)
            return "half of it"

        @ledger.step(backoff="1h")
        def wait(cx):
            raise OSError

        @ledger.workflow
        def both(run):
            with ThreadPoolExecutor() as pool:
                return [it.result() for it in [pool.submit(work, run), pool.submit(wait, run)]]

        both.run("demo")""")
    until(
        lambda: (
            Path("working").exists() and any(it.status == "retrying" for it in ledger.status("demo").steps)
        )
    )
    program.send_signal(signal.SIGINT)
    assert program.wait(30) == -signal.SIGINT
    assert attempts(ledger, "demo") == {"work": 1, "wait": 1}
    assert "completed" not in command("history", "demo")


def test_many_calls_of_a_method_are_told_apart_by_their_objects(ledger):
    @dataclass
    class Account:
        name: str

        @ledger.step(many=True)
        def balance(self, cx):
            return self.name

    @ledger.workflow
    def both(run):
        balances = {name: Account(name).balance(run) for name in names}
        run.approval("ok", "Fine?")
        return balances

    names = "ab"
    with pytest.raises(recoup.Waiting):
        both.run("demo")
    ledger.respond("demo:1", "approve")
    names = "ba"
    assert both.run("demo") == {"a": "a", "b": "b"}
