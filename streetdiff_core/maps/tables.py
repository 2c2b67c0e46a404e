"""A folder of tables in the nuScenes schema: calibration, poses and 3D boxes."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..documents import Field
from ..errors import InputError, reading, require_range
from ..files import read_json
from ..geometry.cameras import Camera, as_matrix
from ..geometry.rigs import Rig
from ..plan.plan import UNLABELLED, Plan
from ..plan.seeds import slot
from ..plan.things import Prop

Token = str | float
NAMES = (
    "sample",
    "sample_data",
    "sample_annotation",
    "calibrated_sensor",
    "sensor",
    "ego_pose",
    "instance",
    "category",
)
# The first word that a category's name holds gives its kind. Cones, barriers and racks are left out.
KINDS = {
    "rack": None, "pedestrian": "person", "bicycle": "bicycle", "motorcycle": "motorcycle", "bus": "bus",
    "truck": "truck", "trailer": "truck", "construction": "truck", "other_vehicle": "truck", "police": "car",
    "emergency": "van", "car": "car",
}  # fmt: skip
MAX_TABLE_BYTES = 2**32
EXPECTED = "a folder of nuScenes tables"


def kind_of(category: str) -> str | None:
    return next((kind for word, kind in KINDS.items() if word in category), None)


def _pose(record: Field) -> np.ndarray:
    quaternion = record["rotation"].array(4)
    if not 0 < np.linalg.norm(quaternion) < np.inf:
        raise record["rotation"].refusal("a quaternion, w first")
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_quat(np.roll(quaternion, -1)).as_matrix()
    pose[:3, 3] = record["translation"].array(3)
    return pose


def _time_order(sample: Field) -> tuple[bool, str | float]:
    """Text and numbers cannot be compared, so each sorts among its own kind."""
    timestamp = sample["timestamp"].scalar()
    return isinstance(timestamp, str), timestamp


@dataclass(frozen=True)
class Sample:
    """One key frame, in the ego frame of its lidar sweep. Boxes stand on flat ground."""

    plan: Plan
    rig: Rig
    photos: list[Path]  # by camera


class Tables:
    def __init__(self, folder: Path) -> None:
        self.folder, self.tables = folder, {name: self._read(folder / f"{name}.json") for name in NAMES}
        self.of_sample: dict[tuple[str, Token], list[Field]] = defaultdict(list)
        with reading(str(folder), EXPECTED):
            self.samples = sorted(self.tables["sample"].values(), key=_time_order)
            for name in ("sample_data", "sample_annotation"):
                for record in self.tables[name].values():
                    if record.get("is_key_frame", True).value:
                        self.of_sample[name, record["sample_token"].scalar()].append(record)
        if not self.samples:
            raise InputError(f"{folder}: sample.json is empty. Name tables that hold a sample.")

    def __len__(self) -> int:
        return len(self.samples)

    @staticmethod
    def _read(path: Path) -> dict[Token, Field]:
        if not path.is_file():
            raise InputError(f"{path} is missing. Name the folder that holds the nuScenes tables, such as v1.0-mini.")
        records = read_json(path, MAX_TABLE_BYTES)
        with reading(str(path), 'a nuScenes table: a list of records, each with a "token"'):
            return {record["token"].scalar(): record for record in Field(records, path.name).each()}

    def _linked(self, record: Field, table: str) -> Field:
        if (token := record[f"{table}_token"].scalar()) not in self.tables[table]:
            raise InputError(f"{record.path} points to {token}, which {table}.json lacks. Use a whole table.")
        return self.tables[table][token]

    def sample(self, index: int) -> Sample:
        require_range("frame", index, 0, len(self) - 1)
        token = self.samples[index]["token"].scalar()
        with reading(str(self.folder), EXPECTED):
            records = self.of_sample["sample_data", token]
            mounts = [self._linked(record, "calibrated_sensor") for record in records]
            channels = [self._linked(mount, "sensor")["channel"].text() for mount in mounts]
            shots = sorted((c, i) for i, c in enumerate(channels) if mounts[i].get("camera_intrinsic").value)
            if not shots:
                raise InputError(f"sample {token} has no camera in sample_data.json. Choose another frame.")
            reference = records[channels.index("LIDAR_TOP") if "LIDAR_TOP" in channels else shots[0][1]]
            to_ego = np.linalg.inv(_pose(self._linked(reference, "ego_pose")))
            rig = Rig(tuple(self._camera(channel, records[i], mounts[i], to_ego) for channel, i in shots))
            props = (self._prop(box, to_ego) for box in self.of_sample["sample_annotation", token])
            plan = Plan(props=tuple(filter(None, props)), ground=UNLABELLED)
            return Sample(plan, rig, [self.folder.parent / records[i]["filename"].text() for _, i in shots])

    def _camera(self, name: str, shot: Field, mount: Field, to_ego: np.ndarray) -> Camera:
        """Where it was at its own instant, which is not quite the lidar's."""
        pose = to_ego @ _pose(self._linked(shot, "ego_pose")) @ _pose(mount)
        size = shot["width"].integer(), shot["height"].integer()
        return Camera(name, *size, as_matrix(mount["camera_intrinsic"].array(3, 3)), as_matrix(pose))

    def _prop(self, box: Field, to_ego: np.ndarray) -> Prop | None:
        category = self._linked(self._linked(box, "instance"), "category")["name"].text()
        if not (kind := kind_of(category)):
            return None
        pose, (width, length, height) = to_ego @ _pose(box), box["size"].array(3).tolist()
        heading = float(-np.degrees(np.arctan2(pose[1, 0], pose[0, 0])))
        position = float(pose[0, 3]), float(pose[1, 3])
        return Prop(slot(box["instance_token"].scalar())[0], kind, position, heading, (length, width, height))
