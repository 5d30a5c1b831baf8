"""A trained model as a function from pictures to rows."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, cast

from common.data.images import Source
from common.errors import UserError
from common.runs.folder import Folder
from common.serving.predictor import Predictor, Row, as_row
from common.system import devices
from common.system.progress import bar, log
from svhn.config import Settings
from svhn.data import boxes
from svhn.models import decoding
from svhn.models.columns import ColumnReader
from svhn.models.detector import Detector
from svhn.models.finder import Finder
from svhn.models.readers.base import NOTHING, Reader, Reading
from svhn.models.readers.crops import CropReader, ReportReader
from svhn.models.readers.photos import PhotoReader
from svhn.models.six_heads import SixHeads
from svhn.scoring import calibration
from svhn.serving import video

CALIBRATION_FILE = "calibration.json"


def build_reader(settings: Settings) -> Reader:
    model, search, compute = settings.model, settings.search, devices.compute(settings.precision)
    if model.kind == "report":
        heads = SixHeads(settings.digit_limit, model.variant, model.dropout, compute)
        return ReportReader(heads, model.size, settings.digit_limit)
    columns = ColumnReader(model.channels, model.depth, model.dropout, compute)
    if model.kind == "crop":
        return CropReader(columns, model.size, settings.digit_limit)
    finder = Finder(Detector(search.channels, compute), columns)
    return PhotoReader(finder, model.size, settings.digit_limit, search.max_pixels, search.threshold)


class NumberPredictor(Predictor[Any]):
    """`takes_crops` tells whether each picture is taken as the number's crop, or searched."""

    columns = ("number", "status", "confidence", "box")
    later_columns = ("numbers", "time")

    def __init__(
        self,
        folder: Folder[Settings],
        min_confidence: float = 0.0,
        every: float = 0.5,
        **search: float | None,
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise UserError(f"min_confidence is {min_confidence}, but it must be from 0 to 1.")
        if not 0 <= every < math.inf:
            raise UserError(f"every is {every}, but it must be 0 or more seconds.")
        self.min_confidence, self.every = min_confidence, every
        changes = {f"search.{name}": value for name, value in search.items() if value is not None}
        self.reader = build_reader(folder.settings.updated(changes).checked() if changes else folder.settings)
        self.batch_size, self.takes_crops = self.reader.batch_size, self.reader.takes_crops
        self.variables = devices.replicate_locally(folder.load_arrays())
        self.calibration = folder.read_json(CALIBRATION_FILE)
        if self.takes_crops:
            log.warning(
                "This model takes each picture as the crop of a number. For whole photos, see svhn_photo.py."
            )

    def prepare(self, image: Source) -> Any:
        return self.reader.prepare(image)

    def predict_prepared(self, inputs: Sequence[Any]) -> list[Row]:
        return list(map(self.row, self.reader.read(self.variables, inputs)))

    def predict(self, images: Source | Iterable[Source]) -> list[Row]:
        """The path of a video, given alone, gets a row with a `time` for each frame that is read."""
        return (
            list(self._frame_rows(Path(cast(str, images))))
            if video.is_video(images)
            else super().predict(images)
        )

    def file_rows(self, files: Sequence[Path]) -> Iterator[list[Row]]:
        for is_video, group in groupby(files, video.is_video):
            alike = list(group)
            yield from map(self._video_rows, alike) if is_video else super().file_rows(alike)

    def _video_rows(self, file: Path) -> list[Row]:
        """A video that breaks off keeps its rows so far."""
        rows = []
        try:
            for row in self._frame_rows(file):
                rows.append(as_row(file, row))
        except UserError as error:
            rows.append(as_row(file, error))
        return rows

    def _frame_rows(self, file: Path) -> Iterator[Row]:
        for time, picture in bar(video.frames(file, self.every), file.name, unit="frame", leave=False):
            yield self.predict_prepared([self.prepare(picture)])[0] | {"time": time}

    def row(self, readings: Sequence[Reading]) -> Row:
        """The fields of the best reading, and all that were read."""
        described = list(map(self._describe, readings or [NOTHING]))
        read = [each for each in described if each["status"] == "read"]
        if not self.takes_crops:
            read = [read[index] for index in boxes.reading_order([each["box"] for each in read])]
        numbers = [{field: each[field] for field in ("number", "confidence", "box")} for each in read]
        return described[0] | {"numbers": numbers}

    def _describe(self, reading: Reading) -> Row:
        confidence = calibration.confidence(self.calibration, reading.evidence)
        if not reading.number:
            status = "no_number"
        elif reading.number.endswith(decoding.TOO_LONG):
            status = "too_long"
        else:
            status = "read" if confidence >= self.min_confidence else "unsure"
        return {
            "number": reading.number if status == "read" else None,
            "status": status,
            "confidence": round(confidence, 4),
            "box": reading.box and [round(edge) for edge in reading.box],
        }
