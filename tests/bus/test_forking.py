import signal

import wakelog
from support import eventually, python, started


def test_forked_children_record_their_own_runs_and_repeat_nothing_of_the_parent():
    python("""
        tool, step = wakelog.tool(lambda: None), wakelog.step(lambda: None)
        with wakelog.run("parent"):
            tool()
            reader = wakelog.open_journal()
            children = []
            for _ in range(4):
                step()
                if (pid := os.fork()) == 0:
                    with wakelog.run("child"):
                        for _ in range(50):
                            tool()
                    os._exit(0)
                children.append(pid)
            for _ in range(50):
                tool()
            assert all(os.waitpid(pid, 0)[1] == 0 for pid in children)
            assert len(reader.runs()) == 5
    """)
    with wakelog.open_journal() as journal:
        runs = [(r.name, r.state, len(list(journal.events(r.run_id)))) for r in journal.runs()]
    assert runs == [("parent", "succeeded", 112)] + [("child", "succeeded", 102)] * 4


def test_a_child_that_leaves_through_the_parents_blocks_does_not_end_them():
    python("""
        @wakelog.tool
        def spawn():
            if pid := os.fork():
                os.waitpid(pid, 0)
            else:
                wakelog.tool(lambda: None, name="in.child")()
        with wakelog.run("parent"):
            spawn()
    """)
    with wakelog.open_journal() as journal:
        runs = [(run.name, run.state, run.event_count) for run in journal.runs()]
    assert runs == [("parent", "succeeded", 4), ("in.child", "succeeded", 4)]


def test_forks_are_safe_while_other_threads_commit():
    python("""
        import threading
        tool = wakelog.tool(lambda: None)
        done = threading.Event()
        def busy():
            with wakelog.run("busy"):
                while not done.is_set():
                    tool()
        tool()
        threads = [threading.Thread(target=busy) for _ in range(3)]
        for thread in threads:
            thread.start()
        for _ in range(20):
            if (pid := os.fork()) == 0:
                tool()
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        done.set()
    """)
    with wakelog.open_journal() as journal:
        assert [run.state for run in journal.runs()] == ["succeeded"] * 24


def test_a_living_child_does_not_keep_its_dead_parents_run_alive():
    source = """
        with wakelog.run():
            if os.fork() == 0:
                print("forked", flush=True)
                sys.stdin.read()
                os._exit(0)
            time.sleep(60)
    """
    with started(source) as parent:
        parent.stdout.readline()
        parent.send_signal(signal.SIGKILL)
        with wakelog.open_journal() as journal:
            assert eventually(lambda: journal.runs()[0].state == "interrupted")


def test_a_fork_draws_no_warning_about_our_thread():
    result = python("""
        with wakelog.run():
            if not (child := os.fork()):
                os._exit(0)
            os.waitpid(child, 0)
    """)
    assert result.stderr == ""


def test_a_child_of_a_fork_without_pythons_hooks_is_a_process_of_its_own():
    python("""
        import ctypes
        @wakelog.tool(name="pay", idempotency_key=lambda: 1, verify=lambda: None, settle=0)
        def pay():
            if os.getpid() != parent:
                os.kill(os.getpid(), 9)
        parent = os.getpid()
        with wakelog.run("parent"):
            if not (child := ctypes.PyDLL(None).fork()):
                pay()
            assert os.waitpid(child, 0)[1] == 9
            pay()
    """)
    with wakelog.open_journal() as journal:
        runs = [(run.name, run.state) for run in journal.runs()]
    assert runs == [("parent", "succeeded"), ("pay", "interrupted")]


def test_no_thread_is_left_after_the_first_runs_of_a_process():
    python("""
        for _ in range(5):
            wakelog.tool(lambda: None)()
            assert len(sys._current_frames()) == 1
    """)


def test_a_child_of_a_bare_fork_leaves_alone_a_new_thread_that_has_the_id_of_our_old_one():
    result = python("""
        import ctypes, threading
        tool = wakelog.tool(lambda: None)
        for _ in range(100):
            tool()
        while len(sys._current_frames()) > 1:
            time.sleep(0.1)
        time.sleep(0.1)
        if child := ctypes.PyDLL(None).fork():
            sys.exit(os.waitpid(child, 0)[1])
        done = threading.Event()
        threads = [threading.Thread(target=done.wait) for _ in range(3)]
        for thread in threads:
            thread.start()
        tool()
        done.set()
        for thread in threads:
            thread.join()
    """)
    assert result.stderr == ""


def test_gevent_may_patch_a_child_after_its_fork():
    python("""
        tool = wakelog.tool(lambda: time.sleep(0.001))
        tool()
        if child := os.fork():
            sys.exit(os.waitpid(child, 0)[1])
        import signal, gevent.monkey
        signal.alarm(30)
        gevent.monkey.patch_all()
        gevent.joinall([gevent.spawn(tool) for _ in range(20)], raise_error=True)
    """)
    with wakelog.open_journal() as journal:
        assert [run.state for run in journal.runs()] == ["succeeded"] * 21
