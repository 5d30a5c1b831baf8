"""Peak memory while a Parquet file is prepared, for a captioning source's photos and for ten times as many.

python -m benchmarks.parquet SOURCE [ROWS_IN_A_GROUP]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from captioning.config import Settings
from captioning.data import sources
from common.data import images

# The peak is the system's own figure. `ru_maxrss` would start from the parent's.
PREPARE = """
import sys
from captioning.config import Settings
from captioning.data import sources
data = sources.prepare(sys.argv[1], Settings().data)
print(sum(map(len, data.splits.values())), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def main() -> None:
    data = sources.prepare(sys.argv[1], Settings().data)
    photos = [record for split in data.splits.values() for record in split]
    rows = [  # turned, so that none is a copy of another
        {
            "image": {"bytes": images.encode(picture.rotate(36 * turn), "JPEG", quality=90), "path": None},
            "caption": photo["captions"],
        }
        for photo in photos
        for picture in [images.load(photo["image"]).image]
        for turn in range(10)
    ]
    for part in (rows[::10], rows):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "photos.parquet")
            parquet.write_table(pa.Table.from_pylist(part), path, int(sys.argv[2]) if sys.argv[2:] else None)
            environment = os.environ | {"XDG_CACHE_HOME": folder}
            count, peak = map(
                int, subprocess.check_output([sys.executable, "-c", PREPARE, path], env=environment).split()
            )
            print(
                json.dumps({"photos": count, "file_mb": path.stat().st_size >> 20, "peak_mb": peak >> 10}),
                flush=True,
            )


if __name__ == "__main__":
    main()
