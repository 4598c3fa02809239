import threading
import time

import distributed
import psutil

from ConformalBoundsLib.workflow.cluster import gpu_shares
from Testing.support import refusal, run


def local_cluster(**settings):
    return distributed.LocalCluster(
        host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard": False}, **settings
    )


def test_a_cluster_that_loses_a_worker_gives_the_local_table(clinic, tmp_path):
    with local_cluster(n_workers=2, threads_per_worker=1) as cluster:
        victim = psutil.Process(cluster.workers[0].pid)

        def kill_once_samples_are_under_way():
            deadline = time.monotonic() + 300
            while (
                not any(tmp_path.glob("patients/*/sample-01.nrrd")) and time.monotonic() < deadline
            ):
                time.sleep(0.1)
            victim.kill()

        threading.Thread(target=kill_once_samples_are_under_way, daemon=True).start()
        run(
            "commission",
            clinic.cohort,
            "--out",
            tmp_path,
            "--protocol",
            clinic.protocol,
            "--scheduler",
            cluster.scheduler_address,
        )
        assert not victim.is_running()
    found, expected = ((study / "metrics.csv").read_text() for study in (tmp_path, clinic.study))
    assert found == expected


def test_workers_that_see_the_same_gpus_each_take_another():
    seen = {"a": ("one", None), "b": ("one", None), "c": ("two", None), "d": ("two", "3")}
    assert gpu_shares(seen) == {"a": 0, "b": 1, "c": 0, "d": 0}


def test_workers_with_several_threads_are_refused(clinic, tmp_path):
    with local_cluster(n_workers=1, threads_per_worker=2) as cluster:
        assert "--nthreads 1" in refusal(
            "commission", clinic.cohort, "--out", tmp_path, "--scheduler", cluster.scheduler_address
        )
