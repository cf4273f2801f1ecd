"""A restart takes what was published from its files and the rest of the topic, and is exact whatever became of them."""

import random

from deployment import SMALL_FILES, eventually
from samples import random_events

COUNTING = f"""{SMALL_FILES}
from tagtide.streams.worker.publishing import Refresher
restore = Refresher.restore
def counted(self, kind, records, outbox):
    print("read back", len(records), flush=True)
    restore(self, kind, records, outbox)
Refresher.restore = counted
"""


def read_back(worker):
    return sum(int(line.split()[-1]) for line in worker.log.splitlines() if line.startswith("read back"))


def test_a_restart_reads_back_only_what_its_files_lack(deployment):
    events = random_events(random.Random(0), 3000, users=300, distinct_times=True)
    worker = deployment.start(prelude=SMALL_FILES)
    deployment.send(events[:2000])
    deployment.drain()
    eventually(lambda: len(list(worker.folder.glob("published/tags.*.bin"))) == 4)
    worker.stop()

    # Another worker moves the topic on, and the first must learn of that.
    other = deployment.start("other")
    deployment.send(events[2000:2050])
    deployment.assert_exact(events[:2050])
    other.stop()
    records = len(deployment.read("recommendations.tags"))
    worker = deployment.start(prelude=COUNTING).ready()
    deployment.assert_exact(events[:2050])
    assert worker.metric("tagtide_published_lists_total") == 0
    assert 0 < read_back(worker) < records - 100

    deployment.send(events[2050:])
    eventually(lambda: worker.metric("tagtide_published_lists_total") > 0)
    worker.kill()
    changed, cut = sorted(worker.folder.glob("published/tags.*.bin"))[:2]
    changed.write_bytes(changed.read_bytes()[:-1] + b"\x55")
    cut.write_bytes(cut.read_bytes()[:100])
    worker = deployment.start(prelude=SMALL_FILES)
    deployment.assert_exact(events)
    assert worker.log.count("passing over the file of published lists") == 2


def test_files_for_a_topic_that_has_been_deleted_are_passed_over(deployment):
    events = random_events(random.Random(1), 1000, users=100, distinct_times=True)
    worker = deployment.start(prelude=SMALL_FILES)
    deployment.send(events)
    deployment.drain()
    eventually(lambda: len(list(worker.folder.glob("published/tags.*.bin"))) == 4)
    admin, topic = deployment.admin(), f"{deployment.prefix}.recommendations.tags"
    worker.stop()
    admin.delete_topics([topic])[topic].result(30)
    eventually(lambda: topic not in admin.list_topics().topics)
    worker = deployment.start()
    deployment.assert_exact(events)
    assert worker.log.count("it is out of date") == 4
