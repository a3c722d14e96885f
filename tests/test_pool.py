"""Workers that die, with real Ray."""

import os
import sys
from contextlib import closing
from dataclasses import dataclass, replace

from dlstm.search.cluster import connected
from dlstm.search.resources import Crew
from dlstm.tasks.sine import Sine
from dlstm.training.records import Job, Outcome
from helpers import TINY_SINE, variant_of


@dataclass(frozen=True)
class Fatal(Sine):
    def encoder(self, data):
        os._exit(1)


def test_only_the_trial_that_kills_its_worker_fails():
    sound = variant_of(TINY_SINE, train={"epochs": 2})
    fatal = replace(sound, label="fatal", task=Fatal(**vars(sound.task)))
    [config], outcomes, notices = sound.listed, {}, []
    jobs = [Job(number, "fatal" if number == 1 else sound.label, config, number, "listed") for number in range(3)]
    with connected(None, cpus=1, gpus=0):
        from ray import cloudpickle

        from dlstm.search.pool import Pool

        cloudpickle.register_pickle_by_value(sys.modules[__name__])
        with closing(Pool([sound, fatal], Crew("cpu", 1, 1, trials_each=3), notices.append)) as pool:
            while len(outcomes) < 3:
                while jobs and pool.has_room():
                    pool.start(jobs.pop())
                pool.dispatch()
                outcomes |= {job.trial: news for job, news in pool.news(1) if isinstance(news, Outcome)}
    assert [outcomes[number].status for number in range(3)] == ["complete", "failed", "complete"]
    assert "died 3 times" in outcomes[1].error
