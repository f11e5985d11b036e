"""Threads, tasks, bytes, and the lives of the two processes."""

import asyncio
import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import moonpit
from moonpit import ContainerProvisioner, ContainerSandbox, ContainerSpec, ManagedContainerSandbox, _program, _wire
from moonpit._inbox import Inbox

IMAGE = "moonpit-test/busybox"

# Holds a managed sandbox, forks a child that outlives it, and waits to be told to leave.
OWNER = f"""
import os, sys, moonpit
program = moonpit._program.connection()
program.call("sandbox.managed", {{"spec": {{"image": "{IMAGE}", "name": sys.argv[1]}}}})
if os.fork() == 0:
    os.read(int(sys.argv[2]), 1)
    os._exit(0)
print(program.process.pid, flush=True)
sys.stdin.read()
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def sleeps(box, seconds):
    return f"sleep {seconds}" in box.execute("ps").output


@pytest.fixture(scope="module")
def container():
    container = ContainerProvisioner().provision(ContainerSpec(image=IMAGE))
    yield container
    ContainerProvisioner().delete(container)


@pytest.fixture
def box(container):
    with ContainerSandbox(container) as box:
        yield box


def test_any_value_survives_the_wire():
    chance = random.Random(6)
    for _ in range(500):
        data = bytes(chance.choices(b'\0\n\r"\\$a\xc3\xa9\xed\xa0\x80\xff', k=chance.randrange(8)))
        (line,) = _wire.encode("m", {"data": [data], "name": _wire.to_name(data)}, 1)
        params = _wire.decode(line)["params"]
        assert (line.count(b"\n"), params["data"], _wire.to_bytes(params["name"])) == (1, [data], data)


def test_attachments_survive_any_cuts_and_interruptions():
    chance = random.Random(7)
    sent = [[b"#1\n" * chance.choice((1, 3000, 40_000)) for _ in range(chance.randrange(3))] for _ in range(40)]
    stream = memoryview(b"".join(piece for data in sent for piece in _wire.encode("m", {"data": data})))

    class Source:
        def recv(self, size, flags):
            nonlocal stream
            if chance.random() < 0.2:
                raise InterruptedError
            taken = bytes(stream[: min(size, chance.choice((1, 5, 9000, 1 << 20)))])
            stream = stream if flags == socket.MSG_PEEK else stream[len(taken) :]
            return taken

    inbox, received = Inbox(Source()), []
    with pytest.raises(EOFError):
        while True:
            with contextlib.suppress(InterruptedError):
                inbox.deliver_next(received.append)
    assert [message["params"]["data"] for message in received] == sent


def test_names_and_contents_are_bytes(box):
    name, content = os.fsdecode(b"/tmp/bytes/caf\xe9\n"), random.Random(1).randbytes(3 << 20)
    assert box.upload_files([(name, content)])[0].error is None
    assert [entry["path"] for entry in box.ls("/tmp/bytes").entries] == [name]
    assert box.download_files([name])[0].content == content
    assert box.execute(r"printf 'a\0\377'").output == "a\0\ufffd"


def test_a_long_batch_keeps_its_order_and_survives_a_bad_file(box):
    files = [("big1", b"1" * (17 << 20)), ("/tmp", b""), ("big2", b"2" * (17 << 20))]
    outcomes = [(response.path, response.error) for response in box.upload_files(files)]
    assert outcomes == [("/workspace/big1", None), ("/tmp", "is_directory"), ("/workspace/big2", None)]
    fetched = box.download_files([path for path, _ in files])
    assert [response.content for response in fetched] == [files[0][1], None, files[2][1]]


def test_a_request_that_is_over_the_limit_is_not_sent(box):
    with pytest.raises(ValueError, match="with upload"):
        box.call("write", path="never", content=bytes(385 << 20))


def test_timeouts(box):
    assert box.execute("sleep 600", timeout=0.05).exit_code == 124
    for senseless in (0, -1, float("nan")):
        assert box.execute("touch ran", timeout=senseless).exit_code == 1
    assert box.read("ran").error == "File 'ran': file_not_found"


def test_threads_and_event_loops_each_get_their_own_replies(container):
    box = ContainerSandbox(container)

    def work(number):
        for turn in range(20):
            content = f"{number} {turn} " * (40_000 if turn == 3 else 1)
            box.write(f"thread-{number}", content)
            page = asyncio.run(box.aread(f"thread-{number}")) if number % 2 else box.read(f"thread-{number}")
            assert page.file_data["content"] == content

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


async def test_tasks_run_side_by_side_without_a_thread_each(box):
    box.execute("mkdir arrived")
    threads = set(threading.enumerate())
    barrier = "touch arrived/{0}; until [ -e go ]; do sleep 0.1; done; echo {0}"
    calls = asyncio.gather(*(box.aexecute(barrier.format(number)) for number in range(40)))
    while len((await box.als("arrived")).entries) < 40:
        await asyncio.sleep(0.02)
    assert set(threading.enumerate()) <= threads
    await box.awrite("go", "")
    assert [int(result.output) for result in await calls] == list(range(40))


async def test_cancelling_a_task_kills_its_command(box):
    task = asyncio.create_task(box.aexecute("sleep 601; true"))
    while not sleeps(box, 601):
        await asyncio.sleep(0.02)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    eventually(lambda: not sleeps(box, 601))


async def test_a_sandbox_that_opens_for_a_cancelled_task_is_removed():
    name = f"python-{uuid.uuid4().hex}"
    task = asyncio.create_task(ManagedContainerSandbox(None, ContainerSpec(image=IMAGE, name=name)).__aenter__())
    await asyncio.sleep(0)
    eventually(lambda: not _program.connection()._calls)  # the reply has come, and the task has not seen it
    assert ContainerProvisioner().find(name)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    eventually(lambda: ContainerProvisioner().find(name) is None)


def test_an_interruption_kills_the_command(box):
    def interrupt():
        eventually(lambda: sleeps(box, 602))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(interrupt)
        box.execute("sleep 602; true")
    signal.signal(signal.SIGUSR1, before)
    eventually(lambda: not sleeps(box, 602))


def test_a_forgotten_sandbox_is_closed(container):
    box = ContainerSandbox(container)
    box.execute("true")
    number = box._session()._handle.number
    del box
    with pytest.raises(ValueError, match="one that is open"):
        _program.connection().call("sandbox.ls", {"sandbox": number})


async def test_the_programs_death_is_a_typed_error_and_the_next_call_starts_another(box):
    task = asyncio.create_task(box.aexecute("sleep 603; true"))
    with ThreadPoolExecutor() as pool:
        thread = pool.submit(box.execute, "sleep 604; true")
        while not (sleeps(box, 603) and sleeps(box, 604)):
            await asyncio.sleep(0.02)
        _program.connection().process.kill()
        with pytest.raises(moonpit.ProgramError, match="killed by signal 9"):
            thread.result()
    with pytest.raises(moonpit.ProgramError):
        await task
    assert box.execute("echo again").output == "again\n"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_a_managed_sandbox_and_does_not_end_it():
    with ManagedContainerSandbox(None, ContainerSpec(image=IMAGE)) as box:
        if (child := os.fork()) == 0:
            try:
                box.write("from-child", "hello")
                box.close()
                moonpit.shutdown()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert box.execute("cat from-child").output == "hello"


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_nothing_outlives_python(ending):
    name, (held, holder) = f"python-{uuid.uuid4().hex}", os.pipe()
    argv = [sys.executable, "-W", "ignore", "-c", OWNER, name, str(held)]
    with (
        open(held),
        open(holder, "w"),
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[held]) as owner,
    ):
        program = int(owner.stdout.readline())
        assert ContainerProvisioner().find(name).status == "running"
        if ending == "kill":
            owner.kill()
            eventually(lambda: not is_alive(program))
        else:
            owner.stdin.close()
            assert owner.wait() == 0
        assert not is_alive(program)
        assert ContainerProvisioner().find(name) is None


@pytest.mark.parametrize(
    ("script", "complaint"),
    [(None, "cannot run"), ("exit 3", "ended with status 3"), ("echo hello; exec cat >/dev/null", "not its protocol")],
)
def test_a_program_that_is_not_moonpit(tmp_path, monkeypatch, request, script, complaint):
    program = tmp_path / "program"
    if script:
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
    monkeypatch.setenv("MOONPIT_PROGRAM", str(program))
    moonpit.shutdown()
    request.addfinalizer(moonpit.shutdown)
    with pytest.raises(moonpit.ProgramError, match=complaint):
        ContainerProvisioner().find("anything")


def test_only_the_sandboxes_need_another_package():
    source = "import moonpit; print(moonpit.ContainerProvisioner().find('no-such-name')); moonpit.ContainerSandbox"
    run = subprocess.run([sys.executable, "-S", "-c", source], capture_output=True, text=True)
    assert run.stdout == "None\n"
    assert "pip install 'deepagents" in run.stderr
